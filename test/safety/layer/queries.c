/* The calls that ask about platforms, devices and programs, and the disguise in their answers. */
#include "test/safety/layer/inner.h"

#include <CL/cl_ext.h>
#include <stdio.h>
#include <string.h>

struct layer_disguise layer_looks;

void layer_disguise(struct layer_disguise disguise)
{
    layer_looks = disguise;
}

static cl_int answer(const void *fact, size_t bytes, size_t room, void *value, size_t *needed)
{
    if (value != NULL && room < bytes)
        return CL_INVALID_VALUE;
    if (value != NULL)
        memcpy(value, fact, bytes);
    if (needed != NULL)
        *needed = bytes;
    return CL_SUCCESS;
}

static cl_int get_platforms(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
    if (layer_refuses(LAYER_GET_PLATFORMS, NULL))
        return CL_OUT_OF_HOST_MEMORY;
    return layer_driver.clGetPlatformIDs(room, platforms, count);
}

static cl_int platform_info(cl_platform_id platform, cl_platform_info what, size_t room,
                            void *value, size_t *needed)
{
    if (layer_refuses(LAYER_PLATFORM_INFO, NULL))
        return CL_OUT_OF_HOST_MEMORY;
    if (what == CL_PLATFORM_NAME && layer_looks.platform != NULL)
        return answer(layer_looks.platform, strlen(layer_looks.platform) + 1, room, value, needed);
    return layer_driver.clGetPlatformInfo(platform, what, room, value, needed);
}

static cl_int get_devices(cl_platform_id platform, cl_device_type type, cl_uint room,
                          cl_device_id *devices, cl_uint *count)
{
    if (layer_refuses(LAYER_GET_DEVICES, NULL))
        return CL_OUT_OF_RESOURCES;
    return layer_driver.clGetDeviceIDs(platform, type, room, devices, count);
}

static cl_int longer_name(cl_device_id device, size_t room, void *value, size_t *needed)
{
    char real[256] = "";
    char name[sizeof real + 3];

    layer_driver.clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof real, real, NULL);
    snprintf(name, sizeof name, "%s II", real);
    return answer(name, strlen(name) + 1, room, value, needed);
}

static cl_int device_info(cl_device_id device, cl_device_info what, size_t room, void *value,
                          size_t *needed)
{
    const struct layer_disguise *looks = &layer_looks;
    const cl_device_type gpu = CL_DEVICE_TYPE_GPU;
    const cl_device_local_mem_type local_type = looks->local_is_global ? CL_GLOBAL : CL_LOCAL;
    const cl_bool no = CL_FALSE;
    const size_t items[3] = {looks->group_size, looks->group_size, looks->group_size};

    if (layer_refuses(LAYER_DEVICE_INFO, NULL))
        return CL_OUT_OF_RESOURCES;
    if (what == CL_DEVICE_UUID_KHR && looks->uuid != 0)
        return answer(memset((uint8_t[16]){0}, looks->uuid, 16), 16, room, value, needed);
    if (what == CL_DEVICE_EXTENSIONS && looks->uuid != 0) {
        const char *list = looks->ignores_descriptors ? "" : "cl_khr_external_memory_opaque_fd";
        return answer(list, strlen(list) + 1, room, value, needed);
    }
    if (what == CL_DEVICE_TYPE && looks->gpu)
        return answer(&gpu, sizeof gpu, room, value, needed);
    if (what == CL_DEVICE_LOCAL_MEM_TYPE && (looks->gpu || looks->local_is_global))
        return answer(&local_type, sizeof local_type, room, value, needed);
    if (what == CL_DEVICE_HOST_UNIFIED_MEMORY && looks->discrete)
        return answer(&no, sizeof no, room, value, needed);
    if (what == CL_DEVICE_NAME && looks->renamed)
        return longer_name(device, room, value, needed);
    if (what == CL_DRIVER_VERSION && looks->driver != NULL)
        return answer(looks->driver, strlen(looks->driver) + 1, room, value, needed);
    if (what == CL_DEVICE_LOCAL_MEM_SIZE && looks->local_bytes != 0)
        return answer(&looks->local_bytes, sizeof(cl_ulong), room, value, needed);
    if (what == CL_DEVICE_MAX_WORK_GROUP_SIZE && looks->group_size != 0)
        return answer(&looks->group_size, sizeof(size_t), room, value, needed);
    if (what == CL_DEVICE_MAX_WORK_ITEM_SIZES && looks->group_size != 0)
        return answer(items, sizeof items, room, value, needed);
    return layer_driver.clGetDeviceInfo(device, what, room, value, needed);
}

static cl_int program_info(cl_program program, cl_program_info what, size_t room, void *value,
                           size_t *needed)
{
    if (layer_refuses(LAYER_PROGRAM_INFO, NULL))
        return CL_OUT_OF_RESOURCES;
    return layer_driver.clGetProgramInfo(program, what, room, value, needed);
}

static cl_int kernel_info(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info what,
                          size_t room, void *value, size_t *needed)
{
    if (layer_refuses(LAYER_KERNEL_INFO, NULL))
        return CL_OUT_OF_RESOURCES;
    if (what == CL_KERNEL_WORK_GROUP_SIZE && layer_looks.group_size != 0)
        return answer(&layer_looks.group_size, sizeof(size_t), room, value, needed);
    return layer_driver.clGetKernelWorkGroupInfo(kernel, device, what, room, value, needed);
}

void layer_install_queries(cl_icd_dispatch *table)
{
    table->clGetPlatformIDs = get_platforms;
    table->clGetPlatformInfo = platform_info;
    table->clGetDeviceIDs = get_devices;
    table->clGetDeviceInfo = device_info;
    table->clGetProgramInfo = program_info;
    table->clGetKernelWorkGroupInfo = kernel_info;
}
