/* Callers that compete, and the application's signals. The soak test mixes threads at random. */
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

static pthread_barrier_t gun;

static void *run_all_workloads(void *claes)
{
    pthread_barrier_wait(&gun);
    for (enum workload_id id = 0; id < WORKLOADS; id++) {
        struct job job = job_new(claes, id);
        CHECK(job_try(&job) || (layer_fired() && workloads[id].pinned && workloads[id].in_place));
        job_free(&job);
    }
    return NULL;
}

static void first_use_by_many(void)
{
    pthread_t threads[12];
    struct test_claes claes = load_on_device("on_device_error = fail");

    CHECK(pthread_barrier_init(&gun, NULL, COUNT(threads)) == 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, run_all_workloads, &claes) == 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    CHECK(test_counters(&claes).device_bytes >= COUNT(threads) * (WORKLOADS - 1) * LARGE);
    CHECK_EQUAL(layer_calls(LAYER_CREATE_CONTEXT), 1);
    test_unload(&claes);
    expect_no_opencl_objects();
}

/* One fault while many threads are using the device is still one error and one line. */
static void fault_among_many(void)
{
    pthread_t threads[8];
    struct test_claes claes = load_on_device("");

    expect_on_device(&claes, STAGED_ECB);
    layer_arm((struct layer_fault){LAYER_FAIL_LATE, LAYER_READ, 20});
    CHECK(pthread_barrier_init(&gun, NULL, COUNT(threads)) == 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, run_all_workloads, &claes) == 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    CHECK(layer_fired());
    CHECK_EQUAL(test_counters(&claes).device_errors, 1);
    test_unload(&claes);
    CHECK_EQUAL(logged_lines(), 1);
}

/* Idle streams that hold every read-ahead slot must not keep a large update from the device. */
static void more_streams_than_slots(void)
{
    static struct test_stream streams[300];
    struct test_claes claes = load_on_device("chunk_size = auto\non_device_error = fail");

    for (size_t i = 0; i < COUNT(streams); i++)
        streams[i] = open_stream(&claes, "AES-128-CTR");
    for (int round = 0; round < 8; round++)
        for (size_t i = 0; i < COUNT(streams); i++)
            test_stream_feed(&streams[i], 5000 + i, true);
    expect_on_device(&claes, STAGED_ECB);
    expect_layer();
    CHECK(layer_census().peak_pinned_bytes <= 256 * MIB);
    CHECK(layer_census().peak_device_bytes <= 256 * MIB);

    for (size_t i = 0; i < COUNT(streams); i++)
        test_stream_close(&streams[i]);
    CHECK(test_counters(&claes).device_bytes > LARGE);
    expect_on_device(&claes, READ_AHEAD);
    test_unload(&claes);
}

static atomic_uint served;
enum { RIVALS = 48, TURNS = 3 };

/* Nobody stops until everybody has had their turns. */
static void *compete(void *claes)
{
    struct test_stream stream = open_stream(claes, "AES-128-ECB");
    double start = seconds_now();

    for (unsigned turn = 1; served < RIVALS; turn++) {
        test_stream_feed(&stream, LARGE, true);
        served += turn == TURNS;
        check_patience(start);
    }
    test_stream_close(&stream);
    return NULL;
}

static void nobody_starves(void)
{
    pthread_t threads[RIVALS];
    struct test_claes claes = load_on_device("threads = 8");

    expect_on_device(&claes, STAGED_ECB);
    for (size_t i = 0; i < RIVALS; i++)
        CHECK(pthread_create(&threads[i], NULL, compete, &claes) == 0);
    for (size_t i = 0; i < RIVALS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    CHECK_EQUAL(test_counters(&claes).host_bytes, 0);
    test_unload(&claes);
}

static atomic_uint signals_seen;

static void count_signal(int number)
{
    (void)number;
    signals_seen++;
}

/* A program that waits for signals blocks them in its own threads, and any other thread that does
 * not would take them. The driver's count too: they inherit the mask of whoever started them. */
static void other_threads_block_signals(void)
{
    static const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGUSR1, SIGUSR2,
                                  SIGPIPE, SIGALRM, SIGTERM, SIGCHLD, SIGWINCH};
    size_t threads = thread_count();
    struct test_claes host = test_load("route = host\nthreads = 4");
    struct test_claes device = load_on_device("");
    struct test_stream stream = open_stream(&host, "AES-128-CTR");

    test_stream_feed(&stream, 8 * MIB, true);
    CHECK(thread_count() > threads);
    expect_on_device(&device, STAGED_ECB);

    for (size_t i = 0; i < COUNT(numbers); i++) {
        sigset_t only;
        sigset_t before;
        test_note("signal %d", numbers[i]);
        CHECK(sigemptyset(&only) == 0 && sigaddset(&only, numbers[i]) == 0);
        CHECK(pthread_sigmask(SIG_BLOCK, &only, &before) == 0 && !sigismember(&before, numbers[i]));
        CHECK(signal(numbers[i], count_signal) != SIG_ERR && kill(getpid(), numbers[i]) == 0);
        usleep(20000);
        CHECK_EQUAL(sigtimedwait(&only, NULL, &(struct timespec){0}), numbers[i]);
    }
    test_stream_close(&stream);
    test_unload(&device);
    test_unload(&host);
}

static void expect_handlers(const struct sigaction before[NSIG])
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now;
        const int flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK | SA_NODEFER;
        test_note("the handler of signal %d", number);
        if (sigaction(number, NULL, &now) != 0)
            continue;
        CHECK(now.sa_handler == before[number].sa_handler);
        CHECK_EQUAL(now.sa_flags & flags, before[number].sa_flags & flags);
    }
}

/* Built from source, as the compiler inside a driver installs handlers too. */
static void handlers_are_kept(void)
{
    static struct sigaction before[NSIG];
    const struct sigaction counting = {.sa_handler = count_signal};

    CHECK(sigaction(SIGINT, &counting, NULL) == 0 && sigaction(SIGFPE, &counting, NULL) == 0);
    CHECK(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);

    struct test_claes claes = load_on_device("cache_dir = none");
    expect_on_device(&claes, STAGED_CTR);
    expect_handlers(before);
    expect_on_device(&claes, MAGMA_CTR);
    expect_handlers(before);
    test_unload(&claes);
    expect_handlers(before);
}

/* A daemon sets up its handlers whenever it likes, and cannot know that a start is under way. */
static void handler_set_during_start_is_kept(void)
{
    struct sigaction action = {.sa_handler = count_signal};
    struct test_claes claes = load_with_slow_host("");

    layer_arm((struct layer_fault){LAYER_DELAY, LAYER_CREATE_KERNEL, 1});
    provoke_background_start(&claes);
    await_fault();
    CHECK(sigaction(SIGTERM, &action, NULL) == 0);
    test_unload(&claes);
    CHECK(sigaction(SIGTERM, NULL, &action) == 0 && action.sa_handler == count_signal);
}

/* Any function of a library that is not loaded yet will do, as the signal is never sent. */
static void plugin_handler_set_during_start_is_kept(void)
{
    struct sigaction action = {0};
    struct sigaction after;
    struct test_claes claes = load_with_slow_host("");

    layer_arm((struct layer_fault){LAYER_DELAY, LAYER_CREATE_KERNEL, 1});
    provoke_background_start(&claes);
    await_fault();
    void *plugin = dlopen("libresolv.so.2", RTLD_NOW);
    CHECK(plugin != NULL);
    *(void **)&action.sa_handler = dlsym(plugin, "ns_get16");
    CHECK(action.sa_handler != NULL && sigaction(SIGRTMIN + 3, &action, NULL) == 0);
    test_unload(&claes);
    CHECK(sigaction(SIGRTMIN + 3, NULL, &after) == 0 && after.sa_handler == action.sa_handler);
}

static void *fetch_digest(void *argument)
{
    static atomic_uint arrived;
    for (arrived++; arrived % 4 != 0;)
        sched_yield();
    EVP_MD *digest = EVP_MD_fetch(argument, "SHA256", NULL);
    CHECK(digest != NULL);
    EVP_MD_free(digest);
    return NULL;
}

/* As the only provider, claes brings the default one to each of them. */
static void first_fetches_coincide(void)
{
    forgive_leaks();
    for (int round = 0; round < 20; round++) {
        pthread_t threads[4];
        OSSL_LIB_CTX *library = OSSL_LIB_CTX_new();
        OSSL_PROVIDER *provider = OSSL_PROVIDER_load(library, test_module());
        CHECK(provider != NULL);
        for (size_t i = 0; i < COUNT(threads); i++)
            CHECK(pthread_create(&threads[i], NULL, fetch_digest, library) == 0);
        for (size_t i = 0; i < COUNT(threads); i++)
            CHECK(pthread_join(threads[i], NULL) == 0);
        OSSL_PROVIDER_unload(provider);
        OSSL_LIB_CTX_free(library);
    }
}

/* Without SA_RESTART, so that every wait in the caller is cut short. */
static void interrupted_all_the_time(void)
{
    const struct sigaction counting = {.sa_handler = count_signal};
    const struct itimerval often = {{0, 500}, {0, 500}};
    const struct itimerval never = {0};
    struct test_claes claes = load_on_device("on_device_error = fail");

    CHECK(sigaction(SIGALRM, &counting, NULL) == 0 && setitimer(ITIMER_REAL, &often, NULL) == 0);
    for (enum workload_id id = 0; id < WORKLOADS; id++)
        expect_on_device(&claes, id);
    test_unload(&claes);
    CHECK(setitimer(ITIMER_REAL, &never, NULL) == 0 && signals_seen > 0);
}

struct victim {
    struct test_stream stream;
    uint8_t *data;
    bool finished;
};

static void *encrypt_while_cancelled(void *argument)
{
    struct victim *victim = argument;
    int length;

    pthread_cancel(pthread_self());
    victim->finished =
        EVP_CipherUpdate(victim->stream.context, victim->data, &length, victim->data, LARGE);
    pthread_testcancel();
    return NULL;
}

static void cancellation_waits_for_the_call(void)
{
    pthread_t thread;
    void *result = NULL;
    uint8_t *want = calloc(1, LARGE);
    struct test_claes claes = load_on_device("");
    struct victim victim = {open_stream(&claes, "AES-128-CTR"), calloc(1, LARGE), false};

    CHECK(want != NULL && victim.data != NULL);
    test_oracle(&victim.stream.keying, 0, want, want, LARGE);
    CHECK(pthread_create(&thread, NULL, encrypt_while_cancelled, &victim) == 0);
    CHECK(pthread_join(thread, &result) == 0 && result != NULL && victim.finished);
    CHECK_BYTES(victim.data, want, LARGE);
    test_stream_close(&victim.stream);
    expect_on_device(&claes, STAGED_CTR);
    test_unload(&claes);
    free(victim.data);
    free(want);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"first-use-by-many", first_use_by_many},
        {"fault-among-many", fault_among_many},
        {"more-streams-than-slots", more_streams_than_slots},
        {"nobody-starves", nobody_starves},
        {"other-threads-block-signals", other_threads_block_signals},
        {"handlers-are-kept", handlers_are_kept},
        {"handler-set-during-start-is-kept", handler_set_during_start_is_kept},
        {"plugin-handler-set-during-start-is-kept", plugin_handler_set_during_start_is_kept},
        {"first-fetches-coincide", first_fetches_coincide},
        {"interrupted-all-the-time", interrupted_all_the_time},
        {"cancellation-waits-for-the-call", cancellation_waits_for_the_call},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
