#include "tools/io/target.h"

#include "engine_core/base/util.h"
#include "tools/common/messages.h"
#include "tools/io/input.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static char temporary_name[PATH_MAX]; /* A copy, as the handler outlives the target. */

bool io_succeeded(enum claes_seal_status status, const struct claes_seal_error *error)
{
    if (status == CLAES_SEAL_OK)
        return true;
    if (error->system_error == EPIPE) /* The library's threads block the signal. */
        raise(SIGPIPE);
    claes_complain("%s", error->text);
    return false;
}

/* Only a character device is opened to find out: the reader of a FIFO would see an end. */
static bool is_terminal(const char *path)
{
    struct stat status;

    if (!io_is_named(path))
        return isatty(STDOUT_FILENO);
    if (stat(path, &status) != 0 || !S_ISCHR(status.st_mode))
        return false;
    int fd = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool terminal = isatty(fd);
    close(fd);
    return terminal;
}

bool io_spares_terminal(const char *path, const char *cure)
{
    if (!is_terminal(path))
        return true;
    claes_complain("%s is a terminal, and the result is binary; %s",
                   io_is_named(path) ? path : "standard output", cure);
    return false;
}

static void remove_and_die(int number)
{
    unlink(temporary_name);
    signal(number, SIG_DFL);
    raise(number);
}

void io_catch_fatal_signals(void (*handler)(int))
{
    static const int fatal[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGPIPE, SIGALRM,
                                SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};

    signal(SIGXFSZ, SIG_IGN); /* A file size limit then shows as an error, like a full disk. */
    for (size_t i = 0; i < CLAES_COUNT_OF(fatal); i++) {
        struct sigaction action;
        if (sigaction(fatal[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaction(fatal[i], &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART},
                      NULL);
    }
}

struct claes_target *io_target_open(const char *path, int in, unsigned flags)
{
    struct claes_target *target = NULL;
    struct claes_seal_error error;
    struct stat file;
    sigset_t held;
    sigset_t before;

    if (!io_is_named(path))
        path = NULL;

    /* No signal may come between a temporary file and its handler. A FIFO has no such file, and
     * the wait for its reader must stay open to Ctrl-C. */
    sigemptyset(&held);
    if (path != NULL && (stat(path, &file) != 0 || S_ISREG(file.st_mode)))
        sigfillset(&held);
    pthread_sigmask(SIG_BLOCK, &held, &before);
    enum claes_seal_status status = claes_target_open(path, in, flags, &target, &error);
    const char *name = status == CLAES_SEAL_OK ? claes_target_facts(target).temporary_name : NULL;
    if (name != NULL)
        snprintf(temporary_name, sizeof temporary_name, "%s", name);
    io_catch_fatal_signals(name != NULL ? remove_and_die : SIG_DFL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return io_succeeded(status, &error) ? target : NULL;
}

bool io_target_commit(struct claes_target *target)
{
    struct claes_seal_error error;
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    return io_succeeded(claes_target_commit(target, &error), &error);
}
