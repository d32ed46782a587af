/* Device memory that CUDA or Vulkan has exported, as a buffer. For the driver thread. */
#ifndef CLAES_OPENCL_IMPORT_H
#define CLAES_OPENCL_IMPORT_H

#include "engine_core/device/opencl/inside.h"

/* Sets the buffer's handle. Gives CLAES_E_NO_DEVICE where the driver does not take a descriptor,
 * and CLAES_E_SHORTAGE. */
CLAES_CHECKED enum claes_status claes_import(const struct claes_cl_context *context,
                                             cl_command_queue queue,
                                             struct claes_device_buffer *buffer,
                                             struct claes_error *err);

/* Hands it back to its owner, if it was imported. It is gone after a failure too. */
enum claes_status claes_import_release(const struct claes_cl_context *context,
                                       cl_command_queue queue,
                                       const struct claes_device_buffer *buffer,
                                       struct claes_error *err);

#endif
