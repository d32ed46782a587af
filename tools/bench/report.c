/* Progress, messages, and what the two views' tables and CSV have in common. */
#include "tools/bench/bench.h"

#include <openssl/crypto.h>
#include <stdarg.h>
#include <unistd.h>

bool bench_quiet;

void bench_progress(const struct bench_work *work, const char *name)
{
    static double next;

    if (bench_quiet || claes_now() < next)
        return;
    bool terminal = isatty(STDERR_FILENO);
    fflush(stdout);
    fprintf(stderr, "%s, %s: %s%s", claes_ciphers[work->cipher].name,
            claes_format_size(work->bytes).text, name, terminal ? "\033[K\r" : "\n");
    next = claes_now() + (terminal ? 0.1 : 10);
}

static void clear_progress(void)
{
    if (!bench_quiet && isatty(STDERR_FILENO))
        fputs("\033[K", stderr);
}

bool bench_fail(const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    clear_progress();
    struct claes_reasons reasons = claes_take_reasons();
    claes_complain("%s%s%s", text, *reasons.text != '\0' ? ": " : "", reasons.text);
    return false;
}

void bench_note(const struct bench *bench, const char *format, ...)
{
    char text[8192];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    claes_make_printable(text);
    clear_progress();
    fprintf(bench->table != NULL ? bench->table : stderr, "%s\n", text);
}

void bench_report_machine(const struct bench *bench)
{
    const struct bench_harness *harness = &bench->harness;
    enum claes_origin origin;

    bench_note(bench, "claes %s, %s", CLAES_VERSION, OpenSSL_version(OPENSSL_VERSION));
    bench_note(bench, "CPU: %s, %u cores, best host routine %s", bench->cpu, bench->cores,
               claes_aes_routine(CLAES_HOST_AUTO)->name);
    for (size_t i = 0; i < harness->devices.count; i++) {
        const struct claes_device_info *device = &harness->devices.devices[i];

        bench_note(bench, "Device %u:%u%s: %s, driver %s", device->platform, device->device,
                   device == harness->device ? " (claes uses this one)" : "", device->name,
                   device->driver);
    }
    if (harness->device == NULL)
        bench_note(bench, "No GPU is in use, so claes works on the host alone.");
    for (size_t i = 0; i < CLAES_SETTINGS; i++) {
        const char *value = claes_setting_value(&claes_setting_table[i], NULL, &origin);

        if (value != claes_setting_table[i].standard)
            bench_note(bench, "%s=%s, where a contender does not fix it",
                       claes_setting_table[i].variable, value);
    }
    bench_note(bench,
               "Times are medians for one update, and all output is checked. A GB is 10^9 bytes.");
    bench_note(bench, "thr: threads at work. device: its share of the bytes.");
}

struct bench_text bench_title(const struct bench_work *work)
{
    struct bench_text title;

    snprintf(title.text, sizeof title.text, "%s%s%s", claes_ciphers[work->cipher].name,
             work->decrypt ? ", decrypting" : "", work->in_place ? ", in place" : "");
    return title;
}

static struct claes_text fixed(double value, int decimals, const char *unit)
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
    return fixed(value, decimals, unit);
}

struct bench_text bench_costs(const struct bench_result *result)
{
    bool fraction = result->threads < 9.95 && result->threads != floor(result->threads);
    struct bench_text costs;

    snprintf(costs.text, sizeof costs.text, "%3s %8s %6s",
             fixed(result->threads, fraction, "").text, bench_figure(result->cpu_per_gb, "").text,
             fixed(100 * result->device_share, 0, "%").text);
    return costs;
}

void bench_table_head(const struct bench *bench)
{
    if (bench->table != NULL)
        bench_note(bench, "%8s %-20s %-8s %8s %4s %9s %7s %8s thr CPU s/GB device", "size",
                   "contender", "memory", "time", "+/-", "predicted", "GB/s", "speed-up");
}

void bench_table_row(const struct bench *bench, const struct bench_work *work,
                     const struct bench_trial *trial, const struct bench_trial *base)
{
    const struct bench_result *result = &trial->result;

    if (bench->table != NULL && trial->skipped == NULL)
        bench_note(
            bench, "%8s %-20s %-8s %8s %4s %9s %7s %8s %s", claes_format_size(work->bytes).text,
            trial->name, trial->pinned ? "pinned" : "ordinary",
            claes_format_seconds(result->seconds).text, fixed(100 * result->spread, 0, "%").text,
            claes_format_seconds(result->predicted).text,
            bench_figure(bench_rate(work->bytes, result->seconds), "").text,
            bench_figure(base->result.seconds / result->seconds, "x").text,
            bench_costs(result).text);
}

static void put_text(FILE *csv, const char *text, char end)
{
    char first = text[strspn(text, " ")];

    fputs(first != '\0' && strchr("=+-@\t\r", first) != NULL ? "\"'" : "\"", csv);
    for (; *text != '\0'; text++)
        fprintf(csv, "%.*s%c", *text == '"', text, *text);
    fprintf(csv, "\"%c", end);
}

static void put_number(FILE *csv, double value)
{
    fprintf(csv, isnan(value) ? "," : "%.10g,", value);
}

void bench_csv(const struct bench *bench, const struct bench_trial *trial, const char *kinds, ...)
{
    const struct claes_device_info *device =
        trial->contender != NULL ? trial->contender->device : NULL;
    va_list fields;

    if (bench->csv == NULL)
        return;
    va_start(fields, kinds);
    for (; *kinds != '\0'; kinds++) {
        if (*kinds == 'n') {
            put_number(bench->csv, va_arg(fields, double));
        } else {
            const char *text = va_arg(fields, const char *);
            put_text(bench->csv, text != NULL ? text : "", ',');
        }
    }
    va_end(fields);
    put_number(bench->csv, trial->result.threads);
    put_number(bench->csv, trial->result.cpu_per_gb);
    put_number(bench->csv, trial->result.device_share);
    put_text(bench->csv, device != NULL ? device->name : "", ',');
    put_text(bench->csv, bench->cpu, ',');
    put_text(bench->csv, OpenSSL_version(OPENSSL_VERSION_STRING), '\n');
}
