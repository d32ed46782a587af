#include "tools/io/progress.h"

#include "engine_core/base/util.h"
#include "tools/common/format.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define REDRAW_SECONDS 0.2
#define LARGE_BYTES ((uint64_t)16 << 20) /* The bar of a larger file does not wait to appear. */

static const char full_bar[] = "##############################";
enum { WIDEST_BAR = sizeof full_bar - 1, NARROWEST_BAR = 5, FIGURE_COLUMNS = 52 };

static int terminal_columns(void)
{
    struct winsize size;

    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

static void draw(const struct io_progress *progress, bool finished)
{
    bool bounded = progress->total > 0 && progress->done <= progress->total;
    double seconds = claes_now() - progress->started;
    double rate = (double)progress->done / seconds;
    int columns = terminal_columns();
    char bar[WIDEST_BAR + 16] = "";
    char line[192];

    if (bounded) {
        double part = (double)progress->done / (double)progress->total;
        int width = columns - FIGURE_COLUMNS < WIDEST_BAR ? columns - FIGURE_COLUMNS : WIDEST_BAR;
        if (width < NARROWEST_BAR)
            width = NARROWEST_BAR;
        snprintf(bar, sizeof bar, "[%-*.*s] %3d%%  ", width, (int)(part * width), full_bar,
                 (int)(part * 100));
        if (!finished)
            seconds = (double)(progress->total - progress->done) / rate;
    }
    snprintf(line, sizeof line, "%s%s  %s  %s%s", bar, claes_format_size(progress->done).text,
             claes_format_rate(rate).text, claes_format_seconds(seconds).text,
             bounded && !finished ? " left" : "");
    /* The padding covers the last drawing. It also fills the line, so that any message that comes
     * before the end wraps onto a line of its own. */
    fprintf(stderr, "\r%-*.*s%s", columns, columns - 1, line, finished ? "\n" : "");
}

void io_progress_start(struct io_progress *progress, uint64_t total, int in, int out)
{
    const char *terminal = getenv("TERM");

    *progress = (struct io_progress){.total = total, .started = claes_now()};
    progress->drawn_at = total > LARGE_BYTES ? 0 : progress->started;
    progress->wanted = isatty(STDERR_FILENO) && !isatty(in) && !isatty(out) &&
                       (terminal == NULL || strcmp(terminal, "dumb") != 0);
}

void io_progress_add(struct io_progress *progress, uint64_t bytes)
{
    progress->done += bytes;
    if (!progress->wanted || progress->done == 0 ||
        claes_now() - progress->drawn_at < REDRAW_SECONDS)
        return;
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    bool visible = foreground < 0 || foreground == getpgrp();
    if (visible)
        draw(progress, false);
    progress->drawn = visible;
    progress->drawn_at = claes_now();
}

void io_progress_finish(const struct io_progress *progress)
{
    if (progress->drawn)
        draw(progress, true);
}
