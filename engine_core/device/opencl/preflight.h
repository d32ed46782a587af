/* What can be known, without asking a driver, about whether it is worth loading and safe to run. */
#ifndef CLAES_OPENCL_PREFLIGHT_H
#define CLAES_OPENCL_PREFLIGHT_H

#include "engine_core/device/opencl/device_list.h"

/* False only if nothing in the file tree at `root` ("" for the real one) points to a GPU. */
bool claes_may_have_gpu(const char *root);

/* The same for the real tree and NVIDIA's driver. */
bool claes_may_have_nvidia(void);

/* Fails if `choice` is auto and there is no GPU, or if the process's limits leave a driver too
 * little room: drivers abort where they get no thread, memory or descriptor. */
CLAES_CHECKED enum claes_status claes_preflight_load(const struct claes_device_choice *choice,
                                                     struct claes_error *err);

/* Fails if the device's compiler would abort the process. */
CLAES_CHECKED enum claes_status claes_preflight_compiler(const struct claes_device_info *info,
                                                         struct claes_error *err);

#endif
