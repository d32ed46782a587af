#include "tools/run/child.h"

#include "tools/common/messages.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* A terminal signals the whole process group, so the child has those already. The exceptions are a
 * hang-up, which goes to the session's leader alone, and an inherited alarm. */
static bool should_pass_on(const siginfo_t *signal, pid_t child)
{
    if (signal->si_code <= SI_USER)
        return signal->si_pid != child;
    if (signal->si_signo == SIGHUP || signal->si_signo == SIGCONT)
        return getsid(0) == getpid();
    return signal->si_signo == SIGALRM;
}

static void pass_on(const siginfo_t *signal, pid_t child)
{
    if (signal->si_code == SI_QUEUE)
        sigqueue(child, signal->si_signo, signal->si_value);
    else
        kill(child, signal->si_signo);
}

/* Takes the default action of a signal that is blocked, and blocks it again. */
static void act_on(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

/* Gives out the table until a signal comes. `signals` is a signalfd for `all`. */
static int next_signal(int signals, const sigset_t *all, const struct claes_table_file *table,
                       siginfo_t *signal)
{
    struct pollfd ready[] = {{signals, POLLIN, 0}, {table->listener, POLLIN, 0}};
    while (signals >= 0 && poll(ready, 2, -1) > 0 && ready[0].revents == 0)
        claes_table_give(table);
    return sigwaitinfo(all, signal);
}

/* This process stops once it has been asked to and the child has stopped. Whoever stops the child
 * alone will also continue it alone. */
static int wait_for(pid_t child, const sigset_t *all, int signals,
                    const struct claes_table_file *table)
{
    int stop_signal = 0;
    bool child_stopped = false;
    for (;;) {
        siginfo_t signal;
        int status;
        int number = next_signal(signals, all, table, &signal);
        if (number < 0)
            continue;
        if (should_pass_on(&signal, child))
            pass_on(&signal, child);
        if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU)
            stop_signal = number;
        else if (number == SIGCONT)
            stop_signal = 0;

        while (waitpid(child, &status, WNOHANG | WUNTRACED | WCONTINUED) == child) {
            if (WIFEXITED(status) || WIFSIGNALED(status))
                return status;
            child_stopped = WIFSTOPPED(status);
        }
        if (child_stopped && stop_signal != 0) {
            act_on(stop_signal);
            stop_signal = 0;
        }
    }
}

struct claes_child_end claes_run_child(claes_exec_fn *exec, char **argv,
                                       const struct claes_table_file *table)
{
    struct claes_child_end end = {.status = W_EXITCODE(CLAES_EXIT_NOT_STARTED, 0)};
    sigset_t all, mask;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &mask);
    /* Where SIGCHLD is ignored, the kernel keeps no status. */
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    pid_t parent = getpid();

    bool *exec_failed =
        mmap(NULL, sizeof *exec_failed, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = exec_failed != MAP_FAILED ? fork() : -1;
    if (child < 0) {
        claes_warn("cannot start a process: %s", strerror(errno));
        return end;
    }
    if (child == 0) {
        /* SIGKILL cannot be passed on. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent)
            raise(SIGKILL);
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &mask, NULL);
        int status = exec(argv);
        *exec_failed = true;
        _exit(status);
    }

    /* The other end of a pipe must see it close when the program closes it. */
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    int signals = signalfd(-1, &all, 0);
    end.status = wait_for(child, &all, signals, table);
    if (signals >= 0)
        close(signals);
    end.started = !*exec_failed;
    munmap(exec_failed, sizeof *exec_failed);
    return end;
}

int claes_end_like_child(struct claes_child_end end)
{
    if (WIFEXITED(end.status))
        return WEXITSTATUS(end.status);
    prctl(PR_SET_DUMPABLE, 0); /* This process's core would replace the program's. */
    act_on(WTERMSIG(end.status));
    return 128 + WTERMSIG(end.status); /* Signals do not kill a namespace's first process. */
}
