/* Pins on the program's own buffers, kept for as long as they come back with the same pages.
 *
 *     seen -> watched -> pinned        in three updates on a range
 *
 * Parts of a buffer have a pin each, until an update overlaps them and one pin takes their place.
 *
 * A stale pin gives wrong bytes and no error. So a range is watched before it is pinned, is pinned
 * only inside an update on a part of it, and is used only after the watcher has caught up, and as
 * far as its witness vouches for it. Pins must not overlap, so this state is the process's. */
#ifndef CLAES_KEPT_H
#define CLAES_KEPT_H

#include "engine_core/device/opencl/context.h"
#include "engine_core/process/pages.h"

#include <stdatomic.h>

enum claes_reach {
    CLAES_ORDINARY, /* The device cannot reach it. */
    CLAES_PINNABLE,
    CLAES_PINNED,
};

/* One engine's part. Zeroed but for `settings`, it has seen nothing. */
struct claes_keeper {
    const struct claes_settings *settings;
    const char *_Atomic why_not; /* The last reason for which a buffer was not pinned, or NULL. */

    /* The rest belongs to kept.c. */
    size_t limit;
    unsigned failures; /* Ranges in a row that were watched or pinned in vain. */
    double try_again_at;
};

struct claes_kept;

/* NULL if pins can be kept under these settings, and otherwise why not. Without `info` it answers
 * for the device that a start would most likely find. */
const char *claes_kept_refusal(const struct claes_settings *settings,
                               const struct claes_device_info *info);

/* The same, after a self-test of the watcher. */
const char *claes_kept_test(const struct claes_settings *settings,
                            const struct claes_device_info *info);

/* Notes an update on `pages`. Unless they are ordinary, `*kept` is held until claes_kept_drop.
 * Pinned pages shrink to those that the device may use. `context` is NULL while no device runs. */
enum claes_reach claes_kept_hold(struct claes_keeper *keeper,
                                 const struct claes_cl_context *context, struct claes_pages *pages,
                                 struct claes_kept **kept);

/* For pages that were held as pinnable. CLAES_E_SHORTAGE leaves them ordinary. */
CLAES_CHECKED enum claes_status claes_kept_pin(struct claes_kept *kept,
                                               struct claes_cl_context *context,
                                               struct claes_pages pages, struct claes_error *err);

/* Takes NULL. `sound` are the pages that were found or made pinned, if any. */
void claes_kept_drop(struct claes_kept *kept, struct claes_pages sound);

/* Counts an update on `pages` as a use of the range that has them, if one does. */
void claes_kept_prolong(const struct claes_keeper *keeper, struct claes_pages pages);

/* No call may be using the context. */
void claes_kept_unpin_all(const struct claes_cl_context *context);

/* Forgets the keeper, whose calls have ended. The last one's threads end too. */
void claes_kept_leave(const struct claes_keeper *keeper);

/* A private, zeroed mapping for transfers, on huge pages where the system gives them; or NULL.
 * Drivers find pins by address, so it lies under no stale pin that is still to be released. */
uint8_t *claes_map(size_t bytes);

#endif
