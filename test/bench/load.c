/* Under a load, each process has a claes of its own, with the contender's settings. */
#include "tools/bench/load.h"
#include "test/support/support.h"
#include "tools/bench/process.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 1)
        return bench_process_main();
    CHECK(setenv("CLAES_DEVICE", test_device(), 1) == 0);

    struct bench_work work = {&claes_ciphers[CLAES_AES_128_CTR], .bytes = MIB, .runs = 2,
                              .run_seconds = 0.02,
                              .load = {.processes = 2, .neighbours = 1, .cores = 2}};
    struct bench_contender contenders[] = {
        {"device", .fixed = {{"route", "device"}, {"on_device_error", "fail"}}},
        {"host", .fixed = {{"route", "host"}}},
        {"default", .kind = BENCH_DEFAULT}};
    struct bench_trial trials[] = {{.contender = &contenders[0]},
                                   {.contender = &contenders[1]},
                                   {.contender = &contenders[2]}};

    CHECK(bench_measure_load(&(struct bench_options){0}, &work, trials, 3));
    CHECK(trials[0].result.device_share == 1);
    CHECK(trials[1].result.device_share == 0);
    CHECK(isnan(trials[2].result.device_share));
    for (size_t i = 0; i < 3; i++) {
        CHECK_EQUAL(trials[i].result.runs, 2);
        CHECK(trials[i].result.seconds > 0 && trials[i].result.tail_seconds > 0);
    }
    work.load = (struct bench_load){.processes = 1, .neighbours = 1, .reused = true};
    CHECK(bench_measure_load(&(struct bench_options){0}, &work, trials, 1));
    CHECK(trials[0].result.device_share == 1);
    CHECK(wait(NULL) == -1 && errno == ECHILD);
    return 0;
}
