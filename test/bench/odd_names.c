/* odd_names csv|svg NAME: reports one made-up measurement on a CPU and a device called NAME. */
#include "tools/bench/chart.h"
#include "tools/bench/report.h"

#include <string.h>

int main(int argc, char **argv)
{
    struct claes_device_info device = {0};
    struct bench bench = {.options = {.sizes = {16}, .size_count = 1},
                          .devices = {.devices = &device, .count = 1},
                          .csv = stdout,
                          .svg = stdout};
    struct bench_contender contender = {"claes", .device = &device};
    struct bench_work work = {&claes_ciphers[0], .bytes = 16};
    struct bench_trial trial = {"claes", &contender, .result = {.runs = 1, .seconds = 1e-8}};
    struct bench_series series = {work.cipher, &contender, .gb_per_second = {1.6}};

    if (argc != 3)
        return 2;
    snprintf(device.name, sizeof device.name, "%s", argv[2]);
    snprintf(bench.cpu, sizeof bench.cpu, "%s", argv[2]);
    if (strcmp(argv[1], "svg") == 0) {
        bench_chart(&bench, &series, 1);
    } else {
        bench_csv_head(&bench);
        bench_csv_rows(&bench, &work, &trial, 1, &trial);
    }
    return 0;
}
