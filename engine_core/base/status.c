#include "engine_core/base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void claes_make_printable(char *text)
{
    for (; *text != '\0'; text++) {
        if ((unsigned char)*text < ' ' || *text == '\x7f')
            *text = ' ';
        /* Terminals also obey U+0080 to U+009F. */
        if (text[0] == '\xc2' && ((unsigned char)text[1] & 0xe0) == 0x80)
            text[0] = text[1] = ' ';
    }
}

enum claes_status claes_fail(struct claes_error *err, enum claes_status status, const char *format,
                             ...)
{
    /* Errors are copied whole, and what the stack held before may be secret. */
    memset(err->text, 0, sizeof err->text);
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
    claes_make_printable(err->text);
    err->status = status;
    return status;
}
