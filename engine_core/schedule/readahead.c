#include "engine_core/schedule/readahead.h"

#include "engine_core/base/util.h"
#include "engine_core/process/gate.h"

#include <openssl/crypto.h>

/* One window is read while the other is made. They start small, as the stream may end soon, and
 * stop growing while they still fit the CPU's cache. */
enum { WINDOWS = 2 };
#define FIRST_WINDOW (64 * CLAES_KIB)
#define LARGEST_WINDOW CLAES_MIB

struct window {
    struct claes_slot *slot;
    struct claes_work part; /* No bytes once the counter's low half is used up. */
    struct claes_edges edges;
    bool in_flight;
};

struct claes_readahead {
    struct claes_engine *engine;
    struct claes_work next; /* The window to order next. */
    bool exhausted;
    struct window windows[WINDOWS];
    size_t count, head;
};

/* Called inside the gate. `low` is where the stream stands, which may be past what was ordered. */
static void order(struct claes_readahead *ahead, struct window *window, uint64_t low)
{
    struct claes_work *next = &ahead->next;
    size_t block = next->algorithm->block_bytes;
    window->part.bytes = 0;
    if (ahead->exhausted)
        return;
    if (next->counter.low < low)
        next->counter.low = low;

    window->part = *next;
    window->part.bytes =
        block * (size_t)claes_blocks_before_carry(next->counter, next->bytes / block);
    claes_slot_start_staged(window->slot, &window->part, &window->edges);
    window->in_flight = true;

    next->counter.low += window->part.bytes / block;
    ahead->exhausted = next->counter.low == 0;
    next->bytes =
        claes_min(2 * next->bytes, claes_min(LARGEST_WINDOW, ahead->engine->slots.capacity));
}

enum claes_status claes_readahead_start(struct claes_engine *engine, const void *owner,
                                        const struct claes_work *work,
                                        struct claes_readahead **ahead, struct claes_error *err)
{
    struct claes_readahead made = {.engine = engine, .next = claes_work_part(work, 0, 0)};
    made.next.in = made.next.out = NULL;
    made.next.bytes = claes_min(FIRST_WINDOW, engine->slots.capacity);
    *ahead = NULL;
    if (!claes_gate_enter())
        return CLAES_OK;

    enum claes_status status = CLAES_OK;
    for (; made.count < WINDOWS; made.count++) {
        struct claes_slot **slot = &made.windows[made.count].slot;
        status = claes_slots_take(&engine->slots, owner, CLAES_SLOT_READAHEAD, true, slot, err);
        if (*slot == NULL)
            break;
    }
    if (status != CLAES_OK)
        claes_engine_drop_device(engine, err, CLAES_LOG_ERROR);
    else if (made.count > 0)
        *ahead = OPENSSL_memdup(&made, sizeof made);

    for (size_t i = 0; i < made.count; i++) {
        if (*ahead != NULL)
            order(*ahead, &(*ahead)->windows[i], work->counter.low);
        else
            claes_slots_give(&engine->slots, made.windows[i].slot);
    }
    claes_gate_leave();
    return status;
}

/* Called inside the gate. */
static enum claes_progress await(struct claes_readahead *ahead, struct window *window, bool wait,
                                 struct claes_error *err)
{
    double start = claes_now();
    for (;;) {
        enum claes_progress progress =
            claes_slot_poll(&ahead->engine->slots, window->slot, &window->part,
                            window->slot->staging, &window->edges, err);
        window->in_flight = progress == CLAES_BUSY;
        if (progress == CLAES_FAILED || progress == CLAES_HUNG) {
            window->part.bytes = 0;
            claes_engine_drop_device(ahead->engine, err, CLAES_LOG_ERROR);
        }
        if (progress != CLAES_BUSY || !wait)
            return progress;
        claes_back_off(start);
    }
}

enum claes_status claes_readahead_serve(struct claes_readahead *ahead,
                                        const struct claes_work *work, bool wait, size_t *served,
                                        struct claes_error *err)
{
    size_t block = work->algorithm->block_bytes;
    *served = 0;
    while (*served < work->bytes && claes_engine_has_hope(ahead->engine)) {
        struct window *window = &ahead->windows[ahead->head];
        uint64_t low = work->counter.low + *served / block;
        uint64_t used = low - window->part.counter.low;
        if (!window->in_flight && used < window->part.bytes / block) {
            size_t offset = (size_t)used * block;
            size_t bytes = claes_min(work->bytes - *served, window->part.bytes - offset);
            claes_xor(work->out + *served, work->in + *served, window->slot->staging + offset,
                      bytes, false);
            *served += bytes;
            continue;
        }

        if (window->part.bytes == 0 || !claes_gate_enter())
            break;
        enum claes_progress progress = CLAES_DONE;
        if (window->in_flight) {
            progress = await(ahead, window, wait, err);
        } else {
            order(ahead, window, low);
            ahead->head = (ahead->head + 1) % ahead->count;
        }
        claes_gate_leave();
        if (progress != CLAES_DONE)
            return progress == CLAES_BUSY ? CLAES_OK : err->status;
    }
    return CLAES_OK;
}

void claes_readahead_stop(struct claes_readahead *ahead)
{
    if (ahead == NULL)
        return;
    /* A forked child leaves the slots alone: they are its parent's. */
    for (size_t i = 0; i < ahead->count && !claes_gate_inherited(); i++) {
        struct window *window = &ahead->windows[i];
        bool inside = claes_gate_enter();
        struct claes_error err;
        if (window->in_flight && inside)
            (void)await(ahead, window, true, &err);
        else if (window->in_flight)
            claes_queue_abandon(window->slot->queue);
        claes_slots_give(&ahead->engine->slots, window->slot);
        if (inside)
            claes_gate_leave();
    }
    OPENSSL_clear_free(ahead, sizeof *ahead);
}
