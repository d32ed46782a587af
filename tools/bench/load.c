#include "tools/bench/load.h"

#include "tools/bench/machine.h"
#include "tools/bench/process.h"
#include "tools/bench/progress.h"
#include "tools/common/format.h"

#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_PROCESSES = 128 };

/* Untimed, at the start of each turn: every process wakes, and claes finds the cores taken. */
static const double warm_seconds = 0.06;
static const double reused_warm_seconds = 0.2; /* Its updates are longer, and may have to pin. */
/* What a process takes beyond its three buffers, if it starts no driver. */
static const size_t process_bytes = 16 * CLAES_MIB;

/* The callers come first, and then the neighbours. */
struct processes {
    size_t count;
    pid_t ids[MAX_PROCESSES];
    int sockets[MAX_PROCESSES];
    struct bench_reply replies[MAX_PROCESSES];
};

/* What a trial's turns have given. */
struct record {
    double seconds[BENCH_MAX_RUNS], tails[BENCH_MAX_RUNS];
    double cpu_seconds, wall_seconds, bytes; /* Summed, as the CPU clock may be coarse. */
    double device_bytes, host_bytes;
};

/* This process's environment, for free(), or NULL. Of two equal names, getenv finds the first. */
static char **environment_for(const struct bench_load *load)
{
    size_t count = 0;

    while (environ[count] != NULL)
        count++;
    char **variables = (char **)calloc(count + 2, sizeof *variables), **next = variables;
    if (variables == NULL)
        return NULL;
    if (load->no_vaes)
        *next++ = "OPENSSL_ia32cap=~0:~0x60000000000"; /* VAES and VPCLMULQDQ. */
    memcpy((void *)next, (void *)environ, count * sizeof *variables);
    return variables;
}

/* Returns 0 or an errno value. */
static int spawn(struct processes *all, char **environment)
{
    char *arguments[] = {"claes", "bench", BENCH_PROCESS_FLAG, NULL};
    posix_spawn_file_actions_t actions;
    int ends[2];

    if (all->count == MAX_PROCESSES)
        return EAGAIN;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return errno;
    int error = posix_spawn_file_actions_init(&actions);
    if (error == 0) {
        error = posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
        if (error == 0)
            error = posix_spawn(&all->ids[all->count], "/proc/self/exe", &actions, NULL, arguments,
                                environment);
        posix_spawn_file_actions_destroy(&actions);
    }
    close(ends[1]);
    if (error == 0)
        all->sockets[all->count++] = ends[0];
    else
        close(ends[0]);
    return error;
}

/* False unless every process exits with success. */
static bool stop(const struct processes *all)
{
    bool clean = true;

    for (size_t i = 0; i < all->count; i++)
        close(all->sockets[i]);
    for (size_t i = 0; i < all->count; i++) {
        int status = 0; /* Stays so where SIGCHLD is ignored. */

        TEMP_FAILURE_RETRY(waitpid(all->ids[i], &status, 0));
        if (WIFSIGNALED(status))
            bench_fail("a timed process was ended by a signal: %s", strsignal(WTERMSIG(status)));
        clean = clean && status == 0;
    }
    return clean;
}

static bool gather(struct processes *all)
{
    for (size_t i = 0; i < all->count; i++) {
        if (!bench_receive(all->sockets[i], &all->replies[i], sizeof all->replies[i]))
            return bench_fail("a timed process failed");
    }
    return true;
}

static void describe(struct bench_setup *setup, const struct bench_contender *contender)
{
    size_t i = setup->count++;

    memcpy(setup->contenders[i].name, contender->name, sizeof contender->name);
    setup->contenders[i].kind = contender->kind;
    for (size_t j = 0; j < BENCH_MAX_FIXED && contender->fixed[j].key != NULL; j++) {
        snprintf(setup->contenders[i].fixed[j].key, sizeof setup->contenders[i].fixed[j].key, "%s",
                 contender->fixed[j].key);
        snprintf(setup->contenders[i].fixed[j].value, sizeof setup->contenders[i].fixed[j].value,
                 "%s", contender->fixed[j].value);
    }
}

static bool start(struct processes *all, const struct bench_options *options,
                  const struct bench_work *work, const struct bench_trial *trials, size_t count)
{
    struct bench_setup setup = {work->cipher->id, work->decrypt, work->bytes, .load = work->load};

    if (options->baseline != NULL)
        snprintf(setup.baseline, sizeof setup.baseline, "%s", options->baseline);
    for (size_t i = 0; i < count; i++)
        describe(&setup, trials[i].contender);
    for (size_t i = 0; i < work->load.processes + work->load.neighbours; i++) {
        char **environment = environment_for(&work->load);
        int error = environment != NULL ? spawn(all, environment) : ENOMEM;

        free((void *)environment);
        if (error != 0)
            return bench_fail("cannot start process %zu: %s", i + 1, strerror(error));
        setup.count = i < work->load.processes ? count : 0;
        bench_send(all->sockets[i], &setup, sizeof setup); /* gather notices a failure. */
    }
    return gather(all);
}

static bool take_turn(struct processes *all, const struct bench_work *work, size_t contender,
                      struct record *record, unsigned run)
{
    double start = claes_now() + (work->load.reused ? reused_warm_seconds
                                                    : fmin(warm_seconds, work->run_seconds)),
           updates = 0, mean = 0;
    struct bench_turn turn = {contender, start, start + work->run_seconds};

    for (size_t i = 0; i < all->count; i++)
        bench_send(all->sockets[i], &turn, sizeof turn); /* gather notices a failure. */
    if (!gather(all))
        return false;
    for (size_t i = 0; i < work->load.processes; i++) {
        const struct bench_reply *reply = &all->replies[i];

        updates += reply->updates;
        mean = fmax(mean, reply->mean);
        record->tails[run] = fmax(record->tails[run], reply->tail);
        record->cpu_seconds += reply->cpu_seconds;
        record->wall_seconds += reply->wall_seconds;
        record->bytes += reply->bytes;
        record->device_bytes += (double)reply->counted.device_bytes;
        record->host_bytes += (double)reply->counted.host_bytes;
    }
    /* On a crowded machine, a process can miss the whole turn. */
    record->seconds[run] =
        work->load.period > 0 || updates == 0 ? mean : work->run_seconds / updates;
    return true;
}

static void sum_up(struct bench_result *result, struct record *record, unsigned runs)
{
    double counted = record->device_bytes + record->host_bytes;

    bench_take_times(result, record->seconds, runs);
    result->tail_seconds = claes_median(record->tails, runs);
    result->cpu_per_gb = record->cpu_seconds / record->bytes * 1e9;
    result->threads = record->cpu_seconds / record->wall_seconds;
    if (counted > 0)
        result->device_share = record->device_bytes / counted;
}

bool bench_measure_load(const struct bench_options *options, const struct bench_work *work,
                        struct bench_trial *trials, size_t count)
{
    bool fits = bench_memory_holds(work->load.processes * (3 * work->bytes + process_bytes));
    struct record records[BENCH_PROCESS_CONTENDERS] = {0};
    struct processes all = {0};

    if (count > BENCH_PROCESS_CONTENDERS)
        return bench_fail("a load takes at most %d contenders", BENCH_PROCESS_CONTENDERS);
    for (size_t i = 0; i < count; i++) {
        trials[i].result = bench_no_result();
        trials[i].skipped = fits ? NULL : "memory is short";
    }
    if (!fits)
        return true;

    bool done = start(&all, options, work, trials, count);
    for (unsigned run = 0; run < work->runs && done; run++) {
        bench_progress("%s, %s, processes: %u: run %u of %u", work->cipher->name,
                       claes_format_size(work->bytes).text, work->load.processes, run + 1,
                       work->runs);
        for (size_t i = 0; i < count && done; i++) {
            size_t next = run % 2 == 0 ? i : count - 1 - i;

            done = take_turn(&all, work, next, &records[next], run);
        }
    }
    bench_progress_clear();
    if (!stop(&all) && done)
        return bench_fail("a timed process failed as it exited");
    for (size_t i = 0; i < count && done; i++)
        sum_up(&trials[i].result, &records[i], work->runs);
    return done;
}
