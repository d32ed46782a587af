/* Tells when the pages of a range are replaced, by `userfaultfd`. The kernel holds a thread that
 * unmaps or drops watched pages until the watcher has read the event. So the watcher takes no lock,
 * allocates nothing and calls no driver. One thread at a time calls these functions. */
#ifndef CLAES_WATCH_H
#define CLAES_WATCH_H

#include "engine_core/base/status.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CLAES_WATCHES = 512 };

/* Starts the watcher, and shows that events arrive. Gives NULL, or why nothing can be watched. */
const char *claes_watch_start(void);

/* Leaves no range registered. */
void claes_watch_stop(void);

/* For a forked child, which has neither the watcher nor its ranges. */
void claes_watch_forget(void);

/* Makes watch `index` cover whole pages. Gives NULL, or why they cannot be watched. */
const char *claes_watch_set(size_t index, uintptr_t begin, uintptr_t end);

/* To a part of its range, or to nothing. */
void claes_watch_narrow(size_t index, uintptr_t begin, uintptr_t end);

/* Waits a moment for changes that have begun to be noted. Only after it has succeeded does
 * claes_watch_intact speak of the present. */
CLAES_CHECKED bool claes_watch_catch_up(void);
bool claes_watch_intact(size_t index);

/* Makes the watch lost if a part of `begin` to `end` is no longer registered with the watcher,
 * which shmat() with SHM_REMAP and another userfaultfd bring about with no event. False then, and
 * also while that cannot be told. */
CLAES_CHECKED bool claes_watch_confirm(size_t index, uintptr_t begin, uintptr_t end);

/* Makes each watch lost that lacks a page, unless it overlaps `begin` to `end`. Any thread may call
 * this. */
void claes_watch_lose_incomplete(uintptr_t begin, uintptr_t end);

/* Rises, and wakes its sleepers, whenever a watch stops being intact. */
extern atomic_uint claes_watch_losses;

#endif
