#include "engine_core/device/opencl/inside.h"
#include "engine_core/device/opencl/preflight.h"

#include <openssl/crypto.h>
#include <stdio.h>

static enum claes_status choose(const struct claes_device_choice *choice,
                                struct claes_device_info *info, struct claes_error *err)
{
    struct claes_device_list list;
    if (claes_preflight_load(choice, err) != CLAES_OK ||
        claes_device_list_read(&list, err) != CLAES_OK)
        return err->status;
    const struct claes_device_info *chosen = claes_device_list_choose(&list, choice);
    bool found = chosen != NULL;
    if (found)
        *info = *chosen;
    claes_device_list_free(&list);
    if (found)
        return claes_preflight_compiler(info, err);
    if (choice->kind == CLAES_DEVICE_UUID || choice->kind == CLAES_DEVICE_CONTEXT)
        return claes_fail(
            err, CLAES_E_NO_DEVICE,
            "the destination's device is not among the usable ones that `claes devices` lists");
    return claes_fail(err, CLAES_E_NO_DEVICE,
                      "no usable OpenCL %s matches device = %s; `claes devices` lists the choices",
                      choice->kind == CLAES_DEVICE_AUTO ? "GPU" : "device", choice->text);
}

static enum claes_status make_context(struct claes_cl_context *context, struct claes_error *err)
{
    cl_device_id id = context->info.handle;
    cl_context given = context->settings->device.context;
    cl_platform_id platform;
    cl_int rc;
    if (given != NULL) {
        rc = claes_cl.clRetainContext(given);
        context->handle = rc == CL_SUCCESS ? given : NULL;
        return rc == CL_SUCCESS ? CLAES_OK
                                : claes_cl_fail(err, "clRetainContext", context->info.name, rc);
    }
    rc = claes_cl.clGetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL);
    if (rc != CL_SUCCESS)
        return claes_cl_fail(err, "clGetDeviceInfo", context->info.name, rc);

    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    context->handle = claes_cl.clCreateContext(properties, 1, &id, NULL, NULL, &rc);
    if (context->handle == NULL)
        return claes_cl_fail(err, "clCreateContext", context->info.name, rc);
    return CLAES_OK;
}

enum claes_status claes_cl_open(const struct claes_settings *settings,
                                struct claes_cl_context **context, struct claes_error *err)
{
    struct claes_cl_context *opened = OPENSSL_zalloc(sizeof *opened);
    if (opened == NULL)
        return claes_fail(err, CLAES_E_MEMORY, "out of memory for the device");
    opened->settings = settings;
    const struct claes_device_info *info = &opened->info;
    if (choose(&settings->device, &opened->info, err) != CLAES_OK ||
        make_context(opened, err) != CLAES_OK ||
        claes_driver_start(&opened->driver, info->name, settings->device_timeout, err) !=
            CLAES_OK) {
        if (opened->handle != NULL)
            (void)claes_cl.clReleaseContext(opened->handle);
        OPENSSL_free(opened);
        return err->status;
    }
    snprintf(opened->identity, sizeof opened->identity, "%s|%s|%s|%s|%u", info->platform_name,
             info->name, info->version, info->driver, info->compute_units);
    *context = opened;
    return CLAES_OK;
}

static bool release(struct claes_command *command)
{
    struct claes_cl_context *context = command->object;
    for (size_t i = 0; i < CLAES_ALGORITHMS; i++) {
        if (context->programs[i].handle != NULL)
            (void)claes_cl.clReleaseProgram(context->programs[i].handle);
    }
    (void)claes_cl.clReleaseContext(context->handle);
    return true;
}

bool claes_cl_close(struct claes_cl_context *context)
{
    if (!claes_driver_release(&context->driver, &context->closing, release, context))
        return false;
    claes_driver_stop(&context->driver);
    OPENSSL_free(context);
    return true;
}

const struct claes_device_info *claes_cl_info(const struct claes_cl_context *context)
{
    return &context->info;
}

const char *claes_cl_identity(const struct claes_cl_context *context)
{
    return context->identity;
}

bool claes_cl_hung(const struct claes_cl_context *context)
{
    return context->driver.hung;
}
