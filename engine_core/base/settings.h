/* The values of the provider's settings. engine_core/settings.h parses them. */
#ifndef CLAES_BASE_SETTINGS_H
#define CLAES_BASE_SETTINGS_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CLAES_KIB ((size_t)1 << 10)
#define CLAES_MIB ((size_t)1 << 20)
#define CLAES_SIZE_AUTO SIZE_MAX
#define CLAES_ALL_CIPHERS UINT32_MAX
#define CLAES_LEAST_AUTO_THRESHOLD (128 * CLAES_KIB)
/* The largest transfer under `chunk_size = auto`, and that of a lane which has the bus to itself.
 */
#define CLAES_AUTO_BATCH (4 * CLAES_MIB)
#define CLAES_WIDE_BATCH (16 * CLAES_MIB)

enum { CLAES_MAX_THREADS = 256, CLAES_NAME_BYTES = 256, CLAES_LONGEST_RETRY = 86400 };

enum claes_host {
    CLAES_HOST_AUTO,
    CLAES_HOST_VAES512,
    CLAES_HOST_VAES256,
    CLAES_HOST_AESNI,
    CLAES_HOST_ARMV8,
    CLAES_HOST_BITSLICED,
    CLAES_HOST_TTABLE,
    CLAES_HOST_REFERENCE,
    CLAES_HOST_COUNT
};

enum claes_kernel { CLAES_KERNEL_TTABLE, CLAES_KERNEL_REFERENCE, CLAES_KERNEL_COUNT };

enum claes_route { CLAES_ROUTE_AUTO, CLAES_ROUTE_DEVICE, CLAES_ROUTE_HOST };
enum claes_readahead_use { CLAES_READAHEAD_AUTO, CLAES_READAHEAD_ON, CLAES_READAHEAD_OFF };
enum claes_pin_use { CLAES_PIN_AUTO, CLAES_PIN_ALWAYS, CLAES_PIN_NEVER };
enum claes_log_level { CLAES_LOG_OFF, CLAES_LOG_ERROR, CLAES_LOG_INFO, CLAES_LOG_DEBUG };

enum claes_device_kind {
    CLAES_DEVICE_AUTO,
    CLAES_DEVICE_NONE,
    CLAES_DEVICE_GPU,
    CLAES_DEVICE_CPU,
    CLAES_DEVICE_INDEX,
    CLAES_DEVICE_NAME,
    CLAES_DEVICE_UUID,   /* These two are for libclaes, and no setting gives them. */
    CLAES_DEVICE_CONTEXT /* A client's own. */
};

struct claes_device_choice {
    enum claes_device_kind kind;
    unsigned platform, device;   /* For CLAES_DEVICE_INDEX. */
    char text[CLAES_NAME_BYTES]; /* As the user gave it. */
    uint8_t uuid[16];
    void *context, *handle; /* For CLAES_DEVICE_CONTEXT: the driver's, and its device. */
};

/* The ciphers that are asked for by name or mode, and whether those of `auto` come on top. */
struct claes_cipher_choice {
    uint32_t listed; /* A bit for each enum claes_cipher_id. */
    bool automatic;
};

struct claes_settings {
    struct claes_cipher_choice ciphers;
    struct claes_device_choice device;
    enum claes_route route;
    size_t offload_threshold; /* Or CLAES_SIZE_AUTO. */
    enum claes_host host;
    enum claes_kernel kernel;
    unsigned threads; /* 0 is auto. */
    enum claes_readahead_use readahead;
    enum claes_pin_use pin;
    size_t pin_limit;         /* Or CLAES_SIZE_AUTO. */
    size_t chunk_size;        /* Or CLAES_SIZE_AUTO. */
    char cache_dir[PATH_MAX]; /* Empty for no cache. */
    bool fail_on_device_error;
    unsigned device_timeout; /* Seconds. */
    unsigned device_retry;   /* Seconds, or 0 for never. */
    enum claes_log_level log;
};

#endif
