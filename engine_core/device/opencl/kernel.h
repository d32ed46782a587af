/* One queue's own kernel object: setting arguments on a shared one is not thread-safe. */
#ifndef CLAES_OPENCL_KERNEL_H
#define CLAES_OPENCL_KERNEL_H

#include "engine_core/device/opencl/inside.h"
#include "engine_core/modes/mode.h"

struct claes_kernel_object {
    cl_kernel handle; /* NULL until first used. */
    size_t group_size;
    bool holds_key, holds_constants;
};

struct claes_launch {
    const struct claes_algorithm *algorithm;
    const struct claes_mode *mode;
    struct claes_key key;
    struct claes_constants constants;
    struct claes_teams teams;
    struct claes_counter counter;
    size_t bytes;
    cl_command_queue queue;
    cl_mem in; /* NULL for bare keystream. */
    cl_mem out, sums;
};

/* Sets all but the queue, the buffers and the plaintext's place. Calls no driver. With `one_team`,
 * each work-item does many blocks even of a small piece. */
void claes_launch_describe(struct claes_launch *launch, const struct claes_device_info *info,
                           const struct claes_piece *piece, bool one_team);

CLAES_CHECKED enum claes_status claes_kernel_launch(struct claes_cl_context *context,
                                                    struct claes_kernel_object *kernel,
                                                    const struct claes_launch *launch,
                                                    cl_event *event, struct claes_error *err);

/* Overwrites the driver's copies of the secret arguments. */
CLAES_CHECKED enum claes_status claes_kernel_wipe(struct claes_cl_context *context,
                                                  struct claes_kernel_object *kernel,
                                                  struct claes_error *err);

#endif
