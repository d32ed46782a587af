#include "engine_core/device/direct.h"

#include "engine_core/base/util.h"

static struct claes_pages whole_pages(const uint8_t *start, size_t bytes)
{
    uintptr_t mask = claes_page_bytes() - 1;
    return (struct claes_pages){((uintptr_t)start + mask) & ~mask,
                                ((uintptr_t)start + bytes) & ~mask};
}

static enum claes_reach hold_region(struct claes_generation *generation, const uint8_t *start,
                                    size_t bytes, bool wait, struct claes_region **region)
{
    if (generation == NULL)
        return CLAES_PINNABLE;
    enum claes_reach reach = claes_memory_hold(generation->context, start, bytes, region);
    if (reach != CLAES_PINNABLE)
        return reach;
    claes_device_pin(generation->device, wait);
    return wait ? claes_memory_hold(generation->context, start, bytes, region) : reach;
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
    size_t head = (pages.begin - (uintptr_t)start + mask) & ~mask;
    size_t tail = ((uintptr_t)start + request->bytes - pages.end + mask) & ~mask;
    direct->head = head > direct->head ? head : direct->head;
    direct->tail = tail > direct->tail ? tail : direct->tail;
    direct->kept = true;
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
    /* The host could not redo a chunk whose download has failed. */
    if (sides == 1 && !ours[0] && keeper->settings->pin != CLAES_PIN_ALWAYS) {
        keeper->why_not = "the updates are in place, which needs pin = always";
        return;
    }

    enum claes_reach reach[2] = {CLAES_PINNED, CLAES_PINNED};
    for (size_t i = 0; i < sides; i++)
        reach[i] = ours[i]
                       ? hold_region(generation, starts[i], bytes, wait, &direct->regions[i])
                       : claes_kept_hold(keeper, generation != NULL ? generation->context : NULL,
                                         whole_pages(starts[i], bytes), &direct->ranges[i]);
    for (size_t i = 0; i < sides && generation != NULL; i++) {
        struct claes_pages pages = whole_pages(starts[i], bytes);
        if (!ours[i] && reach[i] == CLAES_PINNABLE && reach[1 - i] != CLAES_ORDINARY)
            reach[i] = pin(generation, direct->ranges[i], pages);
    }
    direct->reach = reach[0] < reach[1] ? reach[0] : reach[1];
    for (size_t i = 0; i < sides && direct->reach == CLAES_PINNED; i++) {
        if (!ours[i])
            trim(direct, request, starts[i], whole_pages(starts[i], bytes));
    }
}

void claes_direct_drop(struct claes_direct *direct)
{
    for (size_t i = 0; i < 2; i++) {
        claes_memory_drop(direct->regions[i]);
        claes_kept_drop(direct->ranges[i]);
    }
}
