/* While a driver loads and compiles, the program's state stays as it was, at every moment. */
#include "test/safety/harness/harness.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atomic_uint received;
static atomic_bool done;

static void count_signal(int number)
{
    (void)number;
    received++;
}

/* Release with free(). */
static char *describe_process(void)
{
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    CHECK(out != NULL);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_DFL)
            fprintf(out, "signal %d: %jx\n", number, (uintmax_t)(uintptr_t)action.sa_handler);
    }
    for (char **entry = environ; *entry != NULL; entry++)
        fprintf(out, "%s\n", *entry);
    fprintf(out, "locale %s\n", setlocale(LC_ALL, NULL));
    fprintf(out, "rounding %d, traps %d\n", fegetround(), fegetexcept());
    CHECK(fclose(out) == 0);
    return text;
}

static void expect_unchanged(const char *before)
{
    char *now = describe_process();
    size_t same = 0;
    while (now[same] == before[same] && now[same] != '\0')
        same++;
    if (now[same] != before[same])
        FAIL("the process has changed, at \"%.40s\"", now + same);
    free(now);
}

static unsigned inheritable_descriptors(void)
{
    unsigned count = 0;
    for (int descriptor = 0; descriptor < 512; descriptor++)
        count += fcntl(descriptor, F_GETFD) == 0;
    return count;
}

static void *compile(void *claes)
{
    expect_on_device(claes, STAGED_CTR);
    done = true;
    return NULL;
}

static void watch_a_start(void)
{
    pthread_t thread;
    unsigned sent = 0;

    CHECK(signal(SIGUSR1, count_signal) != SIG_ERR && setlocale(LC_ALL, "C.UTF-8") != NULL);
    CHECK(setenv("POCL_CACHE_DIR", new_folder("pocl"), 1) == 0);
    CHECK(fesetround(FE_DOWNWARD) == 0);
    (void)feenableexcept(FE_DIVBYZERO); /* Most ARM CPUs have no traps. */
    struct test_claes claes = load_on_device("cache_dir = none");
    char *before = describe_process();
    unsigned descriptors = inheritable_descriptors();

    CHECK(pthread_create(&thread, NULL, compile, &claes) == 0);
    for (; !done; usleep(500)) {
        CHECK(raise(SIGUSR1) == 0);
        CHECK_EQUAL(received, ++sent);
        expect_unchanged(before);
    }
    CHECK(pthread_join(thread, NULL) == 0);
    expect_unchanged(before);
    CHECK_EQUAL(inheritable_descriptors(), descriptors);
    test_unload(&claes);
    free(before);
}

static void rude_driver(void)
{
    CHECK(setenv("OPENCL_LAYERS", RUDE_LAYER, 1) == 0 && setenv("RUDE_UNSET", "1", 1) == 0);
    CHECK(setenv("RUDE_LIST", "one:two", 1) == 0);
    watch_a_start();
    void *layer = dlopen(RUDE_LAYER, RTLD_NOW | RTLD_NOLOAD);
    CHECK(layer != NULL);
    const atomic_uint *offences = dlsym(layer, "rude_offences");
    CHECK(*offences >= 4);

    /* On the program's own thread, the same library has its way. */
    void *(*offend)(void *);
    *(void **)&offend = dlsym(layer, "rude_offend");
    unsigned descriptors = inheritable_descriptors();
    (void)fedisableexcept(FE_ALL_EXCEPT);
    offend(NULL);
    CHECK(getenv("RUDE_SET") != NULL && getenv("RUDE_UNSET") == NULL);
    CHECK(signal(SIGUSR1, SIG_DFL) != count_signal && signal(SIGPIPE, SIG_DFL) == SIG_IGN);
    CHECK(strcmp(setlocale(LC_ALL, NULL), "C") == 0);
    CHECK_EQUAL(inheritable_descriptors(), descriptors + 6);
}

static void handler_from_a_constructor_is_undone(void)
{
    CHECK(setenv("OPENCL_LAYERS", RUDE_LAYER, 1) == 0 && setenv("RUDE_AT_LOAD", "1", 1) == 0);
    CHECK(signal(SIGUSR1, count_signal) != SIG_ERR);
    struct test_claes claes = load_on_device("");
    expect_on_device(&claes, STAGED_CTR);
    CHECK(dlopen(RUDE_LAYER, RTLD_NOW | RTLD_NOLOAD) != NULL);
    CHECK(raise(SIGUSR1) == 0 && received == 1);
    test_unload(&claes);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"real-driver", watch_a_start},
        {"rude-driver", rude_driver},
        {"handler-from-a-constructor-is-undone", handler_from_a_constructor_is_undone},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
