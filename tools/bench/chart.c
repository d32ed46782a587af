/* Throughput by size as SVG, with a panel for each cipher and both axes logarithmic. */
#include "tools/bench/bench.h"

#include <openssl/asn1.h>

/* In pixels. */
enum { WIDTH = 1060, PANEL = 540, LEFT = 76, RIGHT = 786, TOP = 44, BOTTOM = 444 };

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

static double x_of(const struct bench_sizes *sizes, size_t index)
{
    double first = log2((double)sizes->bytes[0]);
    double range = log2((double)sizes->bytes[sizes->count - 1]) - first;

    return LEFT +
           (RIGHT - LEFT) * (range > 0 ? (log2((double)sizes->bytes[index]) - first) / range : 0.5);
}

struct scale {
    double lowest, highest; /* Powers of ten, of GB/s. */
};

static double y_of(struct scale scale, double rate)
{
    return TOP + (BOTTOM - TOP) * (scale.highest - log10(rate)) / (scale.highest - scale.lowest);
}

static struct scale draw_axes(FILE *svg, const struct bench_sizes *sizes,
                              const struct bench_grid *grid)
{
    struct scale scale = {INFINITY, -3};
    double free_from = 0;

    for (size_t i = 0; i < sizes->count; i++) {
        fprintf(svg, "<path d='M%.1f %dV%d' stroke='#dde0e4'/>\n", x_of(sizes, i), TOP, BOTTOM);
        if (x_of(sizes, i) >= free_from) {
            label(svg, x_of(sizes, i), BOTTOM + 18, "text-anchor='middle'",
                  claes_format_size(sizes->bytes[i]).text);
            free_from = x_of(sizes, i) + 52;
        }
        for (size_t j = 0; j < grid->count; j++) {
            double power = log10(bench_rate(sizes->bytes[i], grid->at[i][j].result.seconds));

            scale =
                (struct scale){fmin(scale.lowest, floor(power)), fmax(scale.highest, ceil(power))};
        }
    }
    /* Kernels start so low that they would flatten everything else. */
    scale.lowest = fmax(fmin(scale.lowest, scale.highest - 1), scale.highest - 5);
    for (int step = 0; step <= 3 * (int)(scale.highest - scale.lowest); step++) {
        double rate = (double[]){1, 2, 5}[step % 3] * pow(10, scale.lowest + floor(step / 3.0));

        fprintf(svg, "<path d='M%d %.1fH%d' stroke='#dde0e4'/>\n", LEFT, y_of(scale, rate), RIGHT);
        fprintf(svg, "<text x='%d' y='%.1f' text-anchor='end'>%g</text>\n", LEFT - 8,
                y_of(scale, rate) + 4, rate);
    }
    label(svg, (LEFT + RIGHT) / 2.0, BOTTOM + 40, "text-anchor='middle'", "bytes in one update");
    label(svg, -(TOP + BOTTOM) / 2.0, 20, "text-anchor='middle' transform='rotate(-90)'", "GB/s");
    return scale;
}

/* A contender keeps its colour in every panel. Its line on pinned memory is dashed. */
static void draw_line(const struct bench *bench, const struct bench_grid *grid, struct scale scale,
                      size_t index)
{
    const struct bench_sizes *sizes = &bench->options.sizes;
    const struct bench_trial *trial = &grid->at[0][index];
    int number = (int)(trial->contender - bench->harness.contenders);
    double key = TOP + 6 + fmin(20, 480 / (double)grid->count) * (double)index;
    char name[BENCH_NAME_BYTES + 16];

    fprintf(bench->svg,
            "<g fill='none' stroke='hsl(%d,75%%,%d%%)' stroke-width='%d' stroke-dasharray='%s'>\n"
            "<path d='M%d %.1fh36'/><polyline marker-start='url(#dot)' marker-mid='url(#dot)' "
            "marker-end='url(#dot)' points='",
            number * 137 % 360, 28 + number % 3 * 12, strcmp(trial->name, "claes") == 0 ? 4 : 2,
            trial->pinned ? "6 4" : "none", RIGHT + 22, key);
    for (size_t i = 0; i < sizes->count; i++) {
        double y = y_of(scale, bench_rate(sizes->bytes[i], grid->at[i][index].result.seconds));

        if (y <= BOTTOM)
            fprintf(bench->svg, "%.1f,%.2f ", x_of(sizes, i), y);
    }
    fputs("'/></g>\n", bench->svg);
    snprintf(name, sizeof name, "%s%s", trial->name, trial->pinned ? ", pinned" : "");
    label(bench->svg, RIGHT + 64, key + 4, "", name);
}

void bench_chart(const struct bench *bench, const char *title, const struct bench_grid *grid,
                 int index, int panels)
{
    const struct claes_device_info *device = bench->harness.device;
    char caption[3 * CLAES_NAME_BYTES];
    FILE *svg = bench->svg;

    if (index == 0) /* Its own background keeps it legible on a dark page. */
        fprintf(svg,
                "<svg xmlns='http://www.w3.org/2000/svg' width='%d' viewBox='0 0 %d %d' "
                "font-family='sans-serif' font-size='12' role='img'>\n"
                "<title>claes bench: throughput by update size</title>\n"
                "<marker id='dot' overflow='visible'><circle r='0.8'/></marker>\n"
                "<rect width='100%%' height='100%%' rx='8' fill='#fff'/>\n",
                WIDTH, WIDTH, panels * PANEL);
    fprintf(svg, "<g transform='translate(0 %d)'>\n", index * PANEL);
    label(svg, LEFT, TOP - 16, "font-size='16' font-weight='bold'", title);
    struct scale scale = draw_axes(svg, &bench->options.sizes, grid);
    for (size_t i = grid->count; i-- > 0;) /* The first ones matter most, so they go on top. */
        draw_line(bench, grid, scale, i);
    snprintf(caption, sizeof caption, "%s, %u cores; OpenSSL %s; claes %s", bench->cpu,
             bench->cores, OpenSSL_version(OPENSSL_VERSION_STRING), CLAES_VERSION);
    label(svg, LEFT, BOTTOM + 64, "", caption);
    label(svg, LEFT, BOTTOM + 82, "", device != NULL ? device->name : "No device");
    fputs(index + 1 == panels ? "</g></svg>\n" : "</g>\n", svg);
}
