/* A stand-in for libcuda.so.1 with two GPUs, whose memory is memfds mapped into the process. It
 * ends the process at any use that the driver's manual forbids. Its declarations are its own, so
 * that it does not share a mistake with the package's. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

enum { GPUS = 2, GRANULE = 2 << 20, MOST = 256, INVALID_DEVICE = 101 };

/* The tests read and write these. */
atomic_int mock_objects;          /* Reservations, handles, mappings and pinned ranges. */
atomic_long mock_bytes;           /* Of all handles. */
atomic_int mock_dirty_releases;   /* Of memory that was not all zeros. */
atomic_int mock_uploads;          /* Copies from the host. */
atomic_int mock_kernel_running;   /* Until the context is synchronized. */
int mock_exports = 1;             /* Whether the GPUs export descriptors. */
char mock_failing[64];            /* This function gives `mock_failure`... */
atomic_int mock_skip, mock_times; /* ...after so many calls, so many times. */
int mock_failure;

struct range {
    uint8_t *start;
    size_t bytes;
    int gpu, fd;
    bool exportable;
};

static struct range reservations[MOST], handles[MOST], mappings[MOST], pinned[MOST];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t owner;
static int contexts[GPUS];
static _Thread_local int *stack[8];
static _Thread_local size_t depth;

/* A copy happens only when its stream is synchronized. */
static _Thread_local struct copy {
    void *to;
    const void *from;
    size_t bytes;
} pending[MOST];
static _Thread_local size_t pending_count;

static void require(bool holds, const char *function, const char *what)
{
    if (!holds) {
        fprintf(stderr, "mock CUDA: %s needs %s\n", function, what);
        abort();
    }
}
#define REQUIRE(condition) require(condition, __func__, #condition)

/* Begins a call that needs a context, and says whether it is to fail. */
static bool fails(const char *function)
{
    require(owner == getpid(), function, "cuInit in this process");
    require(depth > 0, function, "a current context");
    return strcmp(function, mock_failing) == 0 && mock_skip-- <= 0 && mock_times-- > 0;
}

static struct range *add(struct range table[], struct range range)
{
    pthread_mutex_lock(&lock);
    size_t i = 0;
    while (table[i].bytes != 0)
        REQUIRE(++i < MOST);
    range.gpu = (int)(stack[depth - 1] - contexts);
    table[i] = range;
    mock_objects++;
    pthread_mutex_unlock(&lock);
    return &table[i];
}

/* The range of the current GPU that holds these bytes. */
static struct range *find(struct range table[], const uint8_t *start, size_t bytes)
{
    size_t i = 0;
    while (table[i].bytes == 0 || start < table[i].start ||
           start + bytes > table[i].start + table[i].bytes)
        REQUIRE(++i < MOST);
    REQUIRE(&contexts[table[i].gpu] == stack[depth - 1]);
    return &table[i];
}

static int take_out(struct range *range)
{
    pthread_mutex_lock(&lock);
    range->bytes = 0;
    mock_objects--;
    pthread_mutex_unlock(&lock);
    return 0;
}

/* CUmemAllocationProp, as 32-bit words. */
static void check_kind(const int32_t kind[8])
{
    REQUIRE(kind[0] == 1 && (kind[1] == 0 || kind[1] == mock_exports) && kind[2] == 1);
    REQUIRE(&contexts[kind[3]] == stack[depth - 1]);
    REQUIRE((kind[4] | kind[5] | kind[6] | kind[7]) == 0);
}

size_t mock_context_depth(void)
{
    return depth;
}

atomic_int mock_working, mock_cancellations;

struct progress {
    bool (*may_go_on)(void *object, uint64_t bytes);
    void *object;
};

/* A long load by the device. It is in C, where no handler of Python's runs unless it is asked. */
void mock_work_until_cancelled(const struct progress *progress)
{
    mock_working = 1;
    for (int i = 0; progress->may_go_on(progress->object, 0); i++) {
        REQUIRE(i < 20000);
        usleep(1000);
    }
    mock_working = 0;
    mock_cancellations++;
}

int cuInit(unsigned flags)
{
    REQUIRE(flags == 0 && (owner == 0 || owner == getpid()));
    owner = getpid();
    return 0;
}

int cuGetErrorString(int result, const char **text)
{
    *text = result == 2 ? "out of memory" : "mock failure";
    return 0;
}

int cuDeviceGet(int *device, int ordinal)
{
    REQUIRE(owner == getpid());
    *device = ordinal;
    return ordinal >= 0 && ordinal < GPUS ? 0 : INVALID_DEVICE;
}

int cuDeviceGetUuid_v2(uint8_t uuid[16], int device)
{
    memset(uuid, device, 16); /* It has NULs. */
    uuid[15] = 0xcd;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    REQUIRE(attribute == 103 && device < GPUS);
    *value = mock_exports;
    return 0;
}

int cuDevicePrimaryCtxRetain(int **context, int device)
{
    *context = &contexts[device];
    return 0;
}

int cuCtxPushCurrent_v2(int *context)
{
    REQUIRE(owner == getpid() && depth < 8 && (context == contexts || context == contexts + 1));
    stack[depth++] = context;
    return 0;
}

int cuCtxPopCurrent_v2(int **context)
{
    REQUIRE(depth > 0 && pending_count == 0);
    *context = stack[--depth];
    return 0;
}

int cuCtxSynchronize(void)
{
    REQUIRE(!fails(__func__));
    mock_kernel_running = 0;
    return 0;
}

int cuMemGetAllocationGranularity(size_t *bytes, const int32_t kind[8], int option)
{
    REQUIRE(!fails(__func__) && option == 0);
    check_kind(kind);
    *bytes = GRANULE;
    return 0;
}

int cuMemAddressReserve(void **address, size_t bytes, size_t alignment, void *hint, uint64_t flags)
{
    if (fails(__func__))
        return mock_failure;
    REQUIRE(bytes > 0 && bytes % GRANULE == 0 && alignment == 0 && !hint && flags == 0);
    *address = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(*address != MAP_FAILED);
    add(reservations, (struct range){.start = *address, .bytes = bytes});
    return 0;
}

int cuMemAddressFree(uint8_t *address, size_t bytes)
{
    struct range *reservation = find(reservations, address, bytes);
    REQUIRE(!fails(__func__) && reservation->bytes == bytes);
    for (const struct range *each = mappings; each < mappings + MOST; each++)
        REQUIRE(each->bytes == 0 || each->start < address || each->start >= address + bytes);
    munmap(address, bytes);
    return take_out(reservation);
}

int cuMemCreate(struct range **handle, size_t bytes, const int32_t kind[8], uint64_t flags)
{
    if (fails(__func__))
        return mock_failure;
    check_kind(kind);
    int fd = memfd_create("mock-cuda", MFD_CLOEXEC);
    REQUIRE(bytes > 0 && bytes % GRANULE == 0 && flags == 0 && ftruncate(fd, (off_t)bytes) == 0);
    *handle = add(handles, (struct range){.bytes = bytes, .fd = fd, .exportable = kind[1] == 1});
    mock_bytes += (long)bytes;
    return 0;
}

int cuMemRelease(struct range *handle)
{
    REQUIRE(!fails(__func__) && handle->bytes != 0);
    uint8_t *memory = mmap(NULL, handle->bytes, PROT_READ, MAP_SHARED, handle->fd, 0);
    mock_dirty_releases += memory[0] != 0 || memcmp(memory, memory + 1, handle->bytes - 1) != 0;
    munmap(memory, handle->bytes);
    close(handle->fd);
    mock_bytes -= (long)handle->bytes;
    return take_out(handle);
}

int cuMemMap(uint8_t *address, size_t bytes, size_t offset, struct range *handle, uint64_t flags)
{
    if (fails(__func__))
        return mock_failure;
    REQUIRE((address - find(reservations, address, bytes)->start) % GRANULE == 0);
    REQUIRE(bytes == handle->bytes && offset == 0 && flags == 0);
    REQUIRE(mmap(address, bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, handle->fd, 0) == address);
    add(mappings, (struct range){.start = address, .bytes = bytes});
    return 0;
}

int cuMemUnmap(uint8_t *address, size_t bytes)
{
    struct range *mapping = find(mappings, address, bytes);
    REQUIRE(!fails(__func__) && mapping->bytes == bytes && !mock_kernel_running);
    REQUIRE(mprotect(address, bytes, PROT_NONE) == 0);
    return take_out(mapping);
}

/* CUmemAccessDesc, as 32-bit words. */
int cuMemSetAccess(uint8_t *address, size_t bytes, const int32_t access[3], size_t count)
{
    if (fails(__func__))
        return mock_failure;
    REQUIRE(count == 1 && access[0] == 1 && &contexts[access[1]] == stack[depth - 1]);
    size_t done = 0;
    while (done < bytes)
        done += find(mappings, address + done, 1)->bytes;
    REQUIRE(done == bytes && access[2] == 3);
    return mprotect(address, bytes, PROT_READ | PROT_WRITE);
}

int cuMemExportToShareableHandle(int *fd, struct range *handle, int type, uint64_t flags)
{
    if (fails(__func__))
        return mock_failure;
    REQUIRE(handle->bytes != 0 && handle->exportable && type == 1 && flags == 0);
    *fd = dup(handle->fd);
    return 0;
}

int cuMemsetD8_v2(uint8_t *address, unsigned char value, size_t bytes)
{
    REQUIRE(!fails(__func__));
    find(mappings, address, bytes);
    memset(address, value, bytes);
    mock_kernel_running = 1;
    return 0;
}

int cuMemHostAlloc(void **memory, size_t bytes, unsigned flags)
{
    if (fails(__func__))
        return mock_failure;
    REQUIRE(bytes > 0 && flags == 0 && posix_memalign(memory, 4096, bytes) == 0);
    add(pinned, (struct range){.start = *memory, .bytes = bytes});
    return 0;
}

int cuMemFreeHost(uint8_t *memory)
{
    struct range *range = find(pinned, memory, 1);
    REQUIRE(!fails(__func__) && range->start == memory);
    take_out(range);
    free(memory);
    return 0;
}

int cuMemcpyHtoDAsync_v2(uint8_t *address, const uint8_t *from, size_t bytes, uintptr_t stream)
{
    if (fails(__func__))
        return mock_failure;
    find(reservations, address, bytes);
    find(pinned, from, bytes);
    REQUIRE(stream == 2 && pending_count < MOST);
    pending[pending_count++] = (struct copy){.to = address, .from = from, .bytes = bytes};
    mock_uploads++;
    return 0;
}

int cuStreamSynchronize(uintptr_t stream)
{
    REQUIRE(stream == 2);
    while (pending_count > 0) {
        const struct copy *copy = &pending[--pending_count];
        memcpy(copy->to, copy->from, copy->bytes);
    }
    return fails(__func__) ? mock_failure : 0;
}
