#include "seal/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum claes_seal_status claes_refuse_at(struct claes_seal_error *error,
                                       enum claes_seal_status status, uint64_t offset,
                                       const char *format, ...)
{
    if (error == NULL)
        return status;
    *error = (struct claes_seal_error){.status = status, .offset = offset};
    va_list args;
    va_start(args, format);
    vsnprintf(error->text, sizeof error->text, format, args);
    va_end(args);
    claes_make_printable(error->text);
    return status;
}

enum claes_seal_status claes_cannot(struct claes_seal_error *error, const char *verb,
                                    const char *object, int system_error)
{
    char room[128];
    enum claes_seal_status status =
        claes_refuse(error, CLAES_SEAL_SYSTEM, "cannot %s %.350s: %s", verb, object,
                     strerror_r(system_error, room, sizeof room));
    if (error != NULL)
        error->system_error = system_error;
    return status;
}

enum claes_seal_status claes_pass_on(struct claes_seal_error *error, const struct claes_error *err)
{
    static const enum claes_seal_status statuses[] = {
        [CLAES_OK] = CLAES_SEAL_SYSTEM,          [CLAES_E_SETTING] = CLAES_SEAL_INVALID,
        [CLAES_E_MEMORY] = CLAES_SEAL_SYSTEM,    [CLAES_E_NO_DEVICE] = CLAES_SEAL_NO_DEVICE,
        [CLAES_E_DEVICE] = CLAES_SEAL_DEVICE,    [CLAES_E_SHORTAGE] = CLAES_SEAL_DEVICE,
        [CLAES_E_SELF_TEST] = CLAES_SEAL_SYSTEM, [CLAES_E_CLIENT] = CLAES_SEAL_INVALID,
        [CLAES_E_DATA] = CLAES_SEAL_DAMAGED,
    };
    enum claes_seal_status status = claes_refuse(error, statuses[err->status], "%s", err->text);
    if (error != NULL && status == CLAES_SEAL_SYSTEM)
        error->system_error = err->status == CLAES_E_MEMORY ? ENOMEM : EIO;
    return status;
}
