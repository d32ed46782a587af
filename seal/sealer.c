#include "seal/sealer.h"

#include "engine_core/base/cancel.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <string.h>

/* A choice of CLAES_DEVICE_AUTO leaves the device to the settings. */
static enum claes_seal_status make(const struct claes_device_choice *wanted, void *queue,
                                   struct claes_sealer **sealer, struct claes_seal_error *error)
{
    static const char *const no_file[CLAES_SETTINGS];
    struct claes_settings settings;
    struct claes_error err;
    if (claes_settings_load(&settings, no_file, &err) != CLAES_OK)
        return claes_pass_on(error, &err);
    if (settings.chunk_size < CLAES_SMALLEST_BATCH_BYTES)
        settings.chunk_size = CLAES_SMALLEST_BATCH_BYTES;
    else if (settings.chunk_size > CLAES_LARGEST_BATCH_BYTES) /* Larger slots would lie unused. */
        settings.chunk_size = CLAES_SIZE_AUTO;
    bool host_only =
        settings.route == CLAES_ROUTE_HOST || settings.device.kind == CLAES_DEVICE_NONE;
    if (wanted->kind != CLAES_DEVICE_AUTO && !host_only)
        settings.device = *wanted;
    /* Its caller gets the device's failures, and has a fallback and a warning of its own. */
    if (wanted->kind == CLAES_DEVICE_UUID && settings.log == CLAES_LOG_ERROR)
        settings.log = CLAES_LOG_OFF;

    struct claes_sealer *made = OPENSSL_malloc(sizeof *made);
    if (made == NULL)
        return claes_cannot(error, "make", "a sealer", ENOMEM);
    *made = (struct claes_sealer){.wanted = *wanted, .queue = queue, .host_only = host_only};
    if (claes_engine_new(&settings, &made->engine, &err) != CLAES_OK) {
        OPENSSL_free(made);
        return claes_pass_on(error, &err);
    }
    *sealer = made;
    return CLAES_SEAL_OK;
}

enum claes_seal_status claes_sealer_new(struct claes_sealer **sealer,
                                        struct claes_seal_error *error)
{
    *sealer = NULL;
    return make(&(struct claes_device_choice){.kind = CLAES_DEVICE_AUTO}, NULL, sealer, error);
}

enum claes_seal_status claes_sealer_new_for_queue(void *queue, struct claes_sealer **sealer,
                                                  struct claes_seal_error *error)
{
    struct claes_device_choice wanted = {.kind = CLAES_DEVICE_CONTEXT};
    struct claes_error err;
    *sealer = NULL;
    if (queue == NULL)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the OpenCL queue is NULL");
    int cancel_state = claes_cancel_hold();
    enum claes_status status = claes_foreign_choice(queue, &wanted, &err);
    claes_cancel_resume(cancel_state);
    return status == CLAES_OK ? make(&wanted, queue, sealer, error) : claes_pass_on(error, &err);
}

enum claes_seal_status claes_sealer_new_for_uuid(const uint8_t uuid[16],
                                                 struct claes_sealer **sealer,
                                                 struct claes_seal_error *error)
{
    struct claes_device_choice wanted = {.kind = CLAES_DEVICE_UUID, .text = "UUID "};
    memcpy(wanted.uuid, uuid, sizeof wanted.uuid);
    char *digits = wanted.text + strlen(wanted.text);
    (void)OPENSSL_buf2hexstr_ex(digits, 2 * sizeof wanted.uuid + 1, NULL, uuid, sizeof wanted.uuid,
                                '\0');
    *sealer = NULL;
    return make(&wanted, NULL, sealer, error);
}

void claes_sealer_free(struct claes_sealer *sealer)
{
    if (sealer != NULL)
        claes_engine_free(sealer->engine);
    OPENSSL_free(sealer);
}

struct claes_seal_counters claes_sealer_counters(struct claes_sealer *sealer)
{
    struct claes_counters counters = claes_engine_counters(sealer->engine);
    struct claes_footprint footprint = claes_engine_footprint(sealer->engine);
    return (struct claes_seal_counters){
        .device_bytes = counters.device_bytes,
        .host_bytes = counters.host_bytes,
        .device_errors = counters.device_errors,
        .pinned_memory = footprint.pinned,
        .device_memory = footprint.device,
    };
}

bool claes_sealer_falls_back(const struct claes_sealer *sealer)
{
    return !claes_engine_settings(sealer->engine)->fail_on_device_error;
}
