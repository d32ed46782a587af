#include "test/conformance/rig.h"

#include "provider/claes.h"

#include <fts.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HOST_ALONE "route = host\nthreads = 1\noffload_threshold = 4K\nhost = "
#define ALL_ON_DEVICE                                                                              \
    "route = device\nthreads = 1\noffload_threshold = 0\nchunk_size = 4K\nkernel = "

static const struct arrangement arrangements[] = {
    {"vaes512",
     HOST_ALONE "vaes512",
     WORKER_HOST,
     4 * KIB,
     4 * KIB,
     {"vaes", "avx512bw", "avx512vl"}},
    {"vaes256", HOST_ALONE "vaes256", WORKER_HOST, 4 * KIB, 4 * KIB, {"vaes", "avx2"}},
    {"aesni", HOST_ALONE "aesni", WORKER_HOST, 4 * KIB, 4 * KIB, {"aes", "sse4_1"}},
    {"armv8", HOST_ALONE "armv8", WORKER_HOST, 4 * KIB, 4 * KIB, {"aes", "asimd"}},
    {"auto", HOST_ALONE "auto", WORKER_HOST, 4 * KIB, 4 * KIB, {NULL}},
    {"bitsliced", HOST_ALONE "bitsliced", WORKER_HOST, 4 * KIB, 4 * KIB, {NULL}},
    {"ttable", HOST_ALONE "ttable", WORKER_HOST, 4 * KIB, 4 * KIB, {NULL}},
    {"reference", HOST_ALONE "reference", WORKER_HOST, 4 * KIB, 2 * KIB, {NULL}},
    /* A slow routine makes the planner share out updates that are cheap to check. */
    {"pool",
     "route = host\nthreads = 4\nhost = ttable\noffload_threshold = 16K",
     WORKER_HOST,
     16 * KIB,
     64 * KIB,
     {NULL}},
    {"defaults", "", WORKER_ANY, 128 * KIB, 64 * KIB, {NULL}},
    {"kernel-ttable", ALL_ON_DEVICE "ttable", WORKER_DEVICE, 0, 4 * KIB, {NULL}},
    {"kernel-reference", ALL_ON_DEVICE "reference", WORKER_DEVICE, 0, 4 * KIB, {NULL}},
    {"device-pool",
     "route = device\nthreads = 4\noffload_threshold = 2K\nchunk_size = 8K",
     WORKER_DEVICE,
     2 * KIB,
     8 * KIB,
     {NULL}},
    {"device-defaults", "route = device", WORKER_DEVICE, 128 * KIB, 64 * KIB, {NULL}},
};

static bool cpu_has(const char *flag)
{
    char word[64];
    bool found = false;
    FILE *file = fopen("/proc/cpuinfo", "r");
    CHECK(file != NULL);
    while (!found && fscanf(file, "%63s", word) == 1)
        found = strcmp(word, flag) == 0;
    fclose(file);
    return found;
}

static const struct arrangement *arrangement_named(const char *name)
{
    for (size_t i = 0; i < COUNT(arrangements); i++)
        if (strcmp(arrangements[i].name, name) == 0)
            return &arrangements[i];
    FAIL("no arrangement is called %s", name);
}

struct rig rig_open(int argc, char **argv, size_t chunks)
{
    CHECK(argc == 2);
    const struct arrangement *arrangement = arrangement_named(argv[1]);
    for (const char *const *flag = arrangement->cpu_flags; *flag != NULL; flag++)
        if (!cpu_has(*flag))
            test_skip("this CPU lacks %s", *flag);

    const char *device = arrangement->worker == WORKER_DEVICE ? test_device() : "auto";
    struct rig rig = {.arrangement = arrangement,
                      .claes = test_load("device = %s\n%s", device, arrangement->settings),
                      .capacity = chunks * arrangement->batch + CLAES_ALIGNMENT};
    for (int memory = 0; memory < MEMORY_KINDS; memory++) {
        const OSSL_PROVIDER *owner = memory == MEMORY_CLAES ? rig.claes.provider : NULL;
        rig.in[memory] = claes_alloc(owner, rig.capacity);
        rig.out[memory] = claes_alloc(owner, rig.capacity);
        CHECK(rig.in[memory] != NULL && rig.out[memory] != NULL);
    }
    return rig;
}

void rig_close(struct rig *rig)
{
    struct test_counters counters = test_counters(&rig->claes);
    printf("device-bytes=%llu host-bytes=%llu\n", (unsigned long long)counters.device_bytes,
           (unsigned long long)counters.host_bytes);
    test_note("the counters at the end");
    CHECK_EQUAL(counters.device_errors, 0);
    CHECK(counters.device_bytes + counters.host_bytes > 0);
    if (rig->arrangement->worker == WORKER_HOST)
        CHECK(counters.device_bytes == 0 && test_device_name(&rig->claes)[0] == '\0');
    if (rig->arrangement->worker == WORKER_DEVICE)
        CHECK(counters.device_bytes > 0 && test_device_name(&rig->claes)[0] != '\0');

    for (int memory = 0; memory < MEMORY_KINDS; memory++) {
        claes_free(rig->in[memory]);
        claes_free(rig->out[memory]);
    }
    test_unload(&rig->claes);
}

size_t rig_ragged_bytes(const struct rig *rig, const uint8_t *out, size_t bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uintptr_t at = (uintptr_t)out;
    size_t head = (0 - at) % page, tail = (at + bytes) % page;
    bool ours = at - (uintptr_t)rig->in[MEMORY_CLAES] < rig->capacity ||
                at - (uintptr_t)rig->out[MEMORY_CLAES] < rig->capacity;
    return ours && head + tail < bytes ? (head + 15) / 16 * 16 + (tail + 15) / 16 * 16 + page + 16
                                       : 0;
}

void rig_check_counted(const struct rig *rig, struct test_counters before, const uint8_t *out,
                       size_t bytes)
{
    struct test_counters after = test_counters(&rig->claes);
    uint64_t by_device = after.device_bytes - before.device_bytes;
    uint64_t by_host = after.host_bytes - before.host_bytes;
    CHECK_EQUAL(by_device + by_host, bytes);
    if (rig->arrangement->worker == WORKER_HOST || bytes < rig->arrangement->threshold)
        CHECK_EQUAL(by_host, bytes);
    else if (rig->arrangement->worker == WORKER_DEVICE)
        CHECK(by_host <= rig_ragged_bytes(rig, out, bytes));
}

char *find_vectors(const char *name)
{
    char *folders[] = {getenv("CLAES_TEST_VECTORS"), NULL};
    if (folders[0] == NULL || folders[0][0] == '\0')
        test_skip("CLAES_TEST_VECTORS does not name a folder of NIST .rsp files");

    char *path = NULL;
    FTS *tree = fts_open(folders, FTS_LOGICAL, NULL);
    CHECK(tree != NULL);
    for (const FTSENT *entry; path == NULL && (entry = fts_read(tree)) != NULL;) {
        if (entry->fts_info == FTS_F && strcmp(entry->fts_name, name) == 0)
            path = strdup(entry->fts_path);
    }
    fts_close(tree);
    if (path == NULL)
        printf("%s: not under %s\n", name, folders[0]);
    return path;
}

size_t from_hex(uint8_t *out, size_t capacity, const char *text)
{
    size_t bytes;
    CHECK(OPENSSL_hexstr2buf_ex(out, capacity, &bytes, text, '\0'));
    return bytes;
}

void counter_before_carry(uint8_t iv[16], unsigned bits, uint64_t blocks)
{
    uint64_t low = 0 - blocks;
    for (unsigned i = 0; i < bits / 8; i++)
        iv[15 - i] = (uint8_t)(i < 8 ? low >> 8 * i : 0xff);
}
