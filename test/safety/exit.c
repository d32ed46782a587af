/* exit() at every awkward moment. A case passes if its process ends promptly with status 0. */
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static struct test_claes claes;
static struct test_stream stream;

static void open_read_ahead_stream(void)
{
    stream = open_stream_reading_ahead(&claes);
    expect_layer();
}

static void with_live_contexts(void)
{
    forgive_leaks();
    claes = load_on_device("");
    struct job job = job_new(&claes, PINNED_CTR);
    CHECK(job_try(&job));
    open_read_ahead_stream();
}

static void encrypt_at_exit(void)
{
    layer_forbid_calls("after exit had begun");
    for (int i = 0; i < 30; i++)
        test_stream_feed(&stream, 3001, true);
    test_stream_feed(&stream, 4 * MIB, true);
    test_stream_close(&stream);
    expect_on_host(&claes, PINNED_ECB_IN_PLACE);
    test_unload(&claes);
}

/* Handlers run last first. This one runs after the driver's, and before OpenSSL's. */
static void register_encrypt_at_exit(void)
{
    forgive_leaks();
    CHECK(OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CRYPTO_STRINGS, NULL));
    CHECK(atexit(encrypt_at_exit) == 0);
}

static void early_handler_encrypts(void)
{
    register_encrypt_at_exit();
    claes = load_on_device("");
    open_read_ahead_stream();
}

static void late_handler_encrypts(void)
{
    claes = load_on_device("");
    open_read_ahead_stream();
    register_encrypt_at_exit();
}

static void first_use_at_exit(void)
{
    struct job job = job_new(&claes, STAGED_CTR_IN_PLACE);
    CHECK(job_try(&job));
    job_free(&job);
    test_unload(&claes);
}

static void handler_is_the_first_user(void)
{
    claes = load_on_device("");
    CHECK(OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CRYPTO_STRINGS, NULL));
    CHECK(atexit(first_use_at_exit) == 0);
}

/* With nothing cached the driver's compiler is at work for a second or so, and the exit handlers
 * of its libraries would pull the ground from under it. */
static void load_with_cold_caches(void)
{
    forgive_leaks();
    CHECK(setenv("POCL_CACHE_DIR", scratch_folder(), 1) == 0);
    CHECK(setenv("CUDA_CACHE_DISABLE", "1", 1) == 0);
    claes = load_with_slow_host("cache_dir = none");
}

static enum layer_call moment;

static void *exit_at_the_moment(void *unused)
{
    (void)unused;
    for (double start = seconds_now(); layer_calls(moment) == 0; check_patience(start))
        usleep(500);
    usleep(30000);
    exit(0);
}

static void *ask_and_exit(void *unused)
{
    provoke_background_start(&claes);
    return exit_at_the_moment(unused);
}

static void *ask_and_end(void *unused)
{
    provoke_background_start(&claes);
    return unused;
}

static _Noreturn void *ask_and_stay(void *unused)
{
    ask_and_end(unused);
    for (;;)
        pause();
}

static void spawn(void *(*body)(void *))
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, NULL) == 0 && pthread_detach(thread) == 0);
}

/* Two threads play, and the main one rests if it is not among them. */
static void exit_during(enum layer_call call, void *(*in_main)(void *), void *(*in_other)(void *))
{
    moment = call;
    load_with_cold_caches();
    if (in_other != NULL)
        spawn(in_other);
    if (in_main != NULL)
        in_main(NULL);
    for (;;)
        pause();
}

static void main_asks_and_exits_in_search(void)
{
    layer_arm((struct layer_fault){LAYER_DELAY, LAYER_GET_PLATFORMS, 1});
    exit_during(LAYER_GET_PLATFORMS, ask_and_exit, NULL);
}

static void main_asks_and_exits_in_build(void)
{
    exit_during(LAYER_BUILD, ask_and_exit, NULL);
}

static void main_asks_and_exits_in_self_test(void)
{
    exit_during(LAYER_LAUNCH, ask_and_exit, NULL);
}

static void thread_asks_and_exits(void)
{
    exit_during(LAYER_BUILD, NULL, ask_and_exit);
}

static void thread_asks_and_main_exits(void)
{
    exit_during(LAYER_BUILD, exit_at_the_moment, ask_and_stay);
}

static void thread_asks_and_ends_and_main_exits(void)
{
    exit_during(LAYER_BUILD, exit_at_the_moment, ask_and_end);
}

static void third_thread_exits(void)
{
    exit_during(LAYER_BUILD, ask_and_stay, exit_at_the_moment);
}

static void *exit_after_the_fault(void *unused)
{
    (void)unused;
    await_fault();
    usleep(300000);
    exit(0);
}

/* The thread that exits has never called claes, and the driver's handler is newer than any that
 * claes could have registered before the build. */
static void third_thread_exits_after_new_handler(void)
{
    forgive_leaks();
    claes = load_with_slow_host("");
    layer_arm((struct layer_fault){LAYER_ADD_EXIT_HANDLER, LAYER_BUILD, 1});
    spawn(exit_after_the_fault);
    ask_and_stay(NULL);
}

static void *encrypt_for_ever(void *unused)
{
    static uint8_t data[LARGE];
    int length;
    (void)unused;
    for (;;)
        CHECK(EVP_CipherUpdate(stream.context, data, &length, data, sizeof data));
}

/* A program that exits among working threads must keep OpenSSL itself from cleaning up. */
static void while_a_thread_encrypts(void)
{
    forgive_leaks();
    CHECK(OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL));
    claes = load_on_device("");
    open_read_ahead_stream();
    uint64_t launches = layer_calls(LAYER_LAUNCH);
    spawn(encrypt_for_ever);
    for (double start = seconds_now(); layer_calls(LAYER_LAUNCH) < launches + 50; usleep(500))
        check_patience(start);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"with-live-contexts", with_live_contexts},
        {"early-handler-encrypts", early_handler_encrypts},
        {"late-handler-encrypts", late_handler_encrypts},
        {"handler-is-the-first-user", handler_is_the_first_user},
        {"main-asks-and-exits-in-search", main_asks_and_exits_in_search},
        {"main-asks-and-exits-in-build", main_asks_and_exits_in_build},
        {"main-asks-and-exits-in-self-test", main_asks_and_exits_in_self_test},
        {"thread-asks-and-exits", thread_asks_and_exits},
        {"thread-asks-and-main-exits", thread_asks_and_main_exits},
        {"thread-asks-and-ends-and-main-exits", thread_asks_and_ends_and_main_exits},
        {"third-thread-exits", third_thread_exits},
        {"third-thread-exits-after-new-handler", third_thread_exits_after_new_handler},
        {"while-a-thread-encrypts", while_a_thread_encrypts},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
