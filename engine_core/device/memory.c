#include "engine_core/device/memory.h"

#include "engine_core/base/util.h"
#include "engine_core/process/gate.h"

#include <openssl/crypto.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct claes_region {
    struct claes_region *next;
    uint8_t *base;
    size_t bytes;
    const struct claes_device *device; /* Which has pinned it, or wants to. */
    struct claes_pin *pin;
    unsigned users;
    bool wanted;
    bool changing; /* Its pin is being made or released, outside the lock. */
    bool stale;    /* After fork(), an older kernel may move pinned pages when they are written. */
    bool in_doubt; /* A device that had pinned it has hung, so it is never unmapped. */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct claes_region *_Atomic regions;

void *claes_memory_allocate(size_t bytes)
{
    struct claes_region *region = OPENSSL_zalloc(sizeof *region);
    uint8_t *base = region != NULL ? claes_map(bytes) : NULL;
    if (base == NULL) {
        OPENSSL_free(region);
        return NULL;
    }
    region->base = base;
    region->bytes = bytes;
    pthread_mutex_lock(&lock);
    region->next = regions;
    regions = region;
    pthread_mutex_unlock(&lock);
    return base;
}

static struct claes_region *region_of(const uint8_t *start, size_t bytes)
{
    struct claes_region *region = regions;
    for (; region != NULL; region = region->next) {
        uintptr_t offset = (uintptr_t)start - (uintptr_t)region->base;
        if (offset < region->bytes && bytes <= region->bytes - offset)
            break;
    }
    return region;
}

/* Releases the region's pin and, given a device, makes a new one. The lock is let go meanwhile. */
static enum claes_status change_pin(struct claes_region *region, struct claes_device *device,
                                    struct claes_error *err)
{
    region->in_doubt |= region->pin != NULL && claes_device_hung(region->device);
    struct claes_pin *old = region->in_doubt ? NULL : region->pin;
    struct claes_pin *pin = NULL;
    enum claes_status status = CLAES_OK;
    region->pin = NULL;
    region->changing = true;
    region->wanted = false;
    region->stale = false;
    pthread_mutex_unlock(&lock);

    if ((old != NULL || device != NULL) && claes_gate_enter()) {
        claes_pin_free(old);
        if (device != NULL)
            status = claes_pin_new(device, region->base, region->bytes, &pin, err);
        claes_gate_leave();
    }

    pthread_mutex_lock(&lock);
    region->pin = pin;
    region->device = pin != NULL ? device : NULL;
    region->changing = false;
    pthread_cond_broadcast(&changed);
    return status;
}

static void release(void *base)
{
    pthread_mutex_lock(&lock);
    struct claes_region *region = region_of(base, 1);
    if (region == NULL) {
        pthread_mutex_unlock(&lock);
        return;
    }
    while (region->changing)
        pthread_cond_wait(&changed, &lock);
    (void)change_pin(region, NULL, NULL);

    struct claes_region *before = regions;
    if (before == region) {
        regions = region->next;
    } else {
        while (before->next != region)
            before = before->next;
        before->next = region->next;
    }
    pthread_mutex_unlock(&lock);

    explicit_bzero(region->base, region->bytes);
    if (!region->in_doubt)
        munmap(region->base, region->bytes);
    OPENSSL_free(region);
}

void claes_memory_release(void *base)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    release(base);
    pthread_setcancelstate(cancel_state, NULL);
}

static enum claes_reach reach(struct claes_device *device, struct claes_region *region)
{
    if (region == NULL || (region->device != NULL && region->device != device) ||
        region->in_doubt || region->bytes > claes_device_info(device)->max_allocation_bytes)
        return CLAES_ORDINARY;
    if (region->pin != NULL && !region->stale) {
        region->users++;
        return CLAES_PINNED;
    }
    if (region->users > 0)
        return CLAES_ORDINARY;
    if (!region->changing) {
        region->device = device;
        region->wanted = true;
    }
    return CLAES_PINNABLE;
}

enum claes_reach claes_memory_hold(struct claes_device *device, const uint8_t *start, size_t bytes,
                                   struct claes_region **region)
{
    *region = NULL;
    if (regions == NULL)
        return CLAES_ORDINARY;
    pthread_mutex_lock(&lock);
    struct claes_region *found = region_of(start, bytes);
    enum claes_reach result = reach(device, found);
    pthread_mutex_unlock(&lock);
    if (result == CLAES_PINNED)
        *region = found;
    return result;
}

void claes_memory_drop(struct claes_region *region)
{
    if (region == NULL)
        return;
    pthread_mutex_lock(&lock);
    region->users--;
    pthread_mutex_unlock(&lock);
}

enum claes_status claes_memory_pin_wanted(struct claes_device *device, struct claes_error *err)
{
    enum claes_status status = CLAES_OK;
    pthread_mutex_lock(&lock);
    for (struct claes_region *region = regions; region != NULL && status == CLAES_OK;
         region = region->next) {
        if (region->device == device && region->wanted)
            status = change_pin(region, device, err);
    }
    pthread_mutex_unlock(&lock);
    return status;
}

void claes_memory_unpin_all(const struct claes_device *device)
{
    pthread_mutex_lock(&lock);
    struct claes_region *region = regions;
    while (region != NULL) {
        if (region->device == device && region->changing) {
            pthread_cond_wait(&changed, &lock); /* It is being freed, so the walk starts again. */
            region = regions;
            continue;
        }
        if (region->device == device)
            (void)change_pin(region, NULL, NULL);
        region = region->next;
    }
    pthread_mutex_unlock(&lock);
}

void claes_memory_detach(uint8_t *start, size_t bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t lead = (0 - (uintptr_t)start) % page;
    if (bytes >= lead + page)
        (void)madvise(start + lead, (bytes - lead) / page * page, MADV_DONTNEED);
}

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void in_parent(void)
{
    for (struct claes_region *region = regions; region != NULL; region = region->next)
        region->stale = true;
    pthread_mutex_unlock(&lock);
}

static void in_child(void)
{
    for (struct claes_region *region = regions; region != NULL; region = region->next)
        *region = (struct claes_region){region->next, region->base, .bytes = region->bytes};
    changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    pthread_mutex_unlock(&lock);
}

/* Before the gate's, so that fork() takes this lock only after it has waited for the loader. */
__attribute__((constructor(150))) static void install(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}
