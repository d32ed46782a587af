/* Prints the configuration file that the libcrypto being linked reads when none is named. */
#include <openssl/crypto.h>
#include <stdio.h>

int main(void)
{
    const char *folder = OPENSSL_info(OPENSSL_INFO_CONFIG_DIR);

    return folder == NULL || printf("%s/openssl.cnf", folder) < 0;
}
