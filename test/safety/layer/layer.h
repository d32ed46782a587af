/* An OpenCL layer that stands between claes and the real driver, to count, inspect and break
 * things.
 *
 * A test links with it and names the same file in OPENCL_LAYERS, so the ICD loader finds the copy
 * that the test controls. It ends the process if a forked child calls the driver that its parent
 * loaded. All functions are thread-safe unless they say otherwise. */
#ifndef CLAES_TEST_LAYER_H
#define CLAES_TEST_LAYER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum layer_call {
    LAYER_GET_PLATFORMS,
    LAYER_PLATFORM_INFO,
    LAYER_GET_DEVICES,
    LAYER_DEVICE_INFO,
    LAYER_CREATE_CONTEXT,
    LAYER_CREATE_QUEUE,
    LAYER_CREATE_BUFFER,
    LAYER_PIN, /* clCreateBuffer with CL_MEM_USE_HOST_PTR. */
    LAYER_PROGRAM_FROM_SOURCE,
    LAYER_PROGRAM_FROM_BINARY,
    LAYER_BUILD,
    LAYER_PROGRAM_INFO,
    LAYER_CREATE_KERNEL,
    LAYER_KERNEL_INFO,
    LAYER_SET_ARGUMENT,
    LAYER_WRITE,
    LAYER_LAUNCH,
    LAYER_READ,
    LAYER_FILL,
    LAYER_COPY,
    LAYER_IMPORT, /* clCreateBufferWithProperties. */
    LAYER_FLUSH,
    LAYER_EVENT_INFO,
    LAYER_RELEASE, /* Of any object. It is counted but never made to fail. */
    LAYER_MAP,     /* It goes no further than the layer. */
    LAYER_CALLS
};

const char *layer_call_name(enum layer_call call);
uint64_t layer_calls(enum layer_call call);
uint64_t layer_all_calls(void);

/* From now on, any call ends the process with a message that gives `reason`. */
void layer_forbid_calls(const char *reason);

enum layer_effect {
    LAYER_NO_EFFECT,
    LAYER_REFUSE, /* The call returns an error and does nothing. */
    LAYER_DELAY,  /* The call takes LAYER_DELAY_MS longer. */
    /* The call does not reach the driver before layer_disarm. The process ends as a failure if that
     * takes LAYER_BLOCK_SECONDS. */
    LAYER_BLOCK,
    /* The call registers an exit handler, as a compiler does, and goes on for a second. The process
     * ends as a failure if the handler runs meanwhile. */
    LAYER_ADD_EXIT_HANDLER,
    /* The rest are for the commands: LAYER_WRITE, LAYER_LAUNCH, LAYER_READ, LAYER_FILL and
       LAYER_COPY. */
    LAYER_FAIL_LATE, /* The event ends in an error, and only the middle of the chunk is wrong. */
    LAYER_STALL,     /* The command, and its queue, wait for layer_disarm. */
    LAYER_DROP,      /* The command does nothing and reports success. */
    LAYER_CORRUPT,   /* The whole chunk comes back wrong, and reports success. */
    LAYER_EFFECTS
};

enum { LAYER_DELAY_MS = 200, LAYER_BLOCK_SECONDS = 30 };

struct layer_fault {
    enum layer_effect effect;
    enum layer_call call;
    uint64_t nth; /* Counted from 1 and from layer_arm. Only that one call is hit. */
};

const char *layer_effect_name(enum layer_effect effect);
void layer_arm(struct layer_fault fault);
bool layer_fired(void); /* Whether the last fault armed has hit a call. */

/* Cancels a fault that has not fired. Lets a blocked call go on. Lets stalled commands run, and
 * waits for them. */
void layer_disarm(void);

/* How the device differs from the real one. Zero, in each field, leaves it as it is. Limits are
 * both reported and enforced. */
struct layer_disguise {
    bool gpu;
    bool miscomputes;     /* Every kernel gets a key with one bit flipped. */
    bool mishashes;       /* GCM's kernels get H^7 with one bit flipped. */
    bool renamed;         /* The name gains a suffix, so a `device` setting still matches it. */
    bool discrete;        /* It has memory of its own. */
    bool local_is_global; /* Otherwise a `gpu` has dedicated local memory. */
    /* It has a UUID of 16 such bytes, and imports descriptors that can be mapped. The process ends
     * if such a buffer is written or released out of its turn. */
    uint8_t uuid;
    bool ignores_descriptors; /* With a UUID: it lacks the extension, and makes ordinary buffers. */
    const char *platform;
    const char *driver;
    uint64_t local_bytes;
    size_t group_size;
    uint64_t free_bytes; /* Enforced but not reported, as when other programs fill the device. */
};

/* Not while a device runs. */
void layer_disguise(struct layer_disguise disguise);

/* While the device is full, every new buffer on it is refused. Pins are not. */
void layer_set_device_full(bool full);

/* Makes clCreateContext hand out one context again and again. A GPU driver needs 0.3 s for each new
 * one, which is too slow for tests that start a device hundreds of times. Before the first call. */
void layer_reuse_context(void);

/* Makes transfers within a pin use the pages that were there when it was made, as on NVIDIA's GPUs.
 * So does a stalled download, which lands in layer_disarm. Before the first call. False where the
 * system refuses io_uring, by which the layer holds the pages. */
bool layer_model_pins(void);

/* From now on, making a pin takes a page fault in a new mapping, as a driver's allocations do. */
void layer_fault_in_pins(void);

/* From now on, making a pin writes a zero to `address`, as if the driver had been allocated it. */
void layer_touch_in_pins(uint8_t *address);

struct layer_census {
    long contexts, queues, programs, kernels, buffers, events; /* References that claes holds. */
    uint64_t device_bytes, pinned_bytes;
    uint64_t peak_device_bytes, peak_pinned_bytes;
};

struct layer_census layer_census(void);

/* What has been done with pins since the process began, in bytes. */
struct layer_pin_totals {
    uint64_t created, mapped;
    /* What Intel's driver would have copied to or from a `discrete` device. */
    uint64_t copied;
};

struct layer_pin_totals layer_pin_totals(void);

/* The local memory of the last kernel launched under a disguise with `local_bytes`. */
uint64_t layer_kernel_local_bytes(void);

/* Whether `address` lies in a live pin that was made after the last clCreateContext. */
bool layer_is_pinned(const void *address);

enum layer_place { LAYER_IN_BUFFER, LAYER_IN_PINNED, LAYER_IN_ARGUMENT, LAYER_PLACES };

/* It may be called on any thread, and must not call the layer. */
typedef void layer_viewer(enum layer_place place, const uint8_t *bytes, size_t size);

/* Shows the contents of every live buffer and of every kernel's secret arguments. */
void layer_inspect(layer_viewer *viewer);

/* Shows the same of each buffer and kernel as it is released. NULL stops that. */
void layer_watch_releases(layer_viewer *viewer);

/* Shows every upload and every secret argument on its way to the driver. NULL stops that. */
void layer_watch_traffic(layer_viewer *viewer);

/* Makes each download block, and then lets `editor` see or change what it brought. NULL stops that.
 * Not together with stalls or the model of pins. */
typedef void layer_editor(uint8_t *bytes, size_t size);
void layer_edit_downloads(layer_editor *editor);

#endif
