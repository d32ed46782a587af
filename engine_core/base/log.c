#include "engine_core/base/log.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void claes_log(enum claes_log_level setting, enum claes_log_level level, const char *format, ...)
{
    if (level == CLAES_LOG_OFF || level > setting)
        return;

    char line[768] = "claes: ";
    size_t length = strlen(line);
    va_list args;
    va_start(args, format);
    vsnprintf(line + length, sizeof line - length - 1, format, args);
    va_end(args);
    claes_make_printable(line);
    memcpy(line + strlen(line), "\n", 2);

    /* A log line must not kill the program, as a closed pipe or a file size limit would. */
    sigset_t fatal;
    sigset_t before;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGPIPE);
    sigaddset(&fatal, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &fatal, &before);
    bool lost = fputs(line, stderr) < 0; /* fprintf would take 8 KiB of the caller's stack. */
    if (lost && errno == EFBIG)
        sigaddset(&before, SIGXFSZ); /* It stays pending: sandboxes forbid the call below. */
    else if (lost && errno == EPIPE)
        (void)sigtimedwait(&fatal, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
