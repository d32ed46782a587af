/* One process of a load: `claes bench` started again, and directed through a socket on its standard
 * input. A fork would not do, as an OpenCL driver does not survive one.
 *
 * The process gets one bench_setup and then any number of bench_turn, answers each with a
 * bench_reply, and exits when the socket closes. After a failure it says why and exits. */
#ifndef CLAES_BENCH_PROCESS_H
#define CLAES_BENCH_PROCESS_H

#include "tools/bench/measure.h"

#include <limits.h>

/* The only argument of `claes bench` in such a process. */
#define BENCH_PROCESS_FLAG "--as-process"

enum { BENCH_PROCESS_CONTENDERS = 8 };

struct bench_setup {
    enum claes_cipher_id cipher;
    bool decrypt;
    size_t bytes;
    struct bench_load load;
    char baseline[PATH_MAX];
    size_t count; /* With no contender, the process is a neighbour: it spins during each turn. */
    struct {
        char name[BENCH_NAME_BYTES];
        enum bench_kind kind;
        struct {
            char key[32], value[32];
        } fixed[BENCH_MAX_FIXED];
    } contenders[BENCH_PROCESS_CONTENDERS];
};

/* Work begins at once, and is timed from `start` to `end` on claes_now's clock. */
struct bench_turn {
    size_t contender;
    double start, end;
};

struct bench_reply {
    double updates;    /* One that lies partly in the timed span counts by that part. */
    size_t latencies;  /* How many updates the next two come from. */
    double mean, tail; /* Seconds for one update; `tail` is the 99th percentile. */
    double cpu_seconds, wall_seconds, bytes; /* Of the updates that begin in the timed span. */
    struct claes_counters counted;           /* From the first of those to the turn's end. */
};

/* Each passes one whole message. False where the other side is gone. */
bool bench_send(int socket, const void *message, size_t bytes);
bool bench_receive(int socket, void *message, size_t bytes);

/* Returns an exit status. */
int bench_process_main(void);

#endif
