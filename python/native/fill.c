#include "python/native/fill.h"

enum claes_seal_status claes_fill_check(const struct claes_span spans[], size_t count,
                                        struct claes_seal_error *error)
{
    return claes_spans_check((struct claes_spans){spans, spans + count}, count, error);
}

enum claes_seal_status claes_fill_host(struct claes_sealed *file, const struct claes_span spans[],
                                       size_t count, void *const buffers[],
                                       const struct claes_seal_progress *progress,
                                       struct claes_seal_error *error)
{
    return claes_spans_scatter(file, (struct claes_spans){spans, spans + count}, buffers, progress,
                               error);
}

enum claes_seal_status claes_fill_gpu(struct claes_sealed *file, const struct claes_span spans[],
                                      size_t count, const uint64_t buffers[],
                                      const struct claes_seal_progress *progress, bool fetched,
                                      struct claes_gpu *gpu, struct claes_sealer *sealer,
                                      struct claes_gpu_outcome *outcome,
                                      struct claes_seal_error *error)
{
    struct claes_link link = {
        .gpu = gpu, .buffers = buffers, .direction = CLAES_TO_BUFFERS, .end.few_lanes = fetched};
    enum claes_seal_status status = claes_link_open(&link, sealer, outcome, error);
    struct claes_delivery delivery = {
        .sealer = sealer,
        .out = {.write = claes_link_move, .any_order = true, .object = &link},
        .progress = progress,
        .lender = claes_link_lender(&link),
        .device = claes_link_end(&link)};
    if (status == CLAES_SEAL_OK)
        status =
            claes_spans_unseal(file, (struct claes_spans){spans, spans + count}, &delivery, error);
    claes_link_close(&link, outcome);
    return status;
}

cuda_result claes_wipe_gpu(const struct claes_gpu *gpu, const struct claes_span spans[],
                           size_t count, const uint64_t buffers[])
{
    cuda_result failure = claes_gpu_enter(gpu);
    if (failure != CUDA_OK)
        return failure;
    for (const struct claes_span *span = spans; span < spans + count; span++) {
        cuda_result result =
            claes_cuda.fill(buffers[span->buffer] + span->place, 0,
                            (size_t)(span->rows * span->bytes), CUDA_STREAM_PER_THREAD);
        failure = failure != CUDA_OK ? failure : result;
    }
    cuda_result finished = claes_cuda.finish_stream(CUDA_STREAM_PER_THREAD);
    claes_gpu_leave();
    return failure != CUDA_OK ? failure : finished;
}
