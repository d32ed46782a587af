/* A queue has one device buffer and runs one transfer at a time, for one thread at a time. No call
 * here waits longer than the timeouts allow, whatever the driver does. */
#ifndef CLAES_OPENCL_QUEUE_H
#define CLAES_OPENCL_QUEUE_H

#include "engine_core/device/opencl/client_memory.h"
#include "engine_core/device/opencl/driver.h"
#include "engine_core/modes/mode.h"

struct claes_queue;

enum { CLAES_ALL_SUMS_BYTES = CLAES_MOST_SUMS * CLAES_SUM_BYTES };

/* Up to three steps: upload or gathering, kernel, download. */
struct claes_transfer {
    const uint8_t *upload;      /* Or NULL. */
    struct claes_copies gather; /* In place of an upload, if it has memory. */
    /* For chunks: the plaintext is not in the queue's buffer, but in its window at `window_place`.
     */
    bool windowed;
    size_t window_place;
    const struct claes_piece *piece;  /* Or NULL for no kernel. Its two pointers are not used. */
    const struct claes_queue *source; /* If set, the kernel reads this other queue's buffer. */
    uint8_t *download;                /* Or NULL. */
    uint8_t
        *sums; /* As large as the queue's, if the kernel leaves sums. They are downloaded too. */
    size_t bytes;
    /* `download` is the caller's memory: it is not ordered until the steps before it succeed. */
    bool cautious;
    /* One of a long run of cautious transfers. Their uploads take turns, and the driver thread may
     * nap between polls while enough are in flight. */
    bool patient;
    /* The driver may still have to compile the kernel, so the timeout is longer. */
    bool first_run;
    /* Each work-item does many blocks even of a small transfer, as it does of a large one. */
    bool one_team;
};

/* A refusal gives CLAES_E_SHORTAGE. */
CLAES_CHECKED enum claes_status claes_queue_new(struct claes_cl_context *context, size_t bytes,
                                                struct claes_queue **queue,
                                                struct claes_error *err);

/* Gives the queue a buffer for sums, unless it has one. A refusal gives CLAES_E_SHORTAGE. */
CLAES_CHECKED enum claes_status claes_queue_add_sums(struct claes_queue *queue, size_t bytes,
                                                     struct claes_error *err);

/* Wipes the queue's buffer and replaces it. A refusal gives CLAES_E_SHORTAGE, and keeps the old. */
CLAES_CHECKED enum claes_status claes_queue_enlarge(struct claes_queue *queue, size_t bytes,
                                                    struct claes_error *err);

/* Gives the queue a window, unless it has one, and fails as claes_import does. Each queue imports
 * it for itself, since OpenCL lets only one queue at a time change a buffer. */
CLAES_CHECKED enum claes_status claes_queue_add_window(struct claes_queue *queue,
                                                       const struct claes_device_buffer *window,
                                                       struct claes_error *err);

/* Takes NULL. */
void claes_queue_free(struct claes_queue *queue);

/* None of these waits. A failure shows in claes_queue_poll. */
void claes_queue_start(struct claes_queue *queue, const struct claes_transfer *transfer);
void claes_queue_start_wipe(struct claes_queue *queue);

/* Copies text from the queue's buffer to a client's memory. */
void claes_queue_start_scatter(struct claes_queue *queue, struct claes_copies copies);

/* Both fill `err` with CLAES_FAILED and CLAES_HUNG. */
CLAES_CHECKED enum claes_progress claes_queue_poll(struct claes_queue *queue,
                                                   struct claes_error *err);
CLAES_CHECKED enum claes_progress claes_queue_wait(struct claes_queue *queue,
                                                   struct claes_error *err);

/* Gives the piece of a finished transfer its result, if it has one, and wipes the sums. False if
 * they are wrong. */
CLAES_CHECKED bool claes_queue_join(struct claes_queue *queue, struct claes_piece *piece);

/* Between two polls; see claes_command_pause. */
void claes_queue_pause(struct claes_queue *queue, double since);

/* How long the last transfer took, from the first driver call to its end. */
double claes_queue_seconds(const struct claes_queue *queue);

/* Whether the last transfer got as far as ordering its download. */
bool claes_queue_wrote(const struct claes_queue *queue);

/* Whether a transfer has hung. Such a queue takes no more work. It wipes itself if the driver and
 * the device ever move again. */
bool claes_queue_hung(const struct claes_queue *queue);

/* Gives up on a transfer that is still running, as if it had hung. */
void claes_queue_abandon(struct claes_queue *queue);

#endif
