/* A device that fails to start: any call refused, no driver, no room, wrong answers. */
#include "provider/reasons.h"
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One life of the provider, from load to unload, that `fault` may hit at any point. */
static void live_through(struct layer_fault fault, const char *settings)
{
    size_t lines = logged_lines();

    test_note("%s %" PRIu64 " %s", layer_call_name(fault.call), fault.nth,
              layer_effect_name(fault.effect));
    layer_arm(fault);
    struct test_claes claes = load_on_device(settings);
    struct job job = job_new(&claes, PINNED_ECB);
    CHECK(job_try(&job));
    job_free(&job);
    job = job_new(&claes, STAGED_CTR_IN_PLACE);
    CHECK(job_try(&job));
    job_free(&job);

    /* Either claes did without the call, or it gave the device up and said so. */
    struct test_counters counters = test_counters(&claes);
    CHECK(counters.device_errors == 1 ||
          (counters.device_errors == 0 && counters.device_bytes >= 2 * LARGE));
    CHECK_EQUAL(logged_lines() - lines, counters.device_errors);
    test_unload(&claes);
    layer_disarm();
    expect_no_opencl_objects();
}

/* Each of the first calls of a kind, then ever fewer of those that repeat, until one life makes no
 * such call. */
static void refuse_in_turn(enum layer_call call, bool cold)
{
    char settings[PATH_MAX + 32] = "";
    uint64_t nth = 1;

    for (;; nth += nth < 8 || call == LAYER_DEVICE_INFO ? 1 : nth) {
        if (cold)
            snprintf(settings, sizeof settings, "cache_dir = %s/%d-%" PRIu64, scratch_folder(),
                     call, nth);
        live_through((struct layer_fault){LAYER_REFUSE, call, nth}, settings);
        if (!layer_fired())
            break;
    }
    CHECK(nth > 1);
}

static void every_call_refused(void)
{
    layer_reuse_context();
    live_through((struct layer_fault){0}, "");
    for (enum layer_call call = 0; call < LAYER_RELEASE; call++) {
        if (call != LAYER_COPY && call != LAYER_IMPORT) /* Only sealed.c reaches these. */
            refuse_in_turn(call, call == LAYER_PROGRAM_FROM_SOURCE || call == LAYER_PROGRAM_INFO);
    }
    refuse_in_turn(LAYER_BUILD, true);
}

/* Under fallback the host does everything, after one line and one attempt. Under fail, large calls
 * fail with `reason` and small ones work. */
static void expect_unusable_device(enum claes_reason reason)
{
    struct test_claes claes = load_on_device("");
    expect_on_host(&claes, STAGED_CTR_IN_PLACE);
    uint64_t calls = layer_all_calls();
    for (enum workload_id id = 0; id < WORKLOADS; id++)
        expect_on_host(&claes, id);
    CHECK_EQUAL(layer_all_calls(), calls);
    CHECK_EQUAL(test_counters(&claes).device_errors, 1);
    test_unload(&claes);
    CHECK_EQUAL(logged_lines(), 1);

    claes = load_on_device("on_device_error = fail");
    struct job job = job_new(&claes, STAGED_ECB);
    for (int attempt = 0; attempt < 2; attempt++)
        CHECK(!job_try(&job) && test_take_reason((int)reason));
    job_free(&job);
    struct test_stream stream = open_stream(&claes, "AES-128-CTR");
    test_stream_feed(&stream, 100, true);
    test_stream_close(&stream);
    CHECK_EQUAL(test_counters(&claes).device_errors, 1);
    test_unload(&claes);
}

static void use_drivers_in(const char *folder)
{
    CHECK(setenv("OCL_ICD_VENDORS", folder, 1) == 0 && unsetenv("OCL_ICD_FILENAMES") == 0);
}

static void no_driver(void)
{
    use_drivers_in(scratch_folder());
    expect_unusable_device(CLAES_R_NO_DEVICE);
}

static void no_driver_is_quiet_under_auto(void)
{
    use_drivers_in(scratch_folder());
    struct test_claes claes = load_on_device("device = auto");
    expect_on_host(&claes, STAGED_CTR);
    CHECK_EQUAL(test_counters(&claes).device_errors, 0);
    test_unload(&claes);
    CHECK_EQUAL(logged_lines(), 0);
}

static void broken_icd_files(void)
{
    static const char *const contents[] = {"", "\n", "/no/such/driver.so\n", "libm.so.6\n",
                                           "/dev/null\n"};
    char path[PATH_MAX];

    for (size_t i = 0; i < COUNT(contents); i++) {
        snprintf(path, sizeof path, "%s/%zu.icd", scratch_folder(), i);
        FILE *file = fopen(path, "w");
        CHECK(file != NULL && fputs(contents[i], file) >= 0 && fclose(file) == 0);
    }
    use_drivers_in(scratch_folder());
    expect_unusable_device(CLAES_R_NO_DEVICE);
}

static void full_device(void)
{
    layer_disguise((struct layer_disguise){.free_bytes = 1});
    expect_unusable_device(CLAES_R_DEVICE_ERROR);
    expect_no_opencl_objects();
}

static struct test_keying real_keying;
static atomic_uint sent, real_sent;

static void look_for_real_key(enum layer_place place, const uint8_t *bytes, size_t size)
{
    (void)place;
    sent++;
    real_sent += memmem(bytes, size, real_keying.key, 16) != NULL;
}

/* The data is the key over and over, so one search finds either. */
static void send_real_key(void)
{
    struct test_random random = {1};
    uint8_t *data = test_alloc(LARGE);
    struct test_claes claes = load_on_device("");

    real_keying = test_keying("AES-128-ECB", &random);
    for (size_t at = 0; at < LARGE; at += 16)
        memcpy(data + at, real_keying.key, 16);
    layer_watch_traffic(look_for_real_key);
    struct test_stream stream = test_stream_open(&claes, real_keying);
    test_stream_update(&stream, data, data, LARGE);
    test_stream_close(&stream);
    test_unload(&claes);
    free(data);
}

static void wrong_device(void)
{
    layer_reuse_context();
    layer_disguise((struct layer_disguise){.miscomputes = true});
    expect_unusable_device(CLAES_R_DEVICE_ERROR);
    send_real_key();
    CHECK(sent > 0);
    CHECK_EQUAL(real_sent, 0);
    expect_no_opencl_objects();

    layer_disguise((struct layer_disguise){0});
    send_real_key();
    CHECK(real_sent > 0);
}

static void self_test_stalls(void)
{
    forgive_leaks();
    arm_hang((struct layer_fault){LAYER_STALL, LAYER_LAUNCH, 1});
    struct test_claes claes = load_on_device("device_timeout = 1");
    expect_on_host(&claes, STAGED_CTR_IN_PLACE);
    CHECK(layer_fired());
    CHECK_EQUAL(test_counters(&claes).device_errors, 1);
    test_unload(&claes);
    CHECK_EQUAL(logged_lines(), 1);
    end_hang();
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"every-call-refused", every_call_refused},
        {"no-driver", no_driver},
        {"no-driver-is-quiet-under-auto", no_driver_is_quiet_under_auto},
        {"broken-icd-files", broken_icd_files},
        {"full-device", full_device},
        {"wrong-device", wrong_device},
        {"self-test-stalls", self_test_stalls},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
