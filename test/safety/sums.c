/* GCM's sums come back wrong from a device that reports success, and whose text is right where the
 * host looks. The text is wrong elsewhere, so that keeping either half of the piece shows. */
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <stdatomic.h>
#include <string.h>

/* A team's sum and its proof. A chunk has work for at least two teams. */
enum { SUM = 32, TWO_SUMS = 2 * SUM };

enum damage { STALE, ZEROED, ONE_ZEROED, SUM_FLIPPED, PROOF_FLIPPED, REPEATED, DAMAGES, NONE };

static _Atomic enum damage damage = NONE;
static atomic_bool spoil_text;
static uint8_t earlier[CHUNK];

static void edit(uint8_t *bytes, size_t size)
{
    if (size >= CHUNK / 2) {
        bytes[size / 2] ^= atomic_exchange(&spoil_text, false);
        return;
    }
    enum damage now = atomic_exchange(&damage, NONE);
    CHECK(size >= TWO_SUMS);
    spoil_text = now != NONE;
    if (now == STALE)
        memcpy(bytes, earlier, size);
    else if (now == ZEROED)
        memset(bytes, 0, size);
    else if (now == ONE_ZEROED)
        memset(bytes + SUM, 0, SUM);
    else if (now == SUM_FLIPPED)
        bytes[SUM + 3] ^= 1;
    else if (now == PROOF_FLIPPED)
        bytes[SUM - 1] ^= 1;
    else if (now == REPEATED)
        memcpy(bytes + SUM, bytes, SUM);
    else
        memcpy(earlier, bytes, size);
}

/* Two messages have one key and IV, and differ only in the middle. */
static void run_trial(enum workload_id id, enum damage wanted, struct layer_fault fault,
                      const char *logged)
{
    struct test_random random = {5};
    struct test_keying keying = test_keying("AES-128-GCM", &random);
    struct test_claes claes = load_on_device("threads = 1");
    struct job job = job_new(&claes, id);
    size_t lines = logged_lines();

    test_note("%s, damage %d, %s %s", job.workload->name, wanted, layer_call_name(fault.call),
              layer_effect_name(fault.effect));
    keying.encrypt = !job.workload->decrypts;
    struct test_stream stream = test_stream_open(&claes, keying);
    layer_edit_downloads(edit);
    test_stream_update(&stream, memset(job.in, 1, CHUNK), job.out, CHUNK);
    CHECK(test_stream_tag_is_right(&stream));
    CHECK_EQUAL(test_counters(&claes).direct_bytes, job.workload->pinned ? CHUNK : 0);

    test_stream_restart(&stream, false);
    memset(job.in, 1, CHUNK);
    job.in[CHUNK / 3] = 2;
    damage = wanted;
    layer_arm(fault);
    CHECK_EQUAL(try_update(&stream, job.in, job.out, CHUNK), id != PINNED_GCM_IN_PLACE);
    CHECK(damage == NONE && layer_fired());
    test_stream_close(&stream);
    CHECK_EQUAL(test_counters(&claes).device_bytes, CHUNK);
    CHECK_EQUAL(test_counters(&claes).device_errors, 1);
    job_free(&job);
    test_unload(&claes);
    CHECK(logged_lines() == lines + 1 && was_logged(logged));
}

static void wrong_sums(void)
{
    const struct layer_fault harmless = {LAYER_NO_EFFECT, LAYER_READ, 1};
    layer_reuse_context();
    for (enum workload_id id = STAGED_GCM; id <= PINNED_GCM_IN_PLACE; id++) {
        for (enum damage wanted = 0; wanted < DAMAGES; wanted++)
            run_trial(id, wanted, harmless, "a wrong hash");
        run_trial(id, NONE, (struct layer_fault){LAYER_DROP, LAYER_READ, 1}, "a wrong hash");
    }
    CHECK(!was_logged("a wrong batch"));
}

/* The hash that goes with a wrong text has a sound proof. */
static void wrong_text(void)
{
    layer_reuse_context();
    for (enum workload_id id = STAGED_GCM; id <= PINNED_GCM_IN_PLACE; id++) {
        run_trial(id, NONE, (struct layer_fault){LAYER_DROP, LAYER_WRITE, 1}, "a wrong batch");
        run_trial(id, NONE, (struct layer_fault){LAYER_CORRUPT, LAYER_READ, 2}, "a wrong batch");
    }
    CHECK(!was_logged("a wrong hash"));
}

static void flip_proofs(uint8_t *bytes, size_t size)
{
    bytes[SUM - 1] ^= size < CHUNK / 2;
}

static void in_the_self_test(void)
{
    struct test_claes claes = load_on_device("");
    layer_edit_downloads(flip_proofs);
    expect_on_host(&claes, STAGED_GCM);
    CHECK(was_logged("failed its self-test of GCM"));
    test_unload(&claes);
}

/* The text is right, and so are most proofs, as each uses one of the 16 low powers. */
static void wrong_power_in_the_self_test(void)
{
    layer_disguise((struct layer_disguise){.mishashes = true});
    struct test_claes claes = load_on_device("");
    expect_on_host(&claes, STAGED_GCM);
    CHECK(was_logged("failed its self-test of GCM encryption"));
    test_unload(&claes);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"wrong-sums", wrong_sums},
        {"wrong-text", wrong_text},
        {"in-the-self-test", in_the_self_test},
        {"wrong-power-in-the-self-test", wrong_power_in_the_self_test},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
