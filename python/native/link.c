#include "python/native/link.h"

#include "python/native/window.h"

#include <errno.h>
#include <stdio.h>

/* Returns 0 or EIO. */
static int note(struct claes_link *link, cuda_result result)
{
    cuda_result none = CUDA_OK;
    if (result == CUDA_OK)
        return 0;
    atomic_compare_exchange_strong(&link->failure, &none, result);
    return EIO;
}

static cuda_result either(cuda_result first, cuda_result second)
{
    return first != CUDA_OK ? first : second;
}

/* `near` is in the window or on the host. */
static cuda_result start_copy(const struct claes_link *link, uint64_t near, uint64_t far,
                              size_t bytes, uintptr_t stream)
{
    return link->direction == CLAES_TO_BUFFERS ? claes_cuda.copy(far, near, bytes, stream)
                                               : claes_cuda.copy(near, far, bytes, stream);
}

static int copy_part(void *object, unsigned pane, const struct claes_span *part)
{
    struct claes_link *link = object;
    if (note(link, claes_gpu_enter(link->gpu)) != 0)
        return EIO;
    const struct claes_gpu_window *window = link->gpu->window;
    struct cuda_rows near = {.type = CUDA_MEMORY_DEVICE,
                             .address = window->address + part->offset,
                             .pitch = (size_t)part->stride};
    struct cuda_rows far = {.type = CUDA_MEMORY_DEVICE,
                            .address = link->buffers[part->buffer] + part->place,
                            .pitch = (size_t)part->bytes};
    bool inward = link->direction == CLAES_TO_BUFFERS;
    struct cuda_rectangle rectangle = {.from = inward ? near : far,
                                       .to = inward ? far : near,
                                       .bytes = (size_t)part->bytes,
                                       .rows = (size_t)part->rows};
    uintptr_t stream = window->streams[pane];
    cuda_result result = part->rows > 1
                             ? claes_cuda.copy_rectangle(&rectangle, stream)
                             : start_copy(link, near.address, far.address, rectangle.bytes, stream);
    claes_gpu_leave();
    return note(link, result);
}

static int await_pane(void *object, unsigned pane, bool wipe)
{
    struct claes_link *link = object;
    if (note(link, claes_gpu_enter(link->gpu)) != 0)
        return EIO;
    const struct claes_gpu_window *window = link->gpu->window;
    uint64_t start = window->address + (uint64_t)pane * CLAES_PANE_BYTES;
    uintptr_t stream = window->streams[pane];
    cuda_result result = wipe ? claes_cuda.fill(start, 0, CLAES_PANE_BYTES, stream) : CUDA_OK;
    result = either(result, claes_cuda.finish_stream(stream));
    claes_gpu_leave();
    return note(link, result);
}

enum claes_seal_status claes_link_open(struct claes_link *link, const struct claes_sealer *sealer,
                                       struct claes_gpu_outcome *outcome,
                                       struct claes_seal_error *error)
{
    *outcome = (struct claes_gpu_outcome){.copies = CUDA_OK};
    link->end.host_stands_in = claes_sealer_falls_back(sealer);
    if (claes_sealer_host_only(sealer))
        return CLAES_SEAL_OK;
    cuda_result result = claes_gpu_open_window(link->gpu);
    if (result == CUDA_OK) {
        link->end.window = &link->gpu->window->shared;
        link->end.copier = (struct claes_copier){copy_part, await_pane, link};
        return CLAES_SEAL_OK;
    }
    snprintf(outcome->refusal, sizeof outcome->refusal, "CUDA cannot share memory with OpenCL: %s",
             claes_cuda_text(result));
    *error = (struct claes_seal_error){.status = link->end.host_stands_in ? CLAES_SEAL_OK
                                                                          : CLAES_SEAL_NO_DEVICE};
    return error->status;
}

struct claes_device_end *claes_link_end(struct claes_link *link)
{
    return link->end.window != NULL ? &link->end : NULL;
}

/* Each thread has a stream of its own, so that one copies while the others cipher. */
int claes_link_move(void *object, size_t buffer, uint64_t place, const struct iovec *parts,
                    size_t count)
{
    struct claes_link *link = object;
    if (note(link, claes_gpu_enter(link->gpu)) != 0)
        return EIO;
    cuda_result result = CUDA_OK;
    for (size_t i = 0; i < count && result == CUDA_OK; place += parts[i++].iov_len)
        result = start_copy(link, (uintptr_t)parts[i].iov_base, link->buffers[buffer] + place,
                            parts[i].iov_len, CUDA_STREAM_PER_THREAD);
    /* Even after a failure, as the parts are about to be used again. */
    result = either(result, claes_cuda.finish_stream(CUDA_STREAM_PER_THREAD));
    claes_gpu_leave();
    return note(link, result);
}

static uint8_t *lend(void *object, size_t *bytes)
{
    struct claes_link *link = object;
    if (link->room == NULL && note(link, claes_gpu_enter(link->gpu)) == 0) {
        void *room;
        if (note(link, claes_cuda.host_alloc(&room, *bytes, 0)) == 0) {
            link->room = room;
            link->room_bytes = *bytes;
        }
        claes_gpu_leave();
    }
    *bytes = link->room_bytes;
    return link->room;
}

struct claes_lender claes_link_lender(struct claes_link *link)
{
    return (struct claes_lender){lend, link};
}

void claes_link_close(struct claes_link *link, struct claes_gpu_outcome *outcome)
{
    outcome->copies = link->failure;
    if (link->end.failure.status != CLAES_OK)
        snprintf(outcome->refusal, sizeof outcome->refusal, "%s", link->end.failure.text);
    if (link->room != NULL && claes_gpu_enter(link->gpu) == CUDA_OK) {
        claes_cuda.host_free(link->room);
        claes_gpu_leave();
    }
}
