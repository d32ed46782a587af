/* ECB's partial blocks and PKCS#7 padding (RFC 5652, 6.3). */
#include "provider/context.h"

#include <string.h>

/* Ciphers the held bytes and the front of `in` into `produced` bytes of output. */
static int produce(struct claes_context *context, const uint8_t *in, uint8_t *out, size_t produced,
                   size_t update_bytes)
{
    size_t held = context->held;
    size_t block = context->block_bytes;
    if (claes_overruns(in, out, produced - held, held)) {
        memmove(out + held, in, produced - held);
        memcpy(out, context->block, held);
        return claes_context_blocks(context, out, out, produced, update_bytes);
    }
    if (held == 0)
        return claes_context_blocks(context, in, out, produced, update_bytes);

    memcpy(context->block + held, in, block - held);
    return claes_context_blocks(context, context->block, out, block, update_bytes) &&
           claes_context_blocks(context, in + block - held, out + block, produced - block,
                                update_bytes);
}

static __attribute__((noinline)) int update(struct claes_context *context, uint8_t *out,
                                            size_t *out_bytes, size_t room, const uint8_t *in,
                                            size_t bytes)
{
    if (context->tls_version != 0)
        return claes_ecb_record(context, out, out_bytes, room, in, bytes);

    size_t total = context->held + bytes;
    size_t kept = total & (context->block_bytes - 1);
    if (kept == 0 && total > 0 && context->holds_back)
        kept = context->block_bytes;
    size_t produced = total - kept;
    if (!claes_context_ready(context, produced, room))
        return 0;

    if (produced == 0) {
        if (bytes > 0)
            memcpy(context->block + context->held, in, bytes);
    } else if (bytes == 0) {
        if (!claes_context_blocks(context, context->block, out, produced, produced))
            return 0;
    } else {
        uint8_t tail[CLAES_MAX_BLOCK] = {0}; /* Saved first: the output may cover it. */
        memcpy(tail, in + bytes - kept, kept);
        int done = produce(context, in, out, produced, bytes);
        memcpy(context->block, tail, sizeof tail);
        explicit_bzero(tail, sizeof tail);
        if (!done)
            return 0;
    }
    context->held = kept;
    *out_bytes = produced;
    return 1;
}

int claes_ecb_update(void *cctx, unsigned char *out, size_t *outl, size_t outsize,
                     const unsigned char *in, size_t inl)
{
    struct claes_context *context = cctx;
    if (context->holds_back || !claes_is_plain_update(context, in, out, inl, outsize))
        return update(context, out, outl, outsize, in, inl);
    *outl = inl;
    claes_stream_inline(&context->stream, in, out, inl);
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

int claes_ecb_final(void *cctx, unsigned char *out, size_t *outl, size_t outsize)
{
    struct claes_context *context = cctx;
    size_t block = context->block_bytes;
    if (!claes_context_ready(context, 0, 0))
        return 0;
    if (context->tls_version != 0)
        return claes_raise(context->provider, CLAES_R_OPERATION_FAILED,
                           "TLS records have no final");
    if (!context->padding && context->held == 0) {
        *outl = 0;
        return 1;
    }
    if (context->padding && context->encrypting)
        memset(context->block + context->held, (int)(block - context->held), block - context->held);
    else if (context->held != block)
        return claes_raise(context->provider, CLAES_R_FINAL_BLOCK, NULL);

    uint8_t last[CLAES_MAX_BLOCK];
    int done = claes_context_blocks(context, context->block, last, block, block);
    size_t length = done && context->holds_back ? unpadded_length(last, block) : block;
    if (length > block)
        done = claes_raise(context->provider, CLAES_R_BAD_DECRYPT, NULL);
    done = done && claes_context_ready(context, length, outsize);
    if (done) {
        memcpy(out, last, length);
        *outl = length;
        context->held = 0;
    }
    explicit_bzero(last, sizeof last);
    return done;
}

/* EVP_Cipher(): no buffer and no padding. As in the default provider, a partial block is ignored.
 */
int claes_ecb_cipher(void *cctx, unsigned char *out, size_t *outl, size_t outsize,
                     const unsigned char *in, size_t inl)
{
    struct claes_context *context = cctx;
    size_t whole = inl & ~(context->block_bytes - 1);
    if (!claes_context_ready(context, inl, outsize))
        return 0;
    if (claes_overruns(in, out, whole, 0))
        in = memmove(out, in, whole);
    if (!claes_context_blocks(context, in, out, whole, inl))
        return 0;
    *outl = inl;
    return 1;
}
