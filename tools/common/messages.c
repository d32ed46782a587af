#include "tools/common/messages.h"

#include "engine_core/base/status.h"

#include <getopt.h>
#include <limits.h>
#include <openssl/err.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static char program[32] = "claes";

void claes_set_command(const char *name)
{
    snprintf(program, sizeof program, "claes %s", name);
}

__attribute__((format(printf, 3, 0))) static void say(const char *label, const char *cause,
                                                      const char *format, va_list arguments)
{
    char text[2 * PATH_MAX];

    vsnprintf(text, sizeof text, format, arguments);
    claes_make_printable(text);
    fflush(stdout); /* Keeps the order where both streams go to one file. */
    fprintf(stderr, "%s: %s%s%s%s\n", program, label, text, *cause != '\0' ? ": " : "", cause);
}

void claes_warn(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say("warning: ", "", format, arguments);
    va_end(arguments);
}

int claes_complain(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say("", "", format, arguments);
    va_end(arguments);
    return CLAES_EXIT_FAILED;
}

int claes_openssl_error(const char *format, ...)
{
    struct claes_reasons reasons = claes_take_reasons();
    va_list arguments;

    va_start(arguments, format);
    say("", reasons.text, format, arguments);
    va_end(arguments);
    return CLAES_EXIT_FAILED;
}

int claes_usage_error(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say("", "", format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try '%s --help'.\n", program);
    return CLAES_EXIT_USAGE;
}

int claes_option_error(int result, char *const *argv)
{
    const char *given = argv[optind - 1];

    if (result == ':')
        return claes_usage_error("%s needs a value", given);
    /* Inside a group of short options, optind has not moved on to the word in question. */
    if (optopt != 0 && strncmp(given, "--", 2) != 0)
        return claes_usage_error("there is no option '-%c'", optopt);
    /* What follows '=' or ':' may be a password. */
    return claes_usage_error("there is no option '%.*s'", (int)strcspn(given, "=:"), given);
}

struct claes_reasons claes_take_reasons(void)
{
    struct claes_reasons reasons = {""};
    const char *detail;
    unsigned long code;
    int flags;

    while ((code = ERR_get_error_all(NULL, NULL, NULL, &detail, &flags)) != 0) {
        const char *reason =
            ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
        size_t used = strlen(reasons.text);
        int detailed = (flags & ERR_TXT_STRING) != 0 && *detail != '\0';

        snprintf(reasons.text + used, sizeof reasons.text - used, "%s%s%s%s%s",
                 used != 0 ? "; " : "", reason != NULL ? reason : "error", detailed ? " (" : "",
                 detailed ? detail : "", detailed ? ")" : "");
    }
    claes_make_printable(reasons.text);
    return reasons;
}
