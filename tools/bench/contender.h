/* Whatever can be timed: a rival library, or an instance of claes with some settings fixed. */
#ifndef CLAES_BENCH_CONTENDER_H
#define CLAES_BENCH_CONTENDER_H

#include "engine_core/engine.h"
#include "tools/bench/data.h"
#include "tools/bench/options.h"
#include "tools/common/builtin.h"

enum bench_kind { BENCH_CLAES, BENCH_DEFAULT, BENCH_GCRYPT, BENCH_GOSTPROV, BENCH_AES_ENCRYPT };

enum { BENCH_MAX_FIXED = 6 };

struct bench_contender {
    /* Given by whoever makes one; the rest starts as zero. */
    char name[48];
    enum bench_kind kind;
    struct claes_override fixed[BENCH_MAX_FIXED];
    const struct claes_device_info *device; /* The one it is to use, or NULL. */

    bool opened;
    const char *absence; /* Why it cannot run at all, or NULL. */
    const struct bench_api *api;
    struct claes_builtin builtin; /* Of gostprov too, without an engine. */
    EVP_CIPHER *fetched[CLAES_CIPHERS];
    struct bench_pair pinned; /* claes.h memory is pinned for one instance only. */
};

bool bench_contender_offers(const struct bench_contender *contender,
                            const struct claes_cipher *cipher);

/* Loads it and makes it ready for a cipher that it offers, with the device started and rated. Does
 * each only once. True with `absence` set is a skip; false is a failure that the user was told of.
 */
bool bench_contender_prepare(struct bench_contender *contender, const struct bench_options *options,
                             const struct claes_cipher *cipher);

void bench_contender_close(struct bench_contender *contender);

#endif
