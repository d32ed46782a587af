/* The rates of each algorithm in each mode and direction: nominal at first, then from the cache or
 * a calibration in the background. */
#ifndef CLAES_RATINGS_H
#define CLAES_RATINGS_H

#include "engine_core/device/device.h"
#include "engine_core/schedule/pool.h"
#include "engine_core/schedule/route.h"

struct claes_rating {
    struct claes_ratings *ratings;
    const struct claes_algorithm *algorithm;
    const struct claes_mode *mode;
    struct claes_task task;
    atomic_bool measured;
    atomic_bool afresh;    /* The next task passes the cache over. */
    _Atomic double due_at; /* For a calibration, after one that failed. */
    struct claes_rates rates;
    struct claes_error error; /* Of the last task. */
    struct claes_trials trials;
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

/* Until they are measured, they are the host routine's nominal ones and an ordinary GPU's. */
struct claes_rates claes_rating_rates(struct claes_rating *rating);

/* Has the rates fetched or measured in the background, if that is due. The device must be starting
 * or ready for the algorithm. */
void claes_rating_request(struct claes_rating *rating);

/* The same, now, and waits. */
CLAES_CHECKED enum claes_status claes_rating_await(struct claes_rating *rating, bool afresh,
                                                   struct claes_error *err);

/* Takes `rates` as if a calibration had given them. */
void claes_rating_set(struct claes_rating *rating, const struct claes_rates *rates);

#endif
