#include "tools/bench/chart.h"

#include "tools/bench/machine.h"
#include "tools/bench/report.h"

#include <math.h>
#include <openssl/asn1.h>
#include <openssl/crypto.h>
#include <string.h>

/* In pixels. LEFT, TOP and BOTTOM lie around the plot, within a panel. */
enum {
    WIDTH = 1060,
    LEFT = 76,
    PLOT_WIDTH = 710,
    LEGEND = LEFT + PLOT_WIDTH + 22,
    TOP = 44,
    LEAST_PLOT_HEIGHT = 400,
    BOTTOM = 56,
    LINE = 20,
};

struct panel {
    const struct bench *bench;
    const struct bench_series *series;
    size_t count;
    double height;          /* Of the plot. */
    double lowest, highest; /* Powers of ten, of GB/s. */
};

/* Drivers promise no encoding, and one bad byte would make the whole file unreadable. */
static void put_text(FILE *svg, const char *text)
{
    const unsigned char *at = (const unsigned char *)text;

    while (*at != '\0') {
        unsigned long code = 0;
        int length = UTF8_getc(at, (int)strnlen((const char *)at, 4), &code);
        bool legal = code >= ' ' && (code < 0xd800 || (code >= 0xe000 && code < 0xfffe) ||
                                     (code >= 0x10000 && code <= 0x10ffff));

        if (length <= 0 || !legal)
            fputc('?', svg);
        else if (code > '~' || strchr("<>&\"'", (int)code) != NULL)
            fprintf(svg, "&#%lu;", code);
        else
            fputc((int)code, svg);
        at += length > 0 ? length : 1;
    }
}

static void label(FILE *svg, double x, double y, const char *attributes, const char *text)
{
    fprintf(svg, "<text x=\"%.1f\" y=\"%.1f\" %s>", x, y, attributes);
    put_text(svg, text);
    fputs("</text>\n", svg);
}

static double x_of(const struct panel *panel, size_t index)
{
    const struct bench_options *options = &panel->bench->options;
    double first = (double)options->sizes[0];
    double range = log2((double)options->sizes[options->size_count - 1] / first);

    return LEFT +
           PLOT_WIDTH * (range > 0 ? log2((double)options->sizes[index] / first) / range : 0.5);
}

static double y_of(const struct panel *panel, double rate)
{
    return TOP + panel->height * (panel->highest - log10(rate)) / (panel->highest - panel->lowest);
}

/* The panel of the cipher that `series` starts with. */
static struct panel lay_out(const struct bench *bench, const struct bench_series *series,
                            size_t most)
{
    struct panel panel = {bench, series, 0, 0, INFINITY, -INFINITY};

    for (; panel.count < most && series[panel.count].cipher == series->cipher; panel.count++) {
        for (size_t i = 0; i < bench->options.size_count; i++) {
            double power = log10(series[panel.count].gb_per_second[i]);

            panel.lowest = fmin(panel.lowest, floor(power));
            panel.highest = fmax(panel.highest, ceil(power));
        }
    }
    if (isinf(panel.lowest))
        panel.lowest = 0;
    panel.highest = fmax(panel.highest, panel.lowest + 1);
    /* Kernels start so low that they would flatten everything else. */
    panel.lowest = fmax(panel.lowest, panel.highest - 5);
    panel.height = fmax(LEAST_PLOT_HEIGHT, LINE * (double)panel.count);
    return panel;
}

static void rule(FILE *svg, double x1, double y1, double x2, double y2, const char *colour)
{
    fprintf(svg, "<path d=\"M%.1f %.1fL%.1f %.1f\" stroke=\"%s\"/>\n", x1, y1, x2, y2, colour);
}

static void draw_axes(FILE *svg, const struct panel *panel)
{
    const struct bench_options *options = &panel->bench->options;
    double bottom = TOP + panel->height, free_from = 0;
    char text[64];

    for (int power = (int)panel->lowest; power <= (int)panel->highest; power++) {
        for (int digit = 1; digit < (power < (int)panel->highest ? 10 : 2); digit++) {
            double rate = digit * pow(10, power), y = y_of(panel, rate);

            rule(svg, LEFT, y, LEFT + PLOT_WIDTH, y, digit == 1 ? "#c4c9cf" : "#eef0f2");
            snprintf(text, sizeof text, "%g", rate);
            if (digit == 1 || digit == 2 || digit == 5)
                label(svg, LEFT - 8, y + 4, "text-anchor=\"end\"", text);
        }
    }
    for (size_t i = 0; i < options->size_count; i++) {
        double x = x_of(panel, i);

        rule(svg, x, TOP, x, bottom, "#dde0e4");
        if (x < free_from)
            continue;
        label(svg, x, bottom + 18, "text-anchor=\"middle\"",
              claes_format_size(options->sizes[i]).text);
        free_from = x + 52;
    }
    label(svg, LEFT, TOP - 16, "font-size=\"16\" font-weight=\"bold\"",
          bench_title(panel->series->cipher, options).text);
    label(svg, LEFT + PLOT_WIDTH / 2.0, bottom + 40, "text-anchor=\"middle\"",
          "bytes in one update (log scale)");
    label(svg, -TOP - panel->height / 2, 20, "text-anchor=\"middle\" transform=\"rotate(-90)\"",
          "GB/s (log scale)");
}

/* Colours repeat after twelve contenders, but with another marker. */
static const char *colour_of(const struct bench_series *series)
{
    static const char *const colours[] = {"#1f2328", "#8c6d31", "#7f7f7f", "#d62728",
                                          "#1f77b4", "#2ca02c", "#9467bd", "#17becf",
                                          "#ff7f0e", "#e377c2", "#a5a800", "#00695c"};

    return colours[series->colour % (sizeof colours / sizeof colours[0])];
}

static void mark(FILE *svg, const struct bench_series *series, double x, double y)
{
    static const char *const shapes[] = {"m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0", "m-3-3h6v6h-6",
                                         "m0-4l4 7h-8", "m0-4l4 4l-4 4l-4-4", "m0 4l4-7h-8"};

    fprintf(svg, "<path d=\"M%.1f %.1f%sz\" stroke=\"%s\" fill=\"%s\"/>\n", x, y,
            shapes[series->colour % (sizeof shapes / sizeof shapes[0])], colour_of(series),
            series->pinned ? "#fff" : colour_of(series));
}

static void start_line(FILE *svg, const struct bench_series *series)
{
    fprintf(svg, "<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"%s\"%s points=\"",
            colour_of(series), strcmp(series->contender->name, "claes") == 0 ? "3" : "1.5",
            series->pinned ? " stroke-dasharray=\"6 4\"" : "");
}

static void draw_series(FILE *svg, const struct panel *panel, size_t index)
{
    const struct bench_series *series = &panel->series[index];
    const double *rates = series->gb_per_second;
    double least = pow(10, panel->lowest), key = TOP + 6 + LINE * (double)index;
    char name[sizeof series->contender->name + 16];

    start_line(svg, series);
    for (size_t i = 0; i < panel->bench->options.size_count; i++) {
        if (rates[i] >= least)
            fprintf(svg, "%.1f,%.1f ", x_of(panel, i), y_of(panel, rates[i]));
    }
    fputs("\"/>\n", svg);
    for (size_t i = 0; i < panel->bench->options.size_count; i++) {
        if (rates[i] >= least)
            mark(svg, series, x_of(panel, i), y_of(panel, rates[i]));
    }

    start_line(svg, series);
    fprintf(svg, "%d,%.1f %d,%.1f\"/>\n", LEGEND, key, LEGEND + 36, key);
    mark(svg, series, LEGEND + 18, key);
    snprintf(name, sizeof name, "%s%s", series->contender->name, series->pinned ? ", pinned" : "");
    label(svg, LEGEND + 42, key + 4, "", name);
}

static void draw_caption(FILE *svg, const struct bench *bench, double y)
{
    char text[2 * CLAES_NAME_BYTES];

    snprintf(text, sizeof text, "%s, %u cores; OpenSSL %s; claes %s", bench->cpu, bench_cores(),
             OpenSSL_version(OPENSSL_VERSION_STRING), CLAES_VERSION);
    label(svg, LEFT, y, "", text);
    for (size_t i = 0; i < bench->devices.count; i++) {
        const struct claes_device_info *device = &bench->devices.devices[i];

        snprintf(text, sizeof text, "Device %u:%u%s: %s", device->platform, device->device,
                 device == bench->device ? " (claes uses this one)" : "", device->name);
        label(svg, LEFT, y + LINE * (double)(i + 1), "", text);
    }
}

void bench_chart(const struct bench *bench, const struct bench_series *series, size_t count)
{
    struct panel panels[CLAES_CIPHERS];
    size_t panel_count = 0;
    double height = LINE * (double)(bench->devices.count + 2), y = 0;
    FILE *svg = bench->svg;

    for (size_t done = 0; done < count; done += panels[panel_count++].count) {
        panels[panel_count] = lay_out(bench, series + done, count - done);
        height += TOP + panels[panel_count].height + BOTTOM;
    }
    /* Its own background keeps it legible on a dark page. */
    fprintf(svg,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%.0f\" "
            "viewBox=\"0 0 %d %.0f\" font-family=\"sans-serif\" font-size=\"12\" fill=\"#1f2328\" "
            "role=\"img\">\n<title>claes bench: throughput by update size</title>\n"
            "<rect width=\"100%%\" height=\"100%%\" rx=\"8\" fill=\"#fff\"/>\n",
            WIDTH, height, WIDTH, height);
    for (const struct panel *panel = panels; panel < panels + panel_count; panel++) {
        fprintf(svg, "<g transform=\"translate(0 %.0f)\">\n", y);
        draw_axes(svg, panel);
        for (size_t i = panel->count; i-- > 0;) /* The first ones matter most, so they go on top. */
            draw_series(svg, panel, i);
        fputs("</g>\n", svg);
        y += TOP + panel->height + BOTTOM;
    }
    draw_caption(svg, bench, y + LINE / 2.0);
    fputs("</svg>\n", svg);
}
