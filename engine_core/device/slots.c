#include "engine_core/device/slots.h"

#include "engine_core/base/util.h"
#include "engine_core/process/gate.h"

#include <string.h>
#include <sys/mman.h>

/* For all slots together, on the device and again in pinned memory. Calibration adds up to as much
 * for a moment. */
static const size_t budget = 128 * CLAES_MIB;

void claes_slots_init(struct claes_slots *slots, struct claes_device *device, size_t chunk_size)
{
    const struct claes_device_info *info = claes_device_info(device);
    size_t room = (size_t)(info->global_bytes / 4 < budget ? info->global_bytes / 4 : budget);
    memset(slots, 0, sizeof *slots);
    slots->device = device;
    slots->capacity = chunk_size == CLAES_SIZE_AUTO ? CLAES_AUTO_CHUNK : chunk_size;
    slots->count = claes_clamp(room / slots->capacity, 2, CLAES_MAX_SLOTS);
    pthread_mutex_init(&slots->lock, NULL);
    pthread_cond_init(&slots->changed, NULL);
}

static void wipe_staging(struct claes_slot *slot)
{
    if (slot->staged_bytes == 0)
        return;
    explicit_bzero(slot->staging, slot->staged_bytes);
    /* A lost slot's download may still arrive. */
    if (!claes_queue_hung(slot->queue))
        slot->staged_bytes = 0;
}

void claes_slots_release(struct claes_slots *slots)
{
    for (size_t i = 0; i < slots->count; i++) {
        struct claes_slot *slot = &slots->slot[i];
        wipe_staging(slot);
        claes_queue_free(slot->queue);
        if (slot->staging != NULL && !claes_device_hung(slots->device)) {
            claes_pin_free(slot->pin);
            munmap(slot->staging, slots->capacity);
        }
    }
}

void claes_slots_close(struct claes_slots *slots)
{
    pthread_mutex_lock(&slots->lock);
    slots->closed = true;
    pthread_cond_broadcast(&slots->changed);
    pthread_mutex_unlock(&slots->lock);
}

/* Best is the owner's own slot, then one that is ready and clean, then a new one, and last one that
 * must be wiped first. */
static int fitness(const struct claes_slot *slot, const void *owner, bool staged)
{
    int ownership = slot->owner == owner ? 3 : slot->owner != NULL ? 0 : slot->queue ? 2 : 1;
    return 2 * ownership + (staged == (slot->staging != NULL));
}

static struct claes_slot *best_free(struct claes_slots *slots, const void *owner, bool staged)
{
    struct claes_slot *best = NULL;
    for (struct claes_slot *slot = slots->slot; slot < slots->slot + slots->count; slot++) {
        if (slot->state == CLAES_SLOT_FREE &&
            (best == NULL || fitness(slot, owner, staged) > fitness(best, owner, staged)))
            best = slot;
    }
    return best;
}

static struct claes_slot *hold(struct claes_slots *slots, const void *owner,
                               enum claes_slot_use use, bool staged)
{
    struct claes_slot *slot = NULL;
    pthread_mutex_lock(&slots->lock);
    if (use == CLAES_SLOT_NEEDED) {
        unsigned mine = slots->next_turn++;
        while (!slots->closed &&
               (slots->turn != mine || (slot = best_free(slots, owner, staged)) == NULL))
            pthread_cond_wait(&slots->changed, &slots->lock);
        slots->turn++;
        pthread_cond_broadcast(&slots->changed);
    } else if (!slots->closed && slots->turn == slots->next_turn &&
               (use == CLAES_SLOT_WANTED || slots->reading_ahead < slots->count / 2)) {
        slot = best_free(slots, owner, staged);
    }
    if (slot != NULL) {
        slot->state = CLAES_SLOT_HELD;
        slot->use = use;
        slots->reading_ahead += use == CLAES_SLOT_READAHEAD;
    }
    pthread_mutex_unlock(&slots->lock);
    return slot;
}

void claes_slots_give(struct claes_slots *slots, struct claes_slot *slot)
{
    bool hung = slot->queue != NULL && claes_queue_hung(slot->queue);
    if (hung && claes_gate_enter()) {
        claes_queue_start_wipe(slot->queue); /* It runs if the device ever moves again. */
        claes_gate_leave();
    }
    if (hung)
        wipe_staging(slot);
    pthread_mutex_lock(&slots->lock);
    slot->state = hung ? CLAES_SLOT_LOST : CLAES_SLOT_FREE;
    slots->reading_ahead -= slot->use == CLAES_SLOT_READAHEAD;
    pthread_cond_broadcast(&slots->changed);
    pthread_mutex_unlock(&slots->lock);
}

/* Wipes held slots together. A wipe that fails is tried once more, though it stays an error. */
static enum claes_status wipe_held(struct claes_slot *const held[], size_t count, bool on_device,
                                   struct claes_error *err)
{
    for (size_t i = 0; on_device && i < count; i++)
        claes_queue_start_wipe(held[i]->queue);
    for (size_t i = 0; i < count; i++)
        wipe_staging(held[i]);

    enum claes_status status = CLAES_OK;
    enum claes_progress progress = CLAES_DONE;
    for (size_t i = 0; on_device && i < count; i++) {
        if (progress == CLAES_HUNG) {
            claes_queue_abandon(held[i]->queue); /* Each would take as long to time out. */
            continue;
        }
        progress = claes_queue_wait(held[i]->queue, err);
        if (progress != CLAES_DONE)
            status = CLAES_E_DEVICE;
        if (progress == CLAES_FAILED) {
            claes_queue_start_wipe(held[i]->queue);
            progress = claes_queue_wait(held[i]->queue, err);
        }
    }
    return status;
}

static enum claes_status add_staging(struct claes_slots *slots, struct claes_slot *slot,
                                     struct claes_error *err)
{
    uint8_t *staging = claes_map(slots->capacity);
    if (staging == NULL)
        return claes_fail(err, CLAES_E_MEMORY, "out of memory for a pinned slot");
    /* A child must neither see the keystream nor make the parent copy pages on write, which would
     * leave DMA with the old ones. */
    if (madvise(staging, slots->capacity, MADV_DONTFORK) != 0) {
        munmap(staging, slots->capacity);
        return claes_fail(err, CLAES_E_MEMORY, "cannot keep a pinned slot from forked children");
    }
    (void)madvise(staging, slots->capacity, MADV_DONTDUMP);
    if (claes_pin_new(slots->device, staging, slots->capacity, &slot->pin, err) != CLAES_OK) {
        munmap(staging, slots->capacity);
        return err->status;
    }
    slot->staging = staging;
    return CLAES_OK;
}

static enum claes_status make_ready(struct claes_slots *slots, struct claes_slot *slot,
                                    const void *owner, bool staged, struct claes_error *err)
{
    if (slot->owner == owner && (!staged || slot->staging != NULL))
        return CLAES_OK;
    if (slot->owner != NULL && slot->owner != owner && wipe_held(&slot, 1, true, err) != CLAES_OK)
        return CLAES_E_DEVICE;

    bool had_queue = slot->queue != NULL;
    bool had_staging = slot->staging != NULL;
    enum claes_status status = CLAES_OK;
    if (!had_queue)
        status = claes_queue_new(slots->device, slots->capacity, &slot->queue, err);
    if (status == CLAES_OK && staged && !had_staging)
        status = add_staging(slots, slot, err);

    pthread_mutex_lock(&slots->lock);
    slots->footprint.device += !had_queue && slot->queue != NULL ? slots->capacity : 0;
    slots->footprint.pinned += !had_staging && slot->staging != NULL ? slots->capacity : 0;
    slot->owner = slot->queue != NULL ? owner : NULL;
    pthread_cond_broadcast(&slots->changed);
    pthread_mutex_unlock(&slots->lock);
    return status;
}

enum claes_status claes_slots_take(struct claes_slots *slots, const void *owner,
                                   enum claes_slot_use use, bool staged, struct claes_slot **slot,
                                   struct claes_error *err)
{
    *slot = hold(slots, owner, use, staged);
    if (*slot == NULL || make_ready(slots, *slot, owner, staged, err) == CLAES_OK)
        return CLAES_OK;
    claes_slots_give(slots, *slot);
    *slot = NULL;
    return err->status;
}

/* Holds the owner's free slots. One that another has taken is being wiped, and is waited for. */
static size_t hold_all(struct claes_slots *slots, const void *owner, struct claes_slot *held[])
{
    size_t count = 0;
    pthread_mutex_lock(&slots->lock);
    for (struct claes_slot *slot = slots->slot; slot < slots->slot + slots->count; slot++) {
        while (slot->owner == owner && slot->state == CLAES_SLOT_HELD)
            pthread_cond_wait(&slots->changed, &slots->lock);
        if (slot->owner != owner)
            continue;
        slot->owner = NULL;
        if (slot->state == CLAES_SLOT_LOST) {
            wipe_staging(slot);
            continue;
        }
        slot->state = CLAES_SLOT_HELD;
        slot->use = CLAES_SLOT_WANTED;
        held[count++] = slot;
    }
    pthread_mutex_unlock(&slots->lock);
    return count;
}

enum claes_status claes_slots_wipe(struct claes_slots *slots, const void *owner,
                                   struct claes_error *err)
{
    struct claes_slot *held[CLAES_MAX_SLOTS];
    size_t count = hold_all(slots, owner, held);
    bool inside = count > 0 && claes_gate_enter();
    enum claes_status status = wipe_held(held, count, inside, err);
    for (size_t i = 0; i < count; i++)
        claes_slots_give(slots, held[i]);
    if (inside)
        claes_gate_leave();
    return status;
}

struct claes_footprint claes_slots_footprint(struct claes_slots *slots)
{
    pthread_mutex_lock(&slots->lock);
    struct claes_footprint footprint = slots->footprint;
    pthread_mutex_unlock(&slots->lock);
    return footprint;
}

void claes_slot_start_staged(struct claes_slot *slot, const struct claes_work *work,
                             struct claes_edges *edges)
{
    struct claes_work staged = *work;
    staged.in = work->op == CLAES_OP_CTR ? NULL : work->in;
    claes_work_expect(&staged, edges);
    if (work->bytes > slot->staged_bytes)
        slot->staged_bytes = work->bytes;
    if (staged.in != NULL)
        claes_copy(slot->staging, work->in, work->bytes, false);
    claes_queue_start(slot->queue, &(struct claes_transfer){
                                       .upload = staged.in != NULL ? slot->staging : NULL,
                                       .work = work,
                                       .download = slot->staging,
                                       .bytes = work->bytes,
                                   });
}

enum claes_progress claes_slot_poll(const struct claes_slots *slots, struct claes_slot *slot,
                                    const struct claes_work *work, const uint8_t *result,
                                    struct claes_edges *edges, struct claes_error *err)
{
    enum claes_progress progress = claes_queue_poll(slot->queue, err);
    if (progress == CLAES_BUSY)
        return progress;
    if (progress == CLAES_DONE &&
        !claes_edges_match(edges, result, work->bytes, work->algorithm->block_bytes)) {
        err->status = claes_fail(err, CLAES_E_DEVICE, "%s returned a wrong chunk",
                                 claes_device_info(slots->device)->name);
        progress = CLAES_FAILED;
    }
    explicit_bzero(edges, sizeof *edges);
    return progress;
}
