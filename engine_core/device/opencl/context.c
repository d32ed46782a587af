#include "engine_core/device/opencl/context.h"

#include <openssl/crypto.h>
#include <stdio.h>

static enum claes_status choose(const struct claes_device_choice *choice,
                                struct claes_device_info *info, struct claes_error *err)
{
    struct claes_device_list list;
    if (claes_device_list_read(&list, err) != CLAES_OK)
        return err->status;
    const struct claes_device_info *chosen = claes_device_list_choose(&list, choice);
    bool found = chosen != NULL;
    if (found)
        *info = *chosen;
    claes_device_list_free(&list);
    if (found)
        return CLAES_OK;
    return claes_fail(err, CLAES_E_NO_DEVICE,
                      "no usable OpenCL %s matches device = %s; `claes devices` lists the choices",
                      choice->kind == CLAES_DEVICE_AUTO ? "GPU" : "device", choice->text);
}

static enum claes_status make_context(struct claes_device *device, struct claes_error *err)
{
    cl_device_id id = device->info.handle;
    cl_platform_id platform;
    cl_int rc =
        claes_cl.clGetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL);
    if (rc != CL_SUCCESS)
        return claes_cl_fail(err, "clGetDeviceInfo", device->info.name, rc);

    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    device->context = claes_cl.clCreateContext(properties, 1, &id, NULL, NULL, &rc);
    if (device->context == NULL)
        return claes_cl_fail(err, "clCreateContext", device->info.name, rc);
    return CLAES_OK;
}

enum claes_status claes_device_open(const struct claes_settings *settings,
                                    struct claes_device **device, struct claes_error *err)
{
    struct claes_device *opened = OPENSSL_zalloc(sizeof *opened);
    if (opened == NULL)
        return claes_fail(err, CLAES_E_MEMORY, "out of memory for the device");
    opened->settings = settings;
    const struct claes_device_info *info = &opened->info;
    if (choose(&settings->device, &opened->info, err) != CLAES_OK ||
        make_context(opened, err) != CLAES_OK) {
        OPENSSL_free(opened);
        return err->status;
    }
    snprintf(opened->identity, sizeof opened->identity, "%s|%s|%s|%s|%u", info->platform_name,
             info->name, info->version, info->driver, info->compute_units);
    *device = opened;
    return CLAES_OK;
}

void claes_device_close(struct claes_device *device)
{
    for (size_t i = 0; i < CLAES_ALGORITHMS; i++) {
        if (device->programs[i].handle != NULL)
            (void)claes_cl.clReleaseProgram(device->programs[i].handle);
    }
    (void)claes_cl.clReleaseContext(device->context);
    OPENSSL_free(device);
}

const struct claes_device_info *claes_device_info(const struct claes_device *device)
{
    return &device->info;
}

const char *claes_device_identity(const struct claes_device *device)
{
    return device->identity;
}

bool claes_device_hung(const struct claes_device *device)
{
    return device->hung;
}

/* A pin is a buffer over the range. No command names it: that it exists is enough for the driver to
 * keep the pages resident, and to use DMA when a read or write is given a pointer into them. */
enum claes_status claes_pin_new(struct claes_device *device, void *base, size_t bytes,
                                struct claes_pin **pin, struct claes_error *err)
{
    cl_int rc;
    cl_mem buffer = claes_cl.clCreateBuffer(
        device->context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, bytes, base, &rc);
    if (buffer == NULL)
        return claes_cl_fail(err, "clCreateBuffer, to pin host memory,", device->info.name, rc);
    *pin = (struct claes_pin *)buffer;
    return CLAES_OK;
}

void claes_pin_free(struct claes_pin *pin)
{
    if (pin != NULL)
        (void)claes_cl.clReleaseMemObject((cl_mem)pin);
}
