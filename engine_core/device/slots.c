#include "engine_core/device/slots.h"

#include "engine_core/base/util.h"
#include "engine_core/device/kept.h"

#include <string.h>
#include <sys/mman.h>

/* For all slots together, on the device and again in pinned memory. Calibration adds up to as much
 * for a moment. */
static const size_t budget = 128 * CLAES_MIB;

void claes_slots_init(struct claes_slots *slots, struct claes_cl_context *context,
                      size_t batch_bytes)
{
    const struct claes_device_info *info = claes_cl_info(context);
    size_t room = (size_t)(info->global_bytes / 4 < budget ? info->global_bytes / 4 : budget);
    memset(slots, 0, sizeof *slots);
    slots->context = context;
    slots->capacity = batch_bytes == CLAES_SIZE_AUTO ? CLAES_AUTO_BATCH : batch_bytes;
    slots->count = claes_clamp(room / slots->capacity, 2, CLAES_MAX_SLOTS);
    if (batch_bytes == CLAES_SIZE_AUTO && room == budget)
        slots->may_widen = CLAES_WIDE_SLOTS;
    pthread_mutex_init(&slots->lock, NULL);
    pthread_cond_init(&slots->changed, NULL);
}

static void wipe_staging(struct claes_slot *slot)
{
    if (slot->sums != NULL && claes_queue_hung(slot->queue))
        explicit_bzero(slot->sums, CLAES_ALL_SUMS_BYTES);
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
        if (slot->staging != NULL && claes_pin_free(slot->pin))
            munmap(slot->staging, slots->capacity);
        if (slot->sums != NULL && claes_pin_free(slot->sums_pin))
            munmap(slot->sums, CLAES_ALL_SUMS_BYTES);
    }
}

void claes_slots_close(struct claes_slots *slots)
{
    pthread_mutex_lock(&slots->lock);
    slots->closed = true;
    pthread_cond_broadcast(&slots->changed);
    pthread_mutex_unlock(&slots->lock);
}

static unsigned parts_of(const struct claes_slot *slot)
{
    return (slot->staging != NULL ? CLAES_SLOT_STAGING : 0U) |
           (slot->sums != NULL ? CLAES_SLOT_SUMS : 0U) | (slot->wide ? CLAES_SLOT_WIDE : 0U);
}

/* Best is a wide slot if one is wished for, then the owner's own, then one that is ready and clean,
 * then a new one, and last one that must be wiped first. */
static int fitness(const struct claes_slot *slot, const void *owner, unsigned parts)
{
    int ownership = slot->owner == owner ? 3 : slot->owner != NULL ? 0 : slot->queue ? 2 : 1;
    return 12 * ((parts & parts_of(slot) & CLAES_SLOT_WIDE) != 0) + 3 * ownership +
           (parts == parts_of(slot)) + ((parts & ~parts_of(slot)) == 0);
}

/* What a taker asks for. */
struct need {
    const void *owner;
    enum claes_slot_use use;
    unsigned parts;
    bool may_grow; /* A slot that still lacks resources will do. */
};

static bool suits(const struct claes_slot *slot, const struct need *need)
{
    return need->may_grow ||
           (slot->queue != NULL && (need->parts & ~(parts_of(slot) | CLAES_SLOT_WIDE)) == 0);
}

static struct claes_slot *best_free(struct claes_slots *slots, const struct need *need)
{
    struct claes_slot *best = NULL;
    for (struct claes_slot *slot = slots->slot; slot < slots->slot + slots->count; slot++) {
        if (slot->state == CLAES_SLOT_FREE && suits(slot, need) &&
            (best == NULL ||
             fitness(slot, need->owner, need->parts) > fitness(best, need->owner, need->parts)))
            best = slot;
    }
    return best;
}

/* Whether a slot that may suit will be given back soon. One that reads ahead may be kept for ever.
 */
static bool worth_waiting(const struct claes_slots *slots)
{
    for (const struct claes_slot *slot = slots->slot; slot < slots->slot + slots->count; slot++) {
        if (slot->state == CLAES_SLOT_HELD && slot->use != CLAES_SLOT_READAHEAD)
            return true;
    }
    return false;
}

static struct claes_slot *hold(struct claes_slots *slots, struct need need)
{
    struct claes_slot *slot = NULL;
    enum claes_slot_use use = need.use;
    pthread_mutex_lock(&slots->lock);
    if (use == CLAES_SLOT_NEEDED) {
        unsigned mine = slots->next_turn++;
        while (!slots->closed &&
               (slots->turn != mine ||
                ((slot = best_free(slots, &need)) == NULL && worth_waiting(slots))))
            pthread_cond_wait(&slots->changed, &slots->lock);
        slots->turn++;
        pthread_cond_broadcast(&slots->changed);
    } else if (!slots->closed && slots->turn == slots->next_turn &&
               (use == CLAES_SLOT_WANTED || slots->reading_ahead < slots->count / 2)) {
        need.may_grow &= use != CLAES_SLOT_WANTED || claes_now() >= slots->grow_at;
        slot = best_free(slots, &need);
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
    if (hung)
        wipe_staging(slot);
    pthread_mutex_lock(&slots->lock);
    slot->state = hung ? CLAES_SLOT_LOST : CLAES_SLOT_FREE;
    slots->reading_ahead -= slot->use == CLAES_SLOT_READAHEAD;
    pthread_cond_broadcast(&slots->changed);
    pthread_mutex_unlock(&slots->lock);
}

/* Wipes held slots together. A wipe that fails is tried once more, though it stays an error. */
static enum claes_status wipe_held(struct claes_slot *const held[], size_t count,
                                   struct claes_error *err)
{
    for (size_t i = 0; i < count; i++)
        claes_queue_start_wipe(held[i]->queue);
    for (size_t i = 0; i < count; i++)
        wipe_staging(held[i]);

    enum claes_status status = CLAES_OK;
    enum claes_progress progress = CLAES_DONE;
    for (size_t i = 0; i < count; i++) {
        if (progress == CLAES_HUNG) {
            claes_queue_abandon(held[i]->queue); /* Each would take as long to time out. */
            continue;
        }
        progress = claes_queue_wait(held[i]->queue, err);
        if (progress == CLAES_FAILED) {
            status = err->status;
            claes_queue_start_wipe(held[i]->queue);
            progress = claes_queue_wait(held[i]->queue, err);
        }
        if (progress != CLAES_DONE)
            status = err->status;
    }
    return status;
}

static enum claes_status add_pinned(struct claes_slots *slots, size_t bytes, uint8_t **memory,
                                    struct claes_pin **pin, struct claes_error *err)
{
    uint8_t *pages = claes_map(bytes);
    if (pages == NULL)
        return claes_fail(err, CLAES_E_SHORTAGE, "out of memory for a pinned slot");
    /* A child must neither see the keystream nor make the parent copy pages on write, which would
     * leave DMA with the old ones. */
    if (madvise(pages, bytes, MADV_DONTFORK) != 0) {
        munmap(pages, bytes);
        return claes_fail(err, CLAES_E_SHORTAGE, "cannot keep a pinned slot from forked children");
    }
    (void)madvise(pages, bytes, MADV_DONTDUMP);
    (void)madvise(pages, bytes, MADV_HUGEPAGE);
    if (claes_pin_new(slots->context, pages, bytes, CLAES_PIN_BY_DRIVER_THREAD, pin, err) !=
        CLAES_OK) {
        if (!claes_cl_hung(slots->context))
            munmap(pages, bytes);
        return err->status;
    }
    *memory = pages;
    return CLAES_OK;
}

/* A shortage is no error, but ends the widening. */
static enum claes_status widen(struct claes_slots *slots, struct claes_slot *slot,
                               struct claes_error *err)
{
    pthread_mutex_lock(&slots->lock);
    bool allowed = slots->may_widen > 0;
    slots->may_widen -= allowed;
    pthread_mutex_unlock(&slots->lock);
    if (!allowed)
        return CLAES_OK;
    enum claes_status status = claes_queue_enlarge(slot->queue, CLAES_WIDE_BATCH, err);
    pthread_mutex_lock(&slots->lock);
    slot->wide = status == CLAES_OK;
    if (slot->wide)
        slots->device_bytes += CLAES_WIDE_BATCH - slots->capacity;
    else
        slots->may_widen = 0;
    pthread_mutex_unlock(&slots->lock);
    return status == CLAES_E_SHORTAGE ? CLAES_OK : status;
}

static enum claes_status make_ready(struct claes_slots *slots, struct claes_slot *slot,
                                    const void *owner, unsigned parts, struct claes_error *err)
{
    if (slot->owner == owner && (parts & ~parts_of(slot)) == 0)
        return CLAES_OK;
    if (slot->owner != NULL && slot->owner != owner && wipe_held(&slot, 1, err) != CLAES_OK)
        return err->status;

    bool had_queue = slot->queue != NULL;
    bool had_staging = slot->staging != NULL;
    enum claes_status status = CLAES_OK;
    if (!had_queue)
        status = claes_queue_new(slots->context, slots->capacity, &slot->queue, err);
    if (status == CLAES_OK && (parts & CLAES_SLOT_STAGING) != 0 && !had_staging)
        status = add_pinned(slots, slots->capacity, &slot->staging, &slot->pin, err);
    if (status == CLAES_OK && (parts & CLAES_SLOT_SUMS) != 0 && slot->sums == NULL) {
        status = claes_queue_add_sums(slot->queue, CLAES_ALL_SUMS_BYTES, err);
        if (status == CLAES_OK)
            status = add_pinned(slots, CLAES_ALL_SUMS_BYTES, &slot->sums, &slot->sums_pin, err);
    }
    if (status == CLAES_OK && (parts & ~parts_of(slot) & CLAES_SLOT_WIDE) != 0)
        status = widen(slots, slot, err);

    pthread_mutex_lock(&slots->lock);
    slots->device_bytes += !had_queue && slot->queue != NULL ? slots->capacity : 0;
    slots->pinned_bytes += !had_staging && slot->staging != NULL ? slots->capacity : 0;
    slot->owner = status == CLAES_OK || slot->owner == owner ? owner : NULL;
    if (status == CLAES_E_SHORTAGE)
        slots->grow_at = claes_now() + 1;
    pthread_cond_broadcast(&slots->changed);
    pthread_mutex_unlock(&slots->lock);
    return status;
}

enum claes_status claes_slots_take(struct claes_slots *slots, const void *owner,
                                   enum claes_slot_use use, unsigned parts,
                                   struct claes_slot **slot, struct claes_error *err)
{
    enum claes_status status = CLAES_OK;
    for (struct need need = {owner, use, parts, .may_grow = true};; need.may_grow = false) {
        *slot = hold(slots, need);
        if (*slot == NULL)
            return status;
        status = make_ready(slots, *slot, owner, parts, err);
        if (status == CLAES_OK)
            return status;
        claes_slots_give(slots, *slot);
        *slot = NULL;
        if (status != CLAES_E_SHORTAGE)
            return status;
    }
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
    struct claes_slot *held[CLAES_MAX_SLOTS] = {NULL};
    size_t count = hold_all(slots, owner, held);
    enum claes_status status = wipe_held(held, count, err);
    for (size_t i = 0; i < count; i++)
        claes_slots_give(slots, held[i]);
    return status;
}

void claes_slots_wipe_all(struct claes_slots *slots)
{
    struct claes_slot *dirty[CLAES_MAX_SLOTS] = {NULL};
    struct claes_error err;
    size_t count = 0;
    bool hung = false;
    for (struct claes_slot *slot = slots->slot; slot < slots->slot + slots->count; slot++) {
        if (slot->owner == NULL)
            continue;
        if (hung)
            claes_queue_abandon(slot->queue);
        if (claes_queue_wait(slot->queue, &err) == CLAES_HUNG) {
            hung = true;
            wipe_staging(slot);
        } else {
            dirty[count++] = slot;
        }
    }
    if (wipe_held(dirty, count, &err) != CLAES_OK)
        return; /* The generation has ended already. */
}

void claes_slots_footprint(struct claes_slots *slots, size_t *pinned, size_t *on_device)
{
    pthread_mutex_lock(&slots->lock);
    *pinned = slots->pinned_bytes;
    *on_device = slots->device_bytes;
    pthread_mutex_unlock(&slots->lock);
}
