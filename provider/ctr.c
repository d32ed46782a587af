/* The CTR context: what an update leaves of a keystream block serves the next update. */
#include "provider/records.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/params.h>
#include <string.h>

struct ctr_context {
    struct claes_context base;
    struct claes_basic_params params;
    size_t keystream_used; /* How many bytes of `keystream` are used, or 0 if none are left. */
    uint8_t keystream[CLAES_MAX_BLOCK];
    uint8_t iv[CLAES_MAX_BLOCK];
    /* The stream's counter as bytes. It is filled on request until the program asks for a pointer
     * to it. From then on the program may read or write it between any two calls. */
    uint8_t updated_iv[CLAES_MAX_BLOCK];
    bool iv_shared;
};

static OSSL_FUNC_cipher_update_fn ctr_update;
static OSSL_FUNC_cipher_final_fn ctr_final;
static OSSL_FUNC_cipher_cipher_fn ctr_cipher;

static void export_counter(const struct claes_context *context, uint8_t *iv)
{
    claes_counter_to(context->stream.counter, iv, context->stream.cipher->iv_bytes,
                     context->block_bytes);
}

/* Restarts the stream, and so ends read-ahead, if the program has written to `updated_iv`. */
static void take_written_iv(struct ctr_context *ctr)
{
    uint8_t expected[CLAES_MAX_BLOCK];
    export_counter(&ctr->base, expected);
    if (memcmp(ctr->updated_iv, expected, ctr->base.stream.cipher->iv_bytes) != 0)
        claes_stream_set_iv(&ctr->base.stream, ctr->updated_iv);
}

static int ctr_init(struct claes_context *context, const uint8_t *key, size_t key_bytes,
                    const uint8_t *iv, size_t iv_bytes)
{
    struct ctr_context *ctr = (struct ctr_context *)context;
    ctr->keystream_used = 0;
    memset(ctr->keystream, 0, sizeof ctr->keystream);
    if (iv != NULL) {
        if (iv_bytes != context->stream.cipher->iv_bytes)
            return claes_raise(context->provider, CLAES_R_IV_LENGTH, NULL);
        claes_stream_set_iv(&context->stream, iv);
        memmove(ctr->iv, iv, iv_bytes); /* The program may pass a pointer that it was given. */
        if (ctr->iv_shared)
            export_counter(context, ctr->updated_iv);
    }
    return key == NULL || claes_context_set_key(context, key, key_bytes);
}

static void use_keystream(struct ctr_context *ctr, const uint8_t *in, uint8_t *out, size_t bytes)
{
    const uint8_t *keystream = ctr->keystream + ctr->keystream_used;
    for (size_t i = 0; i < bytes; i++)
        out[i] = in[i] ^ keystream[i];
    ctr->keystream_used = (ctr->keystream_used + bytes) & (ctr->base.block_bytes - 1);
    claes_stream_count_pad(&ctr->base.stream, bytes);
}

static int xor_keystream(struct ctr_context *ctr, uint8_t *out, size_t *out_bytes, size_t room,
                         const uint8_t *in, size_t bytes)
{
    size_t mask = ctr->base.block_bytes - 1;
    size_t head = (0 - ctr->keystream_used) & mask;
    if (head > bytes)
        head = bytes;
    size_t tail = (bytes - head) & mask;
    if (!claes_context_ready(&ctr->base, bytes, room))
        return 0;
    if (!claes_stream_fits(&ctr->base.stream, bytes - head))
        return claes_raise(ctr->base.provider, CLAES_R_COUNTER_EXHAUSTED,
                           "more data would reuse the keystream of the next IV; set a new IV");
    if (claes_overruns(in, out, bytes, 0))
        in = memmove(out, in, bytes);

    if (bytes > 0) {
        use_keystream(ctr, in, out, head);
        if (!claes_context_blocks(&ctr->base, in + head, out + head, bytes - head - tail, bytes))
            return 0;
    }
    if (tail > 0) {
        struct claes_error err;
        if (claes_stream_pad(&ctr->base.stream, ctr->keystream, bytes, &err) != CLAES_OK)
            return claes_raise_error(ctr->base.provider, &err);
        use_keystream(ctr, in + bytes - tail, out + bytes - tail, tail);
    }
    *out_bytes = bytes;
    return 1;
}

static int transform(struct ctr_context *ctr, uint8_t *out, size_t *out_bytes, size_t room,
                     const uint8_t *in, size_t bytes)
{
    if (!ctr->iv_shared)
        return xor_keystream(ctr, out, out_bytes, room, in, bytes);
    take_written_iv(ctr);
    int done = xor_keystream(ctr, out, out_bytes, room, in, bytes);
    export_counter(&ctr->base, ctr->updated_iv);
    return done;
}

static __attribute__((noinline)) int general_update(struct ctr_context *ctr, uint8_t *out,
                                                    size_t *out_bytes, size_t room,
                                                    const uint8_t *in, size_t bytes)
{
    if (!transform(ctr, out, out_bytes, room, in, bytes))
        return 0;
    return ctr->params.tls_version == 0 || ctr->base.encrypting || bytes == 0 ||
           claes_take_record_mac(&ctr->base, &ctr->params, out, out_bytes);
}

static __attribute__((noinline)) int reserve_update(struct ctr_context *ctr, uint8_t *out,
                                                    size_t *out_bytes, size_t room,
                                                    const uint8_t *in, size_t bytes)
{
    if (bytes > room || claes_overruns(in, out, bytes, 0) ||
        !claes_stream_from_reserve(&ctr->base.stream, in, out, bytes))
        return general_update(ctr, out, out_bytes, room, in, bytes);
    *out_bytes = bytes;
    return 1;
}

static int ctr_update(void *cctx, unsigned char *out, size_t *outl, size_t outsize,
                      const unsigned char *in, size_t inl)
{
    struct ctr_context *ctr = cctx;
    size_t mode_state = ctr->keystream_used | ctr->params.tls_version | ctr->iv_shared;
    if (!claes_can_run_inline(&ctr->base, mode_state, in, out, inl, outsize))
        return ctr->base.stream.reserve_bytes > 0 && mode_state == 0
                   ? reserve_update(ctr, out, outl, outsize, in, inl)
                   : general_update(ctr, out, outl, outsize, in, inl);
    *outl = inl;
    claes_stream_inline(&ctr->base.stream, in, out, inl);
    return 1;
}

static int ctr_cipher(void *cctx, unsigned char *out, size_t *outl, size_t outsize,
                      const unsigned char *in, size_t inl)
{
    const struct ctr_context *ctr = cctx;
    return ctr->params.tls_version == 0 ? ctr_update(cctx, out, outl, outsize, in, inl)
                                        : transform(cctx, out, outl, outsize, in, inl);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): OpenSSL fixes the signature. */
static int ctr_final(void *cctx, unsigned char *out, size_t *outl, size_t outsize)
{
    (void)out;
    if (!claes_context_ready(cctx, 0, outsize))
        return 0;
    *outl = 0;
    return 1;
}

static bool ctr_get_param(struct claes_context *context, OSSL_PARAM *param)
{
    struct ctr_context *ctr = (struct ctr_context *)context;
    size_t iv_bytes = context->stream.cipher->iv_bytes;
    if (claes_param_is(param, OSSL_CIPHER_PARAM_NUM))
        return OSSL_PARAM_set_uint(param, (unsigned)ctr->keystream_used);
    if (claes_param_is(param, OSSL_CIPHER_PARAM_IV))
        return claes_param_set_octets(param, ctr->iv, iv_bytes);
    if (claes_param_is(param, OSSL_CIPHER_PARAM_UPDATED_IV)) {
        if (!ctr->iv_shared)
            export_counter(context, ctr->updated_iv);
        if (param->data_type == OSSL_PARAM_OCTET_PTR)
            ctr->iv_shared = true;
        return claes_param_set_octets(param, ctr->updated_iv, iv_bytes);
    }
    return claes_basic_get(context, &ctr->params, param);
}

static bool ctr_set_param(struct claes_context *context, const OSSL_PARAM *param)
{
    struct ctr_context *ctr = (struct ctr_context *)context;
    if (!claes_param_is(param, OSSL_CIPHER_PARAM_NUM))
        return claes_basic_set(&ctr->params, param);

    /* Without a block of keystream, an offset into `keystream` could emit plaintext. */
    unsigned num;
    if (!claes_read_num(context, param, &num) || (num != 0 && ctr->keystream_used == 0))
        return false;
    ctr->keystream_used = num;
    return true;
}

const struct claes_context_type claes_ctr_context_type = {
    .context_bytes = sizeof(struct ctr_context),
    .evp_mode = EVP_CIPH_CTR_MODE,
    .any_length = true,
    .init = ctr_init,
    .update = ctr_update,
    .final = ctr_final,
    .cipher = ctr_cipher,
    .get = claes_context_get,
    .set = claes_context_set,
    .get_param = ctr_get_param,
    .set_param = ctr_set_param,
    .gettable = claes_basic_gettable,
    .settable = claes_basic_settable,
};
