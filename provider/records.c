#include "provider/records.h"

#include <openssl/evp.h>
#include <openssl/prov_ssl.h>
#include <string.h>

static int refuse(const struct claes_context *context, const char *why)
{
    return claes_raise(context->provider, CLAES_R_OPERATION_FAILED, why);
}

int claes_take_record_mac(const struct claes_context *context, struct claes_basic_params *basic,
                          const uint8_t *record, size_t *bytes)
{
    if (*bytes < basic->tls_mac_bytes)
        return refuse(context, "the TLS record is shorter than its MAC");
    *bytes -= basic->tls_mac_bytes;
    basic->tls_mac = basic->tls_mac_bytes > 0 ? record + *bytes : NULL;
    return 1;
}

/* Subtracts the explicit IV, the padding and the MAC from `*bytes`. Unlike the default provider's
 * code for CBC, this does not hide the padding's length from timing. */
static int open_record(const struct claes_context *context, struct claes_basic_params *basic,
                       const uint8_t *record, size_t *bytes)
{
    static const uint8_t wrong_mac[EVP_MAX_MD_SIZE];
    size_t iv_bytes = basic->tls_version == TLS1_VERSION ? 0 : context->block_bytes;
    size_t mac_bytes = basic->tls_mac_bytes;
    if (basic->tls_version == SSL3_VERSION || mac_bytes > sizeof wrong_mac ||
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
        return claes_take_record_mac(context, basic, record, bytes);
    }
    if (mac_bytes == 0)
        return refuse(context, "the TLS record's padding is wrong");
    /* Bad padding must look like a bad MAC. */
    *bytes -= mac_bytes;
    basic->tls_mac = wrong_mac;
    return 1;
}

int claes_update_padded_record(struct claes_context *context, struct claes_basic_params *basic,
                               uint8_t *out, size_t *out_bytes, size_t room, const uint8_t *in,
                               size_t in_bytes)
{
    size_t block = context->block_bytes;
    size_t padding = context->encrypting ? block - in_bytes % block : 0;
    size_t bytes = in_bytes + padding;
    if (!claes_context_ready(context, 0, 0))
        return 0;
    if (in == NULL || in != out || basic->no_padding || bytes > room || bytes % block != 0)
        return refuse(context, "a TLS record needs padding, whole blocks and room in place");

    memset(out + in_bytes, (int)padding - 1, padding);
    if (!claes_context_blocks(context, out, out, bytes, bytes))
        return 0;
    *out_bytes = bytes;
    return context->encrypting || open_record(context, basic, out, out_bytes);
}
