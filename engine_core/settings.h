/* The provider's settings, and the one table that parses and describes them. */
#ifndef CLAES_SETTINGS_H
#define CLAES_SETTINGS_H

#include "engine_core/base/status.h"
#include "engine_core/modes/cipher.h"

#include <limits.h>

#define CLAES_KIB ((size_t)1 << 10)
#define CLAES_MIB ((size_t)1 << 20)
#define CLAES_SIZE_AUTO SIZE_MAX
#define CLAES_LEAST_AUTO_THRESHOLD (128 * CLAES_KIB)

enum { CLAES_MAX_THREADS = 256, CLAES_NAME_BYTES = 256 };

enum claes_route { CLAES_ROUTE_AUTO, CLAES_ROUTE_DEVICE, CLAES_ROUTE_HOST };
enum claes_readahead_use { CLAES_READAHEAD_AUTO, CLAES_READAHEAD_ON, CLAES_READAHEAD_OFF };
enum claes_log_level { CLAES_LOG_OFF, CLAES_LOG_ERROR, CLAES_LOG_INFO, CLAES_LOG_DEBUG };

enum claes_device_kind {
    CLAES_DEVICE_AUTO,
    CLAES_DEVICE_NONE,
    CLAES_DEVICE_GPU,
    CLAES_DEVICE_CPU,
    CLAES_DEVICE_INDEX,
    CLAES_DEVICE_NAME
};

struct claes_device_choice {
    enum claes_device_kind kind;
    unsigned platform, device;   /* For CLAES_DEVICE_INDEX. */
    char text[CLAES_NAME_BYTES]; /* As the user gave it. */
};

struct claes_settings {
    struct claes_device_choice device;
    enum claes_route route;
    size_t offload_threshold; /* Or CLAES_SIZE_AUTO. */
    enum claes_host host;
    enum claes_kernel kernel;
    unsigned threads; /* 0 is auto. */
    enum claes_readahead_use readahead;
    size_t chunk_size;        /* Or CLAES_SIZE_AUTO. */
    char cache_dir[PATH_MAX]; /* Empty for no cache. */
    bool fail_on_device_error;
    unsigned device_timeout; /* Seconds. */
    enum claes_log_level log;
};

struct claes_setting {
    const char *key;
    const char *variable; /* The environment variable that overrides the key. */
    const char *standard; /* The default value. */
    const char *allowed;  /* For messages. */
    bool (*parse)(struct claes_settings *settings, const char *value);
};

enum { CLAES_SETTINGS = 12 };
extern const struct claes_setting claes_setting_table[CLAES_SETTINGS];

enum claes_origin { CLAES_FROM_DEFAULT, CLAES_FROM_CONFIG, CLAES_FROM_ENVIRONMENT };

/* The value in force for `setting`, given the config file's (NULL where it has none). A variable
 * that is empty counts as unset, and set-uid programs ignore the environment. */
const char *claes_setting_value(const struct claes_setting *setting, const char *configured,
                                enum claes_origin *origin);

/* Parses one value. The error names the key, the value and what is allowed. */
CLAES_CHECKED enum claes_status claes_setting_apply(struct claes_settings *settings,
                                                    const struct claes_setting *setting,
                                                    const char *value, struct claes_error *err);

/* Fills `settings` from the values in force. `configured` is in the table's order. */
CLAES_CHECKED enum claes_status claes_settings_load(struct claes_settings *settings,
                                                    const char *const configured[CLAES_SETTINGS],
                                                    struct claes_error *err);

/* Reads "4096", "64K", "64 KiB", "1MB" or "2g". Units are powers of 1024. */
CLAES_CHECKED bool claes_parse_size(const char *text, size_t *bytes);

/* The `host` setting's word for each routine. */
extern const char *const claes_host_names[CLAES_HOST_COUNT];

#endif
