#include "tools/bench/bench.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* A file that is written only once all has gone well, so that a failed run costs no old result. */
struct output {
    const char *path;
    char *text;
    size_t length;
};

/* Finds out now, not after a minute of measuring, whether the file can be written. */
static bool output_open(struct output *output, FILE **stream)
{
    if (output->path == NULL)
        return true;
    bool existed = lstat(output->path, &(struct stat){0}) == 0;
    FILE *probe = fopen(output->path, "ae");
    if (probe != NULL && fclose(probe) == 0 && (existed || unlink(output->path) == 0))
        *stream = open_memstream(&output->text, &output->length);
    return *stream != NULL || bench_fail("cannot write '%s': %s", output->path, strerror(errno));
}

static bool output_close(struct output *output, FILE *stream, bool wanted)
{
    if (output->path == NULL || stream == NULL)
        return wanted;
    FILE *file = fclose(stream) == 0 && wanted ? fopen(output->path, "we") : NULL;
    bool done = file != NULL && fputs(output->text, file) >= 0;
    done = file != NULL && fclose(file) == 0 && done;
    free(output->text);
    return done || (wanted && bench_fail("cannot write '%s': %s", output->path, strerror(errno)));
}

static bool measure(struct bench *bench)
{
    const struct bench_options *options = &bench->options;
    const struct bench_sizes *sizes = &options->sizes;

    bench->harness.baseline = options->baseline;
    bench_cpu_name(bench->cpu);
    bench->cores = bench_cores();
    *(options->csv && options->csv_path == NULL ? &bench->csv : &bench->table) = stdout;
    bench_report_machine(bench);
    return bench_data_init(&bench->harness.data,
                           sizes->count > 0 ? sizes->bytes[sizes->count - 1] : 1024 * CLAES_MIB) &&
           (options->targets ? bench_targets(bench) : bench_sweep(bench));
}

int claes_bench_command(int argc, char **argv)
{
    static struct bench bench;

    if (argc == 2 && strcmp(argv[1], BENCH_PROCESS_FLAG) == 0)
        return bench_process_main(&bench.harness) ? CLAES_EXIT_OK : CLAES_EXIT_FAILED;

    int status = bench_parse(&bench.options, argc, argv);
    struct output csv = {.path = bench.options.csv_path}, svg = {.path = bench.options.svg_path};
    if (status == CLAES_EXIT_OK && bench.options.help) {
        bench_print_help();
        return CLAES_EXIT_OK;
    }
    if (status == CLAES_EXIT_OK && !bench_find_devices(&bench.harness))
        status = CLAES_EXIT_FAILED;
    if (status == CLAES_EXIT_OK)
        status = bench.options.targets ? bench_targets_check(&bench) : bench_sweep_check(&bench);
    if (status == CLAES_EXIT_OK) {
        bool done =
            output_open(&csv, &bench.csv) && output_open(&svg, &bench.svg) && measure(&bench);

        if (!output_close(&svg, bench.svg, output_close(&csv, bench.csv, done)))
            status = CLAES_EXIT_FAILED;
    }
    bench_harness_free(&bench.harness);
    return status;
}
