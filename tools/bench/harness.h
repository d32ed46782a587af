/* The harness: contenders take turns at one piece of work, and their output is checked. A function
 * that returns false has told the user why, unless it says otherwise. */
#ifndef CLAES_BENCH_HARNESS_H
#define CLAES_BENCH_HARNESS_H

#include "engine_core/base/clock.h"
#include "engine_core/base/util.h"
#include "tools/common/builtin.h"
#include "tools/common/format.h"

#include <limits.h>
#include <math.h>
#include <openssl/core.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BENCH_MAX_RUNS = 99, BENCH_MAX_TRIALS = 64, BENCH_CALLERS = 16, BENCH_NAME_BYTES = 48 };
enum { BENCH_GUARD = 64, BENCH_TAG_BYTES = 16 }; /* The guard lies after the output. */

/* All GCM messages have one IV, so one in place turns the input into the output, and the next turns
 * it back. All XTS data units have one tweak. No contender gains from either. */
struct bench_key {
    const struct claes_cipher *cipher;
    bool decrypt;
    uint8_t key[CLAES_MAX_KEY], iv[CLAES_MAX_BLOCK], aad[13];
    uint8_t first_block[CLAES_MAX_BLOCK]; /* Of the input. */
    uint8_t tags[2][BENCH_TAG_BYTES];     /* From encrypting the input, and the output. */
};

/* apis.c. `repeat` makes one update, data unit or message `calls` times, and gives false for a
 * wrong tag too. The loop is inside so that each interface pays for nothing but its own calls. */
struct bench_api {
    void *(*open)(const EVP_CIPHER *fetched, const struct bench_key *key); /* NULL on failure. */
    bool (*repeat)(void *context, const struct bench_key *key, const uint8_t *in, uint8_t *out,
                   size_t bytes, size_t calls);
    void (*close)(void *context);
};
extern const struct bench_api bench_evp_api;
extern const struct bench_api bench_halves_api; /* The same, with an update for each half. */
extern const struct bench_api bench_floor_api;  /* The same, for which nothing is checked. */
const struct bench_api *bench_gcrypt_api(void); /* NULL where it cannot be had. */
const struct bench_api *bench_ipsec_api(void);
const struct bench_api *bench_aes_encrypt_api(void);

/* floor.c. The provider and its cipher have one name. */
#define BENCH_FLOOR "floor"
OSSL_provider_init_fn bench_floor_init;

/* data.c. Every pair holds the same input, of which `ready` bytes are there. */
struct bench_pair {
    uint8_t *in, *out;
    size_t ready;
};
struct bench_data {
    struct bench_key key;
    struct bench_pair shared;
    uint8_t *expected;
    size_t capacity, known; /* `known` bytes of `expected` are valid for `key`. */
};
bool bench_data_init(struct bench_data *data, size_t largest_update);
void bench_data_free(struct bench_data *data);
/* Makes the input and the expected output, with GCM's tags. */
bool bench_expect(struct bench_data *data, const struct claes_cipher *cipher, bool decrypt,
                  size_t bytes);
/* Copies the input to `pair`, which is the claes.h memory of `pinner` or, for NULL, malloc's.
 * Silently false where memory is short. */
bool bench_reserve(struct bench_pair *pair, const struct bench_data *data,
                   const OSSL_PROVIDER *pinner, size_t bytes);
void bench_pair_free(struct bench_pair *pair, bool pinned);
/* Fills `out` with the input for a run in place, and else with bytes that are all wrong. */
void bench_poison(const struct bench_data *data, uint8_t *out, size_t bytes, bool in_place);
void bench_set_guard(uint8_t *out, size_t bytes);
bool bench_is_right(const struct bench_data *data, const uint8_t *out, size_t bytes);
/* The same in up to 256 places, for a timed run, whose caches a full pass would disturb. `offset`
 * is the update's place in its stream. */
void bench_poison_samples(const struct bench_data *data, uint8_t *out, size_t bytes, bool in_place);
bool bench_samples_are_right(const struct bench_data *data, const uint8_t *out, size_t bytes,
                             uint64_t offset, bool in_place);

/* contenders.c. */
struct bench_contender {
    char name[BENCH_NAME_BYTES];
    const struct claes_device_info *device; /* The one that is started for it, or NULL. */
    const struct bench_api *api;
    struct claes_builtin builtin; /* Of other providers too, without an engine. */
    EVP_CIPHER *fetched[CLAES_CIPHERS];
    struct bench_pair own[2]; /* Ordinary, pinned. Only one instance at a time can pin a range. */
};
struct bench_harness {
    struct bench_data data;
    struct claes_device_list devices;
    const struct claes_device_info *device; /* What the settings choose, or NULL. */
    const char *baseline;                   /* Another build's module, or NULL. */
    struct bench_contender contenders[BENCH_MAX_TRIALS];
};

/* Figures that do not apply are NAN. Times are for one update. */
struct bench_result {
    unsigned runs;
    double seconds, spread; /* The median, and half the interquartile range as a part of it. */
    double paired;          /* Its time over the first trial's, from pairs. */
    double tail, predicted; /* The 99th percentile, and the planner's estimate. */
    double threads, cpu_per_gb, device_share;
};
extern const struct bench_result bench_no_result;

/* A name is a row of contenders.c, or settings of claes such as "route=device pin=never". */
struct bench_trial {
    char name[BENCH_NAME_BYTES];
    bool pinned;         /* It works on claes.h memory. */
    const char *skipped; /* Why it has no result, or NULL. */
    struct bench_contender *contender;
    struct bench_result result;
};
extern const char bench_no_gpu[], bench_no_cipher[];
bool bench_find_devices(struct bench_harness *harness);
/* Sets the trial's `contender`, loaded once and with its device rated, or else `skipped`. */
bool bench_enter(struct bench_harness *harness, struct bench_trial *trial,
                 const struct claes_cipher *cipher, bool decrypt);
struct claes_counters bench_counters(const struct bench_contender *contender);
void bench_harness_free(struct bench_harness *harness);

enum bench_shape {
    BENCH_UPDATES,      /* One after another on one context. */
    BENCH_NEW_CONTEXTS, /* Each with a new context, key and free. */
    BENCH_MANY_CALLERS, /* BENCH_CALLERS threads with a context each, on up to 1 MiB. */
    BENCH_FRESH,        /* Each on new mappings, whose pages are present. */
    BENCH_FRESH_STREAK, /* The same with the output's pages absent, for all of a turn. */
    BENCH_KERNEL,       /* From device buffer to device buffer. */
    BENCH_SEALED_KERNEL
};

/* With `processes`, the work is done in that many, each with its own contenders. */
struct bench_crowd {
    unsigned processes;
    unsigned neighbours; /* Further processes, which only keep a core busy. */
    unsigned cores;      /* How many all of them share; 0 for all that there are. */
    double period;       /* Seconds from the start of one update to the next; 0 for no pause. */
    bool started;        /* The device is started and rated before the first turn. */
    bool no_vaes;        /* OpenSSL is told that the CPU lacks VAES, and so runs its AES-NI code. */
};

struct bench_work {
    enum claes_cipher_id cipher;
    enum bench_shape shape;
    size_t bytes; /* Of one update. */
    bool decrypt, in_place;
    unsigned runs, least_runs; /* The least do for calls of over 0.1 s, and after `seconds`. */
    double seconds, turn_seconds;
    unsigned pairs; /* The most, in each order, of the first trial with each close rival. */
    struct bench_crowd crowd;
};

/* measure.c. Sets the result of each trial that is not skipped. */
bool bench_measure(struct bench_harness *harness, const struct bench_work *work,
                   struct bench_trial *trials, size_t count);
bool bench_process_main(struct bench_harness *harness); /* For a process of a crowd. */
/* The geometric mean of the two orders' median ratios. A drift cancels within a pair, a disturbed
 * pair is outvoted, and an advantage of going first cancels between the orders. Sorts both. */
double bench_paired_ratio(double one_order[], double other_order[], size_t count);

/* What the callers of one turn did. */
struct bench_turn {
    unsigned callers;
    double calls, busy, first, last; /* The timed calls: their number, seconds and span. */
    double tail, cpu_seconds, bytes, device_bytes, host_bytes;
};

/* crowd.c. Each process is `claes bench` started again, as no OpenCL driver survives a fork. It
 * answers an order with a bench_turn, over a socket on its standard input. */
#define BENCH_PROCESS_FLAG "--as-process"
/* A process's first message. With no trial it is a neighbour, which spins during each turn. */
struct bench_setup {
    struct bench_work work;
    char baseline[PATH_MAX];
    size_t count;
    struct bench_trial trials[8];
};
struct bench_order {
    size_t trial;
    double start, end; /* On claes_now's clock. Until `start`, work is not timed. */
};
struct bench_processes {
    size_t count;
    int ids[CLAES_MAX_THREADS + 1], sockets[CLAES_MAX_THREADS + 1];
};
void bench_turn_add(struct bench_turn *sum, const struct bench_turn *part);
bool bench_crowd_start(struct bench_processes *all, const struct bench_harness *harness,
                       const struct bench_work *work, const struct bench_trial *trials,
                       size_t count);
bool bench_crowd_turn(struct bench_processes *all, struct bench_order order,
                      struct bench_turn *turn);
bool bench_crowd_stop(const struct bench_processes *all);
bool bench_take_setup(struct bench_setup *setup);
/* Sends the last turn and waits for the next order. Silently false when there is none. */
bool bench_next_order(const struct bench_turn *last, struct bench_order *order);

/* machine.c. */
double bench_cpu_seconds(void); /* Of all threads of this process. */
void bench_sleep(double seconds);
void bench_cpu_name(char name[CLAES_NAME_BYTES]);
unsigned bench_cores(void);
/* Moves this thread to `cores` of its CPUs, from the `first` on in rotation. */
void bench_move(unsigned first, unsigned cores, bool stay);
/* Whether `bytes` more can be touched without swapping or passing the container's limit. */
bool bench_memory_holds(size_t bytes);
/* Runs `job` on each of `count` items, of `size` bytes, in a thread each. */
bool bench_together(void *(*job)(void *), void *items, size_t size, unsigned count);

/* report.c. Progress is one line on a terminal, and elsewhere a line every ten seconds. */
extern bool bench_quiet;
void bench_progress(const struct bench_work *work, const char *name);
__attribute__((format(printf, 1, 2))) bool bench_fail(const char *format, ...);

#endif
