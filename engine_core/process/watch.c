/* Ranges are registered for write-protection and never protected, so they raise no faults, only the
 * events for unmapping, dropping and moving pages. */
#include "engine_core/process/watch.h"

#include "engine_core/base/util.h"
#include "engine_core/process/pages.h"
#include "engine_core/process/private_child.h"
#include "engine_core/process/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { TEST_WATCH = CLAES_WATCHES };

static const double catch_up_seconds = 2e-3;

static struct {
    _Atomic uintptr_t begin, end;
    atomic_bool lost;
} watches[CLAES_WATCHES + 1];

atomic_uint claes_watch_losses;

static int events = -1;
static struct stat identity; /* Of `events`, which the program may close and reuse. */
static pthread_t watcher;
static uint8_t *own_page; /* Registered, to ask about and to send the watcher an event. */
static atomic_bool reading, stopping, blind;

static bool still_ours(void)
{
    struct stat now;
    return fstat(events, &now) == 0 && now.st_ino == identity.st_ino &&
           now.st_dev == identity.st_dev;
}

static void announce_loss(void)
{
    claes_watch_losses++;
    claes_wake(&claes_watch_losses, 1);
}

static void lose(uint64_t begin, uint64_t end)
{
    bool any = false;
    for (size_t i = 0; i < CLAES_COUNT_OF(watches); i++) {
        if (watches[i].end > begin && watches[i].begin < end)
            any |= !atomic_exchange(&watches[i].lost, true);
    }
    if (any)
        announce_loss();
}

void claes_watch_lose_incomplete(uintptr_t begin, uintptr_t end)
{
    for (size_t i = 0; i < CLAES_WATCHES; i++) {
        struct claes_pages pages = {watches[i].begin, watches[i].end};
        if ((pages.end <= begin || end <= pages.begin) && !watches[i].lost &&
            !claes_pages_resident(pages) && !atomic_exchange(&watches[i].lost, true))
            announce_loss();
    }
}

static bool enrol(uintptr_t begin, uintptr_t end)
{
    struct uffdio_register request = {.range = {begin, end - begin},
                                      .mode = UFFDIO_REGISTER_MODE_WP};
    return ioctl(events, UFFDIO_REGISTER, &request) == 0;
}

static void withdraw(uintptr_t begin, uintptr_t end)
{
    (void)ioctl(events, UFFDIO_UNREGISTER, &(struct uffdio_range){begin, end - begin});
}

/* UFFDIO_CONTINUE does nothing to anonymous memory. It gives EINVAL for a range within one
 * registered mapping and ENOENT for any other, so a range that spans several is asked in parts.
 * Gives EINVAL if all of them are registered. */
static int ask_registration(uintptr_t begin, uintptr_t end)
{
    size_t page = claes_page_bytes();
    for (size_t bytes = end - begin; begin < end;) {
        struct uffdio_continue request = {.range = {begin, bytes}};
        int answer = ioctl(events, UFFDIO_CONTINUE, &request) == 0 ? 0 : errno;
        if (answer == EINVAL) {
            begin += bytes;
            bytes = end - begin;
        } else if (answer == ENOENT && bytes > page) {
            bytes = bytes / page / 2 * page;
        } else {
            return answer;
        }
    }
    return EINVAL;
}

bool claes_watch_confirm(size_t index, uintptr_t begin, uintptr_t end)
{
    int answer = ask_registration(begin, end);
    /* Registering again changes nothing, and is refused if the range is now another's. */
    if (answer == EINVAL && enrol(begin, end))
        return true;
    /* EAGAIN is for an event under way, anywhere. */
    if (answer != EAGAIN && !atomic_exchange(&watches[index].lost, true))
        announce_loss();
    return false;
}

/* The thread that an event holds goes on as soon as it is read, hence `reading`. Gives false for
 * the event that ends the watcher. */
static bool read_event(void)
{
    struct uffd_msg message;
    bool last = false;
    reading = true;
    if (read(events, &message, sizeof message) == sizeof message) {
        if (message.event == UFFD_EVENT_REMAP) {
            lose(message.arg.remap.from, message.arg.remap.from + message.arg.remap.len);
        } else {
            lose(message.arg.remove.start, message.arg.remove.end);
            last = stopping && message.arg.remove.start == (uintptr_t)own_page;
        }
    }
    reading = false;
    return !last;
}

static void *watch(void *unused)
{
    (void)claes_adopt_thread("claes-watcher");
    do {
        (void)poll(&(struct pollfd){.fd = events, .events = POLLIN}, 1, 1000);
        if (!still_ours()) {
            blind = true;
            lose(0, UINT64_MAX);
            return unused;
        }
    } while (read_event());
    /* Here, since a thread that ends frees memory. */
    withdraw((uintptr_t)own_page, (uintptr_t)own_page + claes_page_bytes());
    close(events);
    return unused;
}

/* A mapping, as /proc/self/maps lists it. */
struct area {
    uintptr_t begin, end;
    bool ordinary; /* Private, anonymous and writable. */
};

static bool next_area(FILE *maps, struct area *area)
{
    char line[128];
    if (fgets(line, sizeof line, maps) == NULL)
        return false;
    char *rest;
    area->begin = (uintptr_t)strtoull(line, &rest, 16);
    area->end = (uintptr_t)strtoull(rest + 1, &rest, 16);
    area->ordinary = strncmp(rest, " rw-p 00000000 00:00 0 ", 23) == 0;
    while (strchr(line, '\n') == NULL && fgets(line, sizeof line, maps) != NULL)
        continue;
    return true;
}

/* Whole mappings are registered. A part would split its mapping, which mremap() then refuses. */
static const char *enrol_around(size_t index, uintptr_t begin, uintptr_t end)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (maps == NULL)
        return "/proc/self/maps cannot be read";
    uintptr_t first = begin;
    uintptr_t covered = begin;
    for (struct area area; covered < end && next_area(maps, &area);) {
        if (area.end <= covered)
            continue;
        if (area.begin > covered || !area.ordinary)
            break;
        first = area.begin < first ? area.begin : first;
        covered = area.end;
    }
    fclose(maps);
    if (covered < end)
        return "a buffer is not private anonymous memory";
    /* Afterwards nothing would show that another watch there had lapsed. */
    for (size_t i = 0; i < CLAES_WATCHES; i++) {
        if (i != index && watches[i].end > first && watches[i].begin < covered &&
            !watches[i].lost && !claes_watch_confirm(i, watches[i].begin, watches[i].end))
            lose(watches[i].begin, watches[i].end);
    }
    if (!enrol(first, covered))
        return errno == EBUSY ? "the program watches a buffer with a userfaultfd of its own"
                              : "userfaultfd refuses a buffer";
    return NULL;
}

void claes_watch_narrow(size_t index, uintptr_t begin, uintptr_t end)
{
    watches[index].end = end;
    watches[index].begin = begin;
}

const char *claes_watch_set(size_t index, uintptr_t begin, uintptr_t end)
{
    if (blind || !still_ours())
        return "the program has closed claes's userfaultfd";
    claes_watch_narrow(index, begin, end);
    watches[index].lost = false;
    return enrol_around(index, begin, end);
}

/* An unmapped address can be used again before its event is even queued. But the kernel counts such
 * changes from before the pages go until their events are read, and refuses this call meanwhile. */
bool claes_watch_catch_up(void)
{
    if (blind || !still_ours())
        return false;
    struct uffdio_writeprotect nothing = {.range = {(uintptr_t)own_page, claes_page_bytes()}};
    double start = claes_now();
    bool counted = false;
    while (!(counted = counted || ioctl(events, UFFDIO_WRITEPROTECT, &nothing) == 0) || reading) {
        if (claes_now() - start > catch_up_seconds)
            return false;
        claes_back_off(start);
    }
    return true;
}

bool claes_watch_intact(size_t index)
{
    return !watches[index].lost;
}

static void await_noting(void)
{
    for (double start = claes_now(); reading;)
        claes_back_off(start);
}

/* Whether the test watch over the middle of three pages is intact until `change`, and not after. */
static bool sees(int change)
{
    size_t page = claes_page_bytes();
    uint8_t *pages = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return false;
    uint8_t *middle = pages + page;
    bool seen = mprotect(middle, page, PROT_READ | PROT_WRITE) == 0 &&
                claes_watch_set(TEST_WATCH, (uintptr_t)middle, (uintptr_t)middle + page) == NULL &&
                claes_watch_intact(TEST_WATCH);
    if (change == UFFD_EVENT_REMOVE)
        claes_drop_pages(middle, page);
    else
        (void)mmap(middle, page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    await_noting();
    seen = seen && !claes_watch_intact(TEST_WATCH);
    /* A new mapping is not registered, and one that has only lost its pages is. */
    seen = seen && ask_registration((uintptr_t)middle, (uintptr_t)middle + page) ==
                       (change == UFFD_EVENT_REMOVE ? EINVAL : ENOENT);
    munmap(pages, 3 * page);
    await_noting(); /* The next test is likely to get the same address. */
    claes_watch_narrow(TEST_WATCH, 0, 0);
    return seen;
}

/* Older kernels may move pinned pages after fork(), with no event. */
static bool kernel_is_recent(void)
{
    struct utsname system;
    char *minor;
    if (uname(&system) != 0)
        return false;
    long major = strtol(system.release, &minor, 10);
    return major > 5 || (major == 5 && strtol(minor + 1, NULL, 10) >= 19);
}

static int new_userfaultfd(void)
{
    return (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
}

static void try_userfaultfd(void)
{
    (void)new_userfaultfd();
}

/* A death is logged by the kernel, and filters stay, so one is enough. */
static bool filter_may_kill(void)
{
    static bool fatal;
    fatal = fatal || (prctl(PR_GET_SECCOMP) > 0 && !claes_child_survives(try_userfaultfd));
    return fatal;
}

static const char *open_events(void)
{
    struct uffdio_api api = {.api = UFFD_API,
                             .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
                                         UFFD_FEATURE_EVENT_REMAP};
    size_t page = claes_page_bytes();
    if (claes_sandboxed())
        return "the process is in a sandbox";
    if (!kernel_is_recent())
        return "the kernel is older than Linux 5.19";
    if (filter_may_kill())
        return "userfaultfd is refused, as the seccomp filter may kill for it";
    events = new_userfaultfd();
    if (events < 0)
        return "userfaultfd is refused, as container runtimes do by default";
    /* Its protection keeps it apart from the program's mappings. */
    if (own_page == NULL) {
        void *mapped = mmap(NULL, page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        own_page = mapped != MAP_FAILED ? mapped : NULL;
    }
    if (own_page == NULL || ioctl(events, UFFDIO_API, &api) != 0 || fstat(events, &identity) != 0 ||
        !enrol((uintptr_t)own_page, (uintptr_t)own_page + page))
        return "this kernel's userfaultfd cannot watch ordinary memory";
    return NULL;
}

const char *claes_watch_start(void)
{
    reading = stopping = blind = false;
    const char *why = open_events();
    if (why == NULL && !claes_start_thread(&watcher, watch, NULL))
        why = "no thread can be made to watch memory";
    if (why != NULL) {
        if (events >= 0)
            close(events);
        events = -1;
    } else if (!sees(UFFD_EVENT_REMOVE) || !sees(UFFD_EVENT_UNMAP)) {
        why = "userfaultfd failed its self-test";
        claes_watch_stop();
    }
    return why;
}

/* Closing is not enough: a child of a raw clone() may share the descriptor, and munmap() would then
 * wait for a reader for ever. Registering first leaves out what the program watches itself. */
static void withdraw_all(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (maps == NULL)
        return;
    for (struct area area; next_area(maps, &area);) {
        if (area.ordinary && enrol(area.begin, area.end))
            withdraw(area.begin, area.end);
    }
    fclose(maps);
}

void claes_watch_stop(void)
{
    if (!blind && still_ours()) {
        withdraw_all();
        (void)!claes_watch_catch_up();
        stopping = true;
        claes_drop_pages(own_page, claes_page_bytes());
    }
    pthread_join(watcher, NULL);
    events = -1;
}

void claes_watch_forget(void)
{
    if (events >= 0 && still_ours())
        close(events);
    events = -1;
    for (size_t i = 0; i < CLAES_WATCHES; i++)
        claes_watch_narrow(i, 0, 0);
}
