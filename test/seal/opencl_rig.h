/* OpenCL as a program of its own would use it, for the tests of libclaes. */
#ifndef CLAES_TEST_SEAL_OPENCL_RIG_H
#define CLAES_TEST_SEAL_OPENCL_RIG_H

#include "test/seal/rig.h"

#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>

#define OPENCL_CALLS(X)                                                                            \
    X(clGetPlatformIDs)                                                                            \
    X(clGetDeviceIDs)                                                                              \
    X(clGetDeviceInfo)                                                                             \
    X(clCreateContext)                                                                             \
    X(clCreateCommandQueue)                                                                        \
    X(clCreateBuffer)                                                                              \
    X(clEnqueueFillBuffer)                                                                         \
    X(clEnqueueReadBuffer) X(clReleaseMemObject) X(clReleaseCommandQueue) X(clReleaseContext)
#define MEMBER(name) __typeof__(name) *(name);
#define LOAD(name) CHECK((*(void **)&cl.name = dlsym(loader, #name)) != NULL);
static struct {
    OPENCL_CALLS(MEMBER)
} cl;

static inline void load_opencl(void)
{
    void *loader = dlopen("libOpenCL.so.1", RTLD_NOW);
    CHECK(loader != NULL);
    OPENCL_CALLS(LOAD)
}

/* The first that a `device` value means. */
static inline cl_device_id find_device(const char *wanted)
{
    enum { MOST = 16 };
    cl_platform_id platforms[MOST];
    cl_uint platform_count;
    CHECK(cl.clGetPlatformIDs(MOST, platforms, &platform_count) == CL_SUCCESS);
    for (cl_uint p = 0; p < platform_count && p < MOST; p++) {
        cl_device_id devices[MOST];
        cl_uint count = 0;
        cl.clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MOST, devices, &count);
        for (cl_uint d = 0; d < count && d < MOST; d++) {
            char name[256], index[32];
            cl_device_type type;
            CHECK(cl.clGetDeviceInfo(devices[d], CL_DEVICE_NAME, sizeof name, name, NULL) == 0 &&
                  cl.clGetDeviceInfo(devices[d], CL_DEVICE_TYPE, sizeof type, &type, NULL) == 0);
            snprintf(index, sizeof index, "%u:%u", p, d);
            bool by_type = strcasecmp(wanted, "gpu") == 0 || strcasecmp(wanted, "cpu") == 0;
            if (by_type ? strcasecmp(wanted, type & CL_DEVICE_TYPE_GPU ? "gpu" : "cpu") == 0
                        : strcmp(wanted, index) == 0 || strcasestr(name, wanted) != NULL) {
                printf("device: %s\n", name);
                return devices[d];
            }
        }
    }
    FAIL("no device is '%s'", wanted);
}

static inline cl_context new_context(cl_device_id device)
{
    cl_context context = cl.clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    CHECK(context != NULL);
    return context;
}

#endif
