/* The OpenCL loader's functions. It is opened at first need, so that claes loads, and stays cheap,
 * on a machine that has none. */
#ifndef CLAES_OPENCL_API_H
#define CLAES_OPENCL_API_H

#include "engine_core/base/status.h"

#include <CL/cl.h>

#define CLAES_CL_FUNCTIONS(X)                                                                      \
    X(clBuildProgram)                                                                              \
    X(clCreateBuffer)                                                                              \
    X(clCreateCommandQueue)                                                                        \
    X(clCreateContext)                                                                             \
    X(clCreateKernel)                                                                              \
    X(clCreateProgramWithBinary)                                                                   \
    X(clCreateProgramWithSource)                                                                   \
    X(clEnqueueCopyBuffer)                                                                         \
    X(clEnqueueFillBuffer)                                                                         \
    X(clEnqueueMapBuffer)                                                                          \
    X(clEnqueueNDRangeKernel)                                                                      \
    X(clEnqueueReadBuffer)                                                                         \
    X(clEnqueueWriteBuffer)                                                                        \
    X(clFinish)                                                                                    \
    X(clFlush)                                                                                     \
    X(clGetCommandQueueInfo)                                                                       \
    X(clGetDeviceIDs)                                                                              \
    X(clGetDeviceInfo)                                                                             \
    X(clGetEventInfo)                                                                              \
    X(clGetExtensionFunctionAddressForPlatform)                                                    \
    X(clGetKernelWorkGroupInfo)                                                                    \
    X(clGetMemObjectInfo)                                                                          \
    X(clGetPlatformIDs)                                                                            \
    X(clGetPlatformInfo)                                                                           \
    X(clGetProgramBuildInfo)                                                                       \
    X(clGetProgramInfo)                                                                            \
    X(clReleaseCommandQueue)                                                                       \
    X(clReleaseContext)                                                                            \
    X(clReleaseEvent)                                                                              \
    X(clReleaseKernel)                                                                             \
    X(clReleaseMemObject)                                                                          \
    X(clReleaseProgram)                                                                            \
    X(clRetainContext)                                                                             \
    X(clSetKernelArg)

struct claes_cl {
#define CLAES_CL_MEMBER(name) __typeof__(name) *(name);
    CLAES_CL_FUNCTIONS(CLAES_CL_MEMBER)
#undef CLAES_CL_MEMBER
    /* NULL in a loader from before OpenCL 3. */
    cl_mem (*clCreateBufferWithProperties)(cl_context, const cl_ulong *, cl_mem_flags, size_t,
                                           void *, cl_int *);
};

extern struct claes_cl claes_cl;

/* Fills claes_cl, once. The caller has begun loading at the gate, which is the lock for this. */
CLAES_CHECKED enum claes_status claes_cl_load(struct claes_error *err);

/* Gives CLAES_E_DEVICE, naming the call, the device and the code. */
CLAES_CHECKED enum claes_status claes_cl_fail(struct claes_error *err, const char *call,
                                              const char *device_name, cl_int code);

/* The same for a call that allocates, which gives CLAES_E_SHORTAGE. */
CLAES_CHECKED enum claes_status claes_cl_shortage(struct claes_error *err, const char *call,
                                                  const char *device_name, cl_int code);

#endif
