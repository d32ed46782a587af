#include "engine_core/process/threads.h"

#include "engine_core/base/util.h"

#include <sched.h>
#include <signal.h>
#include <unistd.h>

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
    block_signals(&before);
    int rc = pthread_create(thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return rc == 0;
}

void claes_adopt_thread(const char *name)
{
    cpu_set_t mask[8];
    pthread_setname_np(pthread_self(), name);
    if (sched_getaffinity(getpid(), sizeof mask, mask) == 0)
        (void)sched_setaffinity(0, sizeof mask, mask);
}
