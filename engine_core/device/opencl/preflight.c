#include "engine_core/device/opencl/preflight.h"

#include "engine_core/base/util.h"
#include "engine_core/process/environment_copy.h"
#include "engine_core/process/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <unistd.h>

/* What drivers need to start and compile. A CPU driver starts a thread on each CPU, with a stack, a
 * malloc arena and buffers, and it is loaded along with the GPU's. */
enum {
    SPARE_THREADS = 8,
    MOST_CPUS = 1024,
    BASE_MIB = 1024,
    MIB_PER_CPU = 96,
    SPARE_DESCRIPTORS = 16,
    LARGEST_FILE_MIB = 4,
};

static const char *const signs_of_a_gpu[] = {
    "/dev/nvidia*",
    "/proc/driver/nvidia",      /* NVIDIA's nodes may be made only at first use, */
    "/usr/bin/nvidia-modprobe", /* and its kernel module loaded only then. */
    "/dev/nvhost-*",            /* Tegra */
    "/dev/nvgpu",
    "/dev/kfd",          /* AMD */
    "/dev/dri/renderD*", /* Intel, AMD and all of Mesa's */
    "/dev/dxg",          /* WSL */
    "/dev/mali*",
    "/dev/kgsl*",   /* Adreno */
    "/dev/galcore", /* Vivante */
    "/dev/pvr*",    /* PowerVR */
};

static int hides_its_files(const char *folder, int error)
{
    (void)folder;
    return error != ENOENT && error != ENOTDIR;
}

bool claes_may_have_gpu(const char *root)
{
    for (size_t i = 0; i < CLAES_COUNT_OF(signs_of_a_gpu); i++) {
        char pattern[PATH_MAX];
        glob_t found = {0};
        snprintf(pattern, sizeof pattern, "%s%s", root, signs_of_a_gpu[i]);
        int result = glob(pattern, GLOB_NOSORT, hides_its_files, &found);
        globfree(&found);
        if (result != GLOB_NOMATCH)
            return true;
    }
    return false;
}

bool claes_may_have_nvidia(void)
{
    return access("/dev/nvidiactl", F_OK) == 0 || access("/proc/driver/nvidia", F_OK) == 0;
}

static bool may_have_device(const struct claes_device_choice *choice)
{
    /* A layer can present a GPU that the kernel knows nothing of. */
    const char *layers = getauxval(AT_SECURE) != 0 ? NULL : claes_getenv("OPENCL_LAYERS");
    return choice->kind != CLAES_DEVICE_AUTO || (layers != NULL && *layers != '\0') ||
           claes_may_have_gpu("");
}

static uint64_t limit_of(__rlimit_resource_t resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY ? limit.rlim_cur
                                                                               : UINT64_MAX;
}

static bool has_memory(uint64_t bytes)
{
    /* In pages: the first is the address space, and the sixth the data. Without /proc, all 0. */
    uint64_t used[6] = {0};
    uint64_t page_bytes = (uint64_t)getpagesize();
    char line[160] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    if (file != NULL) {
        char *rest = fgets(line, sizeof line, file);
        for (size_t i = 0; rest != NULL && i < CLAES_COUNT_OF(used); i++)
            used[i] = page_bytes * strtoull(rest, &rest, 10);
        (void)fclose(file);
    }
    return used[0] + bytes <= limit_of(RLIMIT_AS) && used[5] + bytes <= limit_of(RLIMIT_DATA);
}

static bool has_descriptors(void)
{
    uint64_t limit = limit_of(RLIMIT_NOFILE);
    size_t spare = 0;
    for (int number = 0; (uint64_t)number < limit && spare < SPARE_DESCRIPTORS; number++)
        spare += fcntl(number, F_GETFD) < 0;
    return spare == SPARE_DESCRIPTORS;
}

static void *wait_for_release(void *hold)
{
    pthread_mutex_lock(hold);
    pthread_mutex_unlock(hold);
    return NULL;
}

/* RLIMIT_NPROC and a cgroup's pids.max count other processes' threads too, so only trying tells. */
static bool has_threads(size_t wanted)
{
    pthread_t threads[MOST_CPUS + SPARE_THREADS];
    pthread_mutex_t hold = PTHREAD_MUTEX_INITIALIZER;
    size_t count = 0;
    pthread_mutex_lock(&hold);
    while (count < wanted && claes_start_thread(&threads[count], wait_for_release, &hold))
        count++;
    pthread_mutex_unlock(&hold);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return count == wanted;
}

/* Only a CPU driver needs room for each CPU. A device that was asked for gets the benefit of the
 * doubt on a large machine. */
static const char *what_is_short(bool automatic)
{
    size_t cpus = claes_min((size_t)sysconf(_SC_NPROCESSORS_ONLN), automatic ? MOST_CPUS : 16);
    if (!has_memory((uint64_t)(BASE_MIB + MIB_PER_CPU * cpus) * CLAES_MIB))
        return "memory (ulimit -v, -d)";
    if (!has_descriptors())
        return "open files (ulimit -n)";
    return has_threads(cpus + SPARE_THREADS) ? NULL : "threads (ulimit -u, pids.max)";
}

enum claes_status claes_preflight_load(const struct claes_device_choice *choice,
                                       struct claes_error *err)
{
    static atomic_bool had_room; /* And so the drivers have taken theirs. */
    bool automatic = choice->kind == CLAES_DEVICE_AUTO;
    if (!may_have_device(choice))
        return claes_fail(err, CLAES_E_NO_DEVICE,
                          "no usable OpenCL GPU matches device = auto, as /dev shows no GPU; "
                          "`claes devices` lists the choices");

    const char *shortage = had_room ? NULL : what_is_short(automatic);
    if (shortage != NULL)
        return claes_fail(err, automatic ? CLAES_E_SHORTAGE : CLAES_E_DEVICE,
                          "the limit on %s leaves too little for an OpenCL driver", shortage);
    had_room = true;
    return CLAES_OK;
}

static bool linker_on_path(void)
{
    for (const char *rest = claes_getenv("PATH"); rest != NULL && *rest != '\0';) {
        char path[PATH_MAX];
        size_t length = strcspn(rest, ":");
        snprintf(path, sizeof path, "%.*s/ld", (int)length, rest);
        if (access(path, X_OK) == 0)
            return true;
        rest += length + (rest[length] == ':');
    }
    return false;
}

/* PoCL may link a kernel at any launch, whatever the cache holds. */
enum claes_status claes_preflight_compiler(const struct claes_device_info *info,
                                           struct claes_error *err)
{
    if (info->type != CLAES_TYPE_CPU ||
        strcmp(info->platform_name, "Portable Computing Language") != 0)
        return CLAES_OK;
    if (!linker_on_path())
        return claes_fail(err, CLAES_E_DEVICE,
                          "PoCL needs the linker `ld`, which is not on the PATH; install binutils");
    if (limit_of(RLIMIT_FSIZE) < LARGEST_FILE_MIB * CLAES_MIB)
        return claes_fail(
            err, CLAES_E_DEVICE,
            "the limit on file size (ulimit -f) leaves too little for PoCL's compiler");
    return CLAES_OK;
}
