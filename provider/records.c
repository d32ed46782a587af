/* The TLS record parameters. No cipher suite uses ECB or CTR, but the default provider honours
 * these for them. Unlike its code for CBC, this does not hide the padding's length from timing. */
#include "provider/context.h"

#include <openssl/evp.h>
#include <openssl/prov_ssl.h>
#include <string.h>

static int refuse(const struct claes_context *context, const char *why)
{
    return claes_raise(context->provider, CLAES_R_OPERATION_FAILED, why);
}

int claes_take_record_mac(struct claes_context *context, const uint8_t *record, size_t *bytes)
{
    if (*bytes < context->tls_mac_bytes)
        return refuse(context, "the TLS record is shorter than its MAC");
    *bytes -= context->tls_mac_bytes;
    context->tls_mac = context->tls_mac_bytes > 0 ? record + *bytes : NULL;
    return 1;
}

/* Takes the padding and the MAC off, and the explicit IV off the length. */
static int open_record(struct claes_context *context, const uint8_t *record, size_t *bytes)
{
    static const uint8_t wrong_mac[EVP_MAX_MD_SIZE];
    size_t iv_bytes = context->tls_version == TLS1_VERSION ? 0 : context->block_bytes;
    size_t mac_bytes = context->tls_mac_bytes;
    if (context->tls_version == SSL3_VERSION || mac_bytes > sizeof wrong_mac ||
        *bytes < iv_bytes + mac_bytes + 1)
        return refuse(context, "not a TLS record that can be opened");
    record += iv_bytes;
    *bytes -= iv_bytes;

    size_t padding = (size_t)record[*bytes - 1] + 1;
    bool padded = padding + mac_bytes <= *bytes;
    for (size_t i = 1; padded && i <= padding; i++)
        padded = record[*bytes - i] == padding - 1;
    if (padded) {
        *bytes -= padding;
        return claes_take_record_mac(context, record, bytes);
    }
    if (mac_bytes == 0)
        return refuse(context, "the TLS record's padding is wrong");
    /* Bad padding must look like a bad MAC. */
    *bytes -= mac_bytes;
    context->tls_mac = wrong_mac;
    return 1;
}

int claes_ecb_record(void *cctx, unsigned char *out, size_t *outl, size_t outsize,
                     const unsigned char *in, size_t inl)
{
    struct claes_context *context = cctx;
    size_t block = context->block_bytes;
    size_t padding = context->encrypting ? block - inl % block : 0;
    size_t bytes = inl + padding;
    if (!claes_context_ready(context, 0, 0))
        return 0;
    if (in == NULL || in != out || !context->padding || bytes > outsize || bytes % block != 0)
        return refuse(context, "a TLS record needs padding, whole blocks and room in place");

    memset(out + inl, (int)padding - 1, padding);
    if (!claes_context_blocks(context, out, out, bytes, bytes))
        return 0;
    *outl = bytes;
    return context->encrypting || open_record(context, out, outl);
}
