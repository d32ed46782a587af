/* The parser refuses with a reason, or gives what scrypt takes within the limits. */
#include "seal/password_header.h"
#include "test/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

static bool is_sound(const uint8_t *data, size_t bytes, const struct claes_scrypt *scrypt)
{
    double table = 128.0 * (double)scrypt->n * (double)scrypt->r;
    return bytes >= 32 && memcmp(data, "claes-scrypt\1", 13) == 0 && scrypt->salt == data + 16 &&
           table <= 0x1p30 && table / 128 * (double)scrypt->p <= 0x1p24 && scrypt->r > 0 &&
           scrypt->p > 0 && scrypt->n > 1 && (scrypt->n & (scrypt->n - 1)) == 0 &&
           (scrypt->r > 1 || scrypt->n < 65536);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct claes_scrypt scrypt;
    struct claes_seal_error error;
    enum claes_seal_status status = claes_password_header_parse(data, bytes, &scrypt, &error);
    if (status == CLAES_SEAL_OK
            ? !is_sound(data, bytes, &scrypt)
            : error.status != status || error.text[0] == '\0' || error.offset > bytes)
        abort();
    return 0;
}
