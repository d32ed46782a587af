#include "engine_core/modes/mode.h"

#include "engine_core/modes/counter.h"

#include <string.h>

struct claes_request claes_sample_request(const struct claes_algorithm *algorithm,
                                          const struct claes_routine *routine,
                                          const struct claes_mode *mode, struct claes_key *key)
{
    size_t block = algorithm->block_bytes;
    memset(key, 0, sizeof *key);
    routine->expand(key, algorithm->known.key, algorithm->key_bytes, mode->inverse_key);
    return (struct claes_request){
        .algorithm = algorithm,
        .routine = routine,
        .mode = mode,
        .key = key,
        .counter = claes_counter_from(algorithm->known.plain, block, block),
    };
}

struct claes_piece claes_piece_of(const struct claes_request *request, size_t offset, size_t bytes)
{
    struct claes_piece piece = {.request = request,
                                .offset = offset,
                                .bytes = bytes,
                                .in = request->in != NULL ? request->in + offset : NULL,
                                .out = request->out != NULL ? request->out + offset : NULL};
    if (request->mode->seek != NULL)
        request->mode->seek(&piece);
    return piece;
}

void claes_piece_run_op(struct claes_piece *piece, bool uncached)
{
    const struct claes_request *request = piece->request;
    const struct claes_routine *routine = request->routine;
    claes_blocks_fn *run = (uncached ? routine->run_uncached : routine->run)[request->mode->op];
    run(request->key, piece->in, piece->out, piece->bytes / request->algorithm->block_bytes,
        piece->counter);
}

void claes_request_finish(struct claes_request *request, size_t offset)
{
    struct claes_piece piece = claes_piece_of(request, offset, request->bytes - offset);
    request->mode->on_host(&piece, false);
    if (request->mode->fold != NULL)
        request->mode->fold(request, &piece);
}

static void expect_block(const struct claes_piece *piece, size_t offset, uint8_t *out)
{
    static const uint8_t zeros[CLAES_MAX_BLOCK];
    const struct claes_request *request = piece->request;
    struct claes_piece block =
        claes_piece_of(request, piece->offset + offset, request->algorithm->block_bytes);
    block.in = piece->in != NULL ? piece->in + offset : zeros;
    block.out = out;
    request->mode->on_host(&block, false);
}

void claes_edges_expect(struct claes_edges *edges, const struct claes_piece *piece)
{
    expect_block(piece, 0, edges->first);
    expect_block(piece, piece->bytes - piece->request->algorithm->block_bytes, edges->last);
}

bool claes_edges_match(const struct claes_edges *edges, const struct claes_piece *piece,
                       const uint8_t *output)
{
    size_t block = piece->request->algorithm->block_bytes;
    return memcmp(output, edges->first, block) == 0 &&
           memcmp(output + piece->bytes - block, edges->last, block) == 0;
}

enum { PAGE = 4096, PAGES_AHEAD = 16 };

/* The order counts, so that equal errors in two pages do not cancel. */
static uint64_t digest_block(uint64_t digest, const uint8_t *block, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += sizeof digest) {
        uint64_t word;
        memcpy(&word, block + at, sizeof word);
        digest = (digest ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        digest ^= digest >> 32;
    }
    return digest;
}

static void prefetch(const uint8_t *data, size_t at, size_t bytes)
{
    if (bytes - at > (size_t)PAGES_AHEAD * PAGE)
        __builtin_prefetch(data + at + (size_t)PAGES_AHEAD * PAGE, 0, 0);
}

uint64_t claes_pages_expected(const struct claes_piece *piece, size_t phase)
{
    uint8_t blocks[PAGES_AHEAD][CLAES_MAX_BLOCK];
    uint64_t digest = 0;
    /* In batches, so that the blocks' rounds overlap. */
    for (size_t at = phase; at < piece->bytes;) {
        size_t count = 0;
        for (; count < PAGES_AHEAD && at < piece->bytes; count++, at += PAGE) {
            prefetch(piece->in, at, piece->bytes);
            expect_block(piece, at, blocks[count]);
        }
        for (size_t i = 0; i < count; i++)
            digest = digest_block(digest, blocks[i], piece->request->algorithm->block_bytes);
    }
    explicit_bzero(blocks, sizeof blocks);
    return digest;
}

uint64_t claes_pages_found(const struct claes_piece *piece, size_t phase)
{
    uint64_t digest = 0;
    for (size_t at = phase; at < piece->bytes; at += PAGE) {
        prefetch(piece->out, at, piece->bytes);
        digest = digest_block(digest, piece->out + at, piece->request->algorithm->block_bytes);
    }
    return digest;
}
