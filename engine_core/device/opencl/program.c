/* Builds an algorithm's kernels for a device, by way of the cache. */
#include "engine_core/base/log.h"
#include "engine_core/base/util.h"
#include "engine_core/device/opencl/inside.h"
#include "engine_core/modes/mode.h"

#include <CL/cl_ext.h>
#include <openssl/crypto.h>
#include <stdio.h>

enum { TABLE_BYTES = 1024, BANKS = 32 };
enum { HASH_TABLE_BYTES = 26 * 512 + 33 * 16 }; /* With the totals, as in kernels/chunks.cl. */

/* The base-2 logarithm of how many copies of the table a work-group keeps. With one in each bank of
 * local memory, no two lookups collide. A CPU has no banks, nor has a GPU whose local memory is
 * part of global memory: there, copies only fill the cache. */
static unsigned copies_shift(const struct claes_device_info *info,
                             const struct claes_algorithm *algorithm)
{
    uint64_t taken = algorithm->modes[0]->join != NULL ? HASH_TABLE_BYTES : 0;
    bool banked = info->dedicated_local && info->type != CLAES_TYPE_CPU;
    unsigned shift = 0;
    while (banked && 1U << shift < BANKS &&
           ((uint64_t)TABLE_BYTES << (shift + 1)) + taken < info->local_bytes)
        shift++;
    return shift;
}

/* NVIDIA's compiler takes inline PTX, and dp4a is there from compute capability 6.1, so in all
 * of 7 and later. */
static bool has_dp4a(const struct claes_device_info *info)
{
    cl_uint major = 0;
    return info->nvidia &&
           claes_cl.clGetDeviceInfo(info->handle, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV,
                                    sizeof major, &major, NULL) == CL_SUCCESS &&
           major >= 7;
}

static cl_program from_cache(struct claes_cl_context *context,
                             const struct claes_cache_entry *entry, const char *options)
{
    size_t bytes;
    unsigned char *binary = claes_cache_read(entry, &bytes);
    if (binary == NULL)
        return NULL;
    cl_device_id id = context->info.handle;
    const unsigned char *binaries[] = {binary};
    cl_program program =
        claes_cl.clCreateProgramWithBinary(context->handle, 1, &id, &bytes, binaries, NULL, NULL);
    OPENSSL_free(binary);
    if (program != NULL &&
        claes_cl.clBuildProgram(program, 1, &id, options, NULL, NULL) != CL_SUCCESS) {
        (void)claes_cl.clReleaseProgram(program);
        return NULL;
    }
    return program;
}

static enum claes_status build_failure(struct claes_cl_context *context, cl_program program,
                                       cl_int rc, struct claes_error *err)
{
    size_t bytes = 0;
    (void)claes_cl.clGetProgramBuildInfo(program, context->info.handle, CL_PROGRAM_BUILD_LOG, 0,
                                         NULL, &bytes);
    char *log = OPENSSL_zalloc(bytes + 1);
    if (log != NULL)
        (void)claes_cl.clGetProgramBuildInfo(program, context->info.handle, CL_PROGRAM_BUILD_LOG,
                                             bytes, log, NULL);
    enum claes_status status = claes_fail(err, CLAES_E_DEVICE, "clBuildProgram on %s: error %d: %s",
                                          context->info.name, rc, log != NULL ? log : "");
    OPENSSL_free(log);
    return status;
}

enum claes_status claes_program_build(struct claes_cl_context *context,
                                      const struct claes_algorithm *algorithm,
                                      atomic_bool *compiling, struct claes_error *err)
{
    const struct claes_settings *settings = context->settings;
    struct claes_program *program = &context->programs[algorithm->id];
    const char *source = algorithm->kernel_source[settings->kernel];
    char options[96];
    if (program->handle != NULL) /* A shortage has cut its self-test short before. */
        return CLAES_OK;
    /* -w: some compilers print a count of their warnings to the program's standard error. */
    snprintf(options, sizeof options, "-w -DROUNDS=%u -DCOPIES_SHIFT=%u -DHAS_DP4A=%d",
             algorithm->rounds, copies_shift(&context->info, algorithm), has_dp4a(&context->info));
    const char *const facts[] = {context->identity, source, options, NULL};
    program->entry = claes_cache_entry(settings->cache_dir, "program", facts);

    program->handle = from_cache(context, &program->entry, options);
    program->from_source = program->handle == NULL;
    claes_log(settings->log, CLAES_LOG_DEBUG, "%s the program for %s",
              program->from_source ? "compiling" : "the cache has", options);
    if (!program->from_source)
        return CLAES_OK;

    *compiling = true;
    cl_int rc;
    cl_device_id id = context->info.handle;
    program->handle = claes_cl.clCreateProgramWithSource(context->handle, 1, &source, NULL, &rc);
    if (program->handle == NULL)
        return claes_cl_fail(err, "clCreateProgramWithSource", context->info.name, rc);
    rc = claes_cl.clBuildProgram(program->handle, 1, &id, options, NULL, NULL);
    return rc == CL_SUCCESS ? CLAES_OK : build_failure(context, program->handle, rc, err);
}

void claes_program_keep(struct claes_cl_context *context, const struct claes_algorithm *algorithm)
{
    const struct claes_program *program = &context->programs[algorithm->id];
    size_t bytes = 0;
    if (!program->from_source || program->entry.folder[0] == '\0' ||
        claes_cl.clGetProgramInfo(program->handle, CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes,
                                  NULL) != CL_SUCCESS ||
        bytes == 0)
        return;
    unsigned char *binary = OPENSSL_zalloc(bytes);
    if (binary != NULL && claes_cl.clGetProgramInfo(program->handle, CL_PROGRAM_BINARIES,
                                                    sizeof binary, &binary, NULL) == CL_SUCCESS)
        claes_cache_write(&program->entry, binary, bytes);
    OPENSSL_free(binary);
}
