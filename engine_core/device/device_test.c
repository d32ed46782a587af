#include "engine_core/device/device_test.h"

#include "engine_core/base/util.h"
#include "engine_core/modes/chunks.h"

#include <string.h>

/* Several rows of a kernel, the last of them not full. */
enum { TEST_BYTES = 600 * CLAES_MAX_BLOCK };

/* Runs `sample` in the slot, and compares with the host routine. It is in place on the host. */
static enum claes_status compare(struct claes_slots *slots, struct claes_slot *slot,
                                 struct claes_request *sample, bool upload, struct claes_error *err)
{
    struct claes_piece whole = claes_piece_of(sample, 0, sample->bytes);
    memcpy(slot->staging, whole.in, whole.bytes);
    claes_request_finish(sample, 0);
    if (whole.bytes > slot->staged_bytes)
        slot->staged_bytes = whole.bytes;
    claes_queue_start(slot->queue, &(struct claes_transfer){.upload = upload ? slot->staging : NULL,
                                                            .piece = &whole,
                                                            .download = slot->staging,
                                                            .sums = slot->sums,
                                                            .bytes = whole.bytes,
                                                            .first_run = true,
                                                            .one_team = true});
    if (claes_queue_wait(slot->queue, err) != CLAES_DONE)
        return err->status;
    if (!claes_queue_join(slot->queue, &whole) ||
        memcmp(slot->staging, whole.out, whole.bytes) != 0 ||
        memcmp(whole.result, sample->result, sizeof whole.result) != 0)
        return claes_fail(err, CLAES_E_DEVICE, "%s failed its self-test of %s",
                          claes_cl_info(slots->context)->name, sample->mode->name);
    return CLAES_OK;
}

static enum claes_status test_kernel(struct claes_slots *slots, struct claes_slot *slot,
                                     struct claes_request sample, struct claes_error *err)
{
    uint8_t data[2 * CLAES_CHUNK_BYTES + TEST_BYTES];
    sample.in = sample.out = data;
    sample.bytes = claes_min(2 * sample.mode->chunk_bytes + TEST_BYTES, slots->capacity);
    sample.first_chunk = UINT32_MAX;
    sample.padding = 5;
    claes_fill(data, sample.bytes, 0); /* It reaches every entry of the tables. */
    enum claes_status status = compare(slots, slot, &sample, true, err);
    if (status != CLAES_OK || !sample.mode->keystream_only)
        return status;

    /* Bare keystream, over a carry out of each of the counter's four low bytes. */
    memset(data, 0, sample.bytes);
    sample.counter.low = UINT32_MAX - 300;
    return compare(slots, slot, &sample, false, err);
}

enum claes_status claes_test_device(struct claes_slots *slots,
                                    const struct claes_algorithm *algorithm,
                                    const struct claes_routine *routine, struct claes_error *err)
{
    struct claes_slot *slot;
    const void *owner = algorithm;
    enum claes_status status = claes_slots_take(
        slots, owner, CLAES_SLOT_NEEDED, claes_slot_parts(algorithm->modes[0], true), &slot, err);
    if (status == CLAES_OK && slot == NULL)
        return claes_fail(err, CLAES_E_DEVICE, "the device failed before its self-test");

    for (size_t i = 0; algorithm->modes[i] != NULL && status == CLAES_OK; i++) {
        struct claes_sample_keys keys;
        status = test_kernel(
            slots, slot, claes_sample_request(algorithm, routine, algorithm->modes[i], &keys), err);
    }
    if (slot != NULL)
        claes_slots_give(slots, slot);
    struct claes_error later;
    enum claes_status wiped = claes_slots_wipe(slots, owner, status == CLAES_OK ? err : &later);
    return status != CLAES_OK ? status : wiped;
}
