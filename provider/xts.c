/* The XTS context: each update is one data unit, under the tweak that the IV gives. The key's first
 * half ciphers the data, and its second half encrypts the IV. */
#include "provider/parameters.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/params.h>
#include <string.h>

enum { BLOCK = 16 };

struct xts_context {
    struct claes_context base;
    /* The encrypted IV. An init makes it, so that its rounds overlap EVP's work for the update. */
    uint8_t tweak[BLOCK];
    uint8_t iv[BLOCK], updated_iv[BLOCK];
    bool has_iv;
    bool iv_shared;    /* The program has a pointer to `updated_iv`, and may write to it. */
    bool key_encrypts; /* The direction for which the stream's key was expanded. */
    bool equal_halves;
    bool ready;                     /* There is an IV, and a key for the present direction. */
    claes_blocks_fn *encrypt_block; /* NULL until there is a key. */
    struct claes_key tweak_key;
    uint8_t data_key[CLAES_MAX_KEY / 2]; /* For an init that changes only the direction. */
};

static OSSL_FUNC_cipher_update_fn xts_update;
static OSSL_FUNC_cipher_final_fn xts_final;

static int set_iv(struct xts_context *xts, const uint8_t *iv, size_t iv_bytes)
{
    if (iv_bytes != BLOCK)
        return claes_raise(xts->base.provider, CLAES_R_IV_LENGTH, NULL);
    memmove(xts->iv, iv, BLOCK); /* The program may pass a pointer that it was given. */
    memcpy(xts->updated_iv, xts->iv, BLOCK);
    xts->has_iv = true;
    if (xts->base.stream.lease.generation != NULL)
        claes_stream_leave_device(&xts->base.stream);
    return 1;
}

static void expand_data_key(struct xts_context *xts)
{
    claes_stream_set_key(&xts->base.stream, xts->data_key, xts->base.encrypting);
    xts->key_encrypts = xts->base.encrypting;
}

/* Equal halves void XTS's proof of security, but what was written with them can still be read. */
static int refuse_equal_halves(const struct xts_context *xts)
{
    return claes_raise(xts->base.provider, CLAES_R_EQUAL_KEY_HALVES, NULL);
}

static __attribute__((noinline)) int set_key(struct xts_context *xts, const uint8_t *key,
                                             size_t key_bytes)
{
    const struct claes_routine *routine = claes_stream_routine(&xts->base.stream);
    size_t half = xts->base.stream.cipher->algorithm->key_bytes;
    if (key_bytes != 2 * half)
        return claes_raise(xts->base.provider, CLAES_R_KEY_LENGTH, NULL);
    bool equal_halves = CRYPTO_memcmp(key, key + half, half) == 0;
    if (equal_halves && xts->base.encrypting)
        return refuse_equal_halves(xts);
    xts->equal_halves = equal_halves;
    memcpy(xts->data_key, key, half);
    expand_data_key(xts);
    routine->expand(&xts->tweak_key, key + half, half, false);
    xts->encrypt_block = routine->run[CLAES_OP_ENCRYPT];
    return 1;
}

static void make_tweak(struct xts_context *xts)
{
    xts->encrypt_block(&xts->tweak_key, xts->updated_iv, xts->tweak, 1, (struct claes_counter){0});
}

static int xts_init(struct claes_context *context, const uint8_t *key, size_t key_bytes,
                    const uint8_t *iv, size_t iv_bytes)
{
    struct xts_context *xts = (struct xts_context *)context;
    int done =
        (iv == NULL || set_iv(xts, iv, iv_bytes)) && (key == NULL || set_key(xts, key, key_bytes));
    if (xts->encrypt_block == NULL)
        return done;

    /* After a refusal too, the current key must follow the direction, or not be used. */
    xts->ready = xts->has_iv;
    if (xts->key_encrypts != context->encrypting) {
        if (xts->equal_halves) {
            xts->ready = false;
            return done && refuse_equal_halves(xts);
        }
        expand_data_key(xts);
    }
    make_tweak(xts);
    return done;
}

static int refuse_unit(const struct xts_context *xts, const char *why)
{
    claes_raise(xts->base.provider, CLAES_R_OPERATION_FAILED, why);
    return 0;
}

static int check_unit(const struct xts_context *xts, const uint8_t *in, const uint8_t *out,
                      size_t bytes, size_t room)
{
    if (room < bytes) {
        claes_raise(xts->base.provider, CLAES_R_OUTPUT_TOO_SMALL, NULL);
        return 0;
    }
    if (!xts->ready)
        return refuse_unit(xts, "XTS needs a key and a tweak (the IV)");
    if (bytes < BLOCK)
        return refuse_unit(xts, "each XTS update is a data unit, of at least 16 bytes");
    if (in == NULL || out == NULL)
        return refuse_unit(xts, "XTS needs an input and an output");
    if (bytes > CLAES_XTS_MOST_BYTES) {
        claes_raise(xts->base.provider, CLAES_R_DATA_UNIT_TOO_LARGE, NULL);
        return refuse_unit(xts, "each XTS update is a data unit, of at most 16 MiB");
    }
    return 1;
}

static __attribute__((noinline)) int general_update(struct xts_context *xts, uint8_t *out,
                                                    size_t *out_bytes, size_t room,
                                                    const uint8_t *in, size_t bytes)
{
    struct claes_stream *stream = &xts->base.stream;
    if (!check_unit(xts, in, out, bytes, room))
        return 0;
    if (xts->iv_shared)
        make_tweak(xts);
    if (claes_overruns(in, out, bytes, 0))
        in = memmove(out, in, bytes);

    size_t tail = bytes % BLOCK;
    struct claes_error err;
    struct claes_request request = {.algorithm = stream->cipher->algorithm,
                                    .routine = claes_stream_routine(stream),
                                    .mode = stream->mode,
                                    .key = &stream->key,
                                    .counter = claes_tweak_from(xts->tweak),
                                    .in = in,
                                    .out = out,
                                    .bytes = tail == 0 ? bytes : bytes - tail - BLOCK};
    enum claes_status status = CLAES_OK;
    if (request.bytes > 0 && claes_stream_is_large(stream, bytes)) {
        status = claes_stream_run(stream, &request, &err);
    } else {
        stream->run(&stream->key, in, out, request.bytes / BLOCK, request.counter);
        stream->host_bytes += request.bytes;
    }
    if (status == CLAES_OK && tail > 0) {
        claes_xts_steal(&request, tail);
        stream->host_bytes += BLOCK + tail;
    }
    explicit_bzero(&request.counter, sizeof request.counter);
    if (status != CLAES_OK)
        return claes_raise_error(xts->base.provider, &err);
    *out_bytes = bytes;
    return 1;
}

static int xts_update(void *cctx, unsigned char *out, size_t *outl, size_t outsize,
                      const unsigned char *in, size_t inl)
{
    struct xts_context *xts = cctx;
    struct claes_stream *stream = &xts->base.stream;
    if (in == NULL || out == NULL || inl - 1 >= CLAES_XTS_MOST_BYTES ||
        !claes_can_run_inline(&xts->base, !xts->ready || xts->iv_shared, in, out, inl, outsize))
        return general_update(xts, out, outl, outsize, in, inl);
    *outl = inl;
    stream->host_bytes += inl;
    stream->run(&stream->key, in, out, inl / BLOCK, claes_tweak_from(xts->tweak));
    return 1;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): OpenSSL fixes the signature. */
static int xts_final(void *cctx, unsigned char *out, size_t *outl, size_t outsize)
{
    (void)cctx;
    (void)out;
    (void)outsize;
    *outl = 0;
    return 1;
}

static bool xts_get_param(struct claes_context *context, OSSL_PARAM *param)
{
    static const struct claes_basic_params unchangeable;
    struct xts_context *xts = (struct xts_context *)context;
    if (claes_param_is(param, OSSL_CIPHER_PARAM_IVLEN)) /* OpenSSL 3.0 asks at each init. */
        return claes_param_put_size(param, BLOCK) || OSSL_PARAM_set_size_t(param, BLOCK);
    if (claes_param_is(param, OSSL_CIPHER_PARAM_NUM))
        return OSSL_PARAM_set_uint(param, 0);
    if (claes_param_is(param, OSSL_CIPHER_PARAM_IV))
        return claes_param_set_octets(param, xts->iv, BLOCK);
    if (claes_param_is(param, OSSL_CIPHER_PARAM_UPDATED_IV)) {
        xts->iv_shared |= param->data_type == OSSL_PARAM_OCTET_PTR;
        return claes_param_set_octets(param, xts->updated_iv, BLOCK);
    }
    return claes_basic_get(context, &unchangeable, param);
}

/* The key's length can be set, but only to what it is. */
static bool xts_set_param(struct claes_context *context, const OSSL_PARAM *param)
{
    size_t bytes;
    return !claes_param_is(param, OSSL_CIPHER_PARAM_KEYLEN) ||
           (OSSL_PARAM_get_size_t(param, &bytes) &&
            bytes == claes_cipher_key_bytes(context->stream.cipher));
}

static const OSSL_PARAM *xts_settable(void *cctx, void *provctx)
{
    static const OSSL_PARAM params[] = {OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_KEYLEN, NULL),
                                        OSSL_PARAM_END};
    (void)cctx;
    (void)provctx;
    return params;
}

const struct claes_context_type claes_xts_context_type = {
    .context_bytes = sizeof(struct xts_context),
    .evp_mode = EVP_CIPH_XTS_MODE,
    .any_length = true,
    .custom_iv = true,
    .init = xts_init,
    .update = xts_update,
    .final = xts_final,
    .cipher = xts_update,
    .get = claes_context_get,
    .set = claes_context_set,
    .get_param = xts_get_param,
    .set_param = xts_set_param,
    .gettable = claes_basic_gettable,
    .settable = xts_settable,
};
