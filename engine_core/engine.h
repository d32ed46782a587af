/* An engine is the state of one provider instance: settings, pool, device and counters. All of
 * these calls are thread-safe, but for claes_engine_free. */
#ifndef CLAES_ENGINE_H
#define CLAES_ENGINE_H

#include "engine_core/device/memory.h"
#include "engine_core/device/opencl/device_list.h"
#include "engine_core/device/probe.h"
#include "engine_core/modes/cipher.h"
#include "engine_core/schedule/planner.h"
#include "engine_core/settings.h"

struct claes_engine;

struct claes_counters {
    uint64_t device_bytes;
    uint64_t host_bytes;
    uint64_t device_errors;
    uint64_t direct_bytes; /* The part of device_bytes that moved by DMA on the caller's pages. */
};

/* Self-tests the host routines. Starts no thread and loads no driver. */
CLAES_CHECKED enum claes_status claes_engine_new(const struct claes_settings *settings,
                                                 struct claes_engine **engine,
                                                 struct claes_error *err);

/* Takes NULL. Every stream must have been cleared. */
void claes_engine_free(struct claes_engine *engine);

/* For streams. */
struct claes_scheduler *claes_engine_scheduler(struct claes_engine *engine);

const struct claes_settings *claes_engine_settings(const struct claes_engine *engine);
const struct claes_routine *claes_engine_routine(const struct claes_engine *engine,
                                                 const struct claes_algorithm *algorithm);
struct claes_counters claes_engine_counters(const struct claes_engine *engine);

/* Empty until a device runs. Valid as long as the engine. */
const char *claes_engine_device_name(const struct claes_engine *engine);

/* NULL if the running device keeps pins on the program's own buffers, and otherwise why not. */
const char *claes_engine_why_no_pins(struct claes_engine *engine);

/* The last reason for which an update's buffer was not pinned, or NULL. A constant text. */
const char *claes_engine_why_not_pinned(const struct claes_engine *engine);

/* The bytes that the engine's slots hold, pinned on the host and on the device. */
struct claes_footprint {
    size_t pinned;
    size_t device;
};
struct claes_footprint claes_engine_footprint(struct claes_engine *engine);

bool claes_engine_device_hung(const struct claes_engine *engine);

/* The `threads` setting, with auto resolved. */
unsigned claes_engine_threads(struct claes_engine *engine);

/* How far to take the device for a cipher. Each level includes the first. */
enum claes_readiness {
    CLAES_TESTED,      /* Started, with the kernels built and their self-test passed. */
    CLAES_RATED,       /* With rates: those in the cache, or else measured now. */
    CLAES_RATED_AFRESH /* With rates measured now. Undisturbed ones are stored. */
};

/* Does now, and waits for, what updates would bring about in their own time. Gives
 * CLAES_E_NO_DEVICE under `route = host` and `device = none`, and where nothing matches. */
CLAES_CHECKED enum claes_status claes_engine_prepare(struct claes_engine *engine,
                                                     const struct claes_cipher *cipher,
                                                     bool encrypt, enum claes_readiness readiness,
                                                     struct claes_error *err);

/* Waits until background work that has been asked for is over: start-up, calibration, and the
 * pinning that follows an update on claes.h memory that the device could share. */
void claes_engine_settle(struct claes_engine *engine);

/* The rates that plans for `cipher` use now: measured once it is CLAES_RATED, nominal before. */
struct claes_rates claes_engine_rates(struct claes_engine *engine,
                                      const struct claes_cipher *cipher, bool encrypt);

/* Makes plans use these rates, as if a calibration had given them. */
void claes_engine_assume_rates(struct claes_engine *engine, const struct claes_cipher *cipher,
                               bool encrypt, const struct claes_rates *rates);

/* The plan that an update of `bytes` would get now, as one of a row with no other caller. */
struct claes_plan claes_engine_plan(struct claes_engine *engine, const struct claes_cipher *cipher,
                                    bool encrypt, size_t bytes, bool pinned);

/* Measures the host routine alone, for a machine without a device. */
CLAES_CHECKED enum claes_status claes_engine_measure_host(struct claes_engine *engine,
                                                          const struct claes_cipher *cipher,
                                                          bool encrypt, struct claes_rates *rates,
                                                          struct claes_error *err);

/* Times the kernel alone over `bytes` (whole blocks) from one device buffer to another, `runs`
 * times after a warm-up, and checks every output byte against the host routine. With `batch`, it is
 * the kernel for sealed files with the cipher's size of key. */
CLAES_CHECKED enum claes_status claes_engine_time_kernel(struct claes_engine *engine,
                                                         const struct claes_cipher *cipher,
                                                         bool encrypt, bool batch, size_t bytes,
                                                         unsigned runs, double seconds[],
                                                         struct claes_error *err);

/* Times the bus once, with `bytes` of distinct memory each way. Needs a device that is CLAES_TESTED
 * for any cipher. */
CLAES_CHECKED enum claes_status claes_engine_time_bus(struct claes_engine *engine, size_t bytes,
                                                      struct claes_bus *bus,
                                                      struct claes_error *err);

#endif
