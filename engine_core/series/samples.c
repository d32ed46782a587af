#include "engine_core/series/samples.h"

#include "engine_core/base/util.h"

#include <string.h>

/* The last piece of `size` that the batch has, or the first. */
static struct claes_span end_of(const struct claes_batch *batch, size_t which, size_t size)
{
    size_t at = which == 0 ? 0 : (batch->bytes - 1) / size * size;
    return (struct claes_span){.offset = at, .bytes = claes_min(size, batch->bytes - at)};
}

static void fetch(struct claes_batches *batches, const struct claes_batch *batch,
                  struct claes_span sample, uint8_t *ciphertext)
{
    const struct claes_source *source = &batches->series->source;
    size_t within = (size_t)sample.offset % CLAES_MAX_BLOCK, got = 0;
    uint8_t blocks[2][CLAES_MAX_BLOCK] = {{0}};
    int error = source->read(source->object, batch->claim.first * CLAES_CHUNK_BYTES + sample.offset,
                             &(struct iovec){blocks[0] + within, (size_t)sample.bytes}, 1, &got);
    if (error != 0)
        claes_batches_fault(batches, batch->claim.first, CLAES_SERIES_UNREAD, error);
    struct claes_piece piece =
        claes_piece_of(&batch->request, (size_t)sample.offset - within, CLAES_MAX_BLOCK);
    piece.in = blocks[0];
    batch->request.mode->spot_check(&piece, (struct claes_spots){.count = 1}, blocks[1]);
    memcpy(ciphertext, blocks[1] + within, (size_t)sample.bytes);
    explicit_bzero(blocks, sizeof blocks);
    explicit_bzero(&piece, sizeof piece);
}

bool claes_samples_fetch(struct claes_samples *samples, struct claes_batches *batches,
                         const struct claes_batch *batch)
{
    if (samples->fetched)
        return false;
    for (size_t i = 0; i < 2; i++) {
        if (samples->due[i])
            fetch(batches, batch, end_of(batch, i, CLAES_SAMPLE_BYTES), samples->ciphertext[i]);
    }
    return samples->fetched = true;
}

bool claes_samples_match(struct claes_samples *samples, struct claes_batches *batches,
                         const struct claes_batch *batch)
{
    const uint8_t *text = batch->request.out;
    bool hashes = true, texts = true;
    (void)claes_samples_fetch(samples, batches, batch);
    for (size_t i = 0; i < 2; i++) {
        struct claes_span sample = end_of(batch, i, CLAES_SAMPLE_BYTES),
                          chunk = end_of(batch, i, CLAES_CHUNK_BYTES);
        size_t index = (size_t)chunk.offset / CLAES_CHUNK_BYTES;
        uint8_t tag[CLAES_TAG_BYTES];
        claes_chunk_tag(&batch->request, index, text + chunk.offset, (size_t)chunk.bytes, tag);
        hashes &= memcmp(tag, batch->tags[index], sizeof tag) == 0;
        texts &= !samples->due[i] ||
                 memcmp(samples->ciphertext[i], text + sample.offset, (size_t)sample.bytes) == 0;
    }
    samples->other_text = hashes && !texts;
    /* After the client's failure the device is not to blame, and nothing more is written. */
    return (hashes && texts) || batches->stop_at <= batch->claim.first;
}
