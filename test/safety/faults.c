/* A device that fails while it works: every kind of fault, in every workload, under both policies.
 */
#include "provider/reasons.h"
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct trial {
    enum workload_id workload;
    struct layer_fault fault;
    bool strict; /* on_device_error = fail */
};

static const struct layer_fault quick_faults[] = {
    {LAYER_REFUSE, LAYER_SET_ARGUMENT, 0}, {LAYER_REFUSE, LAYER_WRITE, 0},
    {LAYER_REFUSE, LAYER_LAUNCH, 0},       {LAYER_REFUSE, LAYER_READ, 0},
    {LAYER_REFUSE, LAYER_FLUSH, 0},        {LAYER_REFUSE, LAYER_EVENT_INFO, 0},
    {LAYER_FAIL_LATE, LAYER_WRITE, 0},     {LAYER_FAIL_LATE, LAYER_LAUNCH, 0},
    {LAYER_FAIL_LATE, LAYER_READ, 0},      {LAYER_DROP, LAYER_WRITE, 0},
    {LAYER_DROP, LAYER_LAUNCH, 0},         {LAYER_DROP, LAYER_READ, 0},
    {LAYER_CORRUPT, LAYER_READ, 0},
};

/* CTR on ordinary memory sends nothing up. */
static bool makes_call(const struct workload *workload, enum layer_call call)
{
    return call != LAYER_WRITE || workload->pinned || strstr(workload->cipher, "CTR") == NULL;
}

static void check_outcome(const struct trial *trial, bool succeeded)
{
    const struct workload *workload = &workloads[trial->workload];

    if (trial->strict)
        CHECK(!succeeded);
    else if (!workload->pinned || !workload->in_place)
        CHECK(succeeded);
    CHECK(succeeded || test_take_reason(CLAES_R_DEVICE_ERROR));
}

/* The commands that claes gave up on run at last, when the memory has found another use. */
static void check_late_commands_are_harmless(struct job *job)
{
    size_t bytes = job->workload->update_bytes;

    memset(job->out, 0x5c, bytes);
    end_hang();
    CHECK(job->out[0] == 0x5c);
    CHECK_BYTES(job->out + 1, job->out, bytes - 1);
}

static void check_device_is_left_alone(const struct test_claes *claes, bool strict)
{
    uint64_t launches = layer_calls(LAYER_LAUNCH);
    uint64_t searches = layer_calls(LAYER_GET_PLATFORMS);
    struct job job = job_new(claes, STAGED_CTR_IN_PLACE);

    CHECK_EQUAL(job_try(&job), !strict);
    CHECK(!strict || test_take_reason(CLAES_R_DEVICE_ERROR));
    job_free(&job);
    CHECK_EQUAL(layer_calls(LAYER_LAUNCH), launches);
    CHECK_EQUAL(layer_calls(LAYER_GET_PLATFORMS), searches);
}

static void run_trial(struct trial trial)
{
    char settings[80];
    bool stalls = trial.fault.effect == LAYER_STALL;
    size_t lines = logged_lines();

    test_note("%s, %s %" PRIu64 " %s, under %s", workloads[trial.workload].name,
              layer_call_name(trial.fault.call), trial.fault.nth,
              layer_effect_name(trial.fault.effect), trial.strict ? "fail" : "fallback");
    /* A fill must be the wipe, and not that of a slot which a late second lane makes. */
    snprintf(settings, sizeof settings, "on_device_error = %s\n%s\n%s",
             trial.strict ? "fail" : "fallback", stalls ? "device_timeout = 1" : "",
             trial.fault.call == LAYER_FILL ? "threads = 1" : "");
    struct test_claes claes = load_on_device(settings);
    struct job job = job_new(&claes, trial.workload);
    CHECK(job_try(&job));
    CHECK(test_counters(&claes).device_bytes >= LARGE);
    expect_layer();

    (stalls ? arm_hang : layer_arm)(trial.fault);
    bool succeeded = job_try(&job);
    CHECK(layer_fired());
    check_outcome(&trial, succeeded);
    check_device_is_left_alone(&claes, trial.strict);
    /* Nothing can call back a download that is already bound for claes.h memory. */
    if (stalls && succeeded && !(job.workload->pinned && trial.fault.call == LAYER_READ))
        check_late_commands_are_harmless(&job);
    end_hang();

    CHECK_EQUAL(test_counters(&claes).device_errors, 1);
    job_free(&job);
    test_unload(&claes);
    CHECK_EQUAL(logged_lines() - lines, 1);
}

/* By turns a fault hits the first chunk, or a later one with others in flight. In place is the
 * harder case, and under `fail` the only one. */
static void sweep(bool strict)
{
    layer_reuse_context();
    for (enum workload_id id = 0; id < WORKLOADS; id++) {
        for (size_t i = 0; i < COUNT(quick_faults); i++) {
            struct trial trial = {id, quick_faults[i], strict};
            /* The later modes' workloads share the faults out. GCM's odd downloads are the sums. */
            bool gcm = strstr(workloads[id].cipher, "GCM") != NULL;
            if (id >= STAGED_GCM && (id + i / 2) % 2 != 0)
                continue;
            trial.fault.nth = (id + i) % 2 == strict ? 1 : gcm ? 6 : 5;
            if (makes_call(&workloads[id], trial.fault.call) && (!strict || workloads[id].in_place))
                run_trial(trial);
        }
    }
}

static void host_finishes(void)
{
    sweep(false);
}

static void call_fails(void)
{
    sweep(true);
}

static void commands_stall(void)
{
    static const struct trial trials[] = {
        {STAGED_ECB_IN_PLACE, {LAYER_STALL, LAYER_WRITE, 2}, false},
        {STAGED_CTR_IN_PLACE, {LAYER_STALL, LAYER_LAUNCH, 3}, false},
        {PINNED_ECB, {LAYER_STALL, LAYER_READ, 2}, false},
        {PINNED_CTR_IN_PLACE, {LAYER_STALL, LAYER_LAUNCH, 2}, false},
        {STAGED_ECB, {LAYER_STALL, LAYER_FILL, 1}, false},
        {READ_AHEAD, {LAYER_STALL, LAYER_READ, 3}, false},
        {STAGED_CTR, {LAYER_STALL, LAYER_READ, 1}, true},
        {STAGED_GCM_DECRYPTING_IN_PLACE, {LAYER_STALL, LAYER_READ, 3}, false},
        {PINNED_GCM_DECRYPTING, {LAYER_STALL, LAYER_LAUNCH, 2}, false},
    };

    /* An abandoned slot is never freed. The first run lets the driver compile at its leisure. */
    forgive_leaks();
    layer_reuse_context();
    struct test_claes patient = load_on_device("");
    expect_on_device(&patient, STAGED_CTR);
    expect_on_device(&patient, STAGED_GCM);
    test_unload(&patient);
    for (size_t i = 0; i < COUNT(trials); i++)
        run_trial(trials[i]);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"fallback", host_finishes},
        {"fail", call_fails},
        {"stall", commands_stall},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
