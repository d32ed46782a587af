/* GCM: CTR, and a hash of the ciphertext. A piece's result is its own hash times H to the power of
 * the blocks after it, so the request's is their sum. */
#include "engine_core/modes/gcm.h"

#include "engine_core/modes/host_test.h"

#include <string.h>

enum { BLOCK = 16, ROW = 256 };

static const uint8_t one[BLOCK] = {0x80};

/* The exponent is a length, and no secret. */
static void times_power(const struct claes_request *request, uint8_t *value, size_t exponent)
{
    const struct claes_gcm_routine *gcm = request->routine->gcm;
    uint8_t power[BLOCK];
    memcpy(power, request->hash_key->h, BLOCK);
    for (; exponent > 0; exponent /= 2) {
        if (exponent % 2 != 0)
            gcm->multiply(value, power);
        gcm->multiply(power, power);
    }
    explicit_bzero(power, BLOCK);
}

static void power_of_h(const struct claes_request *request, uint8_t *power, size_t exponent)
{
    memcpy(power, one, BLOCK);
    times_power(request, power, exponent);
}

static void add(uint8_t *sum, const uint8_t *block)
{
    claes_xor(sum, sum, block, BLOCK, false);
}

void claes_gcm_carry(struct claes_request *request, const uint8_t *hash)
{
    uint8_t moved[BLOCK];
    memcpy(moved, hash, BLOCK);
    times_power(request, moved, request->bytes / BLOCK);
    add(request->result, moved);
    explicit_bzero(moved, BLOCK);
}

static void move_into_place(struct claes_piece *piece)
{
    const struct claes_request *request = piece->request;
    times_power(request, piece->result, (request->bytes - piece->offset - piece->bytes) / BLOCK);
}

static enum claes_op direction(const struct claes_mode *mode)
{
    return mode == &claes_gcm_decrypt ? CLAES_OP_DECRYPT : CLAES_OP_ENCRYPT;
}

static void on_host(struct claes_piece *piece, bool uncached)
{
    const struct claes_request *request = piece->request;
    const struct claes_gcm_routine *gcm = request->routine->gcm;
    struct claes_gcm_state state = {.counter = piece->counter};
    (uncached ? gcm->run_uncached : gcm->run)[direction(request->mode)](
        request->key, request->hash_key, &state, piece->in, piece->out, piece->bytes);
    memcpy(piece->result, state.hash, BLOCK);
    explicit_bzero(&state, sizeof state);
    move_into_place(piece);
}

static void fold(struct claes_request *request, const struct claes_piece *piece)
{
    add(request->result, piece->result);
}

/* In the order that kernels/gcm.cl gives. */
static void prepare(const struct claes_piece *piece, const struct claes_teams *teams,
                    struct claes_constants *constants)
{
    uint8_t(*powers)[BLOCK] = constants->blocks;
    for (size_t i = 0; i <= 32; i++) {
        memcpy(powers[i], i % 16 == 0 && i < 32 ? one : powers[i - 1], BLOCK);
        if (i != 16)
            piece->request->routine->gcm->multiply(powers[i], i < 16 ? piece->request->hash_key->h
                                                                     : powers[15]);
    }
    memcpy(powers[33], teams->challenge, BLOCK);
}

/* Each sum comes with a proof, which is (sum + challenge + team) times a power of H that the
 * challenge picks. So a sum that is stale, missing, zeroed or made with another H shows. */
static bool join(struct claes_piece *piece, const struct claes_teams *teams, const uint8_t *sums)
{
    const struct claes_request *request = piece->request;
    struct {
        uint8_t proving[BLOCK], step[BLOCK];
        uint32_t proof[4];
    } secret;
    uint32_t challenge[4];
    bool right = true;
    memcpy(challenge, teams->challenge, BLOCK);
    power_of_h(request, secret.proving, ROW + challenge[3] % ROW + 1);
    power_of_h(request, secret.step, teams->share);
    memset(piece->result, 0, BLOCK);

    size_t blocks = piece->bytes / BLOCK;
    for (uint32_t team = 0; team * teams->share < blocks; team++, sums += CLAES_SUM_BYTES) {
        size_t left = blocks - team * teams->share;
        if (left < teams->share)
            power_of_h(request, secret.step, left);
        request->routine->gcm->multiply(piece->result, secret.step);
        add(piece->result, sums);

        uint8_t *proof = memcpy(secret.proof, challenge, BLOCK);
        secret.proof[0] ^= team;
        add(proof, sums);
        request->routine->gcm->multiply(proof, secret.proving);
        right &= memcmp(proof, sums + BLOCK, BLOCK) == 0;
    }
    move_into_place(piece);
    explicit_bzero(&secret, sizeof secret);
    return right;
}

/* A message of one byte, as a tag's and a partial block's steps are code of their own. */
static bool gives_known_tag(const struct claes_request *sample)
{
    const struct claes_gcm_routine *gcm = sample->routine->gcm;
    struct claes_gcm_state state = {.counter = claes_gcm_count(sample->counter, 1)};
    uint8_t lengths[BLOCK] = {[BLOCK - 1] = 8}, text[BLOCK] = {0}, expected[BLOCK] = {0},
            tag[BLOCK];
    sample->routine->run[CLAES_OP_CTR](sample->key, text, text, 1, state.counter);
    expected[0] = text[0];
    gcm->multiply(expected, sample->hash_key->h);
    add(expected, lengths);
    gcm->multiply(expected, sample->hash_key->h);
    add(expected, sample->algorithm->known.cipher);

    text[1] = direction(sample->mode) == CLAES_OP_DECRYPT ? text[0] : 0;
    gcm->run[direction(sample->mode)](sample->key, sample->hash_key, &state, text + 1, text + 1, 1);
    gcm->finish(sample->key, sample->hash_key, &state, 0, 1, tag);
    return memcmp(tag, expected, BLOCK) == 0;
}

/* One product is that of the GCM specification's test case 2. The rest is built from products and
 * from ECB, whose first block here is the known answer. */
static bool gives_known_answer(const struct claes_request *sample, bool uncached)
{
    static const uint8_t factor[] =
        "\x66\xe9\x4b\xd4\xef\x8a\x2c\x3b\x88\x4c\xfa\x59\xca\x34\x2b\x2e";
    static const uint8_t answer[] =
        "\x5e\x2e\xc7\x46\x91\x70\x62\x88\x2c\x85\xb0\x68\x53\x53\xde\xb7";
    uint8_t product[] = "\x03\x88\xda\xce\x60\xb6\xa3\x92\xf3\x28\xc2\xb9\x71\xb2\xfe\x78";
    uint8_t expected[CLAES_HOST_TEST_BYTES], h[BLOCK] = {0}, hash[BLOCK] = {0}, hashed[BLOCK] = {0};
    const struct claes_gcm_routine *gcm = sample->routine->gcm;
    gcm->multiply(product, factor);
    sample->routine->run[CLAES_OP_ENCRYPT](sample->key, h, h, 1, sample->counter);

    struct claes_piece whole = claes_piece_of(sample, 0, sample->bytes);
    for (size_t at = 0; at < whole.bytes; at++)
        whole.out[at] = (uint8_t)(at / BLOCK);
    claes_ctr_spot_check(&whole, (struct claes_spots){0, BLOCK, whole.bytes / BLOCK}, expected);
    const uint8_t *ciphertext = direction(sample->mode) == CLAES_OP_DECRYPT ? whole.in : expected;
    for (size_t at = 0; at < whole.bytes; at += BLOCK) {
        add(hash, ciphertext + at);
        gcm->multiply(hash, h);
    }
    gcm->hash(sample->hash_key, hashed, ciphertext, whole.bytes);
    on_host(&whole, uncached);
    return memcmp(product, answer, BLOCK) == 0 && memcmp(sample->hash_key->h, h, BLOCK) == 0 &&
           memcmp(whole.out, sample->algorithm->known.cipher, BLOCK) == 0 &&
           memcmp(whole.out, expected, whole.bytes) == 0 && memcmp(hashed, hash, BLOCK) == 0 &&
           memcmp(whole.result, hash, BLOCK) == 0 && gives_known_tag(sample);
}

const struct claes_mode claes_gcm_encrypt = {
    .place = 0,
    .name = "GCM encryption",
    .kernel = "gcm_encrypt",
    .op = CLAES_OP_CTR,
    .seek = claes_ctr_seek,
    .on_host = on_host,
    .spot_check = claes_ctr_spot_check,
    .fold = fold,
    .prepare = prepare,
    .join = join,
    .gives_known_answer = gives_known_answer,
};

const struct claes_mode claes_gcm_decrypt = {
    .place = 1,
    .name = "GCM decryption",
    .kernel = "gcm_decrypt",
    .op = CLAES_OP_CTR,
    .seek = claes_ctr_seek,
    .on_host = on_host,
    .spot_check = claes_ctr_spot_check,
    .fold = fold,
    .prepare = prepare,
    .join = join,
    .gives_known_answer = gives_known_answer,
};
