/* CTR: the data are XORed with the encrypted counter, in both directions. */
#include "engine_core/modes/counter.h"
#include "engine_core/modes/host_test.h"
#include "engine_core/modes/mode.h"

#include <string.h>

static void seek(struct claes_piece *piece)
{
    piece->counter = piece->request->counter;
    piece->counter.low += piece->offset / piece->request->algorithm->block_bytes;
}

/* The first block of keystream is the known answer, and all are the counter blocks under ECB. */
static bool gives_known_answer(const struct claes_request *sample, bool uncached)
{
    uint8_t expected[CLAES_HOST_TEST_BYTES];
    size_t block = sample->algorithm->block_bytes;
    for (size_t at = 0; at < sample->bytes; at += block)
        claes_counter_to(claes_piece_of(sample, at, block).counter, expected + at, block, block);
    sample->routine->run[CLAES_OP_ENCRYPT](sample->key, expected, expected, sample->bytes / block,
                                           sample->counter);

    struct claes_piece whole = claes_piece_of(sample, 0, sample->bytes);
    memset(whole.out, 0, whole.bytes);
    claes_piece_run_op(&whole, uncached);
    return memcmp(whole.out, sample->algorithm->known.cipher, block) == 0 &&
           memcmp(whole.out, expected, whole.bytes) == 0;
}

const struct claes_mode claes_ctr = {
    .id = CLAES_MODE_CTR,
    .name = "CTR",
    .kernel = "ctr",
    .op = CLAES_OP_CTR,
    .keystream_only = true,
    .seek = seek,
    .on_host = claes_piece_run_op,
    .gives_known_answer = gives_known_answer,
};
