#include "engine_core/device/kept.h"

#include "engine_core/base/util.h"
#include "engine_core/device/opencl/pin.h"
#include "engine_core/device/opencl/preflight.h"
#include "engine_core/device/witness.h"
#include "engine_core/process/limits.h"
#include "engine_core/process/threads.h"
#include "engine_core/process/watch.h"

#include <math.h>
#include <string.h>
#include <sys/mman.h>

static const double idle_seconds = 5;

/* Pinning costs about as much as the host takes for the range, and each use saves a part of that.
 */
enum { USES_TO_PAY = 8 };

/* From this many failures on, the keeper rests after each, for twice as long each time. */
enum { FAILURES_TO_REST = 6 };
static const double first_rest_seconds = 0.05;
static const double longest_rest_seconds = 60;

/* In this order: from CHANGING on there may be a pin, and from WATCHED to PINNED a watch. */
enum state { UNUSED, SEEN, WATCHED, CHANGING, PINNED, STUCK };

struct claes_kept {
    enum state state;
    struct claes_pages pages;
    struct claes_keeper *keeper; /* NULL once that has left. */
    const struct claes_cl_context *context;
    struct claes_pin *pin;
    struct claes_witness witness;
    bool again; /* The next pin replaces one that was in doubt, over all of its range. */
    unsigned holders;
    uint64_t uses;     /* Of this pin. */
    uint64_t all_uses; /* Also of those that it replaces after page faults. */
    double used_at;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct claes_kept table[CLAES_WATCHES]; /* Each has the watch of its index. */
static struct claes_kept *const table_end = table + CLAES_WATCHES;

/* The sweeper releases pins, which the watcher must not. The two threads live together. */
static pthread_t sweeper;
static bool sweeping, joinable;
static double sweep_until;

static bool overlap(struct claes_pages a, struct claes_pages b)
{
    return a.begin < b.end && b.begin < a.end;
}

static size_t watch_of(const struct claes_kept *kept)
{
    return (size_t)(kept - table);
}

static bool is_watched(const struct claes_kept *kept)
{
    return kept->state >= WATCHED && kept->state <= PINNED;
}

static bool any_watched(void)
{
    const struct claes_kept *kept = table;
    while (kept < table_end && !is_watched(kept))
        kept++;
    return kept < table_end;
}

static void note_failure(struct claes_keeper *keeper, const char *why)
{
    keeper->why_not = why;
    if (++keeper->failures < FAILURES_TO_REST)
        return;
    double rest =
        ldexp(first_rest_seconds, (int)claes_min(keeper->failures - FAILURES_TO_REST, 20));
    keeper->try_again_at = claes_now() + fmin(rest, longest_rest_seconds);
}

/* For a range that nobody holds. The lock is let go meanwhile. `why_not` counts against the keeper,
 * unless it is NULL or the pin has paid. */
static void release(struct claes_kept *kept, const char *why_not)
{
    bool released = true;
    if (why_not != NULL && kept->keeper != NULL && kept->uses < USES_TO_PAY)
        note_failure(kept->keeper, why_not);
    if (kept->state == PINNED) {
        kept->state = CHANGING;
        pthread_mutex_unlock(&lock);
        released = claes_pin_free(kept->pin);
        pthread_mutex_lock(&lock);
    }
    claes_watch_narrow(watch_of(kept), 0, 0);
    *kept = (struct claes_kept){.state = released ? UNUSED : STUCK, .pages = kept->pages};
    pthread_cond_broadcast(&changed);
}

static bool can_release(const struct claes_kept *kept)
{
    return (kept->state == WATCHED || kept->state == PINNED) && kept->holders == 0;
}

static void release_lost(struct claes_kept *kept)
{
    /* Staging is so slow that a forced call's pin pays at once. */
    bool paid = kept->uses > 0 && kept->keeper != NULL &&
                kept->keeper->settings->route == CLAES_ROUTE_DEVICE;
    release(kept, paid ? NULL : "the program's buffers do not come back with the same pages");
}

static void *sweep(void *unused)
{
    (void)claes_adopt_thread("claes-pins");
    pthread_mutex_lock(&lock);
    for (;;) {
        unsigned losses = claes_watch_losses;
        double now = claes_now();
        for (struct claes_kept *kept = table; kept < table_end; kept++) {
            if (can_release(kept) && !claes_watch_intact(watch_of(kept)))
                release_lost(kept);
            else if (can_release(kept) && now - kept->used_at > idle_seconds)
                release(kept, NULL);
        }
        if (now >= sweep_until && !any_watched())
            break;
        pthread_mutex_unlock(&lock);
        claes_sleep_on(&claes_watch_losses, losses, 0.5);
        pthread_mutex_lock(&lock);
    }
    claes_watch_stop();
    sweeping = false;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return unused;
}

static void wake_sweeper(void)
{
    claes_watch_losses++;
    claes_wake(&claes_watch_losses, 1);
}

static void join_sweeper(void)
{
    if (joinable && !sweeping) {
        pthread_join(sweeper, NULL);
        joinable = false;
    }
}

/* Gives NULL, or why nothing can be watched. */
static const char *start_threads(void)
{
    sweep_until = claes_now() + 1;
    if (sweeping)
        return NULL;
    join_sweeper();
    const char *why = claes_watch_start();
    if (why != NULL)
        return why;
    sweeping = joinable = claes_start_thread(&sweeper, sweep, NULL);
    if (sweeping)
        return NULL;
    claes_watch_stop();
    return "no thread can be made to release pins";
}

const char *claes_kept_refusal(const struct claes_settings *settings,
                               const struct claes_device_info *info)
{
    if (settings->pin == CLAES_PIN_NEVER || settings->pin_limit == 0)
        return settings->pin == CLAES_PIN_NEVER ? "pin = never" : "pin_limit = 0";
    if (info == NULL && claes_sandboxed())
        return "the process is in a sandbox";
    if (settings->pin == CLAES_PIN_ALWAYS)
        return NULL;
    /* A driver that resolves addresses at each transfer, as one for shared memory may, would follow
     * a timed-out download into the pages that have replaced its own. */
    bool known = info != NULL
                     ? info->nvidia && !info->shares_memory
                     : settings->device.kind != CLAES_DEVICE_CPU && claes_may_have_nvidia();
#ifndef __x86_64__
    known = false;
#endif
    return known ? NULL : "pin = auto keeps pins only on NVIDIA's discrete GPUs, on x86-64";
}

const char *claes_kept_test(const struct claes_settings *settings,
                            const struct claes_device_info *info)
{
    const char *why = claes_kept_refusal(settings, info);
    if (why != NULL)
        return why;
    pthread_mutex_lock(&lock);
    why = start_threads();
    pthread_mutex_unlock(&lock);
    return why;
}

static size_t limit_of(struct claes_keeper *keeper)
{
    size_t limit = keeper->settings->pin_limit;
    if (keeper->limit == 0)
        keeper->limit = limit != CLAES_SIZE_AUTO
                            ? limit
                            : (size_t)fmin((double)claes_usable_memory() / 8,
                                           fmin(4096.0 * CLAES_MIB, (double)(SIZE_MAX / 4)));
    return keeper->limit;
}

static bool is_better(const struct claes_kept *kept, const struct claes_kept *than)
{
    return kept->state != than->state
               ? kept->state > than->state
               : claes_pages_bytes(kept->pages) > claes_pages_bytes(than->pages);
}

/* The keeper's furthest advanced range that can serve `pages`, and of those the largest. */
static struct claes_kept *find(const struct claes_keeper *keeper, struct claes_pages pages)
{
    struct claes_kept *best = NULL;
    for (struct claes_kept *kept = table; kept < table_end; kept++) {
        if (kept->keeper == keeper && (best == NULL || is_better(kept, best)) &&
            (kept->state == SEEN ? overlap(kept->pages, pages)
                                 : claes_pages_contain(kept->pages, pages)))
            best = kept;
    }
    return best;
}

static void remember(struct claes_keeper *keeper, struct claes_pages pages, double now)
{
    struct claes_kept *oldest = NULL;
    for (struct claes_kept *kept = table; kept < table_end; kept++) {
        if (kept->state <= SEEN && (oldest == NULL || kept->used_at < oldest->used_at))
            oldest = kept;
    }
    if (oldest != NULL)
        *oldest = (struct claes_kept){SEEN, pages, keeper, .used_at = now};
}

/* With the keeper's ranges that overlap them, so that updates which move about in a buffer come to
 * share one pin. Half of the limit is left for their other buffer. */
static struct claes_pages widened(struct claes_keeper *keeper, struct claes_pages pages)
{
    struct claes_pages wide = pages;
    for (const struct claes_kept *kept = table; kept < table_end; kept++) {
        if (kept->keeper == keeper && is_watched(kept) && overlap(kept->pages, pages) &&
            claes_watch_intact(watch_of(kept))) {
            wide.begin = kept->pages.begin < wide.begin ? kept->pages.begin : wide.begin;
            wide.end = kept->pages.end > wide.end ? kept->pages.end : wide.end;
        }
    }
    return claes_pages_bytes(wide) <= limit_of(keeper) / 2 ? wide : pages;
}

static void begin_watch(struct claes_kept *kept, struct claes_pages pages)
{
    struct claes_keeper *keeper = kept->keeper;
    pages = widened(keeper, pages);
    const char *why = pages.end - pages.begin > limit_of(keeper)
                          ? "a buffer is larger than pin_limit"
                          : start_threads();
    if (why == NULL)
        why = claes_watch_set(watch_of(kept), pages.begin, pages.end);
    kept->pages = pages;
    kept->state = WATCHED;
    if (why != NULL)
        release(kept, why);
}

static enum claes_reach advance(struct claes_keeper *keeper, const struct claes_cl_context *context,
                                struct claes_pages pages, struct claes_kept **found)
{
    double now = claes_now();
    bool resting = now < keeper->try_again_at;
    struct claes_kept *kept = find(keeper, pages);
    if (kept != NULL && is_watched(kept)) {
        if (!claes_watch_catch_up())
            return CLAES_ORDINARY;
        if (!claes_watch_intact(watch_of(kept)))
            kept = NULL; /* The sweeper releases it. */
        else if (!claes_watch_confirm(watch_of(kept), pages.begin, pages.end))
            return CLAES_ORDINARY;
    }
    if (kept == NULL) {
        remember(keeper, pages, now);
        return CLAES_ORDINARY;
    }
    *found = kept;
    if (kept->state == PINNED && kept->context == context) {
        kept->used_at = now;
        kept->all_uses++;
        if (++kept->uses == USES_TO_PAY) {
            keeper->failures = 0;
            keeper->try_again_at = 0;
        }
        return CLAES_PINNED;
    }
    if (resting || kept->state > WATCHED)
        return CLAES_ORDINARY;
    kept->used_at = now;
    if (kept->state == WATCHED)
        return CLAES_PINNABLE;
    begin_watch(kept, pages);
    return CLAES_ORDINARY;
}

/* Takes a range that only the caller holds back to being watched. The lock is let go meanwhile. */
static bool unpin(struct claes_kept *kept)
{
    kept->state = CHANGING;
    pthread_mutex_unlock(&lock);
    bool released = claes_pin_free(kept->pin);
    pthread_mutex_lock(&lock);
    kept->state = released ? WATCHED : STUCK;
    kept->again = true;
    kept->context = NULL;
    pthread_cond_broadcast(&changed);
    return released;
}

/* What is left of a pin that the caller holds, once its witness is heard. The lock is let go
 * meanwhile. */
static enum claes_reach examine(struct claes_kept *kept, struct claes_pages *pages)
{
    struct claes_keeper *keeper = kept->keeper;
    struct claes_witness witness = kept->witness;
    pthread_mutex_unlock(&lock);
    struct claes_verdict verdict =
        claes_witness_ask(&witness, *pages, keeper->settings->route == CLAES_ROUTE_DEVICE);
    pthread_mutex_lock(&lock);
    if (verdict.pin_again && kept->holders == 1)
        return unpin(kept) ? CLAES_PINNABLE : CLAES_ORDINARY;
    if (claes_pages_bytes(verdict.sound) == 0) {
        keeper->why_not = "the program takes page faults, and a buffer is not in huge pages";
        return CLAES_ORDINARY;
    }
    *pages = verdict.sound;
    return CLAES_PINNED;
}

enum claes_reach claes_kept_hold(struct claes_keeper *keeper,
                                 const struct claes_cl_context *context, struct claes_pages *pages,
                                 struct claes_kept **kept)
{
    struct claes_kept *found = NULL;
    pthread_mutex_lock(&lock);
    enum claes_reach reach = advance(keeper, context, *pages, &found);
    if (reach != CLAES_ORDINARY)
        found->holders++;
    if (reach == CLAES_PINNED && (reach = examine(found, pages)) == CLAES_ORDINARY)
        found->holders--;
    *kept = reach != CLAES_ORDINARY ? found : NULL;
    pthread_mutex_unlock(&lock);
    return reach;
}

/* Releases what overlaps `pages`, and then the least used pins until they fit. The lock is let go
 * meanwhile. Gives NULL, or why there is no room. */
static const char *make_room(const struct claes_kept *wanted, struct claes_pages pages)
{
    /* However many parts give way to the whole, that is one failure. */
    const char *why_replaced = "the program's updates cover a different range each time";
    for (;;) {
        struct claes_kept *in_the_way = NULL;
        struct claes_kept *least_used = NULL;
        size_t pinned = pages.end - pages.begin;
        for (struct claes_kept *kept = table; kept < table_end; kept++) {
            if (kept == wanted || kept->state < CHANGING)
                continue;
            pinned += kept->pages.end - kept->pages.begin;
            if (overlap(kept->pages, pages))
                in_the_way = kept;
            if (can_release(kept) &&
                (least_used == NULL || kept->all_uses < least_used->all_uses ||
                 (kept->all_uses == least_used->all_uses && kept->used_at < least_used->used_at)))
                least_used = kept;
        }
        if (in_the_way != NULL) {
            if (!can_release(in_the_way))
                return "a buffer overlaps one that is pinned";
            if (!claes_watch_intact(watch_of(in_the_way))) {
                release_lost(in_the_way);
            } else if (in_the_way->keeper == wanted->keeper) {
                release(in_the_way, why_replaced);
                why_replaced = NULL;
            } else {
                return "another instance of the provider has pinned a buffer";
            }
        } else if (pinned <= wanted->keeper->limit) {
            return NULL;
        } else if (least_used != NULL) {
            release(least_used, "the program's buffers exceed pin_limit");
        } else {
            return "the program's buffers exceed pin_limit";
        }
    }
}

static enum claes_status pin(struct claes_kept *kept, struct claes_cl_context *context,
                             struct claes_pages pages, struct claes_error *err)
{
    if (kept->state != WATCHED || kept->holders > 1)
        return claes_fail(err, CLAES_E_SHORTAGE, "no pin, as another update is using the buffer");
    size_t most = claes_cl_info(context)->max_allocation_bytes;
    if (kept->again || claes_pages_bytes(kept->pages) <= claes_min(most, kept->keeper->limit / 2))
        pages = kept->pages;
    size_t bytes = claes_pages_bytes(pages);
    kept->again = false;
    kept->state = CHANGING;
    kept->pages = pages;
    kept->context = context;
    claes_watch_narrow(watch_of(kept), pages.begin, pages.end);

    const char *why =
        bytes > most ? "a buffer is larger than the driver pins" : make_room(kept, pages);
    enum claes_status status = CLAES_OK;
    if (why != NULL) {
        status = claes_fail(err, CLAES_E_SHORTAGE, "no pin, as %s", why);
    } else {
        why = "the driver has refused a pin";
        pthread_mutex_unlock(&lock);
        claes_witness_begin(&kept->witness, pages, true);
        status = claes_pin_new(context, (void *)pages.begin, bytes, // NOLINT(*-int-to-ptr)
                               CLAES_PIN_BY_DRIVER_THREAD, &kept->pin, err);
        claes_witness_end(&kept->witness);
        pthread_mutex_lock(&lock);
    }
    if (status == CLAES_OK) {
        kept->state = PINNED;
        kept->uses = 1;
        kept->all_uses++;
    } else {
        /* A call that has timed out may yet make its pin. */
        kept->state = claes_cl_hung(context) ? STUCK : WATCHED;
        kept->context = NULL;
        note_failure(kept->keeper, why);
    }
    pthread_cond_broadcast(&changed);
    return status;
}

enum claes_status claes_kept_pin(struct claes_kept *kept, struct claes_cl_context *context,
                                 struct claes_pages pages, struct claes_error *err)
{
    pthread_mutex_lock(&lock);
    enum claes_status status = pin(kept, context, pages, err);
    pthread_mutex_unlock(&lock);
    return status;
}

void claes_kept_drop(struct claes_kept *kept, struct claes_pages sound)
{
    if (kept == NULL)
        return;
    pthread_mutex_lock(&lock);
    claes_witness_renew(&kept->witness, sound);
    kept->holders--;
    kept->used_at = claes_now();
    if (!claes_watch_intact(watch_of(kept)))
        wake_sweeper();
    pthread_mutex_unlock(&lock);
}

void claes_kept_prolong(const struct claes_keeper *keeper, struct claes_pages pages)
{
    pthread_mutex_lock(&lock);
    struct claes_kept *kept = find(keeper, pages);
    if (kept != NULL)
        kept->used_at = claes_now();
    pthread_mutex_unlock(&lock);
}

void claes_kept_unpin_all(const struct claes_cl_context *context)
{
    pthread_mutex_lock(&lock);
    for (struct claes_kept *kept = table; kept < table_end; kept++) {
        while (kept->context == context && kept->state == CHANGING)
            pthread_cond_wait(&changed, &lock);
        if (kept->context == context)
            release(kept, NULL);
    }
    pthread_mutex_unlock(&lock);
}

void claes_kept_leave(const struct claes_keeper *keeper)
{
    pthread_mutex_lock(&lock);
    for (struct claes_kept *kept = table; kept < table_end; kept++) {
        if (kept->keeper == keeper && kept->state <= WATCHED)
            release(kept, NULL);
        if (kept->keeper == keeper)
            kept->keeper = NULL;
    }
    while (sweeping && !any_watched()) {
        sweep_until = 0;
        wake_sweeper();
        pthread_cond_wait(&changed, &lock);
    }
    join_sweeper();
    pthread_mutex_unlock(&lock);
}

static bool under_a_pin(const uint8_t *base, size_t bytes)
{
    struct claes_pages pages = {(uintptr_t)base, (uintptr_t)base + bytes};
    bool under = false;
    pthread_mutex_lock(&lock);
    for (const struct claes_kept *kept = table; kept < table_end && !under; kept++)
        under = kept->state >= CHANGING && overlap(kept->pages, pages);
    pthread_mutex_unlock(&lock);
    return under;
}

uint8_t *claes_map(size_t bytes)
{
    /* Mappings that will not do are held meanwhile, each with the address of the one before. */
    uint8_t *passed_over = NULL;
    uint8_t *base;
    while ((base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) !=
               MAP_FAILED &&
           under_a_pin(base, bytes)) {
        memcpy(base, &passed_over, sizeof passed_over);
        passed_over = base;
    }
    for (uint8_t *next; passed_over != NULL; passed_over = next) {
        memcpy(&next, passed_over, sizeof next);
        munmap(passed_over, bytes);
    }
    if (base == MAP_FAILED)
        return NULL;
    (void)madvise(base, bytes, MADV_HUGEPAGE);
    return base;
}

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void in_parent(void)
{
    pthread_mutex_unlock(&lock);
}

static void in_child(void)
{
    for (struct claes_kept *kept = table; kept < table_end; kept++) {
        if (kept->state == PINNED)
            claes_pin_forget(kept->pin);
        if (kept->state != UNUSED)
            *kept = (struct claes_kept){.state = UNUSED};
    }
    if (sweeping)
        claes_watch_forget();
    sweeping = joinable = false;
    changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    pthread_mutex_unlock(&lock);
}

/* Before the gate's, so that fork() takes this lock only after it has waited for the loader. */
__attribute__((constructor(150))) static void install(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}
