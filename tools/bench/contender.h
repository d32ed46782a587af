/* Whatever can be timed: a rival library, or an instance of claes with some settings fixed. */
#ifndef CLAES_BENCH_CONTENDER_H
#define CLAES_BENCH_CONTENDER_H

#include "engine_core/engine.h"
#include "tools/bench/data.h"
#include "tools/bench/options.h"
#include "tools/common/builtin.h"

enum bench_kind {
    BENCH_CLAES,
    BENCH_BASELINE, /* The module that --baseline names. It reads its settings from CLAES_*. */
    BENCH_DEFAULT,
    BENCH_GCRYPT,
    BENCH_GOSTPROV,
    BENCH_AES_ENCRYPT
};

enum { BENCH_MAX_FIXED = 6, BENCH_NAME_BYTES = 48 };

struct bench_contender {
    /* Given by whoever makes one; the rest starts as zero. */
    char name[BENCH_NAME_BYTES];
    enum bench_kind kind;
    struct claes_override fixed[BENCH_MAX_FIXED];
    const struct claes_device_info *device; /* The one it is to use, or NULL. */
    bool unaided; /* Has no `device`, but finds and starts one by itself, as in any program. */

    bool opened;
    const char *absence; /* Why it cannot run at all, or NULL. */
    const struct bench_api *api;
    struct claes_builtin builtin; /* Of other providers too, without an engine. */
    EVP_CIPHER *fetched[CLAES_CIPHERS];
    struct bench_pair pinned; /* claes.h memory is pinned for one instance only. */
    struct bench_pair reused; /* So is ordinary memory that comes back. */
};

bool bench_contender_offers(const struct bench_contender *contender,
                            const struct claes_cipher *cipher);

/* Loads it and makes it ready for a cipher that it offers, with the device started and rated. Does
 * each only once. True with `absence` set is a skip; false is a failure that the user was told of.
 */
bool bench_contender_prepare(struct bench_contender *contender, const struct bench_options *options,
                             const struct claes_cipher *cipher);

/* All zero for those that are no build of claes. */
struct claes_counters bench_contender_counters(const struct bench_contender *contender);

void bench_contender_close(struct bench_contender *contender);

#endif
