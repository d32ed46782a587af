#include "engine_core/device/self_test.h"

#include "engine_core/base/util.h"
#include "engine_core/process/gate.h"

#include <string.h>

/* Enough blocks for the widest loop of a vector routine, and each of its tails. */
enum { VECTOR_BLOCKS = 63, SCALAR_BLOCKS = 9 };

/* Several rows of a kernel, the last of them not full. */
enum { DEVICE_BYTES = 600 * CLAES_MAX_BLOCK };

static const char *const op_names[CLAES_OP_COUNT] = {"ECB encryption", "ECB decryption", "CTR"};

struct question {
    struct claes_key key;
    struct claes_work work;
    const uint8_t *answer; /* To the first block, and in ECB to every block. */
};

/* Fills `data` with the known block. For CTR that block is the counter, and the data are zeros. */
static void pose(struct question *question, const struct claes_algorithm *algorithm,
                 const struct claes_routine *routine, enum claes_op op, uint8_t *data, size_t bytes)
{
    size_t block = algorithm->block_bytes;
    bool decrypt = op == CLAES_OP_DECRYPT;
    memset(&question->key, 0, sizeof question->key);
    routine->expand(&question->key, algorithm->known.key, algorithm->key_bytes, decrypt);
    question->answer = decrypt ? algorithm->known.plain : algorithm->known.cipher;
    question->work = (struct claes_work){
        .algorithm = algorithm,
        .routine = routine,
        .op = op,
        .key = &question->key,
        .counter = claes_counter_from(algorithm->known.plain, block, block),
        .in = data,
        .out = data,
        .bytes = bytes,
    };
    memset(data, 0, bytes);
    for (size_t at = 0; op != CLAES_OP_CTR && at < bytes; at += block)
        memcpy(data + at, decrypt ? algorithm->known.cipher : algorithm->known.plain, block);
}

/* Turns keystream into the known answer in each block where it was right, by comparing it with ECB
 * over the counter blocks. */
static void fold_keystream(const struct question *question, uint8_t *keystream)
{
    uint8_t expected[VECTOR_BLOCKS * CLAES_MAX_BLOCK];
    struct claes_work ecb = question->work;
    size_t block = ecb.algorithm->block_bytes;
    for (size_t at = 0; at < ecb.bytes; at += block)
        claes_counter_to(claes_work_part(&ecb, at, block).counter, expected + at, block, block);
    ecb.op = CLAES_OP_ENCRYPT;
    ecb.in = ecb.out = expected;
    claes_work_on_host(&ecb, false);
    claes_xor(keystream, keystream, expected, ecb.bytes, false);
    for (size_t at = 0; at < ecb.bytes; at += block)
        claes_xor(keystream + at, keystream + at, question->answer, block, false);
}

static bool routine_passes(const struct claes_algorithm *algorithm,
                           const struct claes_routine *routine, enum claes_op op, bool uncached)
{
    uint8_t data[VECTOR_BLOCKS * CLAES_MAX_BLOCK];
    size_t block = algorithm->block_bytes;
    size_t bytes = block * (routine->nominal_rate > 1e9 ? VECTOR_BLOCKS : SCALAR_BLOCKS);
    struct question question;
    pose(&question, algorithm, routine, op, data, bytes);
    claes_work_on_host(&question.work, uncached);
    bool right = memcmp(data, question.answer, block) == 0;
    if (op == CLAES_OP_CTR)
        fold_keystream(&question, data);
    return right && memcmp(data, question.answer, block) == 0 &&
           memcmp(data, data + block, bytes - block) == 0;
}

enum claes_status claes_test_routine(const struct claes_algorithm *algorithm,
                                     const struct claes_routine *routine, struct claes_error *err)
{
    for (enum claes_op op = 0; op < CLAES_OP_COUNT; op++) {
        bool same = routine->run[op] == routine->run_uncached[op];
        if (!routine_passes(algorithm, routine, op, false) ||
            !(same || routine_passes(algorithm, routine, op, true)))
            return claes_fail(err, CLAES_E_SELF_TEST,
                              "the host routine %s failed its self-test of %s", routine->name,
                              op_names[op]);
    }
    return CLAES_OK;
}

/* Runs `work` in the slot, and compares with the host routine. It is in place on the host. */
static enum claes_status compare(struct claes_slots *slots, struct claes_slot *slot,
                                 const struct claes_work *work, bool upload,
                                 struct claes_error *err)
{
    memcpy(slot->staging, work->in, work->bytes);
    claes_work_on_host(work, false);
    if (work->bytes > slot->staged_bytes)
        slot->staged_bytes = work->bytes;
    claes_queue_start(slot->queue, &(struct claes_transfer){.upload = upload ? slot->staging : NULL,
                                                            .work = work,
                                                            .download = slot->staging,
                                                            .bytes = work->bytes,
                                                            .first_run = true,
                                                            .one_team = true});
    if (claes_queue_wait(slot->queue, err) != CLAES_DONE)
        return err->status;
    if (memcmp(slot->staging, work->out, work->bytes) != 0)
        return claes_fail(err, CLAES_E_DEVICE, "%s failed its self-test of %s",
                          claes_device_info(slots->device)->name, op_names[work->op]);
    return CLAES_OK;
}

static enum claes_status test_kernel(struct claes_slots *slots, struct claes_slot *slot,
                                     const struct claes_algorithm *algorithm,
                                     const struct claes_routine *routine, enum claes_op op,
                                     struct claes_error *err)
{
    uint8_t data[DEVICE_BYTES];
    size_t bytes = claes_min(sizeof data, slots->capacity);
    struct question question;
    pose(&question, algorithm, routine, op, data, bytes);
    /* Past the known block, data that reach every entry of the tables. */
    for (size_t at = algorithm->block_bytes; at < bytes; at++)
        data[at] = (uint8_t)(at * at / 7 + at);
    enum claes_status status = compare(slots, slot, &question.work, true, err);
    if (status != CLAES_OK || op != CLAES_OP_CTR)
        return status;

    /* Bare keystream, over a carry out of each of the counter's four low bytes. */
    memset(data, 0, bytes);
    question.work.counter.low = UINT32_MAX - 300;
    return compare(slots, slot, &question.work, false, err);
}

enum claes_status claes_test_device(struct claes_slots *slots,
                                    const struct claes_algorithm *algorithm,
                                    const struct claes_routine *routine, struct claes_error *err)
{
    struct claes_slot *slot;
    const void *owner = algorithm;
    if (claes_slots_take(slots, owner, CLAES_SLOT_NEEDED, true, &slot, err) != CLAES_OK)
        return err->status;
    if (slot == NULL)
        return claes_fail(err, CLAES_E_DEVICE, "the device was dropped before its self-test");

    enum claes_status status = CLAES_OK;
    for (enum claes_op op = 0; op < CLAES_OP_COUNT && status == CLAES_OK; op++) {
        status = claes_gate_open() ? test_kernel(slots, slot, algorithm, routine, op, err)
                                   : claes_gate_refusal(err);
    }
    claes_slots_give(slots, slot);
    struct claes_error later;
    enum claes_status wiped = claes_slots_wipe(slots, owner, status == CLAES_OK ? err : &later);
    return status != CLAES_OK ? status : wiped;
}
