/* The ECB context: partial blocks and PKCS#7 padding (RFC 5652, 6.3). */
#include "provider/records.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/params.h>
#include <string.h>

struct ecb_context {
    struct claes_context base;
    struct claes_basic_params params;
    size_t buffered;       /* How many bytes of input wait in `buffer`. */
    bool keeps_last_block; /* Decryption with padding leaves its last block to the final call. */
    bool key_encrypts;     /* The direction for which the stream's key was expanded. */
    unsigned num;          /* A parameter that ECB only stores. */
    uint8_t buffer[CLAES_MAX_BLOCK];
    uint8_t key[CLAES_MAX_KEY]; /* For an init that changes the direction and gives no key. */
    /* ECB has no IV, but a program may write a block through the pointer that it asked for. */
    uint8_t unused_iv[CLAES_MAX_BLOCK];
};

static OSSL_FUNC_cipher_update_fn ecb_update;
static OSSL_FUNC_cipher_final_fn ecb_final;
static OSSL_FUNC_cipher_cipher_fn ecb_cipher;

static void set_keeps_last_block(struct ecb_context *ecb)
{
    ecb->keeps_last_block = !ecb->base.encrypting && !ecb->params.no_padding;
}

static int ecb_init(struct claes_context *context, const uint8_t *key, size_t key_bytes,
                    const uint8_t *iv, size_t iv_bytes)
{
    struct ecb_context *ecb = (struct ecb_context *)context;
    (void)iv;
    (void)iv_bytes;
    set_keeps_last_block(ecb);
    ecb->buffered = 0;
    ecb->num = 0;
    memset(ecb->buffer, 0, sizeof ecb->buffer);

    bool has_new_key = key != NULL && claes_context_set_key(context, key, key_bytes);
    /* After a refused key too, the current one must follow the direction. */
    if (has_new_key)
        memcpy(ecb->key, key, key_bytes);
    else if (context->stream.run != NULL && ecb->key_encrypts != context->encrypting)
        claes_stream_set_key(&context->stream, ecb->key, context->encrypting);
    ecb->key_encrypts = context->encrypting;
    return key == NULL || has_new_key;
}

/* Ciphers the buffered bytes and the front of `in` into `produced` bytes of output. */
static int write_blocks(struct ecb_context *ecb, const uint8_t *in, uint8_t *out, size_t produced,
                        size_t update_bytes)
{
    size_t buffered = ecb->buffered;
    size_t block = ecb->base.block_bytes;
    if (claes_overruns(in, out, produced - buffered, buffered)) {
        memmove(out + buffered, in, produced - buffered);
        memcpy(out, ecb->buffer, buffered);
        return claes_context_blocks(&ecb->base, out, out, produced, update_bytes);
    }
    if (buffered == 0)
        return claes_context_blocks(&ecb->base, in, out, produced, update_bytes);

    memcpy(ecb->buffer + buffered, in, block - buffered);
    return claes_context_blocks(&ecb->base, ecb->buffer, out, block, update_bytes) &&
           claes_context_blocks(&ecb->base, in + block - buffered, out + block, produced - block,
                                update_bytes);
}

static __attribute__((noinline)) int buffered_update(struct ecb_context *ecb, uint8_t *out,
                                                     size_t *out_bytes, size_t room,
                                                     const uint8_t *in, size_t bytes)
{
    if (ecb->params.tls_version != 0)
        return claes_update_padded_record(&ecb->base, &ecb->params, out, out_bytes, room, in,
                                          bytes);

    size_t total = ecb->buffered + bytes;
    size_t kept = total & (ecb->base.block_bytes - 1);
    if (kept == 0 && total > 0 && ecb->keeps_last_block)
        kept = ecb->base.block_bytes;
    size_t produced = total - kept;
    if (!claes_context_ready(&ecb->base, produced, room))
        return 0;

    if (produced == 0) {
        if (bytes > 0)
            memcpy(ecb->buffer + ecb->buffered, in, bytes);
    } else if (bytes == 0) {
        if (!claes_context_blocks(&ecb->base, ecb->buffer, out, produced, produced))
            return 0;
    } else {
        uint8_t tail[CLAES_MAX_BLOCK] = {0}; /* Saved first: the output may cover it. */
        memcpy(tail, in + bytes - kept, kept);
        int done = write_blocks(ecb, in, out, produced, bytes);
        memcpy(ecb->buffer, tail, sizeof tail);
        explicit_bzero(tail, sizeof tail);
        if (!done)
            return 0;
    }
    ecb->buffered = kept;
    *out_bytes = produced;
    return 1;
}

static int ecb_update(void *cctx, unsigned char *out, size_t *outl, size_t outsize,
                      const unsigned char *in, size_t inl)
{
    struct ecb_context *ecb = cctx;
    size_t mode_state = ecb->buffered | ecb->keeps_last_block | ecb->params.tls_version;
    if (!claes_can_run_inline(&ecb->base, mode_state, in, out, inl, outsize))
        return buffered_update(ecb, out, outl, outsize, in, inl);
    *outl = inl;
    claes_stream_inline(&ecb->base.stream, in, out, inl);
    return 1;
}

/* How many bytes precede the padding, or more than a block if it is malformed. The time taken does
 * not depend on where the fault is. */
static size_t unpadded_length(const uint8_t *last, size_t block)
{
    size_t count = last[block - 1];
    unsigned wrong = count == 0;
    for (size_t i = 0; i < block; i++)
        wrong |= (unsigned)(block - i <= count) & (last[i] != count);
    return wrong ? SIZE_MAX : block - count;
}

static int ecb_final(void *cctx, unsigned char *out, size_t *outl, size_t outsize)
{
    struct ecb_context *ecb = cctx;
    size_t block = ecb->base.block_bytes;
    if (!claes_context_ready(&ecb->base, 0, 0))
        return 0;
    if (ecb->params.tls_version != 0)
        return claes_raise(ecb->base.provider, CLAES_R_OPERATION_FAILED,
                           "TLS records have no final");
    if (ecb->params.no_padding && ecb->buffered == 0) {
        *outl = 0;
        return 1;
    }
    if (!ecb->params.no_padding && ecb->base.encrypting)
        memset(ecb->buffer + ecb->buffered, (int)(block - ecb->buffered), block - ecb->buffered);
    else if (ecb->buffered != block)
        return claes_raise(ecb->base.provider, CLAES_R_FINAL_BLOCK, NULL);

    uint8_t last[CLAES_MAX_BLOCK];
    int done = claes_context_blocks(&ecb->base, ecb->buffer, last, block, block);
    size_t length = done && ecb->keeps_last_block ? unpadded_length(last, block) : block;
    if (length > block)
        done = claes_raise(ecb->base.provider, CLAES_R_BAD_DECRYPT, NULL);
    done = done && claes_context_ready(&ecb->base, length, outsize);
    if (done) {
        memcpy(out, last, length);
        *outl = length;
        ecb->buffered = 0;
    }
    explicit_bzero(last, sizeof last);
    return done;
}

/* EVP_Cipher() neither buffers nor pads. As in the default provider, it ignores a partial block. */
static int ecb_cipher(void *cctx, unsigned char *out, size_t *outl, size_t outsize,
                      const unsigned char *in, size_t inl)
{
    struct ecb_context *ecb = cctx;
    size_t whole = inl & ~(ecb->base.block_bytes - 1);
    if (!claes_context_ready(&ecb->base, inl, outsize))
        return 0;
    if (claes_overruns(in, out, whole, 0))
        in = memmove(out, in, whole);
    if (!claes_context_blocks(&ecb->base, in, out, whole, inl))
        return 0;
    *outl = inl;
    return 1;
}

static bool ecb_get_param(struct claes_context *context, OSSL_PARAM *param)
{
    struct ecb_context *ecb = (struct ecb_context *)context;
    if (claes_param_is(param, OSSL_CIPHER_PARAM_NUM))
        return OSSL_PARAM_set_uint(param, ecb->num);
    if (claes_param_is(param, OSSL_CIPHER_PARAM_IV) ||
        claes_param_is(param, OSSL_CIPHER_PARAM_UPDATED_IV))
        return claes_param_set_octets(param, ecb->unused_iv, 0);
    return claes_basic_get(context, &ecb->params, param);
}

static bool ecb_set_param(struct claes_context *context, const OSSL_PARAM *param)
{
    struct ecb_context *ecb = (struct ecb_context *)context;
    if (claes_param_is(param, OSSL_CIPHER_PARAM_NUM))
        return claes_read_num(context, param, &ecb->num);
    if (!claes_basic_set(&ecb->params, param))
        return false;
    set_keeps_last_block(ecb);
    return true;
}

const struct claes_context_type claes_ecb_context_type = {
    .context_bytes = sizeof(struct ecb_context),
    .evp_mode = EVP_CIPH_ECB_MODE,
    .init = ecb_init,
    .update = ecb_update,
    .final = ecb_final,
    .cipher = ecb_cipher,
    .get = claes_context_get,
    .set = claes_context_set,
    .get_param = ecb_get_param,
    .set_param = ecb_set_param,
    .gettable = claes_basic_gettable,
    .settable = claes_basic_settable,
};
