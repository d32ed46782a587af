#include "seal/password_header.h"

#include <string.h>

enum { MAGIC_BYTES = 12, AT_VERSION = MAGIC_BYTES, AT_LOG_N, AT_R, AT_P, AT_SALT };
enum { VERSION = 1, LOG_N = 17, R = 8, P = 1 };
static const char magic[] = "claes-scrypt";

void claes_password_header_make(uint8_t header[CLAES_PASSWORD_HEADER_BYTES],
                                const uint8_t salt[CLAES_PASSWORD_SALT_BYTES])
{
    memcpy(header, magic, MAGIC_BYTES);
    header[AT_VERSION] = VERSION;
    header[AT_LOG_N] = LOG_N;
    header[AT_R] = R;
    header[AT_P] = P;
    memcpy(header + AT_SALT, salt, CLAES_PASSWORD_SALT_BYTES);
}

bool claes_has_password_header(const uint8_t *start, size_t bytes)
{
    return bytes >= MAGIC_BYTES && memcmp(start, magic, MAGIC_BYTES) == 0;
}

enum claes_seal_status claes_password_header_parse(const uint8_t *start, size_t bytes,
                                                   struct claes_scrypt *scrypt,
                                                   struct claes_seal_error *error)
{
    if (memcmp(start, magic, bytes < MAGIC_BYTES ? bytes : MAGIC_BYTES) != 0)
        return claes_refuse(error, CLAES_SEAL_WRONG_KEY,
                            "the file has no password header: it needs a key, or is not sealed");
    if (bytes < CLAES_PASSWORD_HEADER_BYTES)
        return claes_refuse_at(error, CLAES_SEAL_CUT, bytes,
                               "the file is cut: it ends in its header, after %zu bytes", bytes);
    if (start[AT_VERSION] != VERSION)
        return claes_refuse_at(error, CLAES_SEAL_WRONG_KEY, AT_VERSION,
                               "the password header has version %u: it is damaged, or needs a "
                               "later claes",
                               start[AT_VERSION]);

    unsigned log_n = start[AT_LOG_N], r = start[AT_R], p = start[AT_P];
    if (log_n == 0 || r == 0 || p == 0)
        return claes_refuse_at(error, CLAES_SEAL_WRONG_KEY, AT_LOG_N,
                               "the password header is damaged: a parameter of scrypt is 0");
    const char *excess = NULL;
    if (log_n > 32 || (uint64_t)(128 * r) << log_n > CLAES_SCRYPT_MOST_MEMORY)
        excess = "memory than the limit of 1 GiB";
    else if ((uint64_t)(r * p) << log_n > CLAES_SCRYPT_MOST_WORK)
        excess = "time than the limit of 16 times the usual";
    if (excess != NULL)
        return claes_refuse_at(error, CLAES_SEAL_LIMIT, AT_LOG_N,
                               "the password header asks for more %s (scrypt with N = 2^%u, "
                               "r = %u, p = %u)",
                               excess, log_n, r, p);
    if (log_n >= 16 * r) /* RFC 7914, section 2. */
        return claes_refuse_at(error, CLAES_SEAL_WRONG_KEY, AT_LOG_N,
                               "the password header is damaged: scrypt's N is too large for its r");
    *scrypt =
        (struct claes_scrypt){.n = UINT64_C(1) << log_n, .r = r, .p = p, .salt = start + AT_SALT};
    return CLAES_SEAL_OK;
}
