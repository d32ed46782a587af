#include "engine_core/modes/mode.h"

#include "engine_core/modes/counter.h"

#include <string.h>

struct claes_request claes_sample_request(const struct claes_algorithm *algorithm,
                                          const struct claes_routine *routine,
                                          const struct claes_mode *mode,
                                          struct claes_sample_keys *keys)
{
    size_t block = algorithm->block_bytes;
    memset(keys, 0, sizeof *keys);
    routine->expand(&keys->cipher, algorithm->known.key, algorithm->key_bytes, mode->inverse_key);
    if (mode->join != NULL)
        routine->gcm->expand(&keys->hash, &keys->cipher);
    return (struct claes_request){
        .algorithm = algorithm,
        .routine = routine,
        .mode = mode,
        .key = &keys->cipher,
        .hash_key = &keys->hash,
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

void claes_request_fold(struct claes_request *request, struct claes_piece *piece)
{
    if (request->mode->fold != NULL)
        request->mode->fold(request, piece);
    explicit_bzero(piece->result, sizeof piece->result);
    explicit_bzero(&piece->counter, sizeof piece->counter);
}

void claes_request_finish(struct claes_request *request, size_t offset)
{
    struct claes_piece piece = claes_piece_of(request, offset, request->bytes - offset);
    request->mode->on_host(&piece, false);
    claes_request_fold(request, &piece);
}

void claes_spots_add(const struct claes_piece *piece, struct claes_spots spots, uint8_t *out)
{
    size_t block = piece->request->algorithm->block_bytes;
    for (size_t i = 0; i < spots.count; i++) {
        const uint8_t *in = piece->in + spots.first + i * spots.stride;
        for (size_t at = 0; at < block; at += sizeof(uint64_t), out += sizeof(uint64_t)) {
            uint64_t words[2];
            memcpy(&words[0], in + at, sizeof *words);
            memcpy(&words[1], out, sizeof *words);
            words[0] ^= words[1];
            memcpy(out, words, sizeof *words);
        }
    }
}

void claes_edges_expect(struct claes_edges *edges, const struct claes_piece *piece)
{
    size_t last = piece->bytes - piece->request->algorithm->block_bytes;
    piece->request->mode->spot_check(piece, (struct claes_spots){0, last, 2}, edges->blocks);
}

bool claes_edges_match(const struct claes_edges *edges, const struct claes_piece *piece,
                       const uint8_t *output)
{
    size_t block = piece->request->algorithm->block_bytes;
    return memcmp(output, edges->blocks, block) == 0 &&
           memcmp(output + piece->bytes - block, edges->blocks + block, block) == 0;
}

/* A step is a line short of a page, or else all blocks would compete for one set of the cache. */
enum { STEP = 4096 - 64, STEPS_AHEAD = 32 };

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
    if (bytes - at > (size_t)STEPS_AHEAD * STEP)
        __builtin_prefetch(data + at + (size_t)STEPS_AHEAD * STEP, 0, 2);
}

uint64_t claes_pages_expected(const struct claes_piece *piece, size_t phase)
{
    uint8_t blocks[STEPS_AHEAD * CLAES_MAX_BLOCK];
    uint64_t digest = 0;
    /* Many at once, so that the blocks' rounds overlap. */
    for (size_t at = phase; at < piece->bytes;) {
        struct claes_spots spots = {at, STEP, 0};
        for (; spots.count < STEPS_AHEAD && at < piece->bytes; spots.count++, at += STEP)
            prefetch(piece->in, at, piece->bytes);
        piece->request->mode->spot_check(piece, spots, blocks);
        digest = digest_block(digest, blocks, spots.count * piece->request->algorithm->block_bytes);
    }
    explicit_bzero(blocks, sizeof blocks);
    return digest;
}

uint64_t claes_pages_found(const struct claes_piece *piece, size_t phase)
{
    uint64_t digest = 0;
    for (size_t at = phase; at < piece->bytes; at += STEP) {
        prefetch(piece->out, at, piece->bytes);
        digest = digest_block(digest, piece->out + at, piece->request->algorithm->block_bytes);
    }
    return digest;
}
