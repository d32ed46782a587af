/* No driver is loaded for nothing, or where it would abort the process. */
#include "engine_core/device/opencl/preflight.h"
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* A new file tree that holds nothing but `path`, and /dev. */
static const char *tree_with(const char *path)
{
    static unsigned trees;
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%u", trees++);
    const char *root = new_folder(name);
    snprintf(name, sizeof name, "%s/dev", root);
    CHECK(mkdir(name, 0700) == 0);
    for (size_t end = 1; end <= strlen(path); end++) {
        snprintf(name, sizeof name, "%s%.*s", root, (int)end, path);
        if (path[end] == '/' || path[end] == '\0')
            CHECK(mkdir(name, 0700) == 0 || access(name, F_OK) == 0);
    }
    return root;
}

static void signs_of_a_gpu(void)
{
    static const char *const gpus[] = {
        "/dev/nvidiactl",  "/dev/nvidia3",  "/proc/driver/nvidia", "/usr/bin/nvidia-modprobe",
        "/dev/nvhost-gpu", "/dev/kfd",      "/dev/dri/renderD129", "/dev/dxg",
        "/dev/mali0",      "/dev/kgsl-3d0", "/dev/galcore"};
    /* A server's management chip has a card node, and no render node. */
    static const char *const others[] = {"/dev/null", "/dev/nvme0", "/dev/dri/card0"};

    for (size_t i = 0; i < COUNT(gpus); i++) {
        test_note("%s", gpus[i]);
        CHECK(claes_may_have_gpu(tree_with(gpus[i])));
    }
    for (size_t i = 0; i < COUNT(others); i++) {
        test_note("%s", others[i]);
        CHECK(!claes_may_have_gpu(tree_with(others[i])));
    }
}

/* test_device() has asked OpenCL itself. */
static void auto_follows_the_machine(void)
{
    CHECK(unsetenv("OPENCL_LAYERS") == 0);
    struct test_claes claes = load_on_device("device = auto");
    if (strcmp(test_device(), "gpu") == 0) {
        expect_on_device(&claes, STAGED_CTR);
    } else if (claes_may_have_gpu("")) {
        test_skip("this machine has signs of a GPU, but the tests do not run on one");
    } else {
        expect_on_host(&claes, STAGED_CTR);
        CHECK(!opencl_is_loaded());
    }
    CHECK_EQUAL(test_counters(&claes).device_errors, 0);
    test_unload(&claes);
    CHECK_EQUAL(logged_lines(), 0);
}

/* Under auto that is no error. A device that was asked for says which limit is in its way. */
static void expect_no_driver_under(__rlimit_resource_t resource, rlim_t most, const char *advice)
{
    struct rlimit before;
    layer_disguise((struct layer_disguise){.gpu = true});
    struct test_claes automatic = load_on_device("device = auto\ndevice_retry = 1");
    struct test_claes chosen = load_on_device("");
    CHECK(getrlimit(resource, &before) == 0);
    CHECK(setrlimit(resource, &(struct rlimit){most, before.rlim_max}) == 0);
    /* Root is exempt from the limit on threads. This user has no other process. */
    uid_t user = 2000000000 + (uid_t)getpid();
    bool root = resource == RLIMIT_NPROC && getuid() == 0;
    if (root && setresuid(user, user, 0) != 0)
        test_skip("root cannot become another user here");

    expect_on_host(&automatic, STAGED_CTR);
    CHECK(logged_lines() == 0 && test_counters(&automatic).device_errors == 0);
    expect_on_host(&chosen, STAGED_CTR);
    CHECK(was_logged(advice) && !opencl_is_loaded());

    CHECK(setrlimit(resource, &before) == 0 && (!root || setresuid(0, 0, 0) == 0));
    if (resource == RLIMIT_NOFILE) {
        skip_time(1.1);
        expect_on_device(&automatic, STAGED_CTR);
    }
    test_unload(&chosen);
    test_unload(&automatic);
}

static void little_memory(__rlimit_resource_t resource)
{
    if (CLAES_SANITIZED)
        test_skip("the sanitizers need more than any such limit");
    expect_no_driver_under(resource, 500 * MIB, "ulimit -v, -d");
}

static void little_address_space(void)
{
    little_memory(RLIMIT_AS);
}

static void little_data(void)
{
    little_memory(RLIMIT_DATA);
}

static void few_descriptors(void)
{
    expect_no_driver_under(RLIMIT_NOFILE, 12, "ulimit -n");
}

static void few_threads(void)
{
    if (getuid() != 0)
        test_skip("only root can become a user whose threads are all this test's");
    expect_no_driver_under(RLIMIT_NPROC, 6, "ulimit -u");
}

static void generous_limits(void)
{
    if (!CLAES_SANITIZED)
        CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){RLIM_INFINITY / 4, RLIM_INFINITY}) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, 256}) == 0);
    struct test_claes claes = load_on_device("");
    expect_on_device(&claes, STAGED_CTR);
    test_unload(&claes);
}

/* PoCL is refused. Other drivers need no linker, and keep no large file. */
static void expect_no_abort(const char *advice)
{
    CHECK(setenv("POCL_CACHE_DIR", new_folder("pocl"), 1) == 0);
    struct test_claes claes = load_on_device("cache_dir = none");
    struct job job = job_new(&claes, STAGED_CTR);
    CHECK(job_run(&job) >= LARGE || was_logged(advice));
    job_free(&job);
    test_unload(&claes);
}

static void no_linker(void)
{
    CHECK(setenv("PATH", scratch_folder(), 1) == 0);
    expect_no_abort("`ld`");
}

static void small_files(void)
{
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4 * KIB, 4 * KIB}) == 0);
    expect_no_abort("ulimit -f");
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"signs-of-a-gpu", signs_of_a_gpu},
        {"auto-follows-the-machine", auto_follows_the_machine},
        {"little-address-space", little_address_space},
        {"little-data", little_data},
        {"few-descriptors", few_descriptors},
        {"few-threads", few_threads},
        {"generous-limits", generous_limits},
        {"no-linker", no_linker},
        {"small-files", small_files},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
