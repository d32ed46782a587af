/* What the safety tests share. */
#ifndef CLAES_TEST_HARNESS_H
#define CLAES_TEST_HARNESS_H

#include "test/support/support.h"

#include <sys/types.h>

#ifndef CLAES_SANITIZED
#define CLAES_SANITIZED 0
#endif

/* Cases and processes. */

struct test_case {
    const char *name;
    void (*run)(void);
};

/* The whole of main(). Runs the cases that the arguments name, or else all, each in a process of
 * its own that has not loaded OpenCL and has a new, empty folder. A case passes if its process ends
 * with status 0; one that returns leaves by returning from main(). */
int run_cases(int argc, char **argv, const struct test_case *cases, size_t count);

/* The case's folder. It is removed afterwards. */
const char *scratch_folder(void);

/* Makes a folder inside the case's. The text lasts until the next call. */
const char *new_folder(const char *name);

/* How many lines claes has logged in this case, and whether one of them holds `text`. */
size_t logged_lines(void);
bool was_logged(const char *text);

/* fork(), checked and with buffered output flushed. */
pid_t fork_child(void);

/* Waits, and fails unless the child ends with status 0 in good time. */
void expect_success(pid_t child);

/* For a process that ends with live objects on purpose: turns LeakSanitizer off. */
void forgive_leaks(void);

size_t count_entries(const char *folder);
size_t thread_count(void);

/* How many threads have `text` in the "ID (NAME) STATE" that their `stat` in /proc begins with. */
size_t threads_with(const char *text);

bool opencl_is_loaded(void);
uint64_t peak_resident_bytes(void);

/* Keeps hold of the physical pages behind a page-aligned range of at most 64 KiB, as DMA does.
 * Gives a descriptor for read_held_pages. Skips the case where the system cannot do that. */
int hold_pages(uint8_t *start, size_t bytes);

/* Copies what those pages hold now, and lets them go. */
void read_held_pages(int held, uint8_t *out, size_t bytes);

/* Gives the `listed` system calls one verdict and all others another, in the calling thread. Of
 * several filters' verdicts the strictest counts. */
void confine(const uint32_t *listed, size_t count, uint32_t verdict, uint32_t otherwise);

/* Time. claes has a clock that the test can move, so that no timeout has to be waited out. */

/* The real time, and claes's. */
double seconds_now(void);
double seconds_for_claes(void);

/* Threads that sleep meanwhile do not wake any sooner. */
void skip_time(double seconds);

/* Between the two, nothing in claes can happen because time has passed. */
void stop_time(void);
void resume_time(void);

/* layer_arm and layer_disarm, for a fault that is to last beyond `device_timeout`. The clock runs
 * fast only once the fault has fired, so a slow driver still has all of its time before that. */
struct layer_fault;
void arm_hang(struct layer_fault fault);
void end_hang(void);

/* Fails if more than a minute has passed since `start`: the guard of a loop that waits. */
void check_patience(double start);

/* Work for the device. */

/* Small, so that little data makes many chunks. */
#define CHUNK (16 * KIB)
#define LARGE (6 * CHUNK)

/* Loads claes with `route = device`, all ciphers, two threads, and CHUNK as both chunk size and
 * threshold. The lines in `settings` override those. */
struct test_claes load_on_device(const char *settings);

/* With a key and IV that no other stream of this process has had. */
struct test_stream open_stream(const struct test_claes *claes, const char *cipher);

/* One update. Gives false if it fails, and GCM must then give no tag. If it succeeds, its bytes
 * must be right. */
bool try_update(struct test_stream *stream, const uint8_t *in, uint8_t *out, size_t bytes);

/* One way of using a cipher. */
struct workload {
    const char *name;
    const char *cipher;
    bool pinned; /* In claes.h memory. */
    bool in_place;
    size_t update_bytes;
    unsigned updates;
    bool decrypts;
};

enum workload_id {
    STAGED_ECB,
    STAGED_ECB_IN_PLACE,
    STAGED_CTR,
    STAGED_CTR_IN_PLACE,
    PINNED_ECB,
    PINNED_ECB_IN_PLACE,
    PINNED_CTR,
    PINNED_CTR_IN_PLACE,
    READ_AHEAD,
    MAGMA_CTR,
    STAGED_GCM,
    STAGED_GCM_DECRYPTING_IN_PLACE,
    PINNED_GCM_DECRYPTING,
    PINNED_GCM_IN_PLACE,
    STAGED_XTS_IN_PLACE,
    PINNED_XTS_DECRYPTING,
    WORKLOADS
};

extern const struct workload workloads[WORKLOADS];

/* A workload with its memory. */
struct job {
    const struct test_claes *claes;
    const struct workload *workload;
    uint8_t *in, *out;
};

struct job job_new(const struct test_claes *claes, enum workload_id id);
void job_free(struct job *job);

/* Runs the workload on a new context with new data. Gives false at the first update that fails. */
bool job_try(struct job *job);

/* The same, but it must succeed. Gives the bytes that the device did. */
uint64_t job_run(struct job *job);

/* The workload must succeed, with work done by the device and no device error. */
void expect_on_device(const struct test_claes *claes, enum workload_id id);

/* The workload must succeed with no work done by the device. */
void expect_on_host(const struct test_claes *claes, enum workload_id id);

/* Settings under which `route = auto` soon wants the device, and then gives it work. */
struct test_claes load_with_slow_host(const char *settings);

/* Makes large updates until claes, by its own choice, begins to load OpenCL. */
void provoke_background_start(const struct test_claes *claes);

/* `route = auto` with `readahead = on`. Whether large updates reach the device depends on what is
 * measured, but long CTR streams always do. */
struct test_claes load_auto_reading_ahead(const char *settings);

/* Makes small CTR updates until the device serves some. */
void provoke_device_work(const struct test_claes *claes);

/* Starts a device once and unloads it. A driver that has compiled its kernels can then keep to a
 * short `device_timeout`. */
void warm_up_driver(void);

/* A CTR stream that has been served by read-ahead, and so holds slots. */
struct test_stream open_stream_reading_ahead(const struct test_claes *claes);

/* The layer. */

/* Fails unless OpenCL calls have gone through the layer. */
void expect_layer(void);

void await_fault(void);

/* Waits until no OpenCL call has begun for so long, and the other threads sleep. */
void await_quiet(unsigned milliseconds);

void expect_no_opencl_objects(void);

#endif
