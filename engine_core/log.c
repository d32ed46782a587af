#include "engine_core/log.h"

#include <stdarg.h>
#include <stdio.h>

void claes_log(enum claes_log_level setting, enum claes_log_level level, const char *format, ...)
{
    if (level == CLAES_LOG_OFF || level > setting)
        return;

    char line[768];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    claes_make_printable(line);
    fprintf(stderr, "claes: %s\n", line);
}
