/* Calls on a client's own cl_command_queue and cl_mem, from any thread. They wait as long as the
 * driver does. */
#ifndef CLAES_OPENCL_FOREIGN_H
#define CLAES_OPENCL_FOREIGN_H

#include "engine_core/device/opencl/client_memory.h"

/* Makes `choice` mean the queue's device, in the queue's context. The other calls need this first.
 */
CLAES_CHECKED enum claes_status
claes_foreign_choice(void *queue, struct claes_device_choice *choice, struct claes_error *err);

/* The size of a buffer. Gives CLAES_E_CLIENT unless it is a buffer of the chosen context. */
CLAES_CHECKED enum claes_status claes_foreign_size(const struct claes_device_choice *choice,
                                                   void *buffer, uint64_t *bytes,
                                                   struct claes_error *err);

CLAES_CHECKED enum claes_status claes_foreign_finish(void *queue, struct claes_error *err);

/* NULL `data` is zeros. It returns once they are in the buffer. */
CLAES_CHECKED enum claes_status claes_foreign_write(void *queue, void *buffer, uint64_t place,
                                                    const void *data, size_t bytes,
                                                    struct claes_error *err);

CLAES_CHECKED enum claes_status claes_foreign_read(void *queue, void *buffer, uint64_t place,
                                                   void *data, size_t bytes,
                                                   struct claes_error *err);

#endif
