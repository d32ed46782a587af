#include "engine_core/device/memory.h"

#include "engine_core/base/cancel.h"
#include "engine_core/base/util.h"
#include "engine_core/device/opencl/pin.h"
#include "engine_core/device/witness.h"

#include <openssl/crypto.h>
#include <pthread.h>
#include <search.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>

struct claes_region {
    uint8_t *base;
    size_t bytes;
    const struct claes_cl_context *pinned_by, *wanted_by; /* Each set while in that list. */
    LIST_ENTRY(claes_region) in_pinned, in_wanted;
    struct claes_pin *pin;
    struct claes_witness witness;
    unsigned users;
    double retry_at; /* After a refused pin. */
    bool changing;   /* Its pin is being made or released, outside the lock. */
    bool freed;      /* The program has freed it meanwhile, so the changer unmaps it. */
    /* The pin is to be replaced: it is in doubt, its context has failed, or the process has forked,
     * after which an older kernel may move pinned pages when they are written. */
    bool stale;
    bool in_doubt; /* A pin could not be released, so the range is never unmapped. */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t unpinned = PTHREAD_COND_INITIALIZER;
static void *tree; /* Of all regions, by address. */
static atomic_size_t region_count;
static LIST_HEAD(, claes_region) pinned, wanted;

/* Ranges that overlap are equal. */
static int by_address(const void *left, const void *right)
{
    const struct claes_region *a = left;
    const struct claes_region *b = right;
    if ((uintptr_t)a->base + a->bytes <= (uintptr_t)b->base)
        return -1;
    return (uintptr_t)b->base + b->bytes <= (uintptr_t)a->base;
}

static struct claes_region *region_at(void *address)
{
    struct claes_region *const *found =
        tfind(&(struct claes_region){.base = address, .bytes = 1}, &tree, by_address);
    return found != NULL ? *found : NULL;
}

static struct claes_pages pages_of(const struct claes_region *region)
{
    uintptr_t mask = claes_page_bytes() - 1;
    uintptr_t begin = (uintptr_t)region->base;
    return (struct claes_pages){begin, (begin + region->bytes + mask) & ~mask};
}

void *claes_memory_allocate(size_t bytes)
{
    /* The kernel aligns such a mapping, which leaves it no small pages that a fault puts in doubt.
     */
    size_t huge = claes_huge_page_bytes();
    if (bytes >= huge && bytes <= SIZE_MAX - huge)
        bytes = (bytes + huge - 1) / huge * huge;
    struct claes_region *region = OPENSSL_zalloc(sizeof *region);
    uint8_t *base = region != NULL ? claes_map(bytes) : NULL;
    if (base != NULL) {
        region->base = base;
        region->bytes = bytes;
        pthread_mutex_lock(&lock);
        bool listed = tsearch(region, &tree, by_address) != NULL;
        region_count += listed;
        pthread_mutex_unlock(&lock);
        if (listed)
            return base;
        munmap(base, bytes);
    }
    OPENSSL_free(region);
    return NULL;
}

static void set_wanted_by(struct claes_region *region, const struct claes_cl_context *context)
{
    if (region->wanted_by != NULL)
        LIST_REMOVE(region, in_wanted);
    region->wanted_by = context;
    if (context != NULL)
        LIST_INSERT_HEAD(&wanted, region, in_wanted);
}

static void set_pin(struct claes_region *region, const struct claes_cl_context *context,
                    struct claes_pin *pin)
{
    if (region->pinned_by != NULL)
        LIST_REMOVE(region, in_pinned);
    region->pin = pin;
    region->pinned_by = pin != NULL ? context : NULL;
    if (pin != NULL)
        LIST_INSERT_HEAD(&pinned, region, in_pinned);
}

/* For a region that is changing. The lock is let go meanwhile. */
static void unpin(struct claes_region *region)
{
    struct claes_pin *pin = region->pin;
    if (pin == NULL)
        return;
    region->pin = NULL;
    pthread_mutex_unlock(&lock);
    bool released = claes_pin_free(pin);
    pthread_mutex_lock(&lock);
    region->in_doubt |= !released;
    set_pin(region, NULL, NULL);
    pthread_cond_broadcast(&unpinned);
}

/* Ends a change, and with it a region that has been freed. The lock is let go meanwhile. */
static void end_change(struct claes_region *region)
{
    set_wanted_by(region, NULL);
    if (!region->freed) {
        region->changing = false;
        return;
    }
    unpin(region);
    pthread_mutex_unlock(&lock);
    if (!region->in_doubt)
        munmap(region->base, region->bytes);
    OPENSSL_free(region);
    pthread_mutex_lock(&lock);
}

/* Writes only to pages that are in memory and hold something, so that it makes no new ones. */
static void wipe(uint8_t *base, size_t bytes)
{
    size_t page = claes_page_bytes();
    unsigned char resident[512];
    for (size_t done = 0; done < bytes;) {
        size_t stretch = claes_min(bytes - done, sizeof resident * page);
        if (mincore(base + done, stretch, resident) != 0)
            memset(resident, 1, sizeof resident);
        for (size_t i = 0; i * page < stretch; i++) {
            uint8_t *start = base + done + i * page;
            if ((resident[i] & 1) != 0 && (*start != 0 || memcmp(start, start + 1, page - 1) != 0))
                explicit_bzero(start, page);
        }
        done += stretch;
    }
}

static void release(void *base)
{
    pthread_mutex_lock(&lock);
    struct claes_region *region = region_at(base);
    if (region != NULL) {
        tdelete(region, &tree, by_address);
        region_count--;
    }
    pthread_mutex_unlock(&lock);
    if (region == NULL)
        return;

    wipe(region->base, region->bytes);
    pthread_mutex_lock(&lock);
    region->freed = true;
    if (!region->changing) {
        region->changing = true;
        end_change(region);
    }
    pthread_mutex_unlock(&lock);
}

void claes_memory_release(void *base)
{
    int cancel_state = claes_cancel_hold();
    release(base);
    claes_cancel_resume(cancel_state);
}

static enum claes_reach reach(const struct claes_cl_context *context, struct claes_region *region)
{
    if (region == NULL || region->in_doubt ||
        region->bytes > claes_cl_info(context)->max_allocation_bytes)
        return CLAES_ORDINARY;
    if (region->changing)
        return region->wanted_by == context ? CLAES_PINNABLE : CLAES_ORDINARY;
    if (region->pin != NULL && !region->stale) {
        region->users += region->pinned_by == context;
        return region->pinned_by == context ? CLAES_PINNED : CLAES_ORDINARY;
    }
    if (region->users > 0 || claes_now() < region->retry_at)
        return CLAES_ORDINARY;
    set_wanted_by(region, context);
    return CLAES_PINNABLE;
}

bool claes_memory_overlaps(const uint8_t *start, size_t bytes)
{
    if (region_count == 0)
        return false;
    pthread_mutex_lock(&lock);
    bool found = tfind(&(struct claes_region){.base = (uint8_t *)start, .bytes = bytes}, &tree,
                       by_address) != NULL;
    pthread_mutex_unlock(&lock);
    return found;
}

/* What is left of a pin that the caller uses, once its witness is heard. The lock is let go
 * meanwhile. */
static enum claes_reach examine(const struct claes_cl_context *context, struct claes_region *region,
                                struct claes_pages *pages, bool waiting)
{
    struct claes_witness witness = region->witness;
    pthread_mutex_unlock(&lock);
    struct claes_verdict verdict = claes_witness_ask(&witness, *pages, waiting);
    pthread_mutex_lock(&lock);
    bool sound = claes_pages_bytes(verdict.sound) > 0;
    if (sound && (!verdict.pin_again || region->users > 1)) {
        *pages = verdict.sound;
        return CLAES_PINNED;
    }
    region->users--;
    region->stale |= verdict.pin_again;
    return verdict.pin_again ? reach(context, region) : CLAES_ORDINARY;
}

enum claes_reach claes_memory_hold(const struct claes_cl_context *context,
                                   struct claes_pages *pages, double waiting_since,
                                   struct claes_region **region)
{
    bool waiting = waiting_since > 0;
    *region = NULL;
    pthread_mutex_lock(&lock);
    struct claes_region *found = region_at((void *)pages->begin); // NOLINT(*-int-to-ptr)
    if (found != NULL && !claes_pages_contain(pages_of(found), *pages))
        found = NULL;
    enum claes_reach result = reach(context, found);
    if (result == CLAES_PINNED && !(waiting && found->witness.began_at > waiting_since))
        result = examine(context, found, pages, waiting);
    pthread_mutex_unlock(&lock);
    if (result == CLAES_PINNED)
        *region = found;
    return result;
}

void claes_memory_drop(struct claes_region *region, struct claes_pages sound)
{
    if (region == NULL)
        return;
    pthread_mutex_lock(&lock);
    claes_witness_renew(&region->witness, sound);
    region->users--;
    pthread_mutex_unlock(&lock);
}

static struct claes_region *first_wanted_by(const struct claes_cl_context *context)
{
    struct claes_region *region = LIST_FIRST(&wanted);
    while (region != NULL && (region->wanted_by != context || region->changing))
        region = LIST_NEXT(region, in_wanted);
    return region;
}

enum claes_status claes_memory_pin_wanted(struct claes_cl_context *context, struct claes_error *err)
{
    enum claes_status status = CLAES_OK;
    pthread_mutex_lock(&lock);
    for (struct claes_region *region; (region = first_wanted_by(context)) != NULL;) {
        struct claes_pin *pin = NULL;
        region->changing = true;
        unpin(region);
        region->stale = false;
        if (!region->in_doubt) {
            pthread_mutex_unlock(&lock);
            claes_witness_begin(&region->witness, pages_of(region), false);
            if (claes_pin_new(context, region->base, region->bytes, CLAES_PIN_HERE, &pin, err) !=
                CLAES_OK)
                status = err->status;
            claes_witness_end(&region->witness);
            pthread_mutex_lock(&lock);
        }
        set_pin(region, context, pin);
        region->retry_at = pin == NULL ? claes_now() + 1 : 0;
        end_change(region);
    }
    pthread_mutex_unlock(&lock);
    return status;
}

void claes_memory_disown(const struct claes_cl_context *context)
{
    pthread_mutex_lock(&lock);
    for (struct claes_region *region = LIST_FIRST(&pinned); region != NULL;
         region = LIST_NEXT(region, in_pinned))
        region->stale |= region->pinned_by == context;
    pthread_mutex_unlock(&lock);
}

void claes_memory_unpin_all(const struct claes_cl_context *context)
{
    pthread_mutex_lock(&lock);
    for (struct claes_region *region; (region = first_wanted_by(context)) != NULL;)
        set_wanted_by(region, NULL);

    struct claes_region *region = LIST_FIRST(&pinned);
    while (region != NULL) {
        if (region->pinned_by != context) {
            region = LIST_NEXT(region, in_pinned);
            continue;
        }
        if (region->changing) {
            pthread_cond_wait(&unpinned, &lock);
        } else {
            region->changing = true;
            unpin(region);
            end_change(region);
        }
        region = LIST_FIRST(&pinned); /* The list may have changed meanwhile. */
    }
    pthread_mutex_unlock(&lock);
}

void claes_memory_detach(uint8_t *start, size_t bytes)
{
    size_t page = claes_page_bytes();
    size_t lead = (0 - (uintptr_t)start) % page;
    if (bytes >= lead + page)
        claes_drop_pages(start + lead, (bytes - lead) / page * page);
}

void claes_memory_replace_page(uint8_t *page)
{
    size_t bytes = claes_page_bytes();
    uint8_t *contents = OPENSSL_memdup(page, bytes);
    if (contents == NULL)
        return;
    claes_memory_detach(page, bytes);
    memcpy(page, contents, bytes);
    OPENSSL_clear_free(contents, bytes);
}

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void in_parent(void)
{
    for (struct claes_region *region = LIST_FIRST(&pinned); region != NULL;
         region = LIST_NEXT(region, in_pinned))
        region->stale = true;
    for (struct claes_region *region = LIST_FIRST(&wanted); region != NULL;
         region = LIST_NEXT(region, in_wanted))
        region->stale = true;
    pthread_mutex_unlock(&lock);
}

static void forget_parent(struct claes_region *region)
{
    claes_pin_forget(region->pin);
    set_pin(region, NULL, NULL);
    set_wanted_by(region, NULL);
    *region = (struct claes_region){.base = region->base, .bytes = region->bytes};
}

static void in_child(void)
{
    while (!LIST_EMPTY(&pinned))
        forget_parent(LIST_FIRST(&pinned));
    while (!LIST_EMPTY(&wanted))
        forget_parent(LIST_FIRST(&wanted));
    unpinned = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    pthread_mutex_unlock(&lock);
}

/* Before the gate's, so that fork() takes this lock only after it has waited for the loader. */
__attribute__((constructor(150))) static void install(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}
