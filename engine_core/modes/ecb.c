/* ECB: each block stands alone. */
#include "engine_core/modes/mode.h"

#include <string.h>

static void spot_check(const struct claes_piece *piece, struct claes_spots spots, uint8_t *out)
{
    const struct claes_request *request = piece->request;
    memset(out, 0, spots.count * request->algorithm->block_bytes);
    claes_spots_add(piece, spots, out);
    request->routine->run[request->mode->op](request->key, out, out, spots.count, piece->counter);
}

static bool gives_known_answer(const struct claes_request *sample, bool uncached)
{
    const struct claes_algorithm *algorithm = sample->algorithm;
    size_t block = algorithm->block_bytes;
    bool decrypts = sample->mode->inverse_key;
    for (size_t at = 0; at < sample->bytes; at += block)
        memcpy(sample->out + at, decrypts ? algorithm->known.cipher : algorithm->known.plain,
               block);

    struct claes_piece whole = claes_piece_of(sample, 0, sample->bytes);
    claes_piece_run_op(&whole, uncached);
    const uint8_t *answer = decrypts ? algorithm->known.plain : algorithm->known.cipher;
    return memcmp(whole.out, answer, block) == 0 &&
           memcmp(whole.out, whole.out + block, whole.bytes - block) == 0;
}

const struct claes_mode claes_ecb_encrypt = {
    .place = 0,
    .name = "ECB encryption",
    .kernel = "ecb_encrypt",
    .op = CLAES_OP_ENCRYPT,
    .on_host = claes_piece_run_op,
    .spot_check = spot_check,
    .gives_known_answer = gives_known_answer,
};

const struct claes_mode claes_ecb_decrypt = {
    .place = 1,
    .name = "ECB decryption",
    .kernel = "ecb_decrypt",
    .op = CLAES_OP_DECRYPT,
    .inverse_key = true,
    .on_host = claes_piece_run_op,
    .spot_check = spot_check,
    .gives_known_answer = gives_known_answer,
};
