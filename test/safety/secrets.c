/* After a re-key or a free, no piece of the key, keystream, data, powers of H, sums or tweaks is
 * left in claes's heap, staging memory, device buffers or kernel arguments, nor was it there when
 * one of them was released. */
#include "provider/claes.h"
#include "test/safety/harness/harness.h"
#include "test/safety/harness/heap.h"
#include "test/safety/layer/layer.h"

#include <endian.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { IN_HEAP = LAYER_PLACES, PLACES };
static const char *const place_names[PLACES] = {"a device buffer", "staging memory",
                                                "a kernel argument", "the heap"};

/* Every aligned 8 bytes of the secrets, sorted. Four times LARGE covers what is read ahead. */
#define SPAN (4 * LARGE)
enum { POWERS = 1024 }; /* As many as a batch has blocks. */
static uint64_t pieces[(2 * SPAN + 16) / 8 + (size_t)2 * POWERS];
static size_t piece_count;
static atomic_uint sightings[PLACES];
static uint8_t plain[LARGE + 5];

/* The first pieces of each download of sums, which only the device can tell. */
static _Atomic uint64_t sums[256];
static atomic_size_t sum_count;

static void note_sums(uint8_t *bytes, size_t size)
{
    for (size_t at = 0; size < CHUNK / 2 && at < 64; at += 8) {
        uint64_t piece;
        memcpy(&piece, bytes + at, sizeof piece);
        sums[sum_count++ % COUNT(sums)] = piece;
    }
}

static bool is_sum(const uint8_t piece[8])
{
    uint64_t word;
    memcpy(&word, piece, sizeof word);
    for (size_t i = 0; i < sum_count && i < COUNT(sums); i++)
        if (atomic_load_explicit(&sums[i], memory_order_relaxed) == word)
            return true;
    return false;
}

static int compare_pieces(const void *left, const void *right)
{
    return memcmp(left, right, 8);
}

/* It reads memory that claes's idle threads, and transfers, may be writing. */
__attribute__((no_sanitize("thread"))) static void search(int place, const volatile uint8_t *bytes,
                                                          size_t size)
{
    for (size_t at = 0; at + 8 <= size; at += 4) {
        uint8_t piece[8];
        uint8_t any = 0;
        for (size_t i = 0; i < 8; i++)
            any |= piece[i] = bytes[at + i];
        if (any != 0 &&
            (bsearch(piece, pieces, piece_count, 8, compare_pieces) != NULL || is_sum(piece)))
            sightings[place]++;
    }
}

static void search_opencl(enum layer_place place, const uint8_t *bytes, size_t size)
{
    search((int)place, bytes, size);
}

static void search_staging(enum layer_place place, const uint8_t *bytes, size_t size)
{
    if (place == LAYER_IN_PINNED)
        search_opencl(place, bytes, size);
}

static void search_heap(const uint8_t *bytes, size_t size)
{
    search(IN_HEAP, bytes, size);
}

/* GCM's product, by algorithm 1 of SP 800-38D. */
static void multiply(uint8_t product[16], const uint8_t x[16], const uint8_t y[16])
{
    uint8_t v[16];
    memcpy(v, y, sizeof v);
    memset(product, 0, 16);
    for (size_t bit = 0; bit < 128; bit++) {
        for (size_t i = 0; i < 16 && (x[bit / 8] << bit % 8 & 0x80) != 0; i++)
            product[i] ^= v[i];
        uint8_t reduction = v[15] & 1 ? 0xe1 : 0;
        for (size_t i = 15; i > 0; i--)
            v[i] = (uint8_t)(v[i] >> 1 | v[i - 1] << 7);
        v[0] = v[0] >> 1 ^ reduction;
    }
}

static void list_powers_of_h(struct test_keying keying, uint8_t *powers)
{
    keying.cipher = test_cipher_named("AES-128-ECB");
    keying.encrypt = true;
    test_oracle(&keying, 0, memset(powers, 0, 16), powers, 16);
    for (size_t i = 1; i < POWERS; i++)
        multiply(powers + 16 * i, powers + 16 * (i - 1), powers);
}

/* A tweak is what the key's second half makes of the IV, doubled from block to block. */
static void list_tweaks(struct test_keying keying, uint8_t *tweaks, size_t bytes)
{
    memcpy(keying.key, keying.key + 16, 16);
    keying.cipher = test_cipher_named("AES-128-ECB");
    keying.encrypt = true;
    test_oracle(&keying, 0, keying.iv, tweaks, 16);
    for (size_t at = 16; at < bytes; at++) {
        int carried = at % 16 == 0 ? (tweaks[at - 1] >> 7) * 0x87 : tweaks[at - 17] >> 7;
        tweaks[at] = (uint8_t)(tweaks[at - 16] << 1 ^ carried);
    }
}

/* The secrets are the input, the output (the keystream, in CTR) and, if `with_key`, the key, which
 * is the first round key of encryption and the last of decryption. GCM has both keystream and
 * output, its sums, and with the key the powers of H. XTS has its tweaks, and a second key. */
static void declare_secrets(const struct test_keying *keying, bool with_key)
{
    struct test_random random = {7};
    uint8_t *input = (uint8_t *)pieces;
    uint8_t *output = input + SPAN;

    test_random_fill(&random, input, SPAN);
    memcpy(plain, input, sizeof plain);
    memset(output, 0, SPAN);
    bool xts = test_is_xts(keying->cipher);
    test_oracle(keying, 0, keying->cipher->iv_bytes != 0 && !xts ? output : input, output, SPAN);
    memcpy(output + SPAN, keying->key, 16);
    bool gcm = test_is_gcm(keying->cipher);
    if (gcm) {
        test_oracle(keying, 0, input, output + SPAN / 2, SPAN / 2);
        list_powers_of_h(*keying, output + SPAN + 16);
    }
    if (xts) {
        list_tweaks(*keying, output + SPAN / 2, SPAN / 2);
        memcpy(output + SPAN + 16, keying->key + 16, 16);
    }
    sum_count = 0;
    layer_edit_downloads(gcm ? note_sums : NULL);
    piece_count = !with_key ? 2 * SPAN / 8 : gcm ? COUNT(pieces) : 2 * SPAN / 8 + (xts ? 4 : 2);
    qsort(pieces, piece_count, 8, compare_pieces);
}

static void look_everywhere(void)
{
    layer_inspect(search_opencl);
    heap_inspect(search_heap);
}

static void expect_no_sightings(void)
{
    for (int place = 0; place < PLACES; place++)
        if (sightings[place] > 0)
            FAIL("%u pieces of secrets are or were in %s", sightings[place], place_names[place]);
}

/* Shows that the search works. */
static void expect_secrets_on_device(void)
{
    expect_no_sightings();
    look_everywhere();
    CHECK(sightings[LAYER_IN_BUFFER] > 0);
    for (int place = 0; place < PLACES; place++)
        sightings[place] = 0;
}

static void expect_no_secrets(void)
{
    look_everywhere();
    expect_no_sightings();
}

static struct test_claes load_watched(const char *settings)
{
    heap_follow((struct heap_hooks){.freed = search_heap});
    layer_watch_releases(search_opencl);
    return load_on_device(settings);
}

enum ending { FREED, NEW_KEY, NEW_IV, ENDINGS };

struct use {
    const char *cipher;
    bool encrypt;
    bool pinned;
    size_t update_bytes;
};

static const struct use uses[] = {
    {"AES-128-ECB", true, false, LARGE},     {"AES-128-ECB", false, false, LARGE},
    {"AES-128-ECB", true, true, LARGE},      {"AES-128-CTR", true, false, LARGE + 5},
    {"AES-128-CTR", true, true, LARGE + 5},  {"AES-128-CTR", true, false, 3001},
    {"MAGMA-CTR", true, false, LARGE + 5},   {"AES-128-CTR", true, false, 100},
    {"AES-128-GCM", true, false, LARGE + 5}, {"AES-128-GCM", false, true, LARGE + 5},
    {"AES-128-XTS", true, false, LARGE},     {"AES-128-XTS", false, true, LARGE},
};

static struct test_stream use_secrets(const struct test_claes *claes, const struct use *use,
                                      bool with_key)
{
    static struct test_random random = {11};
    struct test_keying keying = test_keying(use->cipher, &random);
    uint8_t *data = claes_alloc(use->pinned ? claes->provider : NULL, sizeof plain);

    keying.encrypt = use->encrypt;
    declare_secrets(&keying, with_key);
    CHECK(data != NULL);
    memcpy(data, plain, sizeof plain);
    struct test_stream stream = test_stream_open(claes, keying);
    for (size_t at = 0; at + use->update_bytes <= sizeof plain; at += use->update_bytes)
        test_stream_update(&stream, data + at, data + at, use->update_bytes);
    explicit_bzero(data, sizeof plain); /* Or the layer would find it as the pin is released. */
    claes_free(data);
    expect_layer();
    return stream;
}

static void end_stream(struct test_stream *stream, enum ending ending)
{
    static const uint8_t other[32] = {1, 2, 3};

    CHECK(test_stream_tag_is_right(stream));
    test_stream_expect_no_tag(stream);
    if (ending == FREED)
        test_stream_close(stream);
    else
        CHECK(EVP_CipherInit_ex2(stream->context, NULL, ending == NEW_KEY ? other : NULL, other, -1,
                                 NULL));
}

static void every_use_and_ending(void)
{
    struct test_claes claes = load_watched("on_device_error = fail");

    for (size_t i = 0; i < COUNT(uses); i++) {
        for (enum ending ending = 0; ending < ENDINGS; ending++) {
            if (ending == NEW_IV && test_cipher_named(uses[i].cipher)->iv_bytes == 0)
                continue;
            test_note("use %zu, ending %d", i, ending);
            struct test_stream stream = use_secrets(&claes, &uses[i], ending != NEW_IV);
            expect_secrets_on_device();
            end_stream(&stream, ending);
            expect_no_secrets();
            test_stream_close(&stream);
        }
    }
    test_unload(&claes);
    expect_no_secrets();
}

/* An IV of 16 bytes makes the first counter IV * H^2 + length * H, which can be solved for H. The
 * core holds its first half as a number. */
static void counter_of_a_hashed_iv(void)
{
    static const uint8_t length[16] = {[15] = 128};
    struct test_claes claes = load_watched("on_device_error = fail");
    struct test_keying keying = test_keying("AES-128-GCM", &(struct test_random){13});
    uint8_t *h = (uint8_t *)pieces, sum[16], counter[16];

    list_powers_of_h(keying, h);
    multiply(sum, keying.iv, h);
    for (size_t i = 0; i < sizeof sum; i++)
        sum[i] ^= length[i];
    multiply(counter, sum, h);
    memcpy(pieces, counter, sizeof *pieces);
    pieces[0] = be64toh(pieces[0]);
    piece_count = 1;

    size_t iv_bytes = sizeof keying.iv;
    const OSSL_PARAM long_iv[] = {OSSL_PARAM_size_t("ivlen", &iv_bytes), OSSL_PARAM_END};
    struct test_stream stream = test_stream_open(&claes, keying);
    int written;
    test_stream_expect_no_tag(&stream);
    CHECK(EVP_CIPHER_CTX_set_params(stream.context, long_iv) &&
          EVP_EncryptInit_ex2(stream.context, NULL, NULL, keying.iv, NULL) &&
          EVP_EncryptUpdate(stream.context, plain, &written, plain, LARGE));
    CHECK_EQUAL(test_counters(&claes).device_bytes, LARGE);
    layer_inspect(search_opencl);
    CHECK(atomic_exchange(&sightings[LAYER_IN_ARGUMENT], 0) > 0);
    test_stream_close(&stream);
    expect_no_secrets();
    test_unload(&claes);
    expect_no_secrets();
}

/* The next user of a slot may overwrite only a part of it. */
static void slots_change_hands(void)
{
    struct test_claes claes = load_watched("chunk_size = 64K\noffload_threshold = 1K");
    struct test_stream first = use_secrets(&claes, &uses[0], true);
    struct test_stream second = open_stream(&claes, "AES-128-CTR");

    expect_secrets_on_device();
    test_stream_feed(&second, KIB, true);
    test_stream_close(&first);
    expect_no_secrets();
    test_stream_close(&second);
    test_unload(&claes);
}

static void copied_context(void)
{
    struct test_claes claes = load_watched("");
    struct test_stream stream = use_secrets(&claes, &uses[5], true);
    struct test_stream copy = test_stream_copy(&stream);

    test_stream_feed(&copy, LARGE, true);
    expect_secrets_on_device();
    test_stream_close(&stream);
    test_stream_close(&copy);
    expect_no_secrets();
    test_unload(&claes);
}

static void expect_wipe_after(struct layer_fault fault, enum workload_id first,
                              const struct use *use)
{
    struct test_claes claes = load_watched("");

    expect_on_device(&claes, first);
    layer_arm(fault);
    struct test_stream stream = use_secrets(&claes, use, true);
    CHECK_EQUAL(test_counters(&claes).device_errors, 1);
    test_stream_close(&stream);
    expect_no_secrets();
    test_unload(&claes);
    expect_no_secrets();
}

static void after_a_device_error(void)
{
    expect_wipe_after((struct layer_fault){LAYER_CORRUPT, LAYER_READ, 4}, STAGED_ECB, &uses[0]);
}

/* The batch's sums have arrived, and are never joined. */
static void after_a_failed_gcm_download(void)
{
    expect_wipe_after((struct layer_fault){LAYER_REFUSE, LAYER_READ, 4}, STAGED_GCM, &uses[8]);
}

static void after_a_blocked_call(void)
{
    /* The last two are GCM's downloads, of sums and of text. */
    static const enum layer_call calls[] = {LAYER_WRITE, LAYER_LAUNCH, LAYER_READ, LAYER_READ,
                                            LAYER_READ};
    forgive_leaks();
    heap_follow((struct heap_hooks){.freed = search_heap});
    layer_reuse_context();
    warm_up_driver();
    for (size_t i = 0; i < COUNT(calls); i++) {
        test_note("%s blocked", layer_call_name(calls[i]));
        struct test_claes claes = load_on_device("device_timeout = 1\nthreads = 1");
        bool gcm = i >= 3;
        expect_on_device(&claes, gcm ? STAGED_GCM : STAGED_ECB);
        arm_hang((struct layer_fault){LAYER_BLOCK, calls[i], i == 4 ? 2 : 1});
        struct test_stream stream = use_secrets(&claes, &uses[gcm ? 8 : 0], true);
        test_stream_close(&stream);
        CHECK_EQUAL(test_counters(&claes).device_errors, 1);
        heap_inspect(search_heap);
        layer_inspect(search_staging);
        expect_no_sightings();
        end_hang();
        await_quiet(300);
        expect_no_secrets();
        test_unload(&claes);
    }
}

/* The failed device is released, and so has to be wiped, without the stream's help. */
static void idle_through_a_failure(void)
{
    struct test_claes claes = load_watched("");
    struct test_stream idle = use_secrets(&claes, &uses[5], true);
    layer_arm((struct layer_fault){LAYER_REFUSE, LAYER_WRITE, 1});
    struct test_stream other = open_stream(&claes, "AES-128-ECB");
    test_stream_feed(&other, LARGE, true);
    CHECK_EQUAL(test_counters(&claes).device_errors, 1);
    expect_no_opencl_objects();
    test_stream_feed(&idle, KIB, true);
    test_stream_close(&idle);
    test_stream_close(&other);
    expect_no_secrets();
    test_unload(&claes);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"every-use-and-ending", every_use_and_ending},
        {"counter-of-a-hashed-iv", counter_of_a_hashed_iv},
        {"slots-change-hands", slots_change_hands},
        {"copied-context", copied_context},
        {"after-a-device-error", after_a_device_error},
        {"after-a-failed-gcm-download", after_a_failed_gcm_download},
        {"after-a-blocked-call", after_a_blocked_call},
        {"idle-through-a-failure", idle_through_a_failure},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
