/* XTS: each block is XORed with its tweak before and after the cipher. A request's counter is the
 * tweak of its first block, already encrypted, and block i takes that times x^i. */
#include "engine_core/modes/xts.h"

#include "engine_core/base/util.h"
#include "engine_core/modes/host_test.h"

enum { BLOCK = 16 };
enum { FAR = 1024 }; /* From this many blocks on, a power of x costs less than shifts. */

/* GCM has the same field, with each byte's bits in the other order. */
static uint64_t reflected(uint64_t bytes)
{
    const uint64_t each = UINT64_C(0x0101010101010101);
    bytes = (bytes & 0x0f * each) << 4 | (bytes >> 4 & 0x0f * each);
    bytes = (bytes & 0x33 * each) << 2 | (bytes >> 2 & 0x33 * each);
    return (bytes & 0x55 * each) << 1 | (bytes >> 1 & 0x55 * each);
}

static void reflect(struct claes_counter *tweak)
{
    tweak->high = reflected(tweak->high);
    tweak->low = reflected(tweak->low);
}

/* In GCM's order, by digits of seven bits: x to such a power is a single bit. */
static void power_of_x(const struct claes_gcm_routine *field, uint8_t *power, size_t exponent)
{
    unsigned place = 0;
    while (exponent >> place >= 128)
        place += 7;
    memset(power, 0, BLOCK);
    power[0] = 0x80;
    for (;; place -= 7) {
        uint8_t term[BLOCK] = {0};
        size_t digit = exponent >> place & 127;
        term[digit / 8] = (uint8_t)(0x80 >> digit % 8);
        field->multiply(power, term);
        if (place == 0)
            return;
        for (unsigned i = 0; i < 7; i++)
            field->multiply(power, power);
    }
}

/* Moves a tweak on by `blocks`, which is a position and no secret. */
static void advance(const struct claes_request *request, struct claes_counter *tweak, size_t blocks)
{
    if (blocks < FAR) {
        for (; blocks > CLAES_LONGEST_SHIFT; blocks -= CLAES_LONGEST_SHIFT)
            *tweak = claes_tweak_shift(*tweak, CLAES_LONGEST_SHIFT);
        *tweak = claes_tweak_shift(*tweak, blocks);
        return;
    }
    uint8_t power[BLOCK], value[BLOCK] = {0};
    power_of_x(request->routine->gcm, power, blocks);
    reflect(tweak);
    claes_tweak_add(value, value, *tweak);
    request->routine->gcm->multiply(value, power);
    *tweak = claes_tweak_from(value);
    reflect(tweak);
    explicit_bzero(value, sizeof value);
}

static void seek(struct claes_piece *piece)
{
    piece->counter = piece->request->counter;
    advance(piece->request, &piece->counter, piece->offset / BLOCK);
}

/* By way of ECB, so that the blocks' rounds overlap. */
static void spot_check(const struct claes_piece *piece, struct claes_spots spots, uint8_t *out)
{
    const struct claes_request *request = piece->request;
    claes_blocks_fn *ecb =
        request->routine->run[request->mode->inverse_key ? CLAES_OP_DECRYPT : CLAES_OP_ENCRYPT];
    struct claes_counter next = piece->counter, tweaks[32];
    for (size_t done = 0, count; done < spots.count; done += count, out += count * BLOCK) {
        count = claes_min(spots.count - done, CLAES_COUNT_OF(tweaks));
        for (size_t i = 0; i < count; i++) {
            advance(request, &next, (done + i == 0 ? spots.first : spots.stride) / BLOCK);
            tweaks[i] = next;
            claes_tweak_add(out + i * BLOCK, piece->in + spots.first + (done + i) * spots.stride,
                            tweaks[i]);
        }
        ecb(request->key, out, out, count, (struct claes_counter){0});
        for (size_t i = 0; i < count; i++)
            claes_tweak_add(out + i * BLOCK, out + i * BLOCK, tweaks[i]);
    }
    explicit_bzero(&next, sizeof next);
    explicit_bzero(tweaks, sizeof tweaks);
}

typedef uint8_t whole_block __attribute__((vector_size(BLOCK)));

/* The last 1 to 15 bytes of `block`, and then zeros. */
static whole_block last_bytes(const uint8_t *block, size_t count)
{
    typedef uint64_t two_halves __attribute__((vector_size(BLOCK)));
    struct claes_counter all = claes_tweak_from(block);
    size_t dropped = 8 * (BLOCK - count);
    if (dropped >= 64)
        return (whole_block)(two_halves){htole64(all.high >> (dropped - 64)), 0};
    return (whole_block)(two_halves){htole64(all.low >> dropped | all.high << (64 - dropped)),
                                     htole64(all.high >> dropped)};
}

/* The stolen block is put together in a vector. A load that spanned several stores would wait until
 * all the unit's other blocks had retired. */
void claes_xts_steal(const struct claes_request *request, size_t tail)
{
    static const whole_block places = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    claes_blocks_fn *run = request->routine->run[request->mode->op];
    const uint8_t *in = request->in + request->bytes;
    uint8_t *out = request->out + request->bytes;
    struct {
        struct claes_counter tweaks[2];
        whole_block block, stolen;
    } secret;
    bool decrypt = request->mode->inverse_key; /* It takes the two tweaks in the other order. */
    secret.tweaks[0] = request->counter;
    advance(request, &secret.tweaks[0], request->bytes / BLOCK);
    secret.tweaks[1] = claes_tweak_shift(secret.tweaks[0], 1);

    run(request->key, in, (uint8_t *)&secret.block, 1, secret.tweaks[decrypt]);
    secret.stolen =
        last_bytes(in + tail, tail) | (secret.block & (whole_block)(places >= (uint8_t)tail));
    memcpy(out + BLOCK, &secret.block, tail);
    run(request->key, (uint8_t *)&secret.stolen, out, 1, secret.tweaks[!decrypt]);
    explicit_bzero(&secret, sizeof secret);
}

/* Each block is the published one under its tweak's mask, and so must give the published answer
 * under that mask. A far seek, which multiplies, must agree with single shifts. */
static bool gives_known_answer(const struct claes_request *sample, bool uncached)
{
    const struct claes_algorithm *algorithm = sample->algorithm;
    bool decrypt = sample->mode->inverse_key;
    const uint8_t *question = decrypt ? algorithm->known.cipher : algorithm->known.plain;
    const uint8_t *answer = decrypt ? algorithm->known.plain : algorithm->known.cipher;
    uint8_t expected[CLAES_HOST_TEST_BYTES];
    struct claes_piece whole = claes_piece_of(sample, 0, sample->bytes);
    struct claes_counter near = whole.counter, far = whole.counter;
    for (size_t at = 0; at < whole.bytes; at += BLOCK, near = claes_tweak_shift(near, 1)) {
        claes_tweak_add(whole.out + at, question, near);
        claes_tweak_add(expected + at, answer, near);
    }
    claes_piece_run_op(&whole, uncached);
    advance(sample, &near, FAR - whole.bytes / BLOCK);
    advance(sample, &far, FAR);
    return memcmp(whole.out, expected, whole.bytes) == 0 && near.high == far.high &&
           near.low == far.low;
}

const struct claes_mode claes_xts_encrypt = {
    .place = 0,
    .name = "XTS encryption",
    .kernel = "xts_encrypt",
    .op = CLAES_OP_XTS_ENCRYPT,
    .seek = seek,
    .on_host = claes_piece_run_op,
    .spot_check = spot_check,
    .gives_known_answer = gives_known_answer,
};

const struct claes_mode claes_xts_decrypt = {
    .place = 1,
    .name = "XTS decryption",
    .kernel = "xts_decrypt",
    .op = CLAES_OP_XTS_DECRYPT,
    .inverse_key = true,
    .seek = seek,
    .on_host = claes_piece_run_op,
    .spot_check = spot_check,
    .gives_known_answer = gives_known_answer,
};
