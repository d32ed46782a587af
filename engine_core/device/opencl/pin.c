/* A pin is a buffer over the range. No transfer names it: the driver keeps the pages resident, and
 * uses DMA when a read or write is given a pointer into them. For NVIDIA's driver it is enough that
 * the buffer exists, and a map would allocate a copy on the device. AMD's and Intel's look for such
 * a pointer only in buffers that are mapped. Other drivers get no map, as some, PoCL among them,
 * never free a buffer that is released while mapped. */
#include "engine_core/device/opencl/pin.h"

#include "engine_core/device/opencl/inside.h"
#include "engine_core/process/pages.h"
#include "engine_core/process/watch.h"

#include <openssl/crypto.h>

/* Of cl_intel_mem_force_host_memory, which older headers lack. Without it, Intel's driver copies
 * the range into a discrete GPU's memory as it creates the buffer. */
#define FORCE_HOST_MEMORY_INTEL ((cl_mem_flags)1 << 20)

struct claes_pin {
    struct claes_cl_context *context;
    void *base;
    size_t bytes;
    cl_mem buffer;
    struct claes_command command;
};

/* The program may be writing the range, so nothing may be copied in either direction. Any other
 * kind of map may download the buffer, and an unmap may upload it, so the buffer stays mapped until
 * it is released. The queue is the map's own, so that it waits behind no transfer. */
static enum claes_status map(const struct claes_pin *pin, struct claes_error *err)
{
    const struct claes_device_info *info = &pin->context->info;
    cl_int rc;
    cl_command_queue queue =
        claes_cl.clCreateCommandQueue(pin->context->handle, info->handle, 0, &rc);
    if (queue == NULL)
        return claes_cl_shortage(err, "clCreateCommandQueue, to pin host memory,", info->name, rc);
    (void)claes_cl.clEnqueueMapBuffer(queue, pin->buffer, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION,
                                      0, pin->bytes, 0, NULL, NULL, &rc);
    (void)claes_cl.clReleaseCommandQueue(queue);
    if (rc != CL_SUCCESS)
        return claes_cl_shortage(err, "clEnqueueMapBuffer, to pin host memory,", info->name, rc);
    return CLAES_OK;
}

static bool create(struct claes_command *command)
{
    struct claes_pin *pin = command->object;
    const struct claes_device_info *info = &pin->context->info;
    cl_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR;
    if (info->intel && !info->shares_memory)
        flags |= FORCE_HOST_MEMORY_INTEL;

    /* The pages that this faults in are the new pin's or the driver's. But the driver may be given
     * memory that the program has freed under a kept pin, and fill a page that is missing there. */
    if (claes_has_guard_regions())
        claes_watch_lose_incomplete((uintptr_t)pin->base, (uintptr_t)pin->base + pin->bytes);
    uint64_t excuse = claes_excuse_begin();
    cl_int rc;
    pin->buffer = claes_cl.clCreateBuffer(pin->context->handle, flags, pin->bytes, pin->base, &rc);
    if (pin->buffer == NULL)
        command->error.status = claes_cl_shortage(
            &command->error, "clCreateBuffer, to pin host memory,", info->name, rc);
    else if ((info->amd || info->intel) && map(pin, &command->error) != CLAES_OK)
        (void)claes_cl.clReleaseMemObject(pin->buffer);
    claes_excuse_end(excuse);
    return true;
}

enum claes_status claes_pin_new(struct claes_cl_context *context, void *base, size_t bytes,
                                enum claes_pinner pinner, struct claes_pin **pin,
                                struct claes_error *err)
{
    struct claes_pin *made = OPENSSL_zalloc(sizeof *made);
    if (made == NULL)
        return claes_fail(err, CLAES_E_SHORTAGE, "out of memory for a pin");
    made->context = context;
    made->base = base;
    made->bytes = bytes;
    made->command.object = made;
    made->command.activity = "pinning";
    if (pinner == CLAES_PIN_HERE)
        (void)create(&made->command);
    else
        claes_driver_post(&context->driver, &made->command, create, 1);

    enum claes_progress progress = claes_driver_wait(&context->driver, &made->command, err);
    if (progress == CLAES_FAILED)
        OPENSSL_free(made);
    if (progress != CLAES_DONE)
        return err->status;
    *pin = made;
    return CLAES_OK;
}

static bool release(struct claes_command *command)
{
    const struct claes_pin *pin = command->object;
    (void)claes_cl.clReleaseMemObject(pin->buffer);
    return true;
}

bool claes_pin_free(struct claes_pin *pin)
{
    if (pin == NULL)
        return true;
    bool released = claes_driver_release(&pin->context->driver, &pin->command, release, pin);
    if (!claes_command_hung(&pin->command))
        OPENSSL_free(pin);
    return released;
}

void claes_pin_forget(struct claes_pin *pin)
{
    OPENSSL_free(pin);
}
