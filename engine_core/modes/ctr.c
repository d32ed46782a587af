/* CTR: the data are XORed with the encrypted counter, in both directions. */
#include "engine_core/modes/counter.h"
#include "engine_core/modes/host_test.h"
#include "engine_core/modes/mode.h"

#include <string.h>

void claes_ctr_seek(struct claes_piece *piece)
{
    piece->counter = piece->request->counter;
    piece->counter.low += piece->offset / piece->request->algorithm->block_bytes;
}

void claes_ctr_spot_check(const struct claes_piece *piece, struct claes_spots spots, uint8_t *out)
{
    const struct claes_request *request = piece->request;
    size_t block = request->algorithm->block_bytes;
    struct claes_counter counter = {piece->counter.high, piece->counter.low + spots.first / block};
    size_t step = spots.stride / block;
    for (size_t i = 0; i < spots.count; i++, counter.low += step)
        claes_counter_to(counter, out + i * block, block, block);
    request->routine->run[CLAES_OP_ENCRYPT](request->key, out, out, spots.count, counter);
    if (piece->in != NULL)
        claes_spots_add(piece, spots, out);
}

/* The first block of keystream is the known answer, and all are the counter blocks under ECB. */
static bool gives_known_answer(const struct claes_request *sample, bool uncached)
{
    uint8_t expected[CLAES_HOST_TEST_BYTES];
    size_t block = sample->algorithm->block_bytes;
    struct claes_piece whole = claes_piece_of(sample, 0, sample->bytes);
    memset(whole.out, 0, whole.bytes);
    claes_ctr_spot_check(&whole, (struct claes_spots){0, block, whole.bytes / block}, expected);
    claes_piece_run_op(&whole, uncached);
    return memcmp(whole.out, sample->algorithm->known.cipher, block) == 0 &&
           memcmp(whole.out, expected, whole.bytes) == 0;
}

const struct claes_mode claes_ctr = {
    .place = 2,
    .name = "CTR",
    .kernel = "ctr",
    .op = CLAES_OP_CTR,
    .keystream_only = true,
    .seek = claes_ctr_seek,
    .on_host = claes_piece_run_op,
    .spot_check = claes_ctr_spot_check,
    .gives_known_answer = gives_known_answer,
};
