/* Pins while the workers do without the device, as they may for seconds under `route = auto`. */
#include "engine_core/schedule/scheduler.h"
#include "test/pins/rig.h"
#include "test/safety/harness/builtin.h"

#include <math.h>

/* Host and device together beat the host alone, which beats the device alone. No real update is as
 * slow, so claes makes no pause of its own. */
static const struct claes_rates rates = {.threads = 8,
                                         .host_cached = 1e4,
                                         .host_shared = 1e4,
                                         .host_cached_all = 8e4,
                                         .kernel = 1e9,
                                         .write = 1e6,
                                         .read = 1e6,
                                         .duplex = 6e4,
                                         .staged_one = 1,
                                         .staged_cached_all = 1};

static uint64_t update_on_free_cores(struct rig *rig)
{
    struct claes_pool *pool = claes_engine_scheduler(engine_of(&rig->claes))->pool;
    for (double start = seconds_now(); pool->looking > 0; usleep(1000)) /* They may yet report. */
        check_patience(start);
    pool->free_cores.probe_at = 0;
    return rig_update(rig);
}

static bool is_pinned(const struct rig *rig)
{
    return layer_is_pinned(rig->in) && layer_is_pinned(rig->out);
}

static struct rig pinned_beside(struct rig rig)
{
    rig.bytes = 4 * BYTES;
    rig.in = map_random(rig.bytes);
    rig.out = map_random(rig.bytes);
    for (double start = seconds_now(); !is_pinned(&rig); check_patience(start))
        (void)update_on_free_cores(&rig);
    return rig;
}

static void only_unused_pins_go(void)
{
    struct rig rig = {0};
    prepare_for_pins();
    override_setting("pin", "always");
    override_setting("threads", "8");
    override_setting("chunk_size", "16K");
    CHECK(try_load_builtin(&rig.claes));
    rig.stream = open_stream(&rig.claes, "AES-128-CTR");
    const struct claes_cipher *cipher = &claes_ciphers[CLAES_AES_128_CTR];
    struct claes_rating *rating =
        claes_rating_of(claes_engine_scheduler(engine_of(&rig.claes)), cipher->algorithm,
                        claes_cipher_mode(cipher, true));
    claes_rating_set(rating, &rates);

    struct rig used = pinned_beside(rig), unused = pinned_beside(rig);
    for (double start = seconds_now(); is_pinned(&unused); check_patience(start)) {
        rating->trials.sharing.paused_until = INFINITY;
        CHECK_EQUAL(update_on_free_cores(&used), 0);
        skip_time(0.4);
        usleep(100000);
    }
    usleep(100000); /* The sweeper may be at work still. */
    CHECK(is_pinned(&used));
    rig_close(&rig);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"only-unused-pins-go", only_unused_pins_go}};
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
