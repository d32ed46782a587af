/* The calls that create and release objects, and the record of those that are alive. */
#include "test/safety/layer/inner.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

enum { MOST_ARGUMENTS = 10 };

/* An object that can hold a secret: a buffer, or a kernel with its secret arguments. */
struct holder {
    LIST_ENTRY(holder) link;
    void *handle;
    enum layer_place place;
    size_t size;
    const uint8_t *bytes; /* NULL where they are on the device. */
    uint64_t contexts_before;
    uint8_t arguments[MOST_ARGUMENTS * LAYER_LARGEST_ARGUMENT];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, holder) holders;
static uint64_t held_bytes[LAYER_PLACES], peak_bytes[LAYER_PLACES];
static layer_viewer *release_viewer;
static atomic_bool device_full;
static bool reusing_context;
static cl_context kept_context;
static cl_device_id kept_device;

static atomic_long contexts, queues, programs, kernels, buffers, events;

static void count(atomic_long *objects, long change)
{
    atomic_fetch_add_explicit(objects, change, memory_order_relaxed);
}

void layer_count_events(long change)
{
    count(&events, change);
}

struct layer_census layer_census(void)
{
    pthread_mutex_lock(&lock);
    struct layer_census census = {
        .contexts = contexts,
        .queues = queues,
        .programs = programs,
        .kernels = kernels,
        .buffers = buffers,
        .events = events,
        .device_bytes = held_bytes[LAYER_IN_BUFFER],
        .pinned_bytes = held_bytes[LAYER_IN_PINNED],
        .peak_device_bytes = peak_bytes[LAYER_IN_BUFFER],
        .peak_pinned_bytes = peak_bytes[LAYER_IN_PINNED],
    };
    pthread_mutex_unlock(&lock);
    return census;
}

static void remember(void *handle, enum layer_place place, const void *bytes, size_t size)
{
    struct holder *holder = malloc(sizeof *holder);
    if (holder == NULL)
        abort();
    *holder = (struct holder){.handle = handle, .place = place, .size = size, .bytes = bytes};
    holder->contexts_before = layer_calls(LAYER_CREATE_CONTEXT);

    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&holders, holder, link);
    held_bytes[place] += size;
    if (peak_bytes[place] < held_bytes[place])
        peak_bytes[place] = held_bytes[place];
    pthread_mutex_unlock(&lock);
}

/* Needs the lock. A handle that is not alive is a use after release. */
static struct holder *holder_of(const void *handle)
{
    for (struct holder *holder = LIST_FIRST(&holders); holder; holder = LIST_NEXT(holder, link))
        if (holder->handle == handle)
            return holder;
    abort();
}

/* Reads through a queue of its own, so that it sees what is there now and not what will be. */
static void show_device_buffer(cl_mem buffer, size_t size, layer_viewer *viewer)
{
    cl_context context = NULL;
    cl_device_id device = NULL;
    uint8_t *copy = malloc(size);

    layer_driver.clGetMemObjectInfo(buffer, CL_MEM_CONTEXT, sizeof(cl_context), &context, NULL);
    layer_driver.clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof(cl_device_id), &device, NULL);
    cl_command_queue queue = layer_driver.clCreateCommandQueue(context, device, 0, NULL);
    if (layer_driver.clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, copy, 0, NULL, NULL) !=
        CL_SUCCESS)
        abort();
    layer_driver.clReleaseCommandQueue(queue);
    viewer(LAYER_IN_BUFFER, copy, size);
    explicit_bzero(copy, size);
    free(copy);
}

static void show(const struct holder *holder, layer_viewer *viewer)
{
    if (holder->place == LAYER_IN_BUFFER)
        show_device_buffer(holder->handle, holder->size, viewer);
    else if (holder->place == LAYER_IN_PINNED)
        viewer(holder->place, holder->bytes, holder->size);
    else
        viewer(holder->place, holder->arguments, sizeof holder->arguments);
}

static void forget(void *handle)
{
    pthread_mutex_lock(&lock);
    struct holder *holder = holder_of(handle);
    if (release_viewer != NULL)
        show(holder, release_viewer);
    held_bytes[holder->place] -= holder->size;
    LIST_REMOVE(holder, link);
    pthread_mutex_unlock(&lock);
    free(holder);
}

void layer_note_argument(cl_kernel kernel, cl_uint index, const void *value, size_t size)
{
    if (index >= MOST_ARGUMENTS || size > LAYER_LARGEST_ARGUMENT)
        abort();
    pthread_mutex_lock(&lock);
    memcpy(holder_of(kernel)->arguments + (size_t)index * LAYER_LARGEST_ARGUMENT, value, size);
    pthread_mutex_unlock(&lock);
}

void layer_inspect(layer_viewer *viewer)
{
    pthread_mutex_lock(&lock);
    for (struct holder *holder = LIST_FIRST(&holders); holder; holder = LIST_NEXT(holder, link))
        show(holder, viewer);
    pthread_mutex_unlock(&lock);
}

bool layer_is_pinned(const void *address)
{
    bool found = false;
    pthread_mutex_lock(&lock);
    for (struct holder *holder = LIST_FIRST(&holders); holder; holder = LIST_NEXT(holder, link))
        found |= holder->place == LAYER_IN_PINNED &&
                 holder->contexts_before == layer_calls(LAYER_CREATE_CONTEXT) &&
                 (uintptr_t)address - (uintptr_t)holder->bytes < holder->size;
    pthread_mutex_unlock(&lock);
    return found;
}

void layer_watch_releases(layer_viewer *viewer)
{
    pthread_mutex_lock(&lock);
    release_viewer = viewer;
    pthread_mutex_unlock(&lock);
}

void layer_reuse_context(void)
{
    reusing_context = true;
}

static cl_context create_context(const cl_context_properties *properties, cl_uint device_count,
                                 const cl_device_id *devices,
                                 void (*notify)(const char *, const void *, size_t, void *),
                                 void *user, cl_int *code)
{
    if (layer_refuses(LAYER_CREATE_CONTEXT, code))
        return NULL;

    pthread_mutex_lock(&lock);
    cl_context context = kept_device == devices[0] ? kept_context : NULL;
    pthread_mutex_unlock(&lock);
    if (context == NULL)
        context =
            layer_driver.clCreateContext(properties, device_count, devices, notify, user, code);
    else if (code != NULL)
        *code = CL_SUCCESS;

    if (context != NULL && reusing_context) {
        layer_driver.clRetainContext(context);
        pthread_mutex_lock(&lock);
        kept_context = context;
        kept_device = devices[0];
        pthread_mutex_unlock(&lock);
    }
    count(&contexts, context != NULL);
    return context;
}

static cl_command_queue create_queue(cl_context context, cl_device_id device,
                                     cl_command_queue_properties properties, cl_int *code)
{
    if (layer_refuses(LAYER_CREATE_QUEUE, code))
        return NULL;
    cl_command_queue queue = layer_driver.clCreateCommandQueue(context, device, properties, code);
    count(&queues, queue != NULL);
    return queue;
}

void layer_set_device_full(bool full)
{
    atomic_store_explicit(&device_full, full, memory_order_relaxed);
}

static bool fits(size_t size)
{
    if (atomic_load_explicit(&device_full, memory_order_relaxed))
        return false;
    return layer_looks.free_bytes == 0 ||
           layer_census().device_bytes + size <= layer_looks.free_bytes;
}

static atomic_long pins_created, pins_mapped, pins_copied;

struct layer_pin_totals layer_pin_totals(void)
{
    return (struct layer_pin_totals){(uint64_t)pins_created, (uint64_t)pins_mapped,
                                     (uint64_t)pins_copied};
}

/* Counts a pin, and returns its flags without Intel's, which the real driver may not know. */
static cl_mem_flags count_pin(cl_mem_flags flags, size_t size)
{
    const cl_mem_flags force_host_memory = 1 << 20;

    count(&pins_created, (long)size);
    if (layer_looks.platform == NULL || strncmp(layer_looks.platform, "Intel", 5) != 0)
        return flags;
    if (layer_looks.discrete && (flags & force_host_memory) == 0)
        count(&pins_copied, (long)size);
    return flags & ~force_host_memory;
}

static void *map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, cl_map_flags flags,
                        size_t offset, size_t size, cl_uint waits, const cl_event *wait_list,
                        cl_event *event, cl_int *code)
{
    uint8_t *host = NULL;

    (void)queue;
    (void)wait_list;
    if (!blocking || waits > 0 || event != NULL)
        abort();
    if (layer_refuses(LAYER_MAP, code))
        return NULL;
    count(&pins_mapped, (long)size);
    if (flags != CL_MAP_WRITE_INVALIDATE_REGION)
        count(&pins_copied, (long)size);
    *code = layer_driver.clGetMemObjectInfo(buffer, CL_MEM_HOST_PTR, sizeof host, &host, NULL);
    return host + offset;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *code)
{
    bool pinned = (flags & CL_MEM_USE_HOST_PTR) != 0;

    if (layer_refuses(pinned ? LAYER_PIN : LAYER_CREATE_BUFFER, code))
        return NULL;
    if (!pinned && !fits(size)) {
        if (code != NULL)
            *code = CL_MEM_OBJECT_ALLOCATION_FAILURE;
        return NULL;
    }
    if (pinned)
        flags = count_pin(flags, size);
    /* A CPU device's buffers are recycled heap, which may hold a test's own copies of its secrets.
     * A watched buffer starts blank, so that all that is found there was put there. */
    void *blank = release_viewer != NULL && host == NULL ? calloc(1, size) : NULL;
    cl_mem buffer =
        blank != NULL
            ? layer_driver.clCreateBuffer(context, flags | CL_MEM_COPY_HOST_PTR, size, blank, code)
            : layer_driver.clCreateBuffer(context, flags, size, host, code);
    free(blank);
    if (buffer != NULL)
        remember(buffer, pinned ? LAYER_IN_PINNED : LAYER_IN_BUFFER, pinned ? host : NULL, size);
    if (buffer != NULL && pinned)
        layer_note_pin(buffer, host, size);
    count(&buffers, buffer != NULL);
    return buffer;
}

static cl_program program_from_source(cl_context context, cl_uint parts, const char **texts,
                                      const size_t *lengths, cl_int *code)
{
    if (layer_refuses(LAYER_PROGRAM_FROM_SOURCE, code))
        return NULL;
    cl_program program =
        layer_driver.clCreateProgramWithSource(context, parts, texts, lengths, code);
    count(&programs, program != NULL);
    return program;
}

static cl_program program_from_binary(cl_context context, cl_uint device_count,
                                      const cl_device_id *devices, const size_t *lengths,
                                      const unsigned char **binaries, cl_int *verdicts,
                                      cl_int *code)
{
    if (layer_refuses(LAYER_PROGRAM_FROM_BINARY, code))
        return NULL;
    cl_program program = layer_driver.clCreateProgramWithBinary(context, device_count, devices,
                                                                lengths, binaries, verdicts, code);
    count(&programs, program != NULL);
    return program;
}

static cl_int build(cl_program program, cl_uint device_count, const cl_device_id *devices,
                    const char *options, void (*notify)(cl_program, void *), void *user)
{
    if (layer_refuses(LAYER_BUILD, NULL))
        return CL_BUILD_PROGRAM_FAILURE;
    return layer_driver.clBuildProgram(program, device_count, devices, options, notify, user);
}

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *code)
{
    if (layer_refuses(LAYER_CREATE_KERNEL, code))
        return NULL;
    cl_kernel kernel = layer_driver.clCreateKernel(program, name, code);
    if (kernel != NULL)
        remember(kernel, LAYER_IN_ARGUMENT, NULL, 0);
    count(&kernels, kernel != NULL);
    return kernel;
}

static void enter_release(atomic_long *objects)
{
    (void)layer_enter(LAYER_RELEASE);
    count(objects, -1);
}

static cl_int retain_context(cl_context context)
{
    count(&contexts, 1);
    return layer_driver.clRetainContext(context);
}

static cl_int release_context(cl_context context)
{
    enter_release(&contexts);
    return layer_driver.clReleaseContext(context);
}

static cl_int release_queue(cl_command_queue queue)
{
    enter_release(&queues);
    return layer_driver.clReleaseCommandQueue(queue);
}

static cl_int release_program(cl_program program)
{
    enter_release(&programs);
    return layer_driver.clReleaseProgram(program);
}

static cl_int release_buffer(cl_mem buffer)
{
    enter_release(&buffers);
    layer_forget_pin(buffer);
    layer_forget_import(buffer);
    forget(buffer);
    return layer_driver.clReleaseMemObject(buffer);
}

static cl_int release_kernel(cl_kernel kernel)
{
    enter_release(&kernels);
    forget(kernel);
    return layer_driver.clReleaseKernel(kernel);
}

void layer_install_objects(cl_icd_dispatch *table)
{
    table->clCreateContext = create_context;
    table->clCreateCommandQueue = create_queue;
    table->clCreateBuffer = create_buffer;
    table->clEnqueueMapBuffer = map_buffer;
    table->clCreateProgramWithSource = program_from_source;
    table->clCreateProgramWithBinary = program_from_binary;
    table->clBuildProgram = build;
    table->clCreateKernel = create_kernel;
    table->clRetainContext = retain_context;
    table->clReleaseContext = release_context;
    table->clReleaseCommandQueue = release_queue;
    table->clReleaseProgram = release_program;
    table->clReleaseMemObject = release_buffer;
    table->clReleaseKernel = release_kernel;
}
