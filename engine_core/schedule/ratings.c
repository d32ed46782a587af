#include "engine_core/schedule/ratings.h"

#include "engine_core/base/cache.h"
#include "engine_core/base/log.h"
#include "engine_core/modes/cipher.h"
#include "engine_core/schedule/calibrate.h"

#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>

static const double retry_seconds = 30;

static const struct claes_routine *routine_of(const struct claes_rating *rating)
{
    return rating->algorithm->routine(rating->ratings->settings->host);
}

static struct claes_cache_entry cache_entry(const struct claes_rating *rating,
                                            const struct claes_cl_context *context)
{
    const struct claes_settings *settings = rating->ratings->settings;
    char setup[96];
    snprintf(setup, sizeof setup, "%u rounds, %u threads, batch %zu, layout %zu",
             rating->algorithm->rounds, claes_pool_threads(rating->ratings->pool),
             settings->chunk_size, sizeof(struct claes_rates));
    const char *const facts[] = {claes_cl_identity(context),
                                 rating->algorithm->kernel_source[settings->kernel],
                                 routine_of(rating)->name,
                                 rating->mode->name,
                                 setup,
                                 NULL};
    struct claes_cache_entry entry = claes_cache_entry(settings->cache_dir, "rates", facts);
    entry.lifetime = 7 * 24 * 3600; /* Machines change in ways that the facts do not show. */
    return entry;
}

static bool read_stored(const struct claes_cache_entry *entry, struct claes_rates *rates)
{
    size_t bytes = 0;
    void *stored = claes_cache_read(entry, &bytes);
    bool found = stored != NULL && bytes == sizeof *rates;
    if (found)
        memcpy(rates, stored, sizeof *rates);
    OPENSSL_free(stored);
    return found;
}

static void log_rates(const struct claes_rating *rating, const struct claes_rates *rates,
                      const char *origin)
{
    const struct claes_cipher *cipher = claes_cipher_of(rating->algorithm, rating->mode);
    claes_log(rating->ratings->settings->log, CLAES_LOG_DEBUG,
              "%s%s rates (%s)%s, GB/s on one thread and all: cached %.1f (shared %.1f) %.1f, "
              "memory %.1f %.1f, "
              "staged %.1f %.1f; kernel %.1f; bus %.1f %.1f %.1f; latency %.0f %.0f us",
              cipher->name, rating->mode == claes_cipher_mode(cipher, true) ? "" : " decryption",
              origin, rates->disturbed ? ", disturbed by other work" : "", rates->host_cached / 1e9,
              rates->host_shared / 1e9, rates->host_cached_all / 1e9, rates->host_one / 1e9,
              rates->host_all / 1e9, rates->staged_one / 1e9, rates->staged_all / 1e9,
              rates->kernel / 1e9, rates->write / 1e9, rates->read / 1e9, rates->duplex / 1e9,
              rates->latency * 1e6, rates->direct_latency * 1e6);
}

static enum claes_status rate(struct claes_rating *rating, struct claes_lease *lease, bool afresh,
                              struct claes_error *err)
{
    struct claes_ratings *ratings = rating->ratings;
    struct claes_cache_entry entry = cache_entry(rating, lease->generation->context);
    struct claes_rates rates;
    bool stored = !afresh && read_stored(&entry, &rates);
    if (!stored) {
        uint64_t jobs = ratings->device_jobs;
        if (claes_calibrate(ratings->settings, rating->algorithm, rating->mode, ratings->pool,
                            lease, &rates, err) != CLAES_OK)
            return err->status;
        rates.disturbed |= ratings->device_jobs != jobs;
        if (!rates.disturbed)
            claes_cache_write(&entry, &rates, sizeof rates);
    }
    log_rates(rating, &rates, stored ? "stored" : "measured");
    claes_rating_set(rating, &rates);
    return CLAES_OK;
}

static void run_task(struct claes_task *task)
{
    struct claes_rating *rating = task->object;
    struct claes_ratings *ratings = rating->ratings;
    bool afresh = atomic_exchange(&rating->afresh, false);
    if (!afresh && rating->measured)
        return;

    struct claes_lease lease = {0};
    struct claes_error err = {.status = CLAES_OK};
    if (!claes_lease_acquire(&lease, ratings->device, rating->algorithm)) {
        err.status = claes_device_refusal(ratings->device, &err);
    } else if (rate(rating, &lease, afresh, &err) != CLAES_OK) {
        claes_generation_report(lease.generation, &err);
        if (claes_generation_sound(lease.generation)) /* If not, its rest is pause enough. */
            rating->due_at = claes_now() + retry_seconds;
    }
    struct claes_generation *generation = lease.generation;
    claes_lease_end(&lease);
    claes_generation_release(generation);
    pthread_mutex_lock(&ratings->lock);
    rating->error = err;
    pthread_mutex_unlock(&ratings->lock);
}

void claes_ratings_init(struct claes_ratings *ratings, const struct claes_settings *settings,
                        struct claes_device *device, struct claes_pool *pool)
{
    ratings->settings = settings;
    ratings->device = device;
    ratings->pool = pool;
    pthread_mutex_init(&ratings->lock, NULL);
    for (size_t i = 0; i < CLAES_ALGORITHMS; i++) {
        for (size_t mode = 0; claes_algorithms[i].modes[mode] != NULL; mode++) {
            struct claes_rating *rating = &ratings->of[i][mode];
            *rating = (struct claes_rating){.ratings = ratings,
                                            .algorithm = &claes_algorithms[i],
                                            .mode = claes_algorithms[i].modes[mode],
                                            .task = {.run = run_task, .object = rating}};
        }
    }
}

struct claes_rates claes_rating_rates(struct claes_rating *rating)
{
    struct claes_ratings *ratings = rating->ratings;
    if (!rating->measured)
        return claes_nominal_rates(routine_of(rating), claes_pool_threads(ratings->pool), true);
    pthread_mutex_lock(&ratings->lock);
    struct claes_rates rates = rating->rates;
    pthread_mutex_unlock(&ratings->lock);
    return rates;
}

void claes_rating_request(struct claes_rating *rating)
{
    if (!rating->measured && claes_now() >= rating->due_at)
        claes_device_submit(rating->ratings->device, &rating->task, false);
}

enum claes_status claes_rating_await(struct claes_rating *rating, bool afresh,
                                     struct claes_error *err)
{
    struct claes_ratings *ratings = rating->ratings;
    if (rating->measured && !afresh)
        return CLAES_OK;
    if (afresh)
        rating->afresh = true;
    claes_device_submit(ratings->device, &rating->task, true);

    pthread_mutex_lock(&ratings->lock);
    *err = rating->error;
    pthread_mutex_unlock(&ratings->lock);
    if (err->status == CLAES_OK && (!rating->measured || !claes_device_usable(ratings->device)))
        return claes_device_refusal(ratings->device, err);
    return err->status;
}

void claes_rating_set(struct claes_rating *rating, const struct claes_rates *rates)
{
    pthread_mutex_lock(&rating->ratings->lock);
    rating->rates = *rates;
    rating->measured = true;
    pthread_mutex_unlock(&rating->ratings->lock);
}
