/* Sixteen threads mix ciphers, sizes and kinds of memory on one provider, and check every byte.
 *
 *     safety_soak SECONDS ROUTE [SETTING...]
 *     safety_soak 180 auto 'readahead = on'
 *
 * It runs without the layer, as an application would. */
#include "provider/claes.h"
#include "test/support/support.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { THREADS = 16 };

struct worker {
    pthread_t thread;
    struct test_random random;
    uint8_t *memory[2][2]; /* Ordinary or claes.h; input or output. */
    uint64_t bytes, updates;
};

static struct test_claes claes;
static size_t largest;
static atomic_bool stop;

/* Spread evenly over the powers of two. */
static size_t some_size(struct test_random *random, size_t most)
{
    size_t bound = most >> test_random_below(random, 16);
    return bound / 2 + test_random_below(random, bound / 2 + 1);
}

static void renew_memory(struct worker *worker, size_t kind)
{
    for (size_t side = 0; side < 2; side++) {
        claes_free(worker->memory[kind][side]);
        worker->memory[kind][side] = claes_alloc(kind == 1 ? claes.provider : NULL, largest + 64);
        CHECK(worker->memory[kind][side] != NULL);
    }
}

static void update(struct worker *worker, struct test_stream *stream, size_t bytes)
{
    struct test_random *random = &worker->random;
    const struct test_cipher *cipher = stream->keying.cipher;
    size_t kind = test_random_below(random, 2);
    size_t out_kind = test_random_below(random, 8) == 0 ? 1 - kind : kind;
    bool aligned = test_random_below(random, 2) == 0;
    uint8_t *in = worker->memory[kind][0] + (aligned ? 0 : test_random_below(random, 64));
    uint8_t *out = worker->memory[out_kind][1] + (aligned ? 0 : test_random_below(random, 64));

    if (cipher->iv_bytes == 0)
        bytes -= bytes % cipher->block_bytes;
    test_note("%s, %zu bytes at %" PRIu64, cipher->name, bytes, stream->offset);
    test_random_fill(random, in, bytes);
    test_stream_update(stream, in, test_random_below(random, 2) == 0 ? in : out, bytes);
    worker->bytes += bytes;
    worker->updates++;
}

static void replace_by_copy(struct test_stream *stream)
{
    struct test_stream copy = test_stream_copy(stream);
    test_stream_close(stream);
    *stream = copy;
}

static void rekey(struct test_stream *stream, struct test_random *random)
{
    struct test_keying *keying = &stream->keying;
    CHECK(test_stream_tag_is_right(stream));
    *keying = test_keying(keying->cipher->name, random);
    keying->encrypt = test_random_below(random, 2) == 0;
    test_stream_restart(stream, true);
}

static void live_one_stream(struct worker *worker)
{
    struct test_random *random = &worker->random;
    /* One size of GCM's key, as each takes a program of its own. */
    const struct test_cipher *cipher = &test_ciphers[test_random_below(random, TEST_CIPHERS + 1)];
    struct test_stream stream = test_stream_open(&claes, test_keying(cipher->name, random));
    size_t most = cipher->block_bytes == 16 ? largest : largest / 8; /* Magma's oracle is slow. */

    for (int step = 0; step < 24 && !stop; step++) {
        size_t choice = test_random_below(random, 12);
        if (choice == 0) {
            replace_by_copy(&stream);
        } else if (choice == 1) {
            rekey(&stream, random);
        } else if (choice == 2) {
            for (size_t i = test_random_below(random, 300); i > 0; i--)
                update(worker, &stream, test_random_below(random, 8 * KIB));
        } else {
            update(worker, &stream, some_size(random, most));
        }
    }
    test_stream_close(&stream);
}

static void *work(void *argument)
{
    struct worker *worker = argument;

    renew_memory(worker, 0);
    for (unsigned life = 0; life == 0 || !stop; life++) {
        if (life % 8 == 0)
            renew_memory(worker, 1);
        live_one_stream(worker);
    }
    for (size_t i = 0; i < 4; i++)
        claes_free(worker->memory[i / 2][i % 2]);
    return NULL;
}

int main(int argc, char **argv)
{
    static struct worker workers[THREADS];
    char settings[1024] = "";
    uint64_t bytes = 0;
    uint64_t updates = 0;
    unsigned seconds = argc >= 3 ? (unsigned)strtoul(argv[1], NULL, 10) : 0;

    if (seconds == 0)
        FAIL("usage: %s SECONDS auto|device|host ['KEY = VALUE'...]", argv[0]);
    for (int i = 3; i < argc; i++) {
        size_t used = strlen(settings);
        snprintf(settings + used, sizeof settings - used, "%s\n", argv[i]);
    }
    bool on_host = strcmp(argv[2], "host") == 0;
    largest = seconds >= 30 ? 64 * MIB : 2 * MIB;
    claes = test_load("device = %s\nroute = %s\nciphers = all\non_device_error = fail\n%s",
                      on_host ? "none" : test_device(), argv[2], settings);

    for (size_t i = 0; i < THREADS; i++) {
        workers[i].random.state = i;
        CHECK(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    }
    /* The time counts from when the device joins in, which under auto is claes's choice. */
    for (int waited = 0; !on_host && test_device_name(&claes)[0] == '\0'; waited++) {
        CHECK(waited < 1200);
        usleep(100000);
    }
    sleep(seconds);
    stop = true;
    for (size_t i = 0; i < THREADS; i++) {
        CHECK(pthread_join(workers[i].thread, NULL) == 0);
        bytes += workers[i].bytes;
        updates += workers[i].updates;
    }

    struct test_counters counters = test_counters(&claes);
    printf("%" PRIu64 " updates and %" PRIu64 " bytes checked; device-bytes=%" PRIu64
           " host-bytes=%" PRIu64 "\n",
           updates, bytes, counters.device_bytes, counters.host_bytes);
    CHECK_EQUAL(counters.device_errors, 0);
    CHECK(counters.device_bytes + counters.host_bytes >= bytes && bytes > 0);
    CHECK(strcmp(argv[2], "device") != 0 || counters.device_bytes > 0);
    CHECK(!on_host || counters.device_bytes == 0);
    test_unload(&claes);
    return 0;
}
