/* The one table that parses and describes the settings. */
#ifndef CLAES_SETTINGS_H
#define CLAES_SETTINGS_H

#include "engine_core/base/settings.h"
#include "engine_core/base/status.h"
#include "engine_core/modes/cipher.h"

struct claes_setting {
    const char *key;
    const char *variable; /* The environment variable that overrides the key. */
    const char *standard; /* The default value. */
    const char *allowed;  /* For messages. */
    bool (*parse)(struct claes_settings *settings, const char *value);
};

enum { CLAES_SETTINGS = 16 };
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

/* Whether the provider offers a cipher, or else why not. */
enum claes_offering {
    CLAES_OFFERED,
    CLAES_NOT_LISTED,      /* `ciphers` is a list that lacks it. */
    CLAES_ROUTINE_NOT_FAST /* `auto` does not trust its host routine to match OpenSSL's speed. */
};
enum claes_offering claes_cipher_offer(const struct claes_settings *settings,
                                       const struct claes_cipher *cipher);

/* Reads "4096", "64K", "64 KiB", "1MB" or "2g". Units are powers of 1024. */
CLAES_CHECKED bool claes_parse_size(const char *text, size_t *bytes);

/* The `host` setting's word for each routine. */
extern const char *const claes_host_names[CLAES_HOST_COUNT];

#endif
