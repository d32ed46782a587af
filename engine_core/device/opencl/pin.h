/* While a pin lives, the device reaches its range by DMA. Pins must not overlap. */
#ifndef CLAES_OPENCL_PIN_H
#define CLAES_OPENCL_PIN_H

#include "engine_core/device/opencl/context.h"

struct claes_pin;

enum claes_pinner {
    CLAES_PIN_BY_DRIVER_THREAD, /* Within `device_timeout`, but transfers wait meanwhile. */
    CLAES_PIN_HERE,             /* For large ranges, from inside the gate. */
};

/* A refusal gives CLAES_E_SHORTAGE. */
CLAES_CHECKED enum claes_status claes_pin_new(struct claes_cl_context *context, void *base,
                                              size_t bytes, enum claes_pinner pinner,
                                              struct claes_pin **pin, struct claes_error *err);

/* Takes NULL. False if the pin has to stay, and so the range has to stay mapped. */
CLAES_CHECKED bool claes_pin_free(struct claes_pin *pin);

/* For a forked child: frees the pin's record, and leaves the driver alone. */
void claes_pin_forget(struct claes_pin *pin);

#endif
