/* A pin is a buffer over the range. No command names it: that it exists is enough for the driver to
 * keep the pages resident, and to use DMA when a read or write is given a pointer into them. */
#include "engine_core/device/opencl/pin.h"

#include "engine_core/device/opencl/inside.h"

#include <openssl/crypto.h>

struct claes_pin {
    struct claes_cl_context *context;
    void *base;
    size_t bytes;
    cl_mem buffer;
    struct claes_command command;
};

static bool create(struct claes_command *command)
{
    struct claes_pin *pin = command->object;
    cl_int rc;
    pin->buffer = claes_cl.clCreateBuffer(
        pin->context->handle, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, pin->bytes, pin->base, &rc);
    if (pin->buffer == NULL)
        command->error.status = claes_cl_shortage(
            &command->error, "clCreateBuffer, to pin host memory,", pin->context->info.name, rc);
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
