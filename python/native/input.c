#include "python/native/input.h"

#include <errno.h>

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
