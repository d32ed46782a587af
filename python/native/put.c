#include "python/native/put.h"

#include "seal/sealing.h"

static enum claes_seal_status put_from(struct claes_sealing *sealing, const struct claes_put *put,
                                       const struct claes_seal_progress *progress,
                                       struct claes_supply supply, struct claes_seal_error *error)
{
    struct claes_spans spans = {put->spans, put->spans + put->count};
    supply.progress = progress;
    supply.most_threads = put->most_threads;
    enum claes_seal_status status = claes_spans_check(spans, put->count, error);
    return status == CLAES_SEAL_OK ? claes_sealing_put(sealing, spans, put->last, &supply, error)
                                   : status;
}

enum claes_seal_status claes_put_host(struct claes_sealing *sealing, const struct claes_put *put,
                                      const struct claes_seal_progress *progress,
                                      struct claes_seal_error *error)
{
    return put_from(sealing, put, progress, claes_supply_in_memory(put->buffers), error);
}

static int download(void *object, size_t buffer, uint64_t place, void *to, size_t bytes)
{
    return claes_link_move(object, buffer, place, &(struct iovec){to, bytes}, 1);
}

enum claes_seal_status claes_put_gpu(struct claes_sealing *sealing, const struct claes_put *put,
                                     const struct claes_seal_progress *progress,
                                     struct claes_gpu *gpu, struct claes_sealer *sealer,
                                     struct claes_gpu_outcome *outcome,
                                     struct claes_seal_error *error)
{
    struct claes_link link = {.gpu = gpu, .buffers = put->buffers, .direction = CLAES_FROM_BUFFERS};
    enum claes_seal_status status = claes_link_open(&link, sealer, outcome, error);
    if (status == CLAES_SEAL_OK)
        status = put_from(sealing, put, progress,
                          (struct claes_supply){.sealer = sealer,
                                                .read = download,
                                                .object = &link,
                                                .lender = claes_link_lender(&link),
                                                .device = claes_link_end(&link)},
                          error);
    claes_link_close(&link, outcome);
    return status;
}
