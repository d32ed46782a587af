/* The bounded set of slots through which all device work passes. A slot is a queue with its buffer
 * and, where needed, pinned staging memory. One thread holds it at a time. It remembers whose key
 * and data it last held, and is wiped when that owner asks or before another gets it. */
#ifndef CLAES_SLOTS_H
#define CLAES_SLOTS_H

#include "engine_core/device/opencl/pin.h"
#include "engine_core/device/opencl/queue.h"

#include <pthread.h>

enum claes_slot_use {
    CLAES_SLOT_NEEDED,    /* Waits its turn for one. */
    CLAES_SLOT_WANTED,    /* Only if one is free and nobody waits. */
    CLAES_SLOT_READAHEAD, /* The same, and at most half of all slots: these are held for long. */
};

/* What a slot has beyond its queue, as bits. */
enum { CLAES_SLOT_STAGING = 1, CLAES_SLOT_SUMS = 2 };

/* A few slots can have a device buffer of CLAES_WIDE_BATCH. A taker may wish for that as a part,
 * and must be content with any other. */
enum { CLAES_SLOT_WIDE = 4, CLAES_WIDE_SLOTS = 6 };

static inline unsigned claes_slot_parts(const struct claes_mode *mode, bool staged)
{
    return (staged ? CLAES_SLOT_STAGING : 0U) | (mode->join != NULL ? CLAES_SLOT_SUMS : 0U);
}

struct claes_slot {
    enum { CLAES_SLOT_FREE, CLAES_SLOT_HELD, CLAES_SLOT_LOST } state;
    enum claes_slot_use use;
    const void *owner; /* NULL when clean. */
    struct claes_queue *queue;
    uint8_t *staging, *sums;
    struct claes_pin *pin, *sums_pin;
    size_t staged_bytes; /* How much of `staging` is dirty. */
    bool wide;
};

enum { CLAES_MAX_SLOTS = 48 };

struct claes_slots {
    struct claes_cl_context *context;
    size_t capacity; /* Of each slot, in bytes. */
    size_t count;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    unsigned next_turn, turn;
    size_t reading_ahead;
    unsigned may_widen; /* This many more slots. */
    bool closed;
    double grow_at; /* After a shortage, slots that are only wanted get no new resources before. */
    size_t pinned_bytes, device_bytes;
    struct claes_slot slot[CLAES_MAX_SLOTS];
};

/* Slots get their resources at first use. */
void claes_slots_init(struct claes_slots *slots, struct claes_cl_context *context,
                      size_t batch_bytes);
void claes_slots_release(struct claes_slots *slots);

/* From now on no slot is handed out, and those who wait get none. */
void claes_slots_close(struct claes_slots *slots);

/* `*slot` is NULL where there is none to be had, which is no error. CLAES_E_SHORTAGE says that
 * a new slot was refused its resources, and that none which has them was to be had. */
CLAES_CHECKED enum claes_status claes_slots_take(struct claes_slots *slots, const void *owner,
                                                 enum claes_slot_use use, unsigned parts,
                                                 struct claes_slot **slot, struct claes_error *err);

/* The slot's transfer must have ended or hung. A hung slot is never used again. */
void claes_slots_give(struct claes_slots *slots, struct claes_slot *slot);

/* Wipes every slot that holds something of `owner`'s, who must have given them all back. With the
 * gate shut only the host's memory is wiped. */
CLAES_CHECKED enum claes_status claes_slots_wipe(struct claes_slots *slots, const void *owner,
                                                 struct claes_error *err);

/* For the last user: wipes every slot, those that idle streams hold too. */
void claes_slots_wipe_all(struct claes_slots *slots);

/* The bytes that the slots hold. */
void claes_slots_footprint(struct claes_slots *slots, size_t *pinned, size_t *on_device);

/* To be called before the first `bytes` of the staging memory are written. */
static inline void claes_slot_soil(struct claes_slot *slot, size_t bytes)
{
    if (bytes > slot->staged_bytes)
        slot->staged_bytes = bytes;
}

#endif
