#include "provider/reasons.h"

#include <openssl/err.h>
#include <stdarg.h>

const OSSL_ITEM claes_reason_strings[] = {
    {CLAES_R_BAD_SETTING, "bad setting"},
    {CLAES_R_OUT_OF_MEMORY, "out of memory"},
    {CLAES_R_NO_DEVICE, "no usable device"},
    {CLAES_R_DEVICE_ERROR, "device error"},
    {CLAES_R_SELF_TEST, "self-test failed"},
    {CLAES_R_COUNTER_EXHAUSTED, "counter exhausted"},
    {0, NULL},
};

static void set_error(const struct claes_provider *provider, enum claes_reason reason,
                      const char *format, ...)
{
    /* The core fills in the provider's own library code where this one is 0. */
    int library = reason < CLAES_R_BAD_SETTING ? ERR_LIB_PROV : 0;
    va_list args;
    va_start(args, format);
    provider->vset_error(provider->handle, (uint32_t)ERR_PACK(library, 0, reason), format, args);
    va_end(args);
}

int claes_raise(const struct claes_provider *provider, enum claes_reason reason, const char *detail)
{
    provider->new_error(provider->handle);
    set_error(provider, reason, detail != NULL ? "%s" : NULL, detail);
    return 0;
}

int claes_raise_error(const struct claes_provider *provider, const struct claes_error *err)
{
    static const enum claes_reason reasons[] = {
        [CLAES_OK] = CLAES_R_OPERATION_FAILED,     [CLAES_E_SETTING] = CLAES_R_BAD_SETTING,
        [CLAES_E_MEMORY] = CLAES_R_OUT_OF_MEMORY,  [CLAES_E_NO_DEVICE] = CLAES_R_NO_DEVICE,
        [CLAES_E_DEVICE] = CLAES_R_DEVICE_ERROR,   [CLAES_E_SHORTAGE] = CLAES_R_DEVICE_ERROR,
        [CLAES_E_SELF_TEST] = CLAES_R_SELF_TEST,   [CLAES_E_CLIENT] = CLAES_R_OPERATION_FAILED,
        [CLAES_E_DATA] = CLAES_R_OPERATION_FAILED,
    };
    return claes_raise(provider, reasons[err->status], err->text);
}
