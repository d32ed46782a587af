/* exec gives any process SIGCHLD as its exit signal. So the command is the child of a go-between,
 * which has no exit signal and never calls exec. */
#include "engine_core/process/private_child.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* glibc's other name for clone(). ThreadSanitizer takes a call by the usual one for a fork. */
int __clone(int (*body)(void *), void *stack, int flags, void *argument, ...);

enum { STACK_BYTES = 256 * 1024 };

struct command {
    const char *path;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
    char *const *arguments, *const *environment;
    int error;
};

/* The child shares the memory and thread-local storage of its starter, which is suspended until the
 * child has ended. */
static pid_t run_child(int (*body)(void *), void *argument, int flags)
{
    char *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED)
        return -1;
    pid_t child = __clone(body, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK | flags, argument);
    (void)munmap(stack, STACK_BYTES);
    return child;
}

static int go_between(void *argument)
{
    struct command *command = argument;
    /* All zeros is SIG_DFL. A sanitizer's sigaction() would note the change in shared memory. */
    static const struct sigaction standard;
    (void)syscall(SYS_rt_sigaction, SIGCHLD, &standard, NULL, NSIG / 8);

    pid_t pid;
    int status;
    command->error = posix_spawn(&pid, command->path, command->actions, command->attributes,
                                 command->arguments, command->environment);
    if (command->error != 0 || waitpid(pid, &status, 0) != pid)
        return EXIT_FAILURE;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

int claes_private_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const arguments[],
                        char *const environment[])
{
    struct command command = {path, actions, attributes, arguments, environment, 0};
    /* With CLONE_FILES it holds no copy of a descriptor that the program closes meanwhile. */
    pid_t child = run_child(go_between, &command, CLONE_FILES);
    /* Emulators and sandboxes may allow only the usual kinds of clone. */
    if (child < 0)
        return posix_spawn(pid, path, actions, attributes, arguments, environment);
    if (command.error != 0)
        (void)waitpid(child, NULL, __WALL);
    else if (pid != NULL)
        *pid = child;
    return command.error;
}

struct trial {
    void (*call)(void);
    bool survived;
};

static int try_call(void *argument)
{
    struct trial *trial = argument;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    /* A dump would hold the program's memory. Unlike 0, a limit of 1 also stops one into a pipe. It
     * is refused where the hard limit is 0 already. */
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1});
    trial->call();
    trial->survived = true;
    return EXIT_SUCCESS;
}

bool claes_child_survives(void (*call)(void))
{
    struct trial trial = {call, false};
    sigset_t all, before;
    /* No handler of the program's may run in the child. SIGSYS is blocked only there, since the
     * program may rely on its handler if clone() itself is trapped. */
    sigfillset(&all);
    sigdelset(&all, SIGSYS);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t child = run_child(try_call, &trial, 0);
    if (child > 0)
        (void)waitpid(child, NULL, __WALL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return trial.survived;
}
