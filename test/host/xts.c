/* A routine's XTS against IEEE 1619's own steps, over lengths, placements and tweaks. */
#include "test/host/host_test.h"

#include <stdio.h>
#include <string.h>

enum { BLOCK = 16, WIDEST_LOOP = 32, MOST_BLOCKS = MAX_BYTES / BLOCK };

/* One key and tweak, with the texts that they must turn into each other. */
struct unit {
    const struct claes_routine *routine;
    struct claes_counter tweak;
    struct claes_key keys[2];    /* By `decrypt`. */
    uint8_t texts[2][MAX_BYTES]; /* The input, by `decrypt`. */
};

static void add(uint8_t *out, const uint8_t *in, const uint8_t *tweak)
{
    for (size_t i = 0; i < BLOCK; i++)
        out[i] = in[i] ^ tweak[i];
}

static void prepare(struct unit *unit, const struct subject *subject, size_t key_bytes,
                    uint8_t *tweak)
{
    uint8_t raw[32];
    struct claes_key key;
    fill_random(raw, key_bytes);
    fill_random(unit->texts[0], MAX_BYTES);
    subject->reference->expand(&key, raw, key_bytes, false);
    subject->routine->expand(&unit->keys[0], raw, key_bytes, false);
    subject->routine->expand(&unit->keys[1], raw, key_bytes, true);
    unit->routine = subject->routine;
    for (size_t i = 8; i-- > 0;) {
        unit->tweak.low = unit->tweak.low << 8 | tweak[i];
        unit->tweak.high = unit->tweak.high << 8 | tweak[8 + i];
    }
    for (size_t at = 0; at < MAX_BYTES; at += BLOCK) {
        uint8_t *block = unit->texts[1] + at;
        add(block, unit->texts[0] + at, tweak);
        subject->reference->run[CLAES_OP_ENCRYPT](&key, block, block, 1, unit->tweak);
        add(block, block, tweak);

        int carry = tweak[BLOCK - 1] >> 7;
        for (size_t i = BLOCK - 1; i > 0; i--)
            tweak[i] = (uint8_t)(tweak[i] << 1 | tweak[i - 1] >> 7);
        tweak[0] = (uint8_t)(tweak[0] << 1 ^ carry * 0x87);
    }
}

static void check(const struct unit *unit, struct placement placement, size_t blocks)
{
    for (size_t decrypt = 0; decrypt < 2; decrypt++) {
        enum claes_op op = decrypt ? CLAES_OP_XTS_DECRYPT : CLAES_OP_XTS_ENCRYPT;
        claes_blocks_fn *forms[] = {unit->routine->run[op], unit->routine->run_uncached[op]};
        for (size_t form = 0; form < (forms[0] == forms[1] ? 1 : 2); form++) {
            char what[64];
            snprintf(what, sizeof what, "XTS, form %zu, decrypt %zu, %u rounds", form, decrypt,
                     unit->keys[0].rounds);
            struct trial trial = begin_trial(placement, unit->texts[decrypt], blocks * BLOCK);
            forms[form](&unit->keys[decrypt], trial.in, trial.out, blocks, unit->tweak);
            end_trial(&trial, unit->texts[!decrypt], what);
        }
    }
}

void test_xts(const struct subject *subject)
{
    static struct unit unit;
    for (size_t key_bytes = 16; key_bytes <= 32; key_bytes += 16) {
        uint8_t tweak[BLOCK];
        fill_random(tweak, sizeof tweak);
        prepare(&unit, subject, key_bytes, tweak);
        for (size_t i = 0; i < usual_placement_count; i++) {
            for (size_t blocks = 0; blocks <= 3 * WIDEST_LOOP + 4; blocks++)
                check(&unit, usual_placements[i], blocks);
            check(&unit, usual_placements[i], MOST_BLOCKS - i);
        }

        memset(tweak, 0xff, sizeof tweak); /* Every shift carries. */
        prepare(&unit, subject, key_bytes, tweak);
        for (size_t offset = 0; offset < 64; offset++) {
            check(&unit, (struct placement){APART, 0, offset}, 3 * WIDEST_LOOP - 1);
            check(&unit, (struct placement){TOGETHER, 9 * offset, 0}, 3 * WIDEST_LOOP - 1);
        }
    }
}
