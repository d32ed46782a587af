/* The best unencrypted loader that we can write, for bench-load to compare with. Each thread reads
 * into one pinned room while its other is uploaded. It is in C, since in Python the GIL halves it.
 */
#include <stdatomic.h>
#include <stdint.h>
#include <unistd.h>

int cuCtxSetCurrent(void *context);
int cuStreamSynchronize(void *stream);
int cuMemcpyAsync(void *to, const void *from, size_t bytes, void *stream);

struct load {
    void *context;
    uint8_t *target;
    int64_t file, start, bytes, piece;
    _Atomic int64_t taken;
};

/* One thread's part. `rooms` holds two pieces. Returns 0 if all went well. */
int load_lane(struct load *load, uint8_t *rooms, void *const streams[2]);

int load_lane(struct load *load, uint8_t *rooms, void *const streams[2])
{
    int failed = cuCtxSetCurrent(load->context);
    for (int64_t turn = 0, at;
         !failed && (at = atomic_fetch_add(&load->taken, load->piece)) < load->bytes; turn ^= 1) {
        int64_t bytes = load->bytes - at < load->piece ? load->bytes - at : load->piece;
        uint8_t *room = rooms + turn * load->piece;
        failed = cuStreamSynchronize(streams[turn]) ||
                 pread((int)load->file, room, (size_t)bytes, load->start + at) != bytes ||
                 cuMemcpyAsync(load->target + at, room, (size_t)bytes, streams[turn]);
    }
    return failed;
}
