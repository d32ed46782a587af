#include "engine_core/device/direct.h"

#include "engine_core/base/util.h"

static struct claes_pages whole_pages(const uint8_t *start, size_t bytes)
{
    uintptr_t mask = claes_page_bytes() - 1;
    return (struct claes_pages){((uintptr_t)start + mask) & ~mask,
                                ((uintptr_t)start + bytes) & ~mask};
}

static struct claes_pages touched_pages(const uint8_t *start, size_t bytes)
{
    uintptr_t mask = claes_page_bytes() - 1;
    return (struct claes_pages){(uintptr_t)start & ~mask,
                                ((uintptr_t)start + bytes + mask) & ~mask};
}

static enum claes_reach hold_region(struct claes_generation *generation, struct claes_pages *pages,
                                    double waiting_since, struct claes_region **region)
{
    if (generation == NULL)
        return CLAES_PINNABLE;
    enum claes_reach reach = claes_memory_hold(generation->context, pages, waiting_since, region);
    if (reach != CLAES_PINNABLE)
        return reach;
    bool wait = waiting_since > 0;
    claes_device_pin(generation->device, wait);
    return wait ? claes_memory_hold(generation->context, pages, waiting_since, region) : reach;
}

static enum claes_reach pin(struct claes_generation *generation, struct claes_kept *range,
                            struct claes_pages pages)
{
    struct claes_error err;
    if (claes_kept_pin(range, generation->context, pages, &err) == CLAES_OK)
        return CLAES_PINNED;
    claes_generation_report(generation, &err);
    return CLAES_ORDINARY;
}

/* Keeps the device's part of the request within `pages`, in whole blocks. */
static void trim(struct claes_direct *direct, const struct claes_request *request,
                 const uint8_t *start, struct claes_pages pages)
{
    size_t mask = request->algorithm->block_bytes - 1;
    uintptr_t begin = (uintptr_t)start;
    uintptr_t end = begin + request->bytes;
    size_t head = pages.begin > begin ? (pages.begin - begin + mask) & ~mask : 0;
    size_t tail = end > pages.end ? (end - pages.end + mask) & ~mask : 0;
    direct->head = head > direct->head ? head : direct->head;
    direct->tail = tail > direct->tail ? tail : direct->tail;
}

void claes_direct_hold(struct claes_direct *direct, const struct claes_request *request,
                       struct claes_generation *generation, struct claes_keeper *keeper, bool wait)
{
    const uint8_t *const starts[2] = {request->out, request->in};
    size_t bytes = request->bytes;
    size_t sides = request->in == request->out ? 1 : 2;
    bool ours[2];
    *direct = (struct claes_direct){.reach = CLAES_ORDINARY};
    for (size_t i = 0; i < sides; i++) {
        ours[i] = claes_memory_overlaps(starts[i], bytes);
        if (!ours[i] && (keeper == NULL || bytes < CLAES_LEAST_KEPT))
            return;
    }
    /* The host could not redo a batch whose download has failed. */
    if (sides == 1 && !ours[0] && keeper->settings->pin != CLAES_PIN_ALWAYS) {
        keeper->why_not = "the updates are in place, which needs pin = always";
        return;
    }

    enum claes_reach reach[2] = {CLAES_PINNED, CLAES_PINNED};
    struct claes_pages pages[2];
    double waiting_since = wait ? claes_now() : 0;
    for (size_t i = 0; i < sides; i++) {
        pages[i] = ours[i] ? touched_pages(starts[i], bytes) : whole_pages(starts[i], bytes);
        reach[i] = ours[i]
                       ? hold_region(generation, &pages[i], waiting_since, &direct->regions[i])
                       : claes_kept_hold(keeper, generation != NULL ? generation->context : NULL,
                                         &pages[i], &direct->ranges[i]);
    }
    for (size_t i = 0; i < sides && generation != NULL; i++) {
        if (!ours[i] && reach[i] == CLAES_PINNABLE && reach[1 - i] != CLAES_ORDINARY)
            reach[i] = pin(generation, direct->ranges[i], pages[i]);
        if (reach[i] == CLAES_PINNED)
            direct->sound[i] = pages[i];
    }
    direct->reach = reach[0] < reach[1] ? reach[0] : reach[1];
    for (size_t i = 0; i < sides && direct->reach == CLAES_PINNED; i++) {
        trim(direct, request, starts[i], pages[i]);
        direct->kept |= !ours[i];
    }
    /* A page that the output shares with other data could not be taken from a hung download. */
    if (direct->reach == CLAES_PINNED)
        trim(direct, request, request->out, whole_pages(request->out, bytes));
    if (direct->head + direct->tail >= bytes) {
        direct->reach = CLAES_ORDINARY;
        direct->kept = false;
        direct->head = direct->tail = 0;
    }
}

void claes_direct_drop(struct claes_direct *direct)
{
    for (size_t i = 0; i < 2; i++) {
        claes_memory_drop(direct->regions[i], direct->sound[i]);
        claes_kept_drop(direct->ranges[i], direct->sound[i]);
    }
}

void claes_direct_prolong(const struct claes_request *request, const struct claes_keeper *keeper)
{
    claes_kept_prolong(keeper, whole_pages(request->in, request->bytes));
    claes_kept_prolong(keeper, whole_pages(request->out, request->bytes));
}
