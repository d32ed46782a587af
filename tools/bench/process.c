#include "tools/bench/process.h"

#include "tools/bench/machine.h"
#include "tools/bench/progress.h"
#include "tools/common/format.h"
#include "tools/common/messages.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { MAX_LATENCIES = 1 << 17 };

struct process {
    struct bench_setup setup;
    struct bench_data data;
    struct bench_contender contenders[BENCH_PROCESS_CONTENDERS];
    double latencies[MAX_LATENCIES];
};

bool bench_send(int socket, const void *message, size_t bytes)
{
    return TEMP_FAILURE_RETRY(send(socket, message, bytes, MSG_NOSIGNAL)) == (ssize_t)bytes;
}

bool bench_receive(int socket, void *message, size_t bytes)
{
    return TEMP_FAILURE_RETRY(recv(socket, message, bytes, 0)) == (ssize_t)bytes;
}

static bool fail(const struct process *process, const struct bench_contender *contender,
                 const char *what)
{
    return bench_fail("%s, %s, %s in a process of its own: %s", contender->name,
                      process->data.key.cipher->name, claes_format_size(process->setup.bytes).text,
                      what);
}

static void *open_context(const struct process *process, const struct bench_contender *contender)
{
    return contender->api->open(contender->fetched[process->setup.cipher], &process->data.key);
}

static bool update(const struct process *process, const struct bench_contender *contender,
                   void *context)
{
    const struct bench_pair *pair = &process->data.ordinary;
    const uint8_t *in = process->setup.load.reused ? pair->in : pair->out;

    return (context != NULL &&
            contender->api->repeat(context, in, pair->out, process->setup.bytes, 1)) ||
           fail(process, contender, bench_call_failure(process->data.key.cipher));
}

static bool check(const struct process *process, const struct bench_contender *contender)
{
    const struct bench_data *data = &process->data;
    void *context = open_context(process, contender);

    bench_poison(data, data->ordinary.out, process->setup.bytes, !process->setup.load.reused);
    bool done = update(process, contender, context);
    contender->api->close(context);
    return done && (bench_first_wrong(data, data->ordinary.out, process->setup.bytes) == SIZE_MAX ||
                    fail(process, contender, "WRONG OUTPUT"));
}

/* Starts and rates the device while the cores are idle, and lets it pin the buffers. */
static bool warm_device(const struct process *process, const struct bench_contender *contender)
{
    struct claes_engine *engine = contender->builtin.engine;
    struct claes_error err;

    if (engine == NULL || claes_engine_settings(engine)->route == CLAES_ROUTE_HOST)
        return true;
    if (claes_engine_prepare(engine, process->data.key.cipher, !process->setup.decrypt, CLAES_RATED,
                             &err) != CLAES_OK)
        return fail(process, contender, err.text);
    claes_engine_settle(engine);

    void *context = open_context(process, contender);
    bool done = true;
    for (unsigned i = 0; i < BENCH_PINNING_UPDATES && done; i++)
        done = update(process, contender, context);
    contender->api->close(context);
    return done;
}

/* PoCL crashes if one thread lists its devices while another makes the first such call. claes has a
 * lock against that, but two builds of it do not share one, so the first call is made here. */
static void load_drivers(const struct process *process)
{
    for (size_t i = 0; i < process->setup.count; i++) {
        const struct claes_engine *engine = process->contenders[i].builtin.engine;
        struct claes_device_list list;
        struct claes_error err;

        if (engine == NULL || claes_engine_settings(engine)->device.kind == CLAES_DEVICE_NONE)
            continue;
        if (claes_device_list_read(&list, &err) == CLAES_OK)
            claes_device_list_free(&list);
        return;
    }
}

static bool set_up(struct process *process)
{
    const struct bench_setup *setup = &process->setup;
    const struct claes_cipher *cipher = &claes_ciphers[setup->cipher];
    const struct bench_options options = {.baseline = setup->baseline};

    if (setup->load.cores > 0 && !bench_confine(setup->load.cores))
        return bench_fail("cannot confine a process to %u cores", setup->load.cores);
    if (setup->count == 0)
        return true;
    if (!bench_data_init(&process->data, setup->bytes) ||
        !bench_data_prepare(&process->data, cipher, setup->decrypt, setup->bytes))
        return false;
    for (size_t i = 0; i < setup->count; i++) {
        struct bench_contender *contender = &process->contenders[i];

        *contender = (struct bench_contender){.kind = setup->contenders[i].kind, .unaided = true};
        memcpy(contender->name, setup->contenders[i].name, sizeof contender->name);
        for (size_t j = 0; j < BENCH_MAX_FIXED && *setup->contenders[i].fixed[j].key != '\0'; j++)
            contender->fixed[j] = (struct claes_override){setup->contenders[i].fixed[j].key,
                                                          setup->contenders[i].fixed[j].value};
        if (!bench_contender_prepare(contender, &options, cipher))
            return false;
        if (contender->absence != NULL)
            return fail(process, contender, contender->absence);
    }
    for (size_t i = 0; i < setup->count; i++) {
        if (process->contenders[i].kind == BENCH_BASELINE)
            load_drivers(process);
        if ((setup->load.reused && !warm_device(process, &process->contenders[i])) ||
            !check(process, &process->contenders[i]))
            return false;
    }
    return true;
}

/* Returns the time at which it woke. */
static double sleep_until(double time)
{
    double left = time - claes_now();

    if (left > 0)
        nanosleep(&(struct timespec){(time_t)left, (long)(1e9 * (left - floor(left)))}, NULL);
    return claes_now();
}

/* Makes updates until the turn ends, and counts them all in `calls`. */
static bool time_updates(struct process *process, const struct bench_turn *turn, void *context,
                         uint64_t *calls, struct bench_reply *reply)
{
    double period = process->setup.load.period, began = claes_now(), first = 0, cpu_first = 0;
    double tick = began;
    size_t timed = 0;

    while (began < turn->end || timed == 0) {
        if (!update(process, &process->contenders[turn->contender], context))
            return false;
        double ended = claes_now();

        ++*calls;
        if (first > 0)
            process->latencies[timed++ % MAX_LATENCIES] = ended - began;
        if (ended > began)
            reply->updates +=
                fmax(0, fmin(ended, turn->end) - fmax(began, turn->start)) / (ended - began);
        tick = fmax(tick + period, ended);
        began = period > 0 ? sleep_until(tick) : ended;
        if (first == 0 && began >= turn->start) {
            first = began;
            reply->counted = bench_contender_counters(&process->contenders[turn->contender]);
            cpu_first = bench_cpu_seconds();
        }
    }
    reply->cpu_seconds = bench_cpu_seconds() - cpu_first;
    reply->wall_seconds = began - first;
    reply->bytes = (double)timed * (double)process->setup.bytes;
    reply->latencies = timed < MAX_LATENCIES ? timed : MAX_LATENCIES;
    return true;
}

static bool take_turn(struct process *process, const struct bench_turn *turn,
                      struct bench_reply *reply)
{
    const struct bench_contender *contender = &process->contenders[turn->contender];
    const struct bench_data *data = &process->data;
    void *context = open_context(process, contender);
    size_t bytes = process->setup.bytes;
    uint64_t calls = 0;
    bool done = time_updates(process, turn, context, &calls, reply);

    bench_samples_reset(data, data->ordinary.out, bytes, !process->setup.load.reused);
    done = done && update(process, contender, context);
    contender->api->close(context);
    if (!done)
        return false;
    if (bench_samples_first_wrong(data, data->ordinary.out, bytes, calls * bytes,
                                  !process->setup.load.reused) != SIZE_MAX)
        return fail(process, contender, "WRONG OUTPUT in a timed run");
    /* A device that is still starting would disturb the next contender's turn. */
    if (contender->builtin.engine != NULL)
        claes_engine_settle(contender->builtin.engine);
    (void)claes_median(process->latencies, reply->latencies); /* Sorts them. */
    reply->mean = 0;
    for (size_t i = 0; i < reply->latencies; i++)
        reply->mean += process->latencies[i] / (double)reply->latencies;
    reply->tail = process->latencies[reply->latencies * 99 / 100];

    struct claes_counters before = reply->counted;
    reply->counted = bench_contender_counters(contender);
    reply->counted.device_bytes -= before.device_bytes;
    reply->counted.host_bytes -= before.host_bytes;
    return reply->counted.device_errors == 0 || fail(process, contender, "the device failed");
}

static bool serve(struct process *process)
{
    struct bench_reply reply = {0};
    struct bench_turn turn;

    if (!bench_receive(STDIN_FILENO, &process->setup, sizeof process->setup))
        return bench_fail(BENCH_PROCESS_FLAG " is only for processes that `claes bench` starts");
    if (!set_up(process))
        return false;
    while (bench_send(STDIN_FILENO, &reply, sizeof reply) &&
           bench_receive(STDIN_FILENO, &turn, sizeof turn)) {
        reply = (struct bench_reply){0};
        if (process->setup.count > 0 && !take_turn(process, &turn, &reply))
            return false;
        while (claes_now() < turn.end)
            continue;
    }
    return true;
}

int bench_process_main(void)
{
    struct process *process = calloc(1, sizeof *process);

    if (process == NULL)
        return claes_complain("out of memory");
    bool done = serve(process);
    for (size_t i = 0; i < BENCH_PROCESS_CONTENDERS; i++)
        bench_contender_close(&process->contenders[i]);
    bench_data_free(&process->data);
    free(process);
    return done ? CLAES_EXIT_OK : CLAES_EXIT_FAILED;
}
