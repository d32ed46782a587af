/* The rates of each algorithm in each mode and direction: nominal at first, then from the cache or
 * a calibration in the background, and corrected by large calls. */
#ifndef CLAES_RATINGS_H
#define CLAES_RATINGS_H

#include "engine_core/device/device.h"
#include "engine_core/schedule/planner.h"
#include "engine_core/schedule/pool.h"
#include "engine_core/schedule/speedup.h"

/* Powers of two from 64 KiB. The first and last take all beyond them too. */
enum { CLAES_SIZE_CLASSES = 12 };

/* What is known of updates of one size. */
struct claes_size_class {
    struct claes_speedup speedup;
    /* Whether plans would use a device, on ordinary and on pinned memory; and for how many
     * threads and until when that holds. */
    atomic_bool wants_device[2];
    atomic_uint planned_threads;
    _Atomic double planned_until;
};

struct claes_rating {
    struct claes_ratings *ratings;
    const struct claes_algorithm *algorithm;
    const struct claes_mode *mode;
    struct claes_task task;
    atomic_bool measured;
    atomic_bool afresh;    /* The next task passes the cache over. */
    _Atomic double due_at; /* For a calibration. Never, once one was undisturbed. */
    double pause_seconds;  /* Before the next, after one that was disturbed or cut short. */
    struct claes_rates rates, calibrated;
    struct claes_error error;                               /* Of the last task. */
    struct claes_size_class classes[CLAES_SIZE_CLASSES][2]; /* By size, and whether in a row. */
};

struct claes_ratings {
    const struct claes_settings *settings;
    struct claes_device *device;
    struct claes_pool *pool;
    pthread_mutex_t lock;         /* For the ratings' rates and errors. */
    _Atomic uint64_t device_jobs; /* Of callers. One that runs during a calibration disturbs it. */
    struct claes_rating of[CLAES_ALGORITHMS][CLAES_MAX_MODES];
};

void claes_ratings_init(struct claes_ratings *ratings, const struct claes_settings *settings,
                        struct claes_device *device, struct claes_pool *pool);

/* The rates to plan with, for a call that has the device or not. */
struct claes_rates claes_rating_rates(struct claes_rating *rating, bool with_device);

/* Has the rates fetched or measured in the background, if that is due. The device must be starting
 * or ready for the algorithm. */
void claes_rating_request(struct claes_rating *rating);

/* The same, now, and waits. */
CLAES_CHECKED enum claes_status claes_rating_await(struct claes_rating *rating, bool afresh,
                                                   struct claes_error *err);

/* Takes `rates` as if a calibration had given them. */
void claes_rating_set(struct claes_rating *rating, const struct claes_rates *rates);

struct claes_size_class *claes_rating_class(struct claes_rating *rating,
                                            const struct claes_call *call);

/* Whether such a call would use a device, on pinned memory or not, if one were ready. Before rates
 * are measured, that is an ordinary discrete GPU. */
bool claes_rating_wants_device(struct claes_rating *rating, const struct claes_call *call,
                               bool pinned, double now);

/* See claes_plan_learn. */
void claes_rating_learn(struct claes_rating *rating, const struct claes_call *call, double seconds);

#endif
