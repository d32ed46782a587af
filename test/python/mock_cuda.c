/* A stand-in for libcuda.so.1 with two GPUs, whose memory is memfds mapped into the process, and
 * whatever the tests claim for them. Built with MOCK_OLD, it lacks the virtual memory API. It ends
 * the process at any use that the driver's manual forbids. Its declarations are its own, so that it
 * does not share a mistake with the package's. */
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

enum { GPUS = 2, GRANULE = 2 << 20, MOST = 512, INVALID_DEVICE = 101 };

/* The tests read and write these. */
atomic_int mock_objects;     /* Reservations, handles, mappings, streams and pinned ranges. */
atomic_long mock_bytes;      /* Of all handles. */
atomic_int mock_pins;        /* Allocations of pinned memory. */
atomic_int mock_uploads;     /* Copies from the host. */
atomic_long mock_downloaded; /* Bytes that were copied from a GPU to the host. */
atomic_int mock_rectangles;  /* Copies of several rows. */
atomic_int mock_pending;     /* Commands that nobody has waited for. */
atomic_int mock_bursts;      /* The most waits for one stream's copies between two memsets. */
atomic_uint mock_panes;      /* A bit for each stream that has copied. */
atomic_bool mock_holding;    /* While it is set, copies wait... */
atomic_int mock_held;        /* ...and count themselves here. */
atomic_bool mock_losing;     /* While it is set, copies into the window do nothing. */
uint8_t *mock_window;        /* The last mapping that was made accessible. */
size_t mock_window_bytes;
int mock_maps = 1;                /* Whether the GPUs have virtual memory management. */
int mock_exports = 1;             /* Whether they export descriptors. */
char mock_failing[64];            /* This function gives `mock_failure`... */
atomic_int mock_skip, mock_times; /* ...after so many calls, so many times. */
int mock_failure;

struct range {
    uint8_t *start;
    size_t bytes;
    int gpu, fd;
    bool exportable;
};

static struct range mappings[MOST], pinned[MOST], claims[MOST];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t owner;
static int contexts[GPUS];
static _Thread_local int *stack[8];
static _Thread_local size_t depth;

/* A command is run only when its stream is synchronized. Without `from`, it is a memset. */
struct command {
    uint8_t *to;
    const uint8_t *from;
    size_t bytes, rows, to_pitch, from_pitch;
    int value;
    struct command *next;
};

struct stream {
    struct command *first, *last;
    int *context;
    unsigned bit;
    int bursts;
};

static _Thread_local struct stream per_thread;
static atomic_uint streams_made;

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

static struct range *put(struct range table[], struct range range)
{
    pthread_mutex_lock(&lock);
    size_t i = 0;
    while (table[i].bytes != 0)
        REQUIRE(++i < MOST);
    table[i] = range;
    pthread_mutex_unlock(&lock);
    return &table[i];
}

static struct range *add(struct range table[], struct range range)
{
    range.gpu = (int)(stack[depth - 1] - contexts);
    mock_objects++;
    return put(table, range);
}

/* The range of any GPU that holds these bytes, or NULL. */
static struct range *search_all(struct range table[], const uint8_t *start, size_t bytes)
{
    struct range *found = NULL;
    pthread_mutex_lock(&lock);
    for (struct range *each = table; each < table + MOST && !found; each++) {
        if (each->bytes != 0 && start >= each->start && start + bytes <= each->start + each->bytes)
            found = each;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

/* The same for one that must be the current GPU's. */
static struct range *search(struct range table[], const uint8_t *start, size_t bytes)
{
    struct range *found = search_all(table, start, bytes);
    REQUIRE(!found || &contexts[found->gpu] == stack[depth - 1]);
    return found;
}

/* For bytes that must lie in one range of a GPU's, or in none. */
static bool on_host(const uint8_t *start, size_t bytes)
{
    if (search_all(mappings, start, bytes) || search_all(claims, start, bytes))
        return false;
    REQUIRE(!search_all(mappings, start, 1) && !search_all(claims, start, 1));
    return true;
}

static bool on_gpu(const uint8_t *start, size_t bytes)
{
    return search(mappings, start, bytes) || search(claims, start, bytes);
}

static struct range *find(struct range table[], const uint8_t *start, size_t bytes)
{
    struct range *found = search(table, start, bytes);
    REQUIRE(found);
    return found;
}

static int take_out(struct range *range)
{
    pthread_mutex_lock(&lock);
    range->bytes = 0;
    mock_objects--;
    pthread_mutex_unlock(&lock);
    return 0;
}

size_t mock_context_depth(void)
{
    return depth;
}

/* Makes the host's memory count as a GPU's, until mock_drop_claims. */
void mock_claim(int gpu, uint8_t *start, size_t bytes)
{
    put(claims, (struct range){.start = start, .bytes = bytes, .gpu = gpu});
}

void mock_drop_claims(void)
{
    memset(claims, 0, sizeof claims);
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
    memset(uuid, 1, 16); /* The first GPU's is the test layer's. */
    if (device != 0)
        uuid[7] = 0;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    REQUIRE((attribute == 102 || attribute == 103) && device < GPUS);
    *value = attribute == 102 ? mock_maps : mock_exports;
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
    REQUIRE(depth > 0 && !per_thread.first);
    *context = stack[--depth];
    return 0;
}

#ifndef MOCK_OLD
static struct range reservations[MOST], handles[MOST];

/* CUmemAllocationProp, as 32-bit words. */
static void check_kind(const int32_t kind[8])
{
    REQUIRE(mock_maps && kind[0] == 1 && (kind[1] == 0 || kind[1] == mock_exports) && kind[2] == 1);
    REQUIRE(&contexts[kind[3]] == stack[depth - 1]);
    REQUIRE((kind[4] | kind[5] | kind[6] | kind[7]) == 0);
}

int cuMemGetAllocationGranularity(size_t *bytes, const int32_t kind[8], int option)
{
    if (fails(__func__))
        return mock_failure;
    REQUIRE(option == 0);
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
    REQUIRE(!fails(__func__) && mapping->bytes == bytes);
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
    mock_window = address;
    mock_window_bytes = bytes;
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
#endif

int cuMemHostAlloc(void **memory, size_t bytes, unsigned flags)
{
    if (fails(__func__))
        return mock_failure;
    REQUIRE(bytes > 0 && flags == 0 && posix_memalign(memory, 4096, bytes) == 0);
    mock_pins++;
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

int cuStreamCreate(struct stream **stream, unsigned flags)
{
    if (fails(__func__))
        return mock_failure;
    REQUIRE(flags == 1 && (*stream = calloc(1, sizeof **stream)));
    **stream = (struct stream){.context = stack[depth - 1], .bit = 1U << streams_made++ % 32};
    mock_objects++;
    return 0;
}

int cuStreamDestroy_v2(struct stream *stream)
{
    REQUIRE(!fails(__func__) && !stream->first);
    free(stream);
    mock_objects--;
    return 0;
}

static struct stream *resolve(struct stream *stream)
{
    if ((uintptr_t)stream == 2)
        return &per_thread;
    REQUIRE((uintptr_t)stream > 2 && stream->context == stack[depth - 1]);
    return stream;
}

static int enqueue(struct stream *stream, struct command command)
{
    if (mock_losing && command.from &&
        (uintptr_t)command.to - (uintptr_t)mock_window < mock_window_bytes)
        return 0;
    struct command *kept = malloc(sizeof *kept);
    REQUIRE(kept);
    *kept = command;
    stream = resolve(stream);
    *(stream->first ? &stream->last->next : &stream->first) = kept;
    stream->last = kept;
    mock_pending++;
    if (command.from) {
        mock_panes |= stream->bit;
        for (mock_held += mock_holding; mock_holding;)
            usleep(1000);
    }
    return 0;
}

int cuMemsetD8Async(uint8_t *to, unsigned char value, size_t bytes, struct stream *stream)
{
    if (fails(__func__))
        return mock_failure;
    REQUIRE(on_gpu(to, bytes));
    return enqueue(stream, (struct command){.to = to, .bytes = bytes, .value = value});
}

int cuMemcpyAsync(uint8_t *to, const uint8_t *from, size_t bytes, struct stream *stream)
{
    if (fails(__func__))
        return mock_failure;
    if (on_host(to, bytes)) {
        mock_downloaded += on_host(from, bytes) ? 0 : (long)bytes;
    } else {
        REQUIRE(on_gpu(to, bytes));
        mock_uploads += on_host(from, bytes);
    }
    return enqueue(stream, (struct command){.to = to, .from = from, .bytes = bytes, .rows = 1});
}

/* CUDA_MEMCPY2D. */
struct copy_2d {
    size_t from_x, from_y;
    int from_type;
    const uint8_t *from_host, *from, *from_array;
    size_t from_pitch, to_x, to_y;
    int to_type;
    uint8_t *to_host, *to, *to_array;
    size_t to_pitch, width, height;
};

int cuMemcpy2DAsync_v2(const struct copy_2d *copy, struct stream *stream)
{
    if (fails(__func__))
        return mock_failure;
    REQUIRE((copy->from_x | copy->from_y | copy->to_x | copy->to_y) == 0 && copy->height > 0);
    REQUIRE(copy->from_type == 2 && copy->to_type == 2);
    REQUIRE(copy->from_pitch >= copy->width && copy->to_pitch >= copy->width);
    REQUIRE(on_gpu(copy->from, (copy->height - 1) * copy->from_pitch + copy->width));
    REQUIRE(on_gpu(copy->to, (copy->height - 1) * copy->to_pitch + copy->width));
    mock_rectangles++;
    return enqueue(stream, (struct command){.to = copy->to,
                                            .from = copy->from,
                                            .bytes = copy->width,
                                            .rows = copy->height,
                                            .to_pitch = copy->to_pitch,
                                            .from_pitch = copy->from_pitch});
}

int cuStreamSynchronize(struct stream *stream)
{
    bool failing = fails(__func__);
    stream = resolve(stream);
    if (stream->bit && stream->first && stream->first->from && ++stream->bursts > mock_bursts)
        mock_bursts = stream->bursts;
    for (struct command *command; (command = stream->first); mock_pending--) {
        for (size_t row = 0; command->from && row < command->rows; row++)
            memcpy(command->to + row * command->to_pitch, command->from + row * command->from_pitch,
                   command->bytes);
        if (!command->from) {
            memset(command->to, command->value, command->bytes);
            stream->bursts = 0;
        }
        stream->first = command->next;
        free(command);
    }
    return failing ? mock_failure : 0;
}
