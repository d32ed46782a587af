#include "engine_core/modes/work.h"

#include <endian.h>
#include <string.h>

struct claes_work claes_work_part(const struct claes_work *work, size_t offset, size_t bytes)
{
    struct claes_work part = *work;
    part.counter.low += offset / work->algorithm->block_bytes;
    part.in = work->in != NULL ? work->in + offset : NULL;
    part.out = work->out != NULL ? work->out + offset : NULL;
    part.bytes = bytes;
    return part;
}

void claes_work_on_host(const struct claes_work *work, bool uncached)
{
    claes_blocks_fn *run = (uncached ? work->routine->run_uncached : work->routine->run)[work->op];
    run(work->key, work->in, work->out, work->bytes / work->algorithm->block_bytes, work->counter);
}

static void expect_block(const struct claes_work *work, size_t offset, uint8_t *out)
{
    static const uint8_t zeros[CLAES_MAX_BLOCK];
    struct claes_work block = claes_work_part(work, offset, work->algorithm->block_bytes);
    if (block.in == NULL)
        block.in = zeros;
    block.out = out;
    claes_work_on_host(&block, false);
}

void claes_work_expect(const struct claes_work *work, struct claes_edges *edges)
{
    expect_block(work, 0, edges->first);
    expect_block(work, work->bytes - work->algorithm->block_bytes, edges->last);
}

bool claes_edges_match(const struct claes_edges *edges, const uint8_t *result, size_t bytes,
                       size_t block_bytes)
{
    return memcmp(result, edges->first, block_bytes) == 0 &&
           memcmp(result + bytes - block_bytes, edges->last, block_bytes) == 0;
}

struct claes_counter claes_counter_from(const uint8_t *iv, size_t iv_bytes, size_t block_bytes)
{
    uint64_t halves[2] = {0, 0};
    if (iv_bytes == sizeof halves)
        memcpy(halves, iv, sizeof halves); /* The common case, without a call. */
    else
        memcpy((uint8_t *)halves + sizeof halves - block_bytes, iv, iv_bytes);
    return (struct claes_counter){.high = be64toh(halves[0]), .low = be64toh(halves[1])};
}

void claes_counter_to(struct claes_counter counter, uint8_t *iv, size_t iv_bytes,
                      size_t block_bytes)
{
    uint64_t halves[2] = {htobe64(counter.high), htobe64(counter.low)};
    memcpy(iv, (uint8_t *)halves + sizeof halves - block_bytes, iv_bytes);
}
