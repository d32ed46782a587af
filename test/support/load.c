#include "test/support/support.h"

#include <openssl/params.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

const char *test_module(void)
{
    return CLAES_TEST_MODULE;
}

static int probe_status(void)
{
    char program[] = CLAES_TEST_PROBE;
    char *arguments[] = {program, NULL};
    pid_t child;
    int status;
    fflush(stdout);
    CHECK(posix_spawn(&child, program, NULL, NULL, arguments, environ) == 0);
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

const char *test_device(void)
{
    static const char *device;
    if (device != NULL)
        return device;

    const char *named = getenv("CLAES_TEST_DEVICE");
    if (named != NULL && named[0] != '\0')
        return device = named;

    int status = probe_status();
    if (status == 77)
        test_skip("there is no OpenCL device");
    CHECK(status == 0 || status == 10);
    return device = status == 0 ? "gpu" : "cpu";
}

bool test_try_load(struct test_claes *claes, const char *settings)
{
    char path[64];
    int file = memfd_create("openssl.cnf", MFD_CLOEXEC);
    CHECK(file >= 0);
    CHECK(dprintf(file,
                  "openssl_conf = test_init\n"
                  "[test_init]\nproviders = test_providers\n"
                  "[test_providers]\nclaes = test_claes\n"
                  "[test_claes]\nmodule = \"%s\"\nactivate = 1\n%s\n%s\n",
                  test_module(), settings[0] != '\0' ? "ciphers = all" : "", settings) > 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);

    *claes = (struct test_claes){.library = OSSL_LIB_CTX_new()};
    if (claes->library != NULL && OSSL_LIB_CTX_load_config(claes->library, path) &&
        OSSL_PROVIDER_available(claes->library, "claes"))
        claes->provider = OSSL_PROVIDER_load(claes->library, "claes");
    close(file);
    if (claes->provider != NULL)
        return true;
    OSSL_LIB_CTX_free(claes->library);
    claes->library = NULL;
    return false;
}

struct test_claes test_load(const char *format, ...)
{
    char settings[8192];
    struct test_claes claes;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(settings, sizeof settings, format, arguments);
    va_end(arguments);
    CHECK(length >= 0 && (size_t)length < sizeof settings);
    if (!test_try_load(&claes, settings))
        FAIL("%s did not load with these settings:\n%s", test_module(), settings);
    return claes;
}

void test_unload(struct test_claes *claes)
{
    static atomic_bool announced;
    const char *device = test_device_name(claes);
    if (device[0] != '\0' && !atomic_exchange(&announced, true)) {
        printf("ran on: %s\n", device);
        fflush(stdout);
    }
    CHECK(OSSL_PROVIDER_unload(claes->provider));
    OSSL_LIB_CTX_free(claes->library);
    *claes = (struct test_claes){0};
}

struct test_counters test_counters(const struct test_claes *claes)
{
    struct test_counters counters;
    OSSL_PARAM query[] = {OSSL_PARAM_uint64("device-bytes", &counters.device_bytes),
                          OSSL_PARAM_uint64("host-bytes", &counters.host_bytes),
                          OSSL_PARAM_uint64("device-errors", &counters.device_errors),
                          OSSL_PARAM_uint64("direct-bytes", &counters.direct_bytes),
                          OSSL_PARAM_END};
    CHECK(OSSL_PROVIDER_get_params(claes->provider, query));
    for (const OSSL_PARAM *answer = query; answer->key != NULL; answer++)
        CHECK(OSSL_PARAM_modified(answer));
    return counters;
}

const char *test_device_name(const struct test_claes *claes)
{
    char *name = NULL;
    OSSL_PARAM query[] = {OSSL_PARAM_utf8_ptr("device-name", &name, 0), OSSL_PARAM_END};
    CHECK(OSSL_PROVIDER_get_params(claes->provider, query) && name != NULL);
    return name;
}

EVP_CIPHER *test_fetch(const struct test_claes *claes, const char *name)
{
    EVP_CIPHER *cipher = EVP_CIPHER_fetch(claes->library, name, "provider=claes");
    if (cipher == NULL)
        FAIL("claes has no %s", name);
    return cipher;
}
