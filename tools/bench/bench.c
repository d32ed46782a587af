#include "tools/bench/bench.h"

#include "tools/bench/machine.h"
#include "tools/bench/process.h"
#include "tools/bench/progress.h"
#include "tools/bench/report.h"
#include "tools/common/messages.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A file that is written only once all has gone well, so that a failed run costs no old result. */
struct output {
    const char *path;
    char *text;
    size_t length;
};

static int cannot_write(const char *path)
{
    return claes_complain("cannot write '%s': %s", path, strerror(errno));
}

/* Finds out now, not after a minute of measuring, whether the file can be written. */
static int output_open(struct output *output, FILE **stream)
{
    if (output->path == NULL)
        return CLAES_EXIT_OK;

    FILE *probe = fopen(output->path, "wxe");
    if (probe != NULL)
        unlink(output->path);
    else if (errno == EEXIST)
        probe = fopen(output->path, "ae");
    if (probe == NULL)
        return cannot_write(output->path);
    fclose(probe);
    *stream = open_memstream(&output->text, &output->length);
    return *stream != NULL ? CLAES_EXIT_OK : cannot_write(output->path);
}

static bool save(const struct output *output)
{
    FILE *file = fopen(output->path, "we");

    if (file == NULL)
        return false;
    bool written = fwrite(output->text, 1, output->length, file) == output->length;
    return fclose(file) == 0 && written;
}

static int output_close(struct output *output, FILE *stream, int status)
{
    if (output->path == NULL || stream == NULL)
        return status;
    if (fclose(stream) != 0 || (status == CLAES_EXIT_OK && !save(output)))
        status = cannot_write(output->path);
    free(output->text);
    return status;
}

static int load_settings(struct bench *bench)
{
    struct claes_error err;

    for (size_t i = 0; i < CLAES_SETTINGS; i++) {
        const struct claes_setting *setting = &claes_setting_table[i];
        const char *value = bench_setting_value(&bench->options, setting);

        if (claes_setting_apply(&bench->settings, setting, value, &err) != CLAES_OK)
            return claes_complain("%s: %s", setting->variable, err.text);
        /* Flags reach --baseline's module and other processes as variables. */
        if ((value == bench->options.device || value == bench->options.threads) && value != NULL &&
            setenv(setting->variable, value, 1) != 0)
            return claes_complain("out of memory");
    }
    return CLAES_EXIT_OK;
}

static int find_devices(struct bench *bench)
{
    const struct claes_device_choice *choice = &bench->settings.device;
    struct claes_error err;

    if (choice->kind == CLAES_DEVICE_NONE)
        return CLAES_EXIT_OK;
    bool listed = claes_device_list_read(&bench->devices, &err) == CLAES_OK;
    bench->device = claes_device_list_choose(&bench->devices, choice);
    if (bench->device != NULL || choice->kind == CLAES_DEVICE_AUTO)
        return CLAES_EXIT_OK;
    return claes_complain("no device matches '%s': %s", choice->text,
                          listed ? "`claes devices` lists them" : err.text);
}

static int measure(struct bench *bench)
{
    const struct bench_options *options = &bench->options;
    size_t largest =
        options->size_count > 0 ? options->sizes[options->size_count - 1] : BENCH_LARGEST;

    if (!bench_data_init(&bench->data, bench_capacity(largest)))
        return CLAES_EXIT_FAILED;
    bench_cpu_name(bench->cpu);
    if (options->csv && options->csv_path == NULL)
        bench->csv = stdout;
    else
        bench->table = stdout;
    bench_report_machine(bench);
    bench_progress_start(!options->quiet);
    return options->targets ? bench_targets(bench) : bench_sweep(bench);
}

int claes_bench_command(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], BENCH_PROCESS_FLAG) == 0)
        return bench_process_main();

    struct bench bench = {0};
    int status = bench_options_parse(&bench.options, argc, argv);
    struct output csv = {.path = bench.options.csv_path}, svg = {.path = bench.options.svg_path};

    if (status == CLAES_EXIT_OK && bench.options.help) {
        bench_print_help();
        return CLAES_EXIT_OK;
    }
    if (status == CLAES_EXIT_OK)
        status = load_settings(&bench);
    if (status == CLAES_EXIT_OK)
        status = find_devices(&bench);
    if (status == CLAES_EXIT_OK)
        status = bench.options.targets ? bench_targets_check(&bench) : bench_sweep_check(&bench);
    if (status == CLAES_EXIT_OK)
        status = output_open(&csv, &bench.csv);
    if (status == CLAES_EXIT_OK)
        status = output_open(&svg, &bench.svg);
    if (status == CLAES_EXIT_OK)
        status = measure(&bench);

    bench_progress_clear();
    status = output_close(&csv, bench.csv, status);
    status = output_close(&svg, bench.svg, status);
    bench_data_free(&bench.data);
    claes_device_list_free(&bench.devices);
    return status;
}
