#include "tools/doctor/doctor.h"

#include <stdarg.h>
#include <stdlib.h>

__attribute__((format(printf, 3, 0))) static void write_line(FILE *stream, const char *label,
                                                             const char *format, va_list arguments)
{
    char line[3 * PATH_MAX];

    vsnprintf(line, sizeof line, format, arguments);
    claes_make_printable(line);
    fprintf(stream, "%s%s\n", label, line);
}

void report(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line(stdout, "", format, arguments);
    va_end(arguments);
    fflush(stdout); /* A slow or crashing driver comes after what is known so far. */
}

bool findings_open(struct findings *findings)
{
    *findings = (struct findings){0};
    findings->stream = open_memstream(&findings->text, &findings->bytes);
    return findings->stream != NULL;
}

void finding(struct findings *findings, enum severity severity, const char *format, ...)
{
    static const char *const labels[SEVERITIES] = {
        [FAULT] = "\nFAULT    ", [WARNING] = "\nWarning  ", [NOTE] = "\nNote     "};
    va_list arguments;

    findings->count[severity]++;
    va_start(arguments, format);
    write_line(findings->stream, labels[severity], format, arguments);
    va_end(arguments);
}

void cure(struct findings *findings, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line(findings->stream, "   cure  ", format, arguments);
    va_end(arguments);
}

void findings_close(struct findings *findings)
{
    if (fclose(findings->stream) == 0)
        fputs(findings->text, stdout);
    free(findings->text);
    findings->stream = NULL;
    findings->text = NULL;
}
