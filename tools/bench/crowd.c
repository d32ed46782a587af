/* Work in processes of its own: several at once, beside busy ones, or in another environment. */
#include "tools/bench/harness.h"

#include <errno.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static bool put(int socket, const void *message, size_t bytes)
{
    return TEMP_FAILURE_RETRY(send(socket, message, bytes, MSG_NOSIGNAL)) == (ssize_t)bytes;
}

static bool get(int socket, void *message, size_t bytes)
{
    return TEMP_FAILURE_RETRY(recv(socket, message, bytes, 0)) == (ssize_t)bytes;
}

static bool spawn(struct bench_processes *all, bool no_vaes)
{
    char *arguments[] = {"claes", "bench", BENCH_PROCESS_FLAG, NULL};
    size_t count = 0;
    int ends[2];

    while (environ[count] != NULL)
        count++;
    char **variables = (char **)calloc(count + 2, sizeof *variables);
    pid_t id = -1;
    if (variables != NULL && all->count < sizeof all->ids / sizeof *all->ids &&
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0) {
        variables[0] = "OPENSSL_ia32cap=~0:~0x60000000000"; /* No VAES, and no VPCLMULQDQ. */
        memcpy((void *)(variables + 1), (void *)environ, count * sizeof *variables);
        posix_spawn_file_actions_t actions;
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
        errno = posix_spawn(&id, "/proc/self/exe", &actions, NULL, arguments, variables + !no_vaes);
        if (errno == 0) {
            all->ids[all->count] = id;
            all->sockets[all->count++] = ends[0];
        } else {
            id = -1;
            close(ends[0]);
        }
        posix_spawn_file_actions_destroy(&actions);
        close(ends[1]);
    }
    free((void *)variables);
    return id > 0 || bench_fail("cannot start process %zu: %s", all->count + 1, strerror(errno));
}

void bench_turn_add(struct bench_turn *sum, const struct bench_turn *part)
{
    if (part->calls == 0)
        return;
    sum->first = sum->calls > 0 ? fmin(sum->first, part->first) : part->first;
    sum->last = fmax(sum->last, part->last);
    sum->tail = fmax(sum->tail, part->tail);
    sum->callers += part->callers;
    sum->calls += part->calls;
    sum->busy += part->busy;
    sum->cpu_seconds += part->cpu_seconds;
    sum->bytes += part->bytes;
    sum->device_bytes += part->device_bytes;
    sum->host_bytes += part->host_bytes;
}

static bool gather(const struct bench_processes *all, struct bench_turn *sum)
{
    struct bench_turn turn;

    for (size_t i = 0; i < all->count; i++) {
        if (!get(all->sockets[i], &turn, sizeof turn))
            return bench_fail("a timed process failed");
        bench_turn_add(sum, &turn);
    }
    return true;
}

bool bench_crowd_start(struct bench_processes *all, const struct bench_harness *harness,
                       const struct bench_work *work, const struct bench_trial *trials,
                       size_t count)
{
    struct bench_setup setup = {.work = *work};

    if (count > sizeof setup.trials / sizeof *trials)
        return bench_fail("too many contenders for one process");
    if (harness->baseline != NULL)
        snprintf(setup.baseline, sizeof setup.baseline, "%s", harness->baseline);
    for (size_t i = 0; i < count; i++)
        memcpy(setup.trials[i].name, trials[i].name, sizeof trials->name);
    for (size_t i = 0; i < work->crowd.processes + work->crowd.neighbours; i++) {
        if (!spawn(all, work->crowd.no_vaes))
            return false;
        setup.count = i < work->crowd.processes ? count : 0;
        put(all->sockets[i], &setup, sizeof setup); /* gather notices a failure. */
    }
    return gather(all, &(struct bench_turn){0});
}

bool bench_crowd_turn(struct bench_processes *all, struct bench_order order,
                      struct bench_turn *turn)
{
    for (size_t i = 0; i < all->count; i++)
        put(all->sockets[i], &order, sizeof order);
    return gather(all, turn);
}

bool bench_crowd_stop(const struct bench_processes *all)
{
    int status = 0, worst = 0; /* `status` stays 0 where SIGCHLD is ignored. */

    for (size_t i = 0; i < all->count; i++)
        close(all->sockets[i]);
    for (size_t i = 0; i < all->count; i++) {
        TEMP_FAILURE_RETRY(waitpid(all->ids[i], &status, 0));
        if (WIFSIGNALED(status))
            bench_fail("a timed process was ended by a signal: %s", strsignal(WTERMSIG(status)));
        worst |= status;
    }
    return worst == 0;
}

bool bench_take_setup(struct bench_setup *setup)
{
    return get(STDIN_FILENO, setup, sizeof *setup) ||
           bench_fail(BENCH_PROCESS_FLAG " is only for processes that `claes bench` starts");
}

bool bench_next_order(const struct bench_turn *last, struct bench_order *order)
{
    return put(STDIN_FILENO, last, sizeof *last) && get(STDIN_FILENO, order, sizeof *order);
}
