#include "engine_core/util.h"

#include <locale.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

bool claes_begins_with(const char *text, const char *prefix)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* A static object in glibc. */
    bool same = strncasecmp_l(text, prefix, strlen(prefix), plain) == 0;
    freelocale(plain);
    return same;
}

bool claes_same_word(const char *text, const char *word)
{
    return strlen(text) == strlen(word) && claes_begins_with(text, word);
}

double claes_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void claes_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

void claes_back_off(double since)
{
    double waited = claes_now() - since;
    if (waited > 4e-3) {
        struct timespec nap = {.tv_nsec = waited > 0.064 ? 1000000 : (long)(waited * 1e9 / 64)};
        nanosleep(&nap, NULL);
        return;
    }
    /* Polls take the driver's locks, so they are spaced out. */
    for (int i = 0; i < 16; i++)
        claes_relax();
    /* Not at once: a busy thread on this CPU would keep it for a whole time slice. */
    if (waited > 0.5e-3)
        sched_yield();
}

void claes_block_signals(sigset_t *before)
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
    claes_block_signals(&before);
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

uint8_t *claes_map(size_t bytes)
{
    void *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return NULL;
    (void)madvise(base, bytes, MADV_HUGEPAGE);
    return base;
}
