#include "tools/bench/data.h"

#include "provider/claes.h"
#include "tools/bench/machine.h"
#include "tools/bench/oracle.h"
#include "tools/bench/progress.h"
#include "tools/common/format.h"

#include <openssl/rand.h>
#include <stdlib.h>
#include <string.h>

enum { GUARD_BYTE = 0xa5, SAMPLE_BYTES = 64, MAX_SAMPLES = 256 };

struct job {
    const struct bench_data *data;
    uint8_t *written;
    const uint8_t *read;
};

/* Only whole messages have other sizes. Input and expected output are made in whole blocks. */
static size_t whole_blocks(size_t bytes)
{
    return (bytes + CLAES_MAX_BLOCK - 1) / CLAES_MAX_BLOCK * CLAES_MAX_BLOCK;
}

void bench_ordinary_free(struct bench_pair *pair)
{
    free(pair->in);
    free(pair->out);
    *pair = (struct bench_pair){0};
}

static bool allocate(struct bench_pair *pair, size_t capacity)
{
    *pair = (struct bench_pair){.in = malloc(capacity), .out = malloc(capacity + BENCH_GUARD)};
    if (pair->in == NULL || pair->out == NULL)
        bench_ordinary_free(pair);
    return pair->in != NULL;
}

bool bench_data_init(struct bench_data *data, size_t capacity)
{
    capacity = whole_blocks(capacity);
    *data = (struct bench_data){.capacity = capacity};
    if (RAND_bytes(data->key.key, sizeof data->key.key) != 1 ||
        RAND_bytes(data->key.iv, sizeof data->key.iv) != 1 ||
        RAND_bytes(data->key.aad, sizeof data->key.aad) != 1 ||
        RAND_bytes((unsigned char *)&data->seed, sizeof data->seed) != 1)
        return bench_fail("cannot draw a random key");
    data->expected = malloc(capacity);
    if (!allocate(&data->ordinary, capacity) || data->expected == NULL)
        return bench_fail("cannot allocate three buffers of %s; ask for smaller --sizes",
                          claes_format_size(capacity).text);
    return true;
}

void bench_data_free(struct bench_data *data)
{
    bench_ordinary_free(&data->ordinary);
    free(data->expected);
    OPENSSL_cleanse(data, sizeof *data);
}

static bool fill_slice(const void *argument, size_t offset, size_t bytes)
{
    const struct job *job = argument;

    claes_fill(job->written + offset, bytes, job->data->seed + offset);
    return true;
}

static void fill(struct bench_pair *pair, const struct bench_data *data, size_t bytes)
{
    bytes = whole_blocks(bytes);
    if (bytes <= pair->filled)
        return;
    bench_sliced(pair->filled, bytes, fill_slice, &(struct job){data, pair->in, NULL});
    pair->filled = bytes;
}

static bool expect_slice(const void *argument, size_t offset, size_t bytes)
{
    const struct bench_data *data = argument;

    return bench_oracle(&data->key, offset, data->ordinary.in + offset, data->expected + offset,
                        bytes);
}

struct tag_job {
    struct bench_data *data;
    size_t bytes;
    bool done[2];
};

static void expect_tag(void *argument, unsigned index)
{
    struct tag_job *job = argument;
    struct bench_data *data = job->data;

    job->done[index] = bench_oracle_tag(&data->key, index == 0 ? data->ordinary.in : data->expected,
                                        job->bytes, data->key.tags[index]);
}

static bool expect_tags(struct bench_data *data, size_t bytes)
{
    struct tag_job job = {data, .bytes = bytes};

    memcpy(data->key.first_block, data->ordinary.in, sizeof data->key.first_block);
    bench_together(2, expect_tag, &job);
    return job.done[0] && job.done[1];
}

static bool expect_text(struct bench_data *data, size_t bytes)
{
    if (bytes <= data->known)
        return true;
    fill(&data->ordinary, data, bytes);
    if (!(bench_data_units(data->key.cipher)
              ? expect_slice(data, 0, bytes)
              : bench_sliced(data->known, bytes, expect_slice, data)))
        return false;
    data->known = bytes;
    return true;
}

bool bench_data_prepare(struct bench_data *data, const struct claes_cipher *cipher, bool decrypt,
                        size_t bytes)
{
    if (cipher != data->key.cipher || decrypt != data->key.decrypt)
        data->known = 0;
    data->key.cipher = cipher;
    data->key.decrypt = decrypt;
    if (!expect_text(data, whole_blocks(bytes)) ||
        (bytes > 0 && bench_whole_messages(cipher) && !expect_tags(data, bytes)))
        return bench_fail("cannot compute the expected output of %s", cipher->name);
    return true;
}

static bool touch_slice(const void *argument, size_t offset, size_t bytes)
{
    const struct job *job = argument;

    for (size_t at = offset; at < offset + bytes; at += CLAES_ALIGNMENT)
        job->written[at] = GUARD_BYTE;
    return true;
}

bool bench_ordinary_reserve(struct bench_pair *pair, const struct bench_data *data, size_t bytes)
{
    if (bytes <= pair->filled)
        return true;
    if (!bench_memory_holds(2 * (bytes - pair->filled)) ||
        (pair->in == NULL && !allocate(pair, data->capacity)))
        return false;
    bench_sliced(pair->filled, bytes, touch_slice, &(struct job){data, pair->out, NULL});
    fill(pair, data, bytes);
    return true;
}

bool bench_pinned_reserve(struct bench_pair *pair, const struct bench_data *data,
                          const OSSL_PROVIDER *provider, size_t bytes)
{
    if (bytes <= pair->filled)
        return true;
    if (!bench_memory_holds(2 * (bytes - pair->filled)))
        return false;
    bench_pinned_free(pair);
    pair->in = claes_alloc(provider, whole_blocks(bytes));
    pair->out = claes_alloc(provider, whole_blocks(bytes) + BENCH_GUARD);
    if (pair->in == NULL || pair->out == NULL) {
        bench_pinned_free(pair);
        return false;
    }
    fill(pair, data, bytes);
    bench_sliced(0, bytes, touch_slice, &(struct job){data, pair->out, NULL});
    return true;
}

void bench_pinned_free(struct bench_pair *pair)
{
    claes_free(pair->in);
    claes_free(pair->out);
    *pair = (struct bench_pair){0};
}

static bool copy_slice(const void *argument, size_t offset, size_t bytes)
{
    const struct job *job = argument;

    memcpy(job->written + offset, job->read + offset, bytes);
    return true;
}

static bool invert_slice(const void *argument, size_t offset, size_t bytes)
{
    const struct job job = *(const struct job *)argument;

    for (size_t at = offset; at < offset + bytes; at++)
        job.written[at] = (uint8_t)~job.read[at];
    return true;
}

void bench_set_guard(uint8_t *out, size_t bytes)
{
    memset(out + bytes, GUARD_BYTE, BENCH_GUARD);
}

void bench_poison(const struct bench_data *data, uint8_t *out, size_t bytes, bool in_place)
{
    struct job job = {data, out, in_place ? data->ordinary.in : data->expected};

    bench_sliced(0, bytes, in_place ? copy_slice : invert_slice, &job);
    bench_set_guard(out, bytes);
}

static bool compare_slice(const void *argument, size_t offset, size_t bytes)
{
    const struct job *job = argument;

    return memcmp(job->read + offset, job->data->expected + offset, bytes) == 0;
}

size_t bench_first_wrong(const struct bench_data *data, const uint8_t *out, size_t bytes)
{
    size_t at = bench_sliced(0, bytes, compare_slice, &(struct job){data, NULL, out}) ? bytes : 0;

    for (; at < bytes + BENCH_GUARD; at++) {
        if (out[at] != (at < bytes ? data->expected[at] : GUARD_BYTE))
            return at;
    }
    return SIZE_MAX;
}

/* Where the sample after the one at `at` starts, or `bytes` after the last. */
static size_t next_sample(size_t at, size_t bytes)
{
    size_t step = 16 * CLAES_KIB * (1 + bytes / (16 * CLAES_KIB * (MAX_SAMPLES - 1)));

    if (at + SAMPLE_BYTES >= bytes)
        return bytes;
    return at + step < bytes - SAMPLE_BYTES ? at + step : bytes - SAMPLE_BYTES;
}

void bench_samples_reset(const struct bench_data *data, uint8_t *out, size_t bytes, bool in_place)
{
    size_t length = bytes < SAMPLE_BYTES ? bytes : SAMPLE_BYTES;

    if (in_place && bench_whole_messages(data->key.cipher))
        return;
    for (size_t at = 0; at < bytes; at = next_sample(at, bytes)) {
        if (in_place)
            memcpy(out + at, data->ordinary.in + at, length);
        else
            memset(out + at, GUARD_BYTE, length);
    }
}

size_t bench_samples_first_wrong(const struct bench_data *data, const uint8_t *out, size_t bytes,
                                 uint64_t offset, bool in_place)
{
    size_t length = bytes < SAMPLE_BYTES ? bytes : SAMPLE_BYTES;
    const uint8_t *message =
        in_place && bench_is_input(&data->key, out) ? data->ordinary.in : data->expected;
    uint8_t expected[SAMPLE_BYTES];

    for (size_t at = 0; at < bytes; at = next_sample(at, bytes)) {
        if (bench_whole_messages(data->key.cipher))
            memcpy(expected, message + at, length);
        else if (bench_data_units(data->key.cipher))
            memcpy(expected, data->expected + at, length);
        else if (!bench_oracle(&data->key, offset + at, data->ordinary.in + at, expected, length))
            return at;
        if (memcmp(out + at, expected, length) != 0)
            return at;
    }
    return SIZE_MAX;
}
