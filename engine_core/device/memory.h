/* The memory behind claes.h: private mappings that a device pins once it has use for them. They
 * outlive provider instances, so this state is the process's. A mapping is pinned by one context at
 * most, and is ordinary memory to any other. */
#ifndef CLAES_MEMORY_H
#define CLAES_MEMORY_H

#include "engine_core/device/kept.h"

void *claes_memory_allocate(size_t bytes);
void claes_memory_release(void *base);

struct claes_region;

bool claes_memory_overlaps(const uint8_t *start, size_t bytes);

/* How `context` reaches a range. CLAES_PINNABLE puts it on the context's list for
 * claes_memory_pin_wanted, and CLAES_PINNED holds `*region` until claes_memory_drop, and shrinks
 * `pages` to those that the device may use. An update that waits for pins gives the time at which
 * it began as `waiting_since`, and any other 0. */
enum claes_reach claes_memory_hold(const struct claes_cl_context *context,
                                   struct claes_pages *pages, double waiting_since,
                                   struct claes_region **region);

/* Takes NULL. `sound` is what claes_memory_hold left of the pages. */
void claes_memory_drop(struct claes_region *region, struct claes_pages sound);

/* Called inside the gate. A region whose pin is refused counts as ordinary for a second. */
CLAES_CHECKED enum claes_status claes_memory_pin_wanted(struct claes_cl_context *context,
                                                        struct claes_error *err);

/* Lets other contexts replace this one's pins, once no call is using them. */
void claes_memory_disown(const struct claes_cl_context *context);

/* No call may be using the context. */
void claes_memory_unpin_all(const struct claes_cl_context *context);

/* Gives the whole pages of a range fresh, zeroed memory. DMA that arrives late hits the old pages.
 */
void claes_memory_detach(uint8_t *start, size_t bytes);

/* The same for one page, whose contents it keeps. Nothing else may be writing there. */
void claes_memory_replace_page(uint8_t *page);

#endif
