/* Under fips.cnf, in a program that makes no call to OpenSSL itself. */
#include "test/seal/rig.h"

#include <string.h>

int main(void)
{
    struct claes_sealer *sealer = NULL;
    uint8_t plain[1] = {0}, sealed[128] = {0};
    size_t bytes = 0;
    EXPECT(claes_sealer_new(&sealer, &rig_error), OK);
    EXPECT(claes_seal_memory(sealer, &rig_key_256, plain, sizeof plain, sealed, sizeof sealed,
                             &bytes, &rig_error),
           INVALID);
    SAYS("fips=yes");
    EXPECT(claes_unseal_memory(sealer, &rig_key_256, sealed, sizeof sealed, plain, sizeof plain,
                               &bytes, &rig_error),
           INVALID);
    SAYS("fips=yes");
    claes_sealer_free(sealer);
    return 0;
}
