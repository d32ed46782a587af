/* Prints the folder in which the libcrypto being linked looks for providers. */
#include <openssl/crypto.h>
#include <stdio.h>

int main(void)
{
    const char *folder = OPENSSL_info(OPENSSL_INFO_MODULES_DIR);

    return folder == NULL || fputs(folder, stdout) == EOF;
}
