#include "tools/common/format.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* Three significant digits, in the first of `units` (each `step` times the last) that fits them. */
static struct claes_text scaled(double value, double step, const char *const *units)
{
    struct claes_text result = {"-"};

    if (!isfinite(value) || value < 0)
        return result;
    for (; value >= step - 0.5 && units[1] != NULL; units++)
        value /= step;
    int decimals = value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    snprintf(result.text, sizeof result.text, "%.*f %s", decimals, value, *units);
    return result;
}

struct claes_text claes_format_size(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB", NULL};
    struct claes_text result;
    size_t unit = 0;

    for (; bytes >= 1024 && bytes % 1024 == 0; unit++)
        bytes /= 1024;
    if (bytes >= (unit == 0 ? 10000 : 1024))
        return scaled((double)bytes, 1024, units + unit);
    snprintf(result.text, sizeof result.text, "%" PRIu64 " %s", bytes, units[unit]);
    return result;
}

struct claes_text claes_format_seconds(double seconds)
{
    static const char *const units[] = {"ns", "us", "ms", "s", NULL};
    struct claes_text result;

    if (!isfinite(seconds) || seconds < 100)
        return scaled(seconds * 1e9, 1000, units);
    double whole = round(seconds);
    if (whole < 3600)
        snprintf(result.text, sizeof result.text, "%.0f min %02.0f s", floor(whole / 60),
                 fmod(whole, 60));
    else
        snprintf(result.text, sizeof result.text, "%.0f h %02.0f min", floor(whole / 3600),
                 floor(fmod(whole, 3600) / 60));
    return result;
}

struct claes_text claes_format_rate(double bytes_per_second)
{
    static const char *const units[] = {"B/s", "kB/s", "MB/s", "GB/s", NULL};

    return scaled(bytes_per_second, 1000, units);
}
