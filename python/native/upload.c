/* The host's way to the GPU. Each thread decrypts into its part of a pinned room, and uploads that
 * on a stream of its own while the others decrypt. */
#include "python/native/slab.h"

#include <errno.h>

struct upload {
    struct claes_interrupt interrupt; /* First, as `progress` gets the same object. */
    struct claes_slab *const *slabs;
    _Atomic cuda_result failure;
};

static cuda_result send_parts(uint64_t address, const struct iovec *parts, size_t count)
{
    cuda_result result = CUDA_OK;
    for (size_t i = 0; i < count && result == CUDA_OK;) {
        const uint8_t *from = parts[i].iov_base;
        size_t bytes = 0;
        while (i < count && parts[i].iov_base == from + bytes)
            bytes += parts[i++].iov_len;
        result = claes_cuda.upload(address, from, bytes, CUDA_STREAM_PER_THREAD);
        address += bytes;
    }
    /* Even after a failure, as the room is about to be used again. */
    cuda_result finished = claes_cuda.finish_stream(CUDA_STREAM_PER_THREAD);
    return result != CUDA_OK ? result : finished;
}

static int write_parts(void *object, size_t buffer, uint64_t place, const struct iovec *parts,
                       size_t count)
{
    struct upload *upload = object;
    const struct claes_slab *slab = upload->slabs[buffer];
    cuda_result result = claes_gpu_enter(slab->gpu);
    if (result == CUDA_OK) {
        result = send_parts(slab->address + place, parts, count);
        claes_gpu_leave();
    }
    if (result == CUDA_OK)
        return 0;
    upload->failure = result;
    return EIO;
}

enum claes_seal_status claes_slabs_upload(struct claes_sealed *file,
                                          const struct claes_seal_span spans[], size_t span_count,
                                          struct claes_slab *const slabs[], size_t threads,
                                          const struct claes_interrupt *interrupt,
                                          cuda_result *cuda, struct claes_seal_error *error)
{
    struct upload upload = {.interrupt = *interrupt, .slabs = slabs};
    struct claes_seal_output out = {
        .fd = -1,
        .write = write_parts,
        .any_order = true,
        .progress = claes_interrupt_poll,
        .object = &upload,
        .room_bytes = threads * CLAES_SEAL_ROOM,
    };
    *cuda = claes_gpu_enter(slabs[0]->gpu);
    if (*cuda != CUDA_OK)
        return CLAES_SEAL_DEVICE;
    enum claes_seal_status status = CLAES_SEAL_DEVICE;
    *cuda = claes_cuda.host_alloc(&out.room, out.room_bytes, 0);
    if (*cuda == CUDA_OK) {
        status = claes_sealed_deliver(file, spans, span_count, &out, error);
        *cuda = upload.failure;
        claes_cuda.host_free(out.room);
    }
    claes_gpu_leave();
    return status;
}
