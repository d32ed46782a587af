/* Names the device for the tests, and exits with 0 for a GPU, 10 for a CPU and 77 for none. It asks
 * OpenCL itself, so that a fault in claes's own search fails tests instead of skipping them. */
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

static bool announce(void *loader, cl_device_type type)
{
    __typeof__(clGetPlatformIDs) *get_platforms;
    __typeof__(clGetDeviceIDs) *get_devices;
    __typeof__(clGetDeviceInfo) *get_info;
    *(void **)&get_platforms = dlsym(loader, "clGetPlatformIDs");
    *(void **)&get_devices = dlsym(loader, "clGetDeviceIDs");
    *(void **)&get_info = dlsym(loader, "clGetDeviceInfo");

    enum { MOST = 32 };
    cl_platform_id platforms[MOST];
    cl_uint count = 0;
    if (get_platforms(MOST, platforms, &count) != CL_SUCCESS)
        return false;
    for (cl_uint i = 0; i < count && i < MOST; i++) {
        cl_device_id device;
        char name[256];
        if (get_devices(platforms[i], type, 1, &device, NULL) == CL_SUCCESS &&
            get_info(device, CL_DEVICE_NAME, sizeof name, name, NULL) == CL_SUCCESS)
            return fprintf(stderr, "test device: %s\n", name) > 0;
    }
    return false;
}

/* It leaves by _exit, as drivers leak and the sanitizers would change the status. */
int main(void)
{
    void *loader = dlopen("libOpenCL.so.1", RTLD_NOW);
    if (loader != NULL && announce(loader, CL_DEVICE_TYPE_GPU))
        _exit(0);
    _exit(loader != NULL && announce(loader, CL_DEVICE_TYPE_CPU) ? 10 : 77);
}
