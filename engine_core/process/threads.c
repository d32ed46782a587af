#include "engine_core/process/threads.h"

#include "engine_core/base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

/* O_PATH needs no permission, so only a filter on system calls refuses this. */
bool claes_sandboxed(void)
{
    int root = open("/", O_PATH | O_CLOEXEC);
    if (root >= 0)
        close(root);
    return root < 0 && (errno == EACCES || errno == EPERM || errno == ENOSYS);
}

/* Filters that allow threads often kill for the calls that change scheduling, as systemd's
 * `~@resources` does, and cannot be asked. */
static bool may_reschedule(void)
{
    return !claes_sandboxed() && prctl(PR_GET_SECCOMP) <= 0;
}

static void block_signals(sigset_t *before)
{
    static const int synchronous[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < CLAES_COUNT_OF(synchronous); i++)
        sigdelset(&blocked, synchronous[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, before);
}

bool claes_start_thread(pthread_t *thread, void *(*body)(void *), void *argument)
{
    sigset_t before;
    if (claes_sandboxed())
        return false;
    block_signals(&before);
    int rc = pthread_create(thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return rc == 0;
}

static void use_all_cpus(void)
{
    cpu_set_t all[8];
    cpu_set_t own[8];
    if (sched_getaffinity(getpid(), sizeof all, all) == 0 &&
        sched_getaffinity(0, sizeof own, own) == 0 && !CPU_EQUAL_S(sizeof all, all, own) &&
        may_reschedule())
        (void)sched_setaffinity(0, sizeof all, all);
}

bool claes_adopt_thread(const char *name)
{
    pthread_setname_np(pthread_self(), name);
    use_all_cpus();

    int nice = getpriority(PRIO_PROCESS, (id_t)getpid());
    int policy = sched_getscheduler(getpid());
    if (may_reschedule()) {
        struct sched_param priority;
        (void)setpriority(PRIO_PROCESS, 0, nice);
        if (sched_getparam(getpid(), &priority) == 0)
            (void)sched_setscheduler(0, policy, &priority);
    }
    return getpriority(PRIO_PROCESS, 0) <= nice &&
           (policy == SCHED_IDLE || sched_getscheduler(0) != SCHED_IDLE);
}

void claes_wake_without_preempting(void)
{
    if (sched_getscheduler(0) == SCHED_OTHER && may_reschedule())
        (void)sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
}

double claes_cpu_time(pthread_t thread)
{
    clockid_t clock;
    struct timespec used = {0};
    if (pthread_getcpuclockid(thread, &clock) == 0)
        (void)clock_gettime(clock, &used);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

struct claes_thread_usage claes_thread_usage(void)
{
    struct rusage usage = {0};
    (void)getrusage(RUSAGE_THREAD, &usage);
    return (struct claes_thread_usage){claes_now(), claes_cpu_time(pthread_self()), usage.ru_nvcsw,
                                       usage.ru_nivcsw};
}
