/* The layer's entry points, its call counts, and the choice of the call that a fault hits. */
#include "test/safety/layer/inner.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

cl_icd_dispatch layer_driver;

static const char *const call_names[LAYER_CALLS] = {
    [LAYER_GET_PLATFORMS] = "clGetPlatformIDs",
    [LAYER_PLATFORM_INFO] = "clGetPlatformInfo",
    [LAYER_GET_DEVICES] = "clGetDeviceIDs",
    [LAYER_DEVICE_INFO] = "clGetDeviceInfo",
    [LAYER_CREATE_CONTEXT] = "clCreateContext",
    [LAYER_CREATE_QUEUE] = "clCreateCommandQueue",
    [LAYER_CREATE_BUFFER] = "clCreateBuffer",
    [LAYER_PIN] = "clCreateBuffer(CL_MEM_USE_HOST_PTR)",
    [LAYER_PROGRAM_FROM_SOURCE] = "clCreateProgramWithSource",
    [LAYER_PROGRAM_FROM_BINARY] = "clCreateProgramWithBinary",
    [LAYER_BUILD] = "clBuildProgram",
    [LAYER_PROGRAM_INFO] = "clGetProgramInfo",
    [LAYER_CREATE_KERNEL] = "clCreateKernel",
    [LAYER_KERNEL_INFO] = "clGetKernelWorkGroupInfo",
    [LAYER_SET_ARGUMENT] = "clSetKernelArg",
    [LAYER_WRITE] = "clEnqueueWriteBuffer",
    [LAYER_LAUNCH] = "clEnqueueNDRangeKernel",
    [LAYER_READ] = "clEnqueueReadBuffer",
    [LAYER_FILL] = "clEnqueueFillBuffer",
    [LAYER_COPY] = "clEnqueueCopyBuffer",
    [LAYER_IMPORT] = "clCreateBufferWithProperties",
    [LAYER_FLUSH] = "clFlush",
    [LAYER_EVENT_INFO] = "clGetEventInfo",
    [LAYER_RELEASE] = "clRelease*",
    [LAYER_MAP] = "clEnqueueMapBuffer",
};

static const char *const effect_names[LAYER_EFFECTS] = {
    [LAYER_NO_EFFECT] = "unharmed",
    [LAYER_REFUSE] = "refused",
    [LAYER_DELAY] = "delayed",
    [LAYER_FAIL_LATE] = "failing late",
    [LAYER_STALL] = "stalled",
    [LAYER_DROP] = "dropped",
    [LAYER_CORRUPT] = "corrupted",
    [LAYER_BLOCK] = "blocked",
    [LAYER_ADD_EXIT_HANDLER] = "adding an exit handler",
};

/* Relaxed throughout: ordering between claes's threads that came from here would hide its races
 * from ThreadSanitizer. */
static atomic_uint_fast64_t counts[LAYER_CALLS];
static atomic_uint_fast64_t fault_at[LAYER_CALLS]; /* The count that is hit, or 0. */
static _Atomic enum layer_effect fault_effect;
static atomic_bool fired;
static _Atomic(const char *) forbidden;
static atomic_uint disarmings;
static _Atomic(const char *) needs_exit_handler; /* The name of a call in progress, or NULL. */
static pid_t loaded_by;

const char *layer_call_name(enum layer_call call)
{
    return call_names[call];
}

const char *layer_effect_name(enum layer_effect effect)
{
    return effect_names[effect];
}

uint64_t layer_calls(enum layer_call call)
{
    return atomic_load_explicit(&counts[call], memory_order_relaxed);
}

uint64_t layer_all_calls(void)
{
    uint64_t sum = 0;
    for (enum layer_call call = 0; call < LAYER_CALLS; call++)
        sum += layer_calls(call);
    return sum;
}

void layer_forbid_calls(const char *reason)
{
    forbidden = reason;
}

void layer_arm(struct layer_fault fault)
{
    layer_disarm();
    fired = false;
    fault_effect = fault.effect;
    fault_at[fault.call] = layer_calls(fault.call) + fault.nth;
}

bool layer_fired(void)
{
    return fired;
}

void layer_disarm(void)
{
    for (enum layer_call call = 0; call < LAYER_CALLS; call++)
        fault_at[call] = 0;
    atomic_fetch_add_explicit(&disarmings, 1, memory_order_relaxed);
    layer_resume_stalled();
}

static _Noreturn void fail(const char *call, const char *verb, const char *circumstance)
{
    dprintf(STDOUT_FILENO, "FAIL: %s was %s %s\n", call, verb, circumstance);
    _exit(EXIT_FAILURE);
}

static void block(enum layer_call call)
{
    unsigned before = atomic_load_explicit(&disarmings, memory_order_relaxed);

    fired = true;
    for (int ms = 0; atomic_load_explicit(&disarmings, memory_order_relaxed) == before; ms += 2) {
        if (ms > LAYER_BLOCK_SECONDS * 1000)
            fail(call_names[call], "blocked", "and the test never got as far as letting it go");
        usleep(2000);
    }
}

static void exit_handler(void)
{
    const char *call = needs_exit_handler;
    if (call != NULL)
        fail(call, "in progress", "when its exit handler ran");
}

static void add_exit_handler(enum layer_call call)
{
    needs_exit_handler = call_names[call];
    if (atexit(exit_handler) != 0)
        abort();
    fired = true;
    sleep(1);
    needs_exit_handler = NULL;
}

enum layer_effect layer_enter(enum layer_call call)
{
    const char *offence = getpid() != loaded_by
                              ? "in a forked child"
                              : atomic_load_explicit(&forbidden, memory_order_relaxed);
    if (offence != NULL)
        fail(call_names[call], "called", offence);

    uint64_t count = atomic_fetch_add_explicit(&counts[call], 1, memory_order_relaxed) + 1;
    if (count != atomic_load_explicit(&fault_at[call], memory_order_relaxed))
        return LAYER_NO_EFFECT;

    enum layer_effect effect = fault_effect;
    switch (effect) {
    case LAYER_BLOCK:
        block(call);
        return LAYER_NO_EFFECT;
    case LAYER_ADD_EXIT_HANDLER:
        add_exit_handler(call);
        return LAYER_NO_EFFECT;
    case LAYER_DELAY:
        fired = true;
        usleep(LAYER_DELAY_MS * 1000);
        return LAYER_NO_EFFECT;
    default:
        fired = true;
        return effect;
    }
}

bool layer_refuses(enum layer_call call, cl_int *code)
{
    if (layer_enter(call) != LAYER_REFUSE)
        return false;
    if (code != NULL)
        *code = CL_OUT_OF_RESOURCES;
    return true;
}

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
                      size_t *param_value_size_ret)
{
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;

    if (param_name != CL_LAYER_API_VERSION ||
        (param_value != NULL && param_value_size < sizeof version))
        return CL_INVALID_VALUE;
    if (param_value != NULL)
        memcpy(param_value, &version, sizeof version);
    if (param_value_size_ret != NULL)
        *param_value_size_ret = sizeof version;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
                   cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret)
{
    static cl_icd_dispatch table;
    const cl_uint known = sizeof table / sizeof(void *);

    *num_entries_ret = num_entries < known ? num_entries : known;
    memcpy(&layer_driver, target_dispatch, *num_entries_ret * sizeof(void *));
    table = layer_driver;
    layer_install_queries(&table);
    layer_install_objects(&table);
    layer_install_commands(&table);
    layer_install_imports(&table);
    *layer_dispatch_ret = &table;
    loaded_by = getpid();
    return CL_SUCCESS;
}
