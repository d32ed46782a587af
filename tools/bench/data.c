/* The random input, the output expected of it, and the checks. AES comes from OpenSSL's default
 * provider. Magma comes from the table-driven host routine, held against the step-by-step one. */
#include "provider/claes.h"
#include "tools/bench/harness.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

enum { GUARD_BYTE = 0xa5, SAMPLE_BYTES = 64, MAX_SAMPLES = 256 };

static void magma(enum claes_host host, const struct bench_key *key, uint64_t blocks_before,
                  const uint8_t *in, uint8_t *out, size_t bytes)
{
    const struct claes_routine *routine = key->cipher->algorithm->routine(host);
    const struct claes_mode *mode = claes_cipher_mode(key->cipher, !key->decrypt);
    struct claes_counter counter = {0, 0};
    struct claes_key schedule;

    for (size_t i = 0; i < sizeof counter.low; i++)
        counter.low = counter.low << 8 | (i < key->cipher->iv_bytes ? key->iv[i] : 0U);
    counter.low += blocks_before;
    routine->expand(&schedule, key->key, key->cipher->algorithm->key_bytes, mode->inverse_key);
    routine->run[mode->op](&schedule, in, out, bytes / sizeof counter.low, counter);
}

/* Transforms the `bytes` at `offset` of the key's stream. GCM and XTS start only at 0. */
static bool oracle(struct bench_key key, uint64_t offset, const uint8_t *in, uint8_t *out,
                   size_t bytes, uint8_t *tag)
{
    uint64_t blocks = offset / key.cipher->algorithm->block_bytes;
    uint8_t reference[1024];
    int written;

    if (key.cipher->algorithm->id == CLAES_MAGMA) {
        magma(CLAES_HOST_TTABLE, &key, blocks, in, out, bytes);
        magma(CLAES_HOST_REFERENCE, &key, blocks, in, reference, claes_min(bytes, 1024));
        return memcmp(out, reference, claes_min(bytes, 1024)) == 0;
    }
    for (size_t i = sizeof key.iv; i-- > 0; blocks >>= 8) {
        blocks += key.iv[i];
        key.iv[i] = (uint8_t)blocks;
    }
    key.decrypt = key.decrypt && tag == NULL; /* GCM's text is the same both ways. */

    EVP_CIPHER *fetched = EVP_CIPHER_fetch(NULL, key.cipher->name, "provider=default");
    EVP_CIPHER_CTX *context = fetched != NULL ? bench_evp_api.open(fetched, &key) : NULL;
    bool done =
        context != NULL &&
        (tag == NULL || EVP_CipherUpdate(context, NULL, &written, key.aad, sizeof key.aad)) &&
        EVP_CipherUpdate(context, out, &written, in, (int)bytes) &&
        (tag == NULL || (EVP_CipherFinal_ex(context, reference, &written) &&
                         EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, 16, tag) > 0));

    EVP_CIPHER_CTX_free(context);
    EVP_CIPHER_free(fetched);
    return done;
}

struct slice {
    enum operation { FILL, EXPECT, COPY, INVERT, COMPARE } operation;
    const struct bench_data *data;
    uint8_t *to;
    size_t at, bytes;
    bool failed;
};

static void *work_on(void *argument)
{
    struct slice *slice = argument;
    const uint8_t *in = slice->data->shared.in + slice->at;
    const uint8_t *expected = slice->data->expected + slice->at;
    uint8_t *to = slice->to + slice->at;
    size_t bytes = slice->bytes;
    uint64_t seed;

    memcpy(&seed, slice->data->key.aad, sizeof seed);
    if (slice->operation == FILL)
        claes_fill(to, bytes, seed + slice->at);
    else if (slice->operation == EXPECT)
        slice->failed = !oracle(slice->data->key, slice->at, in, to, bytes, NULL);
    else if (slice->operation == COPY)
        memcpy(to, in, bytes);
    else if (slice->operation == COMPARE)
        slice->failed = memcmp(to, expected, bytes) != 0;
    else
        for (size_t i = 0; i < bytes; i++)
            to[i] = (uint8_t)~expected[i];
    return NULL;
}

static bool on_all_cores(enum operation operation, const struct bench_data *data, void *to,
                         size_t bytes)
{
    size_t step = 4 * CLAES_MIB * (1 + bytes / (4 * CLAES_MIB * bench_cores()));
    struct slice slices[CLAES_MAX_THREADS];
    unsigned count = 0;

    for (size_t at = 0; at < bytes; at += step)
        slices[count++] =
            (struct slice){operation, data, to, at, claes_min(step, bytes - at), false};
    bool done = bench_together(work_on, slices, sizeof *slices, count);
    while (count > 0)
        done = !slices[--count].failed && done;
    return done;
}

bool bench_data_init(struct bench_data *data, size_t largest_update)
{
    size_t bytes = largest_update + BENCH_CALLERS * (CLAES_MIB + BENCH_GUARD);

    /* Only address space, until a piece of work touches it. */
    *data = (struct bench_data){
        .shared = {malloc(bytes), malloc(bytes), 0}, .expected = malloc(bytes), .capacity = bytes};
    if (data->shared.in == NULL || data->shared.out == NULL || data->expected == NULL)
        return bench_fail("cannot allocate three buffers; ask for smaller --sizes");
    return (RAND_bytes(data->key.key, sizeof data->key.key) == 1 &&
            RAND_bytes(data->key.iv, sizeof data->key.iv) == 1 &&
            RAND_bytes(data->key.aad, sizeof data->key.aad) == 1) ||
           bench_fail("cannot draw a random key");
}

void bench_data_free(struct bench_data *data)
{
    bench_pair_free(&data->shared, false);
    free(data->expected);
    OPENSSL_cleanse(data, sizeof *data);
}

bool bench_expect(struct bench_data *data, const struct claes_cipher *cipher, bool decrypt,
                  size_t bytes)
{
    struct bench_key *key = &data->key;
    struct bench_pair *shared = &data->shared;
    bool done;

    if (cipher == key->cipher && decrypt == key->decrypt && bytes == data->known)
        return true;
    key->cipher = cipher;
    key->decrypt = decrypt;
    data->known = bytes;
    if (bytes > shared->ready) {
        shared->ready = (bytes + 15) / 16 * 16;
        if (!on_all_cores(FILL, data, shared->in, shared->ready))
            return false;
    }
    memcpy(key->first_block, shared->in, sizeof key->first_block);
    if (cipher->family == CLAES_GCM)
        done = oracle(*key, 0, shared->in, data->expected, bytes, key->tags[0]) &&
               oracle(*key, 0, data->expected, shared->out, bytes, key->tags[1]);
    else if (cipher->family == CLAES_XTS)
        done = oracle(*key, 0, shared->in, data->expected, bytes, NULL);
    else
        done = on_all_cores(EXPECT, data, data->expected, bytes);
    return done || bench_fail("cannot compute the expected output of %s", cipher->name);
}

void bench_pair_free(struct bench_pair *pair, bool pinned)
{
    (pinned ? claes_free : free)(pair->in);
    (pinned ? claes_free : free)(pair->out);
    *pair = (struct bench_pair){0};
}

bool bench_reserve(struct bench_pair *pair, const struct bench_data *data,
                   const OSSL_PROVIDER *pinner, size_t bytes)
{
    if (bytes <= pair->ready)
        return true;
    if (!bench_memory_holds(2 * (bytes - pair->ready)))
        return false;
    if (pinner != NULL) {
        size_t room = bytes > CLAES_MIB ? bytes : CLAES_MIB;

        bench_pair_free(pair, true);
        pair->in = claes_alloc(pinner, room);
        pair->out = claes_alloc(pinner, room + BENCH_GUARD);
    } else if (pair->in == NULL) { /* It never moves as it grows, like a program's own buffer. */
        pair->in = malloc(data->capacity);
        pair->out = malloc(data->capacity);
    }
    if (pair->in != NULL && pair->out != NULL && on_all_cores(COPY, data, pair->in, bytes))
        pair->ready = bytes;
    else
        bench_pair_free(pair, pinner != NULL);
    return pair->ready > 0;
}

void bench_set_guard(uint8_t *out, size_t bytes)
{
    memset(out + bytes, GUARD_BYTE, BENCH_GUARD);
}

void bench_poison(const struct bench_data *data, uint8_t *out, size_t bytes, bool in_place)
{
    on_all_cores(in_place ? COPY : INVERT, data, out, bytes);
    bench_set_guard(out, bytes);
}

bool bench_is_right(const struct bench_data *data, const uint8_t *out, size_t bytes)
{
    uint8_t guard[BENCH_GUARD];

    bench_set_guard(guard, 0);
    return memcmp(out + bytes, guard, sizeof guard) == 0 &&
           on_all_cores(COMPARE, data, (void *)out, bytes);
}

/* Samples lie at both ends, and at even steps of 16 KiB or more. Gives `bytes` after the last. */
static size_t next_sample(size_t at, size_t bytes)
{
    size_t step = 16 * CLAES_KIB * (1 + bytes / (16 * CLAES_KIB * (MAX_SAMPLES - 1)));

    return at + SAMPLE_BYTES >= bytes ? bytes : claes_min(at + step, bytes - SAMPLE_BYTES);
}

void bench_poison_samples(const struct bench_data *data, uint8_t *out, size_t bytes, bool in_place)
{
    if (in_place && data->key.cipher->family == CLAES_GCM)
        return; /* It would change the tag. */
    for (size_t at = 0; at < bytes; at = next_sample(at, bytes))
        memcpy(out + at, data->shared.in + at, claes_min(bytes, SAMPLE_BYTES));
}

bool bench_samples_are_right(const struct bench_data *data, const uint8_t *out, size_t bytes,
                             uint64_t offset, bool in_place)
{
    const struct bench_key *key = &data->key;
    bool turned_back = in_place && key->cipher->family == CLAES_GCM &&
                       memcmp(out, key->first_block, sizeof key->first_block) == 0;
    size_t length = claes_min(bytes, SAMPLE_BYTES);
    uint8_t right[SAMPLE_BYTES];

    for (size_t at = 0; at < bytes; at = next_sample(at, bytes)) {
        memcpy(right, (turned_back ? data->shared.in : data->expected) + at, length);
        if ((key->cipher->family == CLAES_CTR &&
             !oracle(*key, offset + at, data->shared.in + at, right, length, NULL)) ||
            memcmp(out + at, right, length) != 0)
            return false;
    }
    return true;
}
