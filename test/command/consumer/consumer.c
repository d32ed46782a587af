/* Loads the module that argv[1] names, and takes memory from it through the installed header. */
#include <claes.h>

int main(int argc, char **argv)
{
    OSSL_PROVIDER *provider = argc == 2 ? OSSL_PROVIDER_load(NULL, argv[1]) : NULL;

    if (provider == NULL)
        return 1;
    void *memory = claes_alloc(provider, 4096);
    int status = memory == NULL;
    claes_free(memory);
    OSSL_PROVIDER_unload(provider);
    return status;
}
