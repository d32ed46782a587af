/* What the core needs of a device. opencl/ implements it. Every call that reaches the driver is
 * made inside the gate. */
#ifndef CLAES_DEVICE_H
#define CLAES_DEVICE_H

#include "engine_core/device/device_list.h"
#include "engine_core/modes/work.h"

#include <signal.h>

struct claes_device;

/* Gives CLAES_E_NO_DEVICE where nothing matches. `settings` must outlive the device. */
CLAES_CHECKED enum claes_status claes_device_open(const struct claes_settings *settings,
                                                  struct claes_device **device,
                                                  struct claes_error *err);
void claes_device_close(struct claes_device *device);

const struct claes_device_info *claes_device_info(const struct claes_device *device);

/* A line that differs between any two devices or drivers, for cache keys. */
const char *claes_device_identity(const struct claes_device *device);

/* Whether any transfer has hung. Nothing of such a device is released, and no memory that it could
 * reach is unmapped: releasing may wait for the transfer, which may also still run. */
bool claes_device_hung(const struct claes_device *device);

/* Gets the algorithm's program from the cache or the compiler. One thread builds at a time. */
CLAES_CHECKED enum claes_status claes_device_build(struct claes_device *device,
                                                   const struct claes_algorithm *algorithm,
                                                   struct claes_error *err);

/* Puts a newly compiled program into the cache, once it has proved right. */
void claes_device_keep(struct claes_device *device, const struct claes_algorithm *algorithm);

/* While a pin lives, the device reaches its range by DMA. Pins must not overlap. */
struct claes_pin;
CLAES_CHECKED enum claes_status claes_pin_new(struct claes_device *device, void *base, size_t bytes,
                                              struct claes_pin **pin, struct claes_error *err);
void claes_pin_free(struct claes_pin *pin);

/* A queue has one device buffer and runs one transfer at a time, for one thread at a time. */
struct claes_queue;

/* Up to three steps: upload, kernel, download. */
struct claes_transfer {
    const uint8_t *upload;            /* Or NULL. */
    const struct claes_work *work;    /* Or NULL for no kernel. Its two pointers are not used. */
    const struct claes_queue *source; /* If set, the kernel reads this other queue's buffer. */
    uint8_t *download;                /* Or NULL. */
    size_t bytes;
    /* `download` is the caller's memory: it is not ordered until the steps before it succeed. */
    bool cautious;
    /* The driver may still have to compile the kernel, so the timeout is longer. */
    bool first_run;
    /* Each work-item does many blocks even of a small transfer, as it does of a large one. */
    bool one_team;
};

enum claes_progress {
    CLAES_BUSY,
    CLAES_DONE,
    CLAES_FAILED, /* And nothing is running any more. */
    CLAES_HUNG,   /* Timed out: the transfer's memory may yet be read or written at any time. */
};

CLAES_CHECKED enum claes_status claes_queue_new(struct claes_device *device, size_t bytes,
                                                struct claes_queue **queue,
                                                struct claes_error *err);
void claes_queue_free(struct claes_queue *queue);

/* Neither of these waits. A failure shows in claes_queue_poll. */
void claes_queue_start(struct claes_queue *queue, const struct claes_transfer *transfer);
void claes_queue_start_wipe(struct claes_queue *queue);

/* Both fill `err` with CLAES_FAILED and CLAES_HUNG. */
CLAES_CHECKED enum claes_progress claes_queue_poll(struct claes_queue *queue,
                                                   struct claes_error *err);
CLAES_CHECKED enum claes_progress claes_queue_wait(struct claes_queue *queue,
                                                   struct claes_error *err);

/* Whether the last transfer got as far as ordering its download. */
bool claes_queue_wrote(const struct claes_queue *queue);

/* Whether a transfer has hung. Such a queue can only be wiped, without waiting, and left. */
bool claes_queue_hung(const struct claes_queue *queue);

/* Gives up on the transfer, as if it had hung. */
void claes_queue_abandon(struct claes_queue *queue);

/* Drivers install signal handlers of their own. Saving before a stretch of driver work and
 * restoring after it undoes that, and leaves alone what the application changed meanwhile. */
struct claes_handlers {
    struct sigaction actions[NSIG];
    stack_t stack; /* The calling thread's alternate one. */
    size_t libraries;
};
void claes_handlers_save(struct claes_handlers *handlers);
void claes_handlers_restore(const struct claes_handlers *handlers);

/* Says that the libraries loaded since the save are drivers'. */
void claes_handlers_note_drivers(const struct claes_handlers *handlers);

#endif
