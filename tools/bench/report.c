#include "tools/bench/report.h"

#include "tools/bench/machine.h"
#include "tools/bench/progress.h"

#include <math.h>
#include <openssl/crypto.h>
#include <stdarg.h>
#include <string.h>

const char bench_no_gpu[] = "it needs a GPU (or --device, to name another device)";

void bench_note(const struct bench *bench, const char *format, ...)
{
    char text[2 * PATH_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    claes_make_printable(text);
    bench_progress_clear();
    fprintf(bench->table != NULL ? bench->table : stderr, "%s\n", text);
}

void bench_report_machine(const struct bench *bench)
{
    double step = bench_cpu_clock_step();

    bench_note(bench, "claes %s, %s", CLAES_VERSION, OpenSSL_version(OPENSSL_VERSION));
    bench_note(bench, "CPU: %s, %u cores, host routine %s", bench->cpu, bench_cores(),
               claes_aes_routine(bench->settings.host)->name);
    for (size_t i = 0; i < bench->devices.count; i++) {
        const struct claes_device_info *device = &bench->devices.devices[i];

        bench_note(bench, "Device %u:%u%s: %s, driver %s", device->platform, device->device,
                   device == bench->device ? " (claes uses this one)" : "", device->name,
                   device->driver);
    }
    if (bench->device == NULL)
        bench_note(bench, "No GPU is in use, so claes works on the host alone.");
    for (size_t i = 0; i < CLAES_SETTINGS; i++) {
        const struct claes_setting *setting = &claes_setting_table[i];
        const char *value = bench_setting_value(&bench->options, setting);
        bool flag = value == bench->options.device || value == bench->options.threads;

        if (value != setting->standard)
            bench_note(bench, "Setting: %s = %s (from %s), where a contender does not fix it",
                       setting->key, value, flag ? "a flag" : setting->variable);
    }
    if (step >= 1e-3)
        bench_note(bench, "The CPU clock moves in steps of %s, so CPU s/GB is rough.",
                   claes_format_seconds(step).text);
}

struct bench_title bench_title(const struct claes_cipher *cipher,
                               const struct bench_options *options)
{
    struct bench_title title;

    snprintf(title.text, sizeof title.text, "%s%s%s", cipher->name,
             options->decrypt ? ", decrypting" : "", options->in_place ? ", in place" : "");
    return title;
}

struct claes_text bench_fixed(double value, int decimals, const char *unit)
{
    struct claes_text result = {"-"};

    if (!isnan(value))
        snprintf(result.text, sizeof result.text, "%.*f%s", decimals, value, unit);
    return result;
}

struct claes_text bench_figure(double value, const char *unit)
{
    int decimals = 0;

    while (decimals < 5 && value > 0 && value * pow(10, decimals) < 99.95)
        decimals++;
    return bench_fixed(value, decimals, unit);
}

static const char *memory_of(const struct bench_trial *trial)
{
    return trial->pinner != NULL ? "pinned" : "ordinary";
}

static double speedup_of(const struct bench_trial *trial, const struct bench_trial *baseline)
{
    return baseline != NULL ? baseline->result.seconds / trial->result.seconds : (double)NAN;
}

void bench_table_costs(FILE *table, const struct bench_result *result)
{
    bool fraction = result->threads < 9.95 && result->threads != floor(result->threads);

    fprintf(table, " %3s %8s %6s\n", bench_fixed(result->threads, fraction, "").text,
            bench_figure(result->cpu_per_gb, "").text,
            bench_fixed(100 * result->device_share, 0, "%").text);
}

void bench_table_head(const struct bench *bench)
{
    if (bench->table != NULL)
        fprintf(bench->table, "%8s %-20s %-8s %8s %4s %9s %7s %8s %3s %8s %6s\n", "size",
                "contender", "memory", "time", "+/-", "predicted", "GB/s", "speed-up", "thr",
                "CPU s/GB", "device");
}

void bench_table_rows(const struct bench *bench, const struct bench_work *work,
                      const struct bench_trial *trials, size_t count,
                      const struct bench_trial *baseline)
{
    struct claes_text size = claes_format_size(work->bytes);

    for (size_t i = 0; bench->table != NULL && i < count; i++) {
        const struct bench_result *result = &trials[i].result;
        char predicted[sizeof(struct claes_text) + 1];

        if (trials[i].skipped != NULL)
            continue;
        snprintf(predicted, sizeof predicted, "%s%s",
                 result->calibrated || isnan(result->predicted) ? "" : "~",
                 claes_format_seconds(result->predicted).text);
        fprintf(bench->table, "%8s %-20s %-8s %8s %4s %9s %7s %8s", size.text, trials[i].name,
                memory_of(&trials[i]), claes_format_seconds(result->seconds).text,
                bench_fixed(100 * result->spread, 0, "%").text, predicted,
                bench_figure(bench_gb_per_second(work->bytes, result), "").text,
                bench_figure(speedup_of(&trials[i], baseline), "x").text);
        bench_table_costs(bench->table, result);
        size.text[0] = '\0';
    }
}

static void quote(FILE *csv, const char *text)
{
    char first = text[strspn(text, " ")];

    fputs(first != '\0' && strchr("=+-@\t\r", first) != NULL ? "\"'" : "\"", csv);
    for (; *text != '\0'; text++) {
        if (*text == '"')
            fputc('"', csv);
        fputc(*text, csv);
    }
    fputc('"', csv);
}

void bench_csv_text(FILE *csv, const char *text)
{
    quote(csv, text);
    fputc(',', csv);
}

void bench_csv_number(FILE *csv, double value)
{
    if (!isnan(value))
        fprintf(csv, "%.6g", value);
    fputc(',', csv);
}

void bench_csv_tail(const struct bench *bench, const struct bench_result *result,
                    const struct claes_device_info *device)
{
    bench_csv_number(bench->csv, result->threads);
    bench_csv_number(bench->csv, result->cpu_per_gb);
    bench_csv_number(bench->csv, result->device_share);
    bench_csv_text(bench->csv, device != NULL ? device->name : "");
    bench_csv_text(bench->csv, bench->cpu);
    quote(bench->csv, OpenSSL_version(OPENSSL_VERSION_STRING));
    fputc('\n', bench->csv);
}

void bench_csv_head(const struct bench *bench)
{
    if (bench->csv != NULL)
        fputs("cipher,direction,in_place,bytes,contender,memory,skipped,runs,seconds,spread,"
              "predicted_seconds,calibrated,gb_per_s,speedup,baseline," BENCH_CSV_TAIL,
              bench->csv);
}

void bench_csv_rows(const struct bench *bench, const struct bench_work *work,
                    const struct bench_trial *trials, size_t count,
                    const struct bench_trial *baseline)
{
    FILE *csv = bench->csv;

    for (size_t i = 0; csv != NULL && i < count; i++) {
        const struct bench_trial *trial = &trials[i];

        fprintf(csv, "%s,%s,%d,%zu,", work->cipher->name, work->decrypt ? "decrypt" : "encrypt",
                work->in_place, work->bytes);
        bench_csv_text(csv, trial->name);
        bench_csv_text(csv, memory_of(trial));
        bench_csv_text(csv, trial->skipped != NULL ? trial->skipped : "");
        bench_csv_number(csv, trial->result.runs);
        bench_csv_number(csv, trial->result.seconds);
        bench_csv_number(csv, trial->result.spread);
        bench_csv_number(csv, trial->result.predicted);
        bench_csv_number(csv, trial->result.calibrated);
        bench_csv_number(csv, bench_gb_per_second(work->bytes, &trial->result));
        bench_csv_number(csv, speedup_of(trial, baseline));
        bench_csv_text(csv, baseline != NULL ? baseline->name : "");
        bench_csv_tail(bench, &trial->result, trial->contender->device);
    }
}
