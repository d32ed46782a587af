#include "engine_core/device/opencl/api.h"

#include "engine_core/base/util.h"

#include <dlfcn.h>
#include <string.h>

struct claes_cl claes_cl;

enum claes_status claes_cl_load(struct claes_error *err)
{
    static const struct {
        const char *name;
        void *member;
    } functions[] = {
#define FUNCTION(name) {#name, &claes_cl.name},
        CLAES_CL_FUNCTIONS(FUNCTION) FUNCTION(clCreateBufferWithProperties)
#undef FUNCTION
    };
    static bool loaded;
    if (loaded)
        return CLAES_OK;

    /* Never closed: drivers leave threads and exit handlers behind. */
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library == NULL)
        return claes_fail(err, CLAES_E_NO_DEVICE,
                          "no OpenCL loader (%s); install ocl-icd-libopencl1 and your GPU's OpenCL "
                          "driver",
                          dlerror());
    for (size_t i = 0; i < CLAES_COUNT_OF(functions); i++) {
        /* As a linker would: a preloaded library, such as a simulator or a tracer, comes first. */
        void *address = dlsym(RTLD_DEFAULT, functions[i].name);
        if (address == NULL)
            address = dlsym(library, functions[i].name);
        if (address == NULL && functions[i].member != &claes_cl.clCreateBufferWithProperties)
            return claes_fail(err, CLAES_E_NO_DEVICE,
                              "the OpenCL loader lacks %s; install one for OpenCL 1.2 or later",
                              functions[i].name);
        memcpy(functions[i].member, &address, sizeof address);
    }
    loaded = true;
    return CLAES_OK;
}

static const char *meaning(cl_int code)
{
    switch (code) {
    case CL_DEVICE_NOT_AVAILABLE:
        return " (the device is not available)";
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
        return " (the device's memory is full)";
    case CL_OUT_OF_RESOURCES:
        return " (the device is out of resources)";
    case CL_OUT_OF_HOST_MEMORY:
        return " (the driver is out of host memory)";
    default:
        return "";
    }
}

enum claes_status claes_cl_fail(struct claes_error *err, const char *call, const char *device_name,
                                cl_int code)
{
    return claes_fail(err, CLAES_E_DEVICE, "%s on %s: error %d%s", call, device_name, code,
                      meaning(code));
}

enum claes_status claes_cl_shortage(struct claes_error *err, const char *call,
                                    const char *device_name, cl_int code)
{
    err->status = claes_cl_fail(err, call, device_name, code);
    err->status = CLAES_E_SHORTAGE;
    return err->status;
}
