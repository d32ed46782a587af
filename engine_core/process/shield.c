#include "engine_core/process/shield.h"

#include "engine_core/base/util.h"
#include "engine_core/process/private_child.h"
#include "engine_core/process/private_environment.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static _Thread_local struct claes_shield *raised;

/* A new thread inherits its starter's name, which is how a driver's own threads are known. */
static bool works_for_claes(void)
{
    char name[16] = "";
    return raised != NULL || (prctl(PR_GET_NAME, name) == 0 && strncmp(name, "claes", 5) == 0);
}

static int shielded_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    return sigaction(number, works_for_claes() ? NULL : action, old);
}

static sighandler_t shielded_signal(int number, sighandler_t handler)
{
    struct sigaction old;
    if (!works_for_claes())
        return signal(number, handler);
    return sigaction(number, NULL, &old) == 0 ? old.sa_handler : SIG_ERR;
}

static char *shielded_getenv(const char *name)
{
    return works_for_claes() ? claes_private_getenv(name) : getenv(name);
}

static char *shielded_secure_getenv(const char *name)
{
    return getauxval(AT_SECURE) != 0 ? NULL : shielded_getenv(name);
}

static int shielded_setenv(const char *name, const char *value, int overwrite)
{
    return (works_for_claes() ? claes_private_setenv : setenv)(name, value, overwrite);
}

static int shielded_putenv(char *entry)
{
    return works_for_claes() ? claes_private_putenv(entry) : putenv(entry);
}

static int shielded_unsetenv(const char *name)
{
    return works_for_claes() ? claes_private_putenv(name) : unsetenv(name);
}

/* Compilers change the locale to read and write numbers as C does. The thread alone gets that. */
static char *shielded_setlocale(int category, const char *name)
{
    if (name == NULL || !works_for_claes())
        return setlocale(category, name);
    /* glibc's object for this locale is static, and need not be freed. */
    (void)uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
    return setlocale(category, NULL);
}

/* The flag for close-on-exec, which has one value for files, sockets and event counters. */
static int close_on_exec(void)
{
    return works_for_claes() ? O_CLOEXEC : 0;
}

static int shielded_open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
    mode_t mode = creates ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return open(path, flags | close_on_exec(), mode);
}

static FILE *shielded_fopen(const char *path, const char *mode)
{
    char closing[16];
    if (!works_for_claes() || mode[0] == '\0' || strlen(mode) + 2 > sizeof closing)
        return fopen(path, mode);
    snprintf(closing, sizeof closing, "%ce%s", mode[0], mode + 1);
    return fopen(path, closing);
}

static int shielded_mkstemps(char *pattern, int suffix_length)
{
    return mkostemps(pattern, suffix_length, close_on_exec());
}

static int shielded_mkstemp(char *pattern)
{
    return shielded_mkstemps(pattern, 0);
}

static int shielded_pipe(int ends[2])
{
    return pipe2(ends, close_on_exec());
}

static int shielded_socket(int domain, int type, int protocol)
{
    return socket(domain, type | close_on_exec(), protocol);
}

static int shielded_eventfd(unsigned count, int flags)
{
    return eventfd(count, flags | close_on_exec());
}

static int shielded_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const arguments[],
                          char *const environment[])
{
    return (works_for_claes() ? claes_private_spawn : posix_spawn)(pid, path, actions, attributes,
                                                                   arguments, environment);
}

static pid_t shielded_wait4(pid_t pid, int *status, int options, struct rusage *usage)
{
    return wait4(pid, status, pid > 0 ? options | __WALL : options, usage);
}

static pid_t shielded_waitpid(pid_t pid, int *status, int options)
{
    return shielded_wait4(pid, status, options, NULL);
}

#if __has_attribute(musttail)
#define ALLOWS_TAIL_CALL
#define TAIL_CALL __attribute__((musttail))
#else
#define ALLOWS_TAIL_CALL __attribute__((optimize("O2"), no_sanitize("thread")))
#define TAIL_CALL
#endif

/* Between loading a library and calling it, a driver looks up a symbol. RTLD_DEFAULT and RTLD_NEXT
 * depend on dlsym's return address, which the tail call leaves as the driver's. */
ALLOWS_TAIL_CALL static void *shielded_dlsym(void *library, const char *name)
{
    claes_shield_extend();
    TAIL_CALL return dlsym(library, name);
}

#define STAND_IN(function) ((void (*)(void))(function))

static const struct claes_redirection stand_ins[] = {
    {"dlsym", STAND_IN(shielded_dlsym), NULL},
    {"sigaction", STAND_IN(shielded_sigaction), NULL},
    {"signal", STAND_IN(shielded_signal), NULL},
    {"getenv", STAND_IN(shielded_getenv), NULL},
    {"secure_getenv", STAND_IN(shielded_secure_getenv), NULL},
    {"__secure_getenv", STAND_IN(shielded_secure_getenv), NULL}, /* In CUDA's loader. */
    {"setenv", STAND_IN(shielded_setenv), NULL},
    {"putenv", STAND_IN(shielded_putenv), NULL},
    {"unsetenv", STAND_IN(shielded_unsetenv), NULL},
    {"setlocale", STAND_IN(shielded_setlocale), NULL},
    {"open", STAND_IN(shielded_open), NULL},
    {"open64", STAND_IN(shielded_open), NULL},
    {"fopen", STAND_IN(shielded_fopen), NULL},
    {"fopen64", STAND_IN(shielded_fopen), NULL},
    {"mkstemp", STAND_IN(shielded_mkstemp), NULL},
    {"mkstemp64", STAND_IN(shielded_mkstemp), NULL},
    {"mkstemps", STAND_IN(shielded_mkstemps), NULL},
    {"mkstemps64", STAND_IN(shielded_mkstemps), NULL},
    {"pipe", STAND_IN(shielded_pipe), NULL},
    {"socket", STAND_IN(shielded_socket), NULL},
    {"eventfd", STAND_IN(shielded_eventfd), NULL},
    /* LLVM only waits for the linker that it starts. Another library might talk to its child. */
    {"posix_spawn", STAND_IN(shielded_spawn), "/libLLVM"},
    {"wait4", STAND_IN(shielded_wait4), "/libLLVM"},
    {"waitpid", STAND_IN(shielded_waitpid), "/libLLVM"},
};

void claes_shield_extend(void)
{
    if (raised != NULL)
        claes_redirect_imports(&raised->mark, stand_ins, CLAES_COUNT_OF(stand_ins));
}

void claes_shield_raise(struct claes_shield *shield)
{
    shield->outer = raised;
    shield->mark = claes_mark_libraries();
    shield->locale = uselocale((locale_t)0);
    claes_handlers_save(&shield->handlers);
    (void)fegetenv(&shield->floating_point);
    (void)fesetenv(FE_DFL_ENV);
    raised = shield;
}

void claes_shield_lower(struct claes_shield *shield)
{
    claes_shield_extend();
    raised = shield->outer;
    (void)fesetenv(&shield->floating_point);
    claes_handlers_restore(&shield->handlers);
    (void)uselocale(shield->locale);
}
