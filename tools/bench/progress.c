#include "tools/bench/progress.h"

#include "tools/bench/machine.h"
#include "tools/common/messages.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static struct {
    bool shown, terminal;
    int width; /* Of the line that is on the terminal. */
    double start, next_line;
} progress;

void bench_progress_start(bool shown)
{
    progress.shown = shown;
    progress.terminal = isatty(STDERR_FILENO);
    progress.start = progress.next_line = claes_now();
}

void bench_progress_clear(void)
{
    if (progress.width > 0)
        fprintf(stderr, "\r%*s\r", progress.width, "");
    progress.width = 0;
}

void bench_progress(const char *format, ...)
{
    double now = claes_now();
    char text[68]; /* The whole line stays within 80 columns. */
    va_list arguments;

    fflush(stdout);
    if (!progress.shown || (!progress.terminal && now < progress.next_line))
        return;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    bench_progress_clear();
    int width = fprintf(stderr, "[%3.0f s] %s%s", now - progress.start, text,
                        progress.terminal ? "" : "\n");
    progress.width = progress.terminal ? width : 0;
    progress.next_line = now + 10;
}

bool bench_fail(const char *format, ...)
{
    struct claes_reasons reasons = claes_take_reasons();
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    bench_progress_clear();
    claes_complain("%s%s%s", text, reasons.text[0] != '\0' ? ": " : "", reasons.text);
    return false;
}
