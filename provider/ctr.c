/* CTR's partial blocks: what an update leaves of a keystream block serves the next. */
#include "provider/context.h"

#include <string.h>

static void use_pad(struct claes_context *context, const uint8_t *in, uint8_t *out, size_t bytes)
{
    const uint8_t *pad = context->block + context->held;
    for (size_t i = 0; i < bytes; i++)
        out[i] = in[i] ^ pad[i];
    context->held = (context->held + bytes) & (context->block_bytes - 1);
    claes_stream_count_pad(&context->stream, bytes);
}

static __attribute__((noinline)) int transform(struct claes_context *context, uint8_t *out,
                                               size_t *out_bytes, size_t room, const uint8_t *in,
                                               size_t bytes)
{
    size_t mask = context->block_bytes - 1;
    size_t head = (0 - context->held) & mask;
    if (head > bytes)
        head = bytes;
    size_t tail = (bytes - head) & mask;
    if (!claes_context_ready(context, bytes, room))
        return 0;
    if (!claes_stream_fits(&context->stream, bytes - head))
        return claes_raise(context->provider, CLAES_R_COUNTER_EXHAUSTED,
                           "more data would reuse the keystream of the next IV; set a new IV");
    if (claes_overruns(in, out, bytes, 0))
        in = memmove(out, in, bytes);

    if (bytes > 0) {
        use_pad(context, in, out, head);
        if (!claes_context_blocks(context, in + head, out + head, bytes - head - tail, bytes))
            return 0;
    }
    if (tail > 0) {
        struct claes_error err;
        if (claes_stream_pad(&context->stream, context->block, bytes, &err) != CLAES_OK)
            return claes_raise_error(context->provider, &err);
        use_pad(context, in + bytes - tail, out + bytes - tail, tail);
    }
    *out_bytes = bytes;
    return 1;
}

static __attribute__((noinline)) int update(struct claes_context *context, uint8_t *out,
                                            size_t *out_bytes, size_t room, const uint8_t *in,
                                            size_t bytes)
{
    if (!transform(context, out, out_bytes, room, in, bytes))
        return 0;
    return context->tls_version == 0 || context->encrypting || bytes == 0 ||
           claes_take_record_mac(context, out, out_bytes);
}

int claes_ctr_update(void *cctx, unsigned char *out, size_t *outl, size_t outsize,
                     const unsigned char *in, size_t inl)
{
    struct claes_context *context = cctx;
    if (!claes_is_plain_update(context, in, out, inl, outsize))
        return update(context, out, outl, outsize, in, inl);
    *outl = inl;
    claes_stream_inline(&context->stream, in, out, inl);
    return 1;
}

int claes_ctr_cipher(void *cctx, unsigned char *out, size_t *outl, size_t outsize,
                     const unsigned char *in, size_t inl)
{
    const struct claes_context *context = cctx;
    return context->tls_version == 0 ? claes_ctr_update(cctx, out, outl, outsize, in, inl)
                                     : transform(cctx, out, outl, outsize, in, inl);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): OpenSSL fixes the signature. */
int claes_ctr_final(void *cctx, unsigned char *out, size_t *outl, size_t outsize)
{
    (void)out;
    if (!claes_context_ready(cctx, 0, outsize))
        return 0;
    *outl = 0;
    return 1;
}
