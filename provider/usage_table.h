/* The file in which processes count their use of the ciphers for `claes run --report`. Each maps it
 * when it loads the provider and counts straight into it, so the figures outlast any way in which a
 * process can end. A new table is zeros but for `magic`. */
#ifndef CLAES_USAGE_TABLE_H
#define CLAES_USAGE_TABLE_H

#include "engine_core/engine.h"

#include <stdatomic.h>

/* Holds the path of a socket that sends the file's descriptor to whoever connects. It is no
 * setting, and so does not begin with CLAES_. */
#define CLAES_USAGE_VARIABLE "_CLAES_REPORT"
#define CLAES_USAGE_MAGIC "claes usage " CLAES_VERSION

enum { CLAES_USAGE_PROCESSES = 1000 };

_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "a lock would not reach across processes");

/* Of the updates that succeeded. AAD and final calls add only to `device_bytes` and `nanoseconds`.
 */
struct claes_cipher_usage {
    atomic_ullong calls;
    atomic_ullong bytes;
    atomic_ullong large_bytes; /* In updates of at least the offload threshold. */
    atomic_ullong device_bytes;
    atomic_ullong nanoseconds;
    atomic_ullong largest;
    atomic_ullong smallest_complement; /* ~size, so that zero stands for no update yet. */
};

struct claes_process_usage {
    char name[64]; /* Any bytes. A reader must not count on a NUL. */
    int64_t id;
    atomic_ullong direct_bytes;
    char why_not_pinned[96]; /* As of the last large update; empty for no reason. Like `name`. */
    struct claes_cipher_usage ciphers[CLAES_CIPHERS];
};

struct claes_usage_table {
    char magic[32];
    atomic_ullong loaded;  /* Nonzero once a process has loaded the provider. */
    atomic_ullong claimed; /* How many rows were asked for. It may exceed CLAES_USAGE_PROCESSES. */
    /* The last row is shared by all that came too late for one of their own, and has no name. */
    struct claes_process_usage processes[CLAES_USAGE_PROCESSES + 1];
};

#endif
