#include "tools/run/sample.h"

#include <libgen.h>
#include <openssl/err.h>
#include <stdlib.h>

/* The sample lies beside the command in a build tree, and in the data folder once installed. */
void claes_sample_read(struct claes_config *sample)
{
    static const char *const places[] = {".", CLAES_SAMPLES_FROM_BINDIR};
    *sample = (struct claes_config){0};
    char *command = realpath("/proc/self/exe", NULL);
    const char *folder = command != NULL ? dirname(command) : NULL;

    for (size_t i = 0; folder != NULL && sample->conf == NULL && i < 2; i++) {
        char path[PATH_MAX], absolute[PATH_MAX];

        snprintf(path, sizeof path, "%s/%s/openssl.cnf", folder, places[i]);
        if (realpath(path, absolute) != NULL)
            claes_config_read(sample, absolute);
    }
    free(command);
    ERR_clear_error();
}
