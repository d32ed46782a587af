#include "engine_core/process/gate.h"

#include "engine_core/base/util.h"
#include "engine_core/process/threads.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <time.h>
#include <unistd.h>

/* glibc's hook for C++ thread_local destructors, which exit() runs before all else. */
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *argument, void *module);
extern void *__dso_handle;

/* The C++ ABI's exit handlers, which belong to a module. */
int __cxa_atexit(void (*handler)(void *), void *argument, void *module);
void __cxa_finalize(void *module);

enum shut_by { NOTHING, PRIVILEGE, FORK, EXIT };

/* A hung driver may delay exit and fork by this long, and no longer. */
enum { EXIT_WAIT_SECONDS = 60, FORK_WAIT_SECONDS = 10 };

static _Atomic enum shut_by shut_by;
static atomic_bool claimed;
static bool is_a_child;
static atomic_bool stuck;       /* Exit has given up waiting. */
static atomic_bool slow_loader; /* The last fork has, so the next does not wait. */
static atomic_uint inside, briefly_inside, brief_seconds;
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

/* fork() does not reset libc's lock on its exit handlers, so it must not find that lock held. */
static pthread_mutex_t registering = PTHREAD_MUTEX_INITIALIZER;

static _Thread_local struct {
    unsigned inside;
    bool watched;
    bool loads;
    bool holds_off_loading, holds_off_registering;
    bool dismisses;
} this_thread;

bool claes_gate_open(void)
{
    return atomic_load(&shut_by) == NOTHING;
}

bool claes_gate_inherited(void)
{
    return atomic_load(&shut_by) == FORK;
}

bool claes_gate_enter(void)
{
    atomic_fetch_add(&inside, 1);
    if (!claes_gate_open()) {
        atomic_fetch_sub(&inside, 1);
        return false;
    }
    this_thread.inside++;
    return true;
}

void claes_gate_leave(void)
{
    this_thread.inside--;
    atomic_fetch_sub(&inside, 1);
}

bool claes_gate_enter_briefly(unsigned seconds)
{
    unsigned longest = brief_seconds;
    while (longest < seconds && !atomic_compare_exchange_weak(&brief_seconds, &longest, seconds))
        continue;
    briefly_inside++;
    bool open = claes_gate_open();
    if (!open)
        briefly_inside--;
    return open;
}

void claes_gate_leave_briefly(void)
{
    briefly_inside--;
}

enum claes_status claes_gate_refusal(struct claes_error *err)
{
    static const char *const why[] = {
        [NOTHING] = "now",
        [PRIVILEGE] = "in a set-uid program",
        [FORK] = "in a child forked after its parent loaded OpenCL",
        [EXIT] = "once the program has begun to exit",
    };
    return claes_fail(err, CLAES_E_NO_DEVICE, "no device can be used %s",
                      why[atomic_load(&shut_by)]);
}

void claes_gate_claim(void)
{
    atomic_store(&claimed, true);
}

static void shut_for_exit(void)
{
    enum shut_by open = NOTHING;
    if (!atomic_compare_exchange_strong(&shut_by, &open, EXIT))
        return;
    double start = claes_now();
    struct claes_stopwatch waited = claes_stopwatch_start();
    while (
        (inside > this_thread.inside || (briefly_inside > 0 && waited.seconds < brief_seconds)) &&
        claes_stopwatch_step(&waited) < EXIT_WAIT_SECONDS)
        claes_back_off(start);
    if (atomic_load(&inside) > this_thread.inside)
        stuck = true;
}

bool claes_gate_left_behind(void)
{
    return stuck;
}

/* Exit handlers run newest first, and a driver's compiler adds destructors as it works, so a
 * handler must be registered again to stay ahead of them. */
static void renew_exit_handler(void)
{
    if (!claes_gate_open())
        return;
    pthread_mutex_lock(&registering);
    (void)atexit(shut_for_exit);
    pthread_mutex_unlock(&registering);
}

/* The watch's handlers are many, so they are registered as if by a library that is then unloaded.
 * That runs them, to no effect, and lets libc use their room again. */
static void shut_unless_dismissed(void *unused)
{
    (void)unused;
    if (!this_thread.dismisses)
        shut_for_exit();
}

static void *keep_watch(void *argument)
{
    struct claes_exit_watch *watch = argument;
    double start = claes_now();
    while (!watch->over && claes_gate_open() && claes_now() - start < EXIT_WAIT_SECONDS) {
        pthread_mutex_lock(&registering);
        (void)__cxa_atexit(shut_unless_dismissed, NULL, watch);
        pthread_mutex_unlock(&registering);
        nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
    }
    return NULL;
}

void claes_gate_begin_watch(struct claes_exit_watch *watch)
{
    watch->over = false;
    watch->started = claes_start_thread(&watch->thread, keep_watch, watch);
}

void claes_gate_end_watch(struct claes_exit_watch *watch)
{
    watch->over = true;
    if (watch->started)
        pthread_join(watch->thread, NULL);
    pthread_mutex_lock(&registering);
    this_thread.dismisses = true;
    if (claes_gate_open())
        __cxa_finalize(watch);
    this_thread.dismisses = false;
    pthread_mutex_unlock(&registering);
    renew_exit_handler();
}

/* This cannot tell exit() from the end of a thread, and need not: in exit() the new handler runs at
 * once, and otherwise it waits for its time. Handlers cost memory, so threads other than the main
 * one add theirs only while the driver is in use. */
static void thread_ends(void *unused)
{
    (void)unused;
    if (inside > 0 || briefly_inside > 0 || (claimed && gettid() == getpid()))
        renew_exit_handler();
}

void claes_gate_watch_thread(void)
{
    if (!this_thread.watched)
        this_thread.watched = __cxa_thread_atexit_impl(thread_ends, NULL, &__dso_handle) == 0;
}

void claes_gate_begin_loading(void)
{
    pthread_mutex_lock(&loading);
    this_thread.loads = true;
}

void claes_gate_end_loading(void)
{
    this_thread.loads = false;
    pthread_mutex_unlock(&loading);
}

static bool lock_within(pthread_mutex_t *mutex, time_t seconds)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += seconds;
    return pthread_mutex_timedlock(mutex, &deadline) == 0;
}

static int is_the_loader(struct dl_phdr_info *library, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    return strstr(library->dlpi_name, "/libOpenCL.so") != NULL;
}

/* Both waits are bounded: before glibc 2.36, a lock's holder may in turn be waiting for fork(). */
static void before_fork(void)
{
    if (!claes_gate_open())
        return;
    /* A driver may fork while it loads. */
    if (!this_thread.loads) {
        this_thread.holds_off_loading = lock_within(&loading, slow_loader ? 0 : FORK_WAIT_SECONDS);
        slow_loader = !this_thread.holds_off_loading;
    }
    this_thread.holds_off_registering = lock_within(&registering, 1);
    /* The application may be using OpenCL itself. A child does not look: the dynamic linker's lock
     * may have been held when it was forked. */
    if (!is_a_child && dl_iterate_phdr(is_the_loader, NULL) != 0)
        claes_gate_claim();
}

static void after_fork(void)
{
    if (this_thread.holds_off_registering)
        pthread_mutex_unlock(&registering);
    if (this_thread.holds_off_loading)
        pthread_mutex_unlock(&loading);
    this_thread.holds_off_loading = this_thread.holds_off_registering = false;
}

static void in_child(void)
{
    after_fork();
    is_a_child = true;
    atomic_store(&inside, this_thread.inside);
    atomic_store(&briefly_inside, 0);
    if (atomic_load(&claimed))
        atomic_store(&shut_by, FORK);
}

__attribute__((constructor(200))) static void install(void)
{
    if (getauxval(AT_SECURE) != 0)
        atomic_store(&shut_by, PRIVILEGE);
    pthread_atfork(before_fork, after_fork, in_child);
}
