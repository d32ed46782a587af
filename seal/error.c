#include "seal/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 2, 0))) static void append(struct claes_seal_error *error,
                                                         const char *format, va_list args)
{
    if (error == NULL)
        return;
    size_t used = strlen(error->text);
    vsnprintf(error->text + used, sizeof error->text - used, format, args);
    claes_make_printable(error->text);
}

void claes_add(struct claes_seal_error *error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    append(error, format, args);
    va_end(args);
}

void claes_blame(struct claes_seal_error *error, const char *format, ...)
{
    if (error == NULL)
        return;
    struct claes_seal_error before = *error;
    error->text[0] = '\0';
    va_list args;
    va_start(args, format);
    append(error, format, args);
    va_end(args);
    claes_add(error, ": %s", before.text);
}

enum claes_seal_status claes_refuse_at(struct claes_seal_error *error,
                                       enum claes_seal_status status, uint64_t offset,
                                       const char *format, ...)
{
    if (error != NULL)
        *error = (struct claes_seal_error){.status = status, .offset = offset};
    va_list args;
    va_start(args, format);
    append(error, format, args);
    va_end(args);
    return status;
}

enum claes_seal_status claes_refuse_for(struct claes_seal_error *error, int system_error,
                                        const char *format, ...)
{
    if (error != NULL)
        *error =
            (struct claes_seal_error){.status = CLAES_SEAL_SYSTEM, .system_error = system_error};
    va_list args;
    va_start(args, format);
    append(error, format, args);
    va_end(args);
    return CLAES_SEAL_SYSTEM;
}

enum claes_seal_status claes_cannot(struct claes_seal_error *error, const char *verb,
                                    const char *object, int system_error)
{
    char room[128];
    return claes_refuse_for(error, system_error, "cannot %s %.350s: %s", verb, object,
                            strerror_r(system_error, room, sizeof room));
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
