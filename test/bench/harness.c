/* The harness with made-up contenders and measurements. One that is wrong at all must fail. */
#include "test/support/support.h"
#include "tools/bench/bench.h"
#include "tools/bench/goals.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/wait.h>

static enum fault { NONE, IDLE, LAST_BIT, LAST_BLOCK, OVERRUN, REFUSAL, OTHER_AAD } fault;
static atomic_uint opened;
static unsigned sound;    /* The fault shows only once more contexts than this have been opened. */
static bool slow_subject; /* So that on any machine its rival is never far behind. */
static _Atomic char turns[64]; /* A letter for each context that was opened. */
static struct bench bench;
static struct bench_trial trial = {.name = "default"};

static void *counted_open(const EVP_CIPHER *fetched, const struct bench_key *key)
{
    turns[opened++ % sizeof turns] =
        fetched == trial.contender->fetched[key->cipher->id] ? 'a' : 'b';
    return bench_evp_api.open(fetched, key);
}

static bool faulty_repeat(void *context, const struct bench_key *key, const uint8_t *in,
                          uint8_t *out, size_t bytes, size_t calls)
{
    enum fault now = opened > sound ? fault : NONE;
    struct bench_key used = *key;

    if (slow_subject && turns[opened - 1] == 'a')
        bench_sleep(0.02);
    used.aad[0] ^= now == OTHER_AAD;
    if (now != IDLE && !bench_evp_api.repeat(context, &used, in, out,
                                             now == LAST_BLOCK ? bytes - 16 : bytes, calls))
        return false;
    out[bytes - 1] ^= now == LAST_BIT;
    if (now == OVERRUN)
        out[bytes] = 0;
    return now != REFUSAL;
}

static struct bench_api faulty = {counted_open, faulty_repeat, NULL};

static void enter(struct bench_trial *who, enum claes_cipher_id cipher)
{
    if (who->contender != NULL)
        who->contender->api = &bench_evp_api;
    CHECK(bench_enter(&bench.harness, who, &claes_ciphers[cipher], false));
    CHECK(who->contender != NULL);
    faulty.close = bench_evp_api.close;
    who->contender->api = &faulty;
}

/* The check opens `contexts`. After it, a fault can show only in a timed run. */
static void try_faults(struct bench_work work, unsigned contexts)
{
    bool gcm = work.cipher == CLAES_AES_256_GCM;

    work.runs = work.least_runs = 1;
    enter(&trial, work.cipher);
    for (int late = 0; late < (gcm && work.in_place ? 1 : 2); late++) {
        /* The sound run comes first, so that it leaves right bytes behind for the others. */
        for (fault = NONE; fault <= (late ? LAST_BLOCK : gcm ? OTHER_AAD : REFUSAL); fault++) {
            test_note("shape %d, %zu bytes, fault %d, late %d", work.shape, work.bytes, fault,
                      late);
            sound = opened + (late ? contexts : 0);
            CHECK_EQUAL(bench_measure(&bench.harness, &work, &trial, 1), fault == NONE);
            CHECK(opened > sound);
        }
    }
    fault = NONE;
}

static void checks_are_untimed_and_pairs_alternate(void)
{
    struct bench_work work = {CLAES_AES_128_CTR, .bytes = 8192, .runs = 2, .least_runs = 2,
                              .pairs = 3};
    struct bench_trial both[] = {trial, {.name = "route=host"}};

    enter(&both[0], work.cipher);
    enter(&both[1], work.cipher);
    opened = 0;
    slow_subject = true;
    CHECK(bench_measure(&bench.harness, &work, both, 2));
    CHECK(both[0].result.runs == 2 && isnan(both[0].result.paired));
    CHECK(opened == 18 && memcmp((const void *)turns, "ababbabaabbaabbaab", opened) == 0);
    CHECK(both[1].result.paired > 0 && both[1].result.paired < 1);
    /* The true ratio is 0.8. Going first costs a quarter more, and two in five are disturbed. */
    CHECK(fabs(bench_paired_ratio((double[]){1, 7, 1, 3, 1}, (double[]){0.1, 0.64, 0.64, 5, 0.64},
                                  5) -
               0.8) < 1e-9);
}

/* A counter that carries out of 32 bits in mid-update. XTS shows that halves are two updates. */
static void other_interfaces(void)
{
    struct bench_work work = {CLAES_AES_256_CTR, .bytes = 8192, .runs = 1, .least_runs = 1};

    memset(bench.harness.data.key.iv + 4, 0xff, 11);
    for (const enum claes_cipher_id *id =
             (enum claes_cipher_id[]){CLAES_AES_256_CTR, CLAES_AES_128_GCM, CLAES_AES_128_XTS,
                                      CLAES_CIPHERS};
         *id != CLAES_CIPHERS; id++) {
        struct bench_trial both[] = {{.name = "halves route=host"}, {.name = "ipsec-mb"}};

        work.cipher = *id;
        for (size_t i = 0; i < 2; i++)
            CHECK(bench_enter(&bench.harness, &both[i], &claes_ciphers[*id], false));
        if (both[1].skipped != NULL)
            printf("skipped ipsec-mb for %s: %s\n", claes_ciphers[*id].name, both[1].skipped);
        CHECK_EQUAL(bench_measure(&bench.harness, &work, both, 2), *id != CLAES_AES_128_XTS);
    }
}

static void verdicts(void)
{
    struct bench_trial cast[] = {
        {.contender = trial.contender, .result = {1, 2, 0, NAN, 5, 1.6, 1, 3, 0.5}},
        {.contender = trial.contender, .result = {1, 8, 0, NAN, 1, 0, 1, 1, 0}},
        {.result = {1, 9, 0, 1.5, 2, 0, 1, 2, 0}}}; /* Its pairs overrule its median. */
    const struct bench_goal right[] = {{"", SPEEDUP, 1.5, 0, 0},   {"", SPEEDUP, 4, 1, 0},
                                       {"", SPEEDUP, 1, 1, 1},     {"", RATE, 0.5, 0, 0},
                                       {"", SHARE, 50, 0, 0},      {"", CPU, 3, 0, 0},
                                       {"", CPU_RATIO, 1.5, 0, 0}, {"", TAIL_RATIO, 5, 1, 0},
                                       {"", ERROR, 20, 0, 0},      {"", OVER_SUM, 2.0 / 11, 0, 0}};
    double rival;

    for (const struct bench_goal *goal = right; goal < right + 10; goal++) {
        bool less = goal >= right + 5;

        CHECK(fabs(bench_figure_of(goal, 1000000000, cast, 3, &rival) - goal->bound) < 1e-9);
        CHECK(bench_is_met(goal, 0.9 * goal->bound) == less &&
              bench_is_met(goal, 1.1 * goal->bound) != less);
        CHECK_EQUAL(bench_decisive(goal, (double[]){2, 1, 3}, 3),
                    goal->figure == ERROR ? 0 : 1 + less);
    }
}

static void names_stay_text(const char *name, const char *in_csv, const char *in_svg)
{
    static struct bench_grid grid;
    char text[8192] = "";

    snprintf(bench.cpu, sizeof bench.cpu, "%s", name);
    bench.options.sizes = (struct bench_sizes){{16}, 1};
    bench.csv = bench.svg = fmemopen(text, sizeof text, "w");
    bench_csv(&bench, &trial, "");
    bench_chart(&bench, "", &grid, 0, 1);
    CHECK(fclose(bench.csv) == 0 && strstr(text, in_csv) != NULL && strstr(text, in_svg) != NULL);
}

/* Each process has a claes of its own, with the contender's settings, and checks its output. */
static void crowds(void)
{
    struct bench_work work = {CLAES_AES_128_CTR,
                              .bytes = MIB,
                              .runs = 2,
                              .least_runs = 2,
                              .turn_seconds = 0.02,
                              .crowd = {2, .neighbours = 1, .cores = 2, .started = true}};
    struct bench_trial all[] = {
        {.name = "route=device"}, {.name = "route=host"}, {.name = "default"}};

    CHECK(setenv("CLAES_DEVICE", test_device(), 1) == 0 &&
          bench_measure(&bench.harness, &work, all, 3));
    CHECK(all[0].result.device_share == 1 && all[1].result.device_share == 0 &&
          isnan(all[2].result.device_share));
    for (size_t i = 0; i < 3; i++)
        CHECK(all[i].result.runs == 2 && all[i].result.seconds > 0 && all[i].result.tail > 0);
    work.crowd = (struct bench_crowd){.processes = 1};
    work.turn_seconds = 0;
    for (const char *contexts = "01"; *contexts != '\0'; contexts++) {
        CHECK(setenv("SOUND_CONTEXTS", (char[]){*contexts, '\0'}, 1) == 0);
        CHECK(!bench_measure(&bench.harness, &work, &all[2], 1));
    }
    CHECK(wait(NULL) == -1 && errno == ECHILD);
}

int main(int argc, char **argv)
{
    (void)argv;
    enter(&trial, CLAES_AES_128_CTR);
    if (argc > 1) { /* A process of a crowd. */
        const char *contexts = getenv("SOUND_CONTEXTS");

        fault = contexts != NULL ? LAST_BIT : NONE;
        sound = contexts != NULL && *contexts == '1';
        return !bench_process_main(&bench.harness);
    }
    CHECK(bench_data_init(&bench.harness.data, 5 * MIB));
    for (enum bench_shape shape = BENCH_UPDATES; shape < BENCH_KERNEL; shape++)
        try_faults((struct bench_work){CLAES_AES_128_CTR, shape, .bytes = 64},
                   shape == BENCH_MANY_CALLERS   ? BENCH_CALLERS
                   : shape == BENCH_NEW_CONTEXTS ? 2
                                                 : 1);
    for (int way = 0; way < 4; way++) {
        try_faults((struct bench_work){CLAES_AES_128_CTR, .bytes = 5 * MIB, .decrypt = way & 1,
                                       .in_place = way & 2},
                   1);
        try_faults((struct bench_work){CLAES_AES_256_GCM, .bytes = 1400, .decrypt = way & 1,
                                       .in_place = way & 2},
                   1);
    }
    other_interfaces();
    checks_are_untimed_and_pairs_alternate();
    verdicts();
    names_stay_text(" =\"b\", <&", "\"' =\"\"b\"\", <&\"", "> =&#34;b&#34;, &#60;&#38;,");
    names_stay_text("a=\u2122\xff\x01\xef\xbf\xbf", ",\"a=", ">a=&#8482;???,");
    for (const char *start = "+-@"; *start != '\0'; start++)
        names_stay_text((char[]){*start, '\0'}, (char[]){'"', '\'', *start, '\0'}, "");
    crowds();
    bench_harness_free(&bench.harness);
    return 0;
}
