/* A piece's result is the sum of its tags, for tests to compare. */
#include "engine_core/modes/chunks.h"

#include "engine_core/base/util.h"
#include "engine_core/modes/counter.h"

#include <string.h>

enum { BLOCK = 16, CHUNK = CLAES_CHUNK_BYTES, SQUAD = 32 };

/* A chunk's count 1 masks its tag, and its text begins at 2. */
static struct claes_counter counter_of(const struct claes_request *request, size_t index,
                                       size_t count)
{
    uint64_t number = request->first_chunk + index;
    return (struct claes_counter){request->counter.high ^ number >> 32,
                                  (request->counter.low >> 32 ^ number) << 32 | count};
}

static void add(uint8_t *sum, const uint8_t *block)
{
    uint64_t words[2][2];
    memcpy(words[0], sum, BLOCK);
    memcpy(words[1], block, BLOCK);
    words[0][0] ^= words[1][0];
    words[0][1] ^= words[1][1];
    memcpy(sum, words[0], BLOCK);
}

void claes_chunk_tag(const struct claes_request *request, size_t index, const uint8_t *ciphertext,
                     size_t bytes, uint8_t *tag)
{
    const struct claes_gcm_routine *gcm = request->routine->gcm;
    struct claes_gcm_state state = {.counter = counter_of(request, index, 2 + bytes / BLOCK)};
    gcm->hash(request->hash_key, state.hash, ciphertext, bytes);
    gcm->finish(request->key, request->hash_key, &state, 0, bytes, tag);
    explicit_bzero(&state, sizeof state);
}

/* A last block that is not full is ciphered whole, and only its text is hashed. */
static void run_chunk(const struct claes_request *request, size_t index, const uint8_t *in,
                      uint8_t *out, size_t bytes, uint8_t *tag)
{
    const struct claes_gcm_routine *gcm = request->routine->gcm;
    bool decrypting = request->mode == &claes_chunks_decrypt;
    size_t whole = bytes - bytes % BLOCK;
    struct claes_gcm_state state = {.counter = counter_of(request, index, 2)};
    gcm->run[decrypting ? CLAES_OP_DECRYPT : CLAES_OP_ENCRYPT](request->key, request->hash_key,
                                                               &state, in, out, whole);
    if (whole < bytes) {
        if (decrypting)
            gcm->hash(request->hash_key, state.hash, in + whole, bytes - whole);
        request->routine->run[CLAES_OP_CTR](request->key, in + whole, out + whole, 1,
                                            state.counter);
        if (!decrypting)
            gcm->hash(request->hash_key, state.hash, out + whole, bytes - whole);
    }
    gcm->finish(request->key, request->hash_key, &state, 0, bytes, tag);
    explicit_bzero(&state, sizeof state);
}

static size_t padding_of(const struct claes_piece *piece)
{
    return piece->offset + piece->bytes == piece->request->bytes ? piece->request->padding : 0;
}

static void on_host(struct claes_piece *piece, bool uncached)
{
    (void)uncached;
    const struct claes_request *request = piece->request;
    size_t bytes = piece->bytes - padding_of(piece);
    uint8_t tag[BLOCK];
    memset(piece->result, 0, BLOCK);
    for (size_t at = 0; at < bytes; at += CHUNK) {
        size_t index = (piece->offset + at) / CHUNK;
        run_chunk(request, index, piece->in + at, piece->out + at, claes_min(bytes - at, CHUNK),
                  tag);
        add(piece->result, tag);
        if (request->tags != NULL)
            memcpy(request->tags + index * BLOCK, tag, BLOCK);
    }
    explicit_bzero(tag, BLOCK);
}

/* The kernel takes the nonce, and counts by itself. */
static void seek(struct claes_piece *piece)
{
    piece->counter = piece->request->counter;
}

static void spot_check(const struct claes_piece *piece, struct claes_spots spots, uint8_t *out)
{
    const struct claes_request *request = piece->request;
    for (size_t i = 0; i < spots.count; i++) {
        size_t offset = piece->offset + spots.first + i * spots.stride;
        claes_counter_to(counter_of(request, offset / CHUNK, 2 + offset % CHUNK / BLOCK),
                         out + i * BLOCK, BLOCK, BLOCK);
    }
    request->routine->run[CLAES_OP_ENCRYPT](request->key, out, out, spots.count, piece->counter);
    claes_spots_add(piece, spots, out);
}

static void fold(struct claes_request *request, const struct claes_piece *piece)
{
    add(request->result, piece->result);
}

/* In the order that kernels/chunks.cl gives. */
static void prepare(const struct claes_piece *piece, const struct claes_teams *teams,
                    struct claes_constants *constants)
{
    const struct claes_request *request = piece->request;
    for (size_t i = 0; i < SQUAD; i++) {
        memcpy(constants->blocks[i], request->hash_key->h, BLOCK);
        if (i > 0)
            request->routine->gcm->multiply(constants->blocks[i], constants->blocks[i - 1]);
    }
    uint64_t first = request->first_chunk + piece->offset / CHUNK;
    uint32_t decrypting = request->mode == &claes_chunks_decrypt;
    const uint32_t facts[] = {(uint32_t)first, (uint32_t)(first >> 32),
                              (uint32_t)padding_of(piece) << 1 | decrypting,
                              (uint32_t)(teams->plaintext_place / BLOCK)};
    memcpy(constants->blocks[SQUAD], facts, BLOCK);
    memcpy(constants->blocks[SQUAD + 1], teams->challenge, BLOCK);
}

/* A team's proof is (its tags + challenge + team) times H^32. So a tag that is stale, missing or
 * zeroed shows. */
static bool join(struct claes_piece *piece, const struct claes_teams *teams, const uint8_t *sums)
{
    const struct claes_request *request = piece->request;
    const uint8_t *tags = sums + teams->count * BLOCK;
    size_t count = (piece->bytes + CHUNK - 1) / CHUNK, share = teams->share * BLOCK / CHUNK;
    struct {
        uint8_t factor[BLOCK], sum[BLOCK];
        uint32_t proof[4];
    } secret;
    bool right = true;
    memcpy(secret.factor, request->hash_key->h, BLOCK);
    for (size_t power = 1; power < SQUAD; power *= 2)
        request->routine->gcm->multiply(secret.factor, secret.factor);
    memset(piece->result, 0, BLOCK);

    for (uint32_t team = 0; team < teams->count; team++) {
        memset(secret.sum, 0, BLOCK);
        for (size_t i = team * share; i < claes_min(team * share + share, count); i++)
            add(secret.sum, tags + i * BLOCK);
        add(piece->result, secret.sum);

        uint8_t *proof = memcpy(secret.proof, teams->challenge, BLOCK);
        secret.proof[0] ^= team;
        add(proof, secret.sum);
        request->routine->gcm->multiply(proof, secret.factor);
        right &= memcmp(proof, sums + (size_t)team * BLOCK, BLOCK) == 0;
    }
    if (request->tags != NULL)
        memcpy(request->tags + piece->offset / CHUNK * BLOCK, tags, count * BLOCK);
    explicit_bzero(&secret, sizeof secret);
    return right;
}

#define MODE(index, direction, title)                                                              \
    const struct claes_mode claes_chunks_##direction = {                                           \
        .place = (index),                                                                          \
        .name = (title),                                                                           \
        .kernel = "chunks",                                                                        \
        .op = CLAES_OP_CTR,                                                                        \
        .chunk_bytes = CHUNK,                                                                      \
        .seek = seek,                                                                              \
        .on_host = on_host,                                                                        \
        .spot_check = spot_check,                                                                  \
        .fold = fold,                                                                              \
        .prepare = prepare,                                                                        \
        .join = join,                                                                              \
    }

MODE(0, encrypt, "sealing");
MODE(1, decrypt, "unsealing");
