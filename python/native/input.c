#include "python/native/input.h"

#include "engine_core/base/util.h"
#include "python/native/shelf.h"

#include <errno.h>
#include <string.h>

int claes_input_read(void *object, uint64_t offset, const struct iovec *parts, size_t count)
{
    const struct claes_input_server *server = object;
    struct claes_input_request request = {.offset = offset, .failure = EIO, .part = parts};
    for (size_t i = 0; i < count; i++)
        request.bytes += parts[i].iov_len;
    while (request.bytes > 0 && claes_shelf_give(server->shelf, &request))
        continue;
    if (request.bytes > 0)
        server->serve(&request);
    return request.bytes == 0 ? 0 : request.failure;
}

void claes_input_give(struct claes_input_request *request, const uint8_t *data, size_t bytes)
{
    while (bytes > 0 && request->bytes > 0) {
        size_t step = claes_min(bytes, request->part->iov_len - request->used);
        if (step > 0)
            memcpy((uint8_t *)request->part->iov_base + request->used, data, step);
        data += step;
        bytes -= step;
        request->offset += step;
        request->bytes -= step;
        request->used += step;
        if (request->used == request->part->iov_len) {
            request->part++;
            request->used = 0;
        }
    }
}
