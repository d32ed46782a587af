#include "python/native/request.h"

#include <string.h>

void claes_input_give(struct claes_input_request *request, const uint8_t *data, size_t bytes)
{
    while (bytes > 0 && request->bytes > 0) {
        size_t room = request->part->iov_len - request->used;
        size_t step = bytes < room ? bytes : room;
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
