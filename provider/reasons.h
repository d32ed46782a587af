/* The reasons that claes puts on OpenSSL's error stack. */
#ifndef CLAES_REASONS_H
#define CLAES_REASONS_H

#include "provider/instance.h"

#include <openssl/proverr.h>

/* Those below CLAES_R_BAD_SETTING are the default provider's, and are raised under its library
 * code, ERR_LIB_PROV: programs match both numbers. The others are raised under claes's own. */
enum claes_reason {
    CLAES_R_BAD_DECRYPT = PROV_R_BAD_DECRYPT,
    CLAES_R_BAD_PARAMETER = PROV_R_FAILED_TO_GET_PARAMETER,
    CLAES_R_PARAMETER_NOT_SET = PROV_R_FAILED_TO_SET_PARAMETER,
    CLAES_R_REPEATED_PARAMETER = 252, /* Headers before OpenSSL 3.6 lack its name. */
    CLAES_R_KEY_LENGTH = PROV_R_INVALID_KEY_LENGTH,
    CLAES_R_IV_LENGTH = PROV_R_INVALID_IV_LENGTH,
    CLAES_R_NO_KEY = PROV_R_NO_KEY_SET,
    CLAES_R_OUTPUT_TOO_SMALL = PROV_R_OUTPUT_BUFFER_TOO_SMALL,
    CLAES_R_FINAL_BLOCK = PROV_R_WRONG_FINAL_BLOCK_LENGTH,
    CLAES_R_OPERATION_FAILED = PROV_R_CIPHER_OPERATION_FAILED,
    CLAES_R_INVALID_AAD = PROV_R_INVALID_AAD,
    CLAES_R_INVALID_TAG = PROV_R_INVALID_TAG,
    CLAES_R_TAG_NOT_SET = PROV_R_TAG_NOT_SET,
    CLAES_R_EQUAL_KEY_HALVES = PROV_R_XTS_DUPLICATED_KEYS,
    CLAES_R_DATA_UNIT_TOO_LARGE = PROV_R_XTS_DATA_UNIT_IS_TOO_LARGE,
    CLAES_R_BAD_SETTING = 1000,
    CLAES_R_OUT_OF_MEMORY,
    CLAES_R_NO_DEVICE,
    CLAES_R_DEVICE_ERROR,
    CLAES_R_SELF_TEST,
    CLAES_R_COUNTER_EXHAUSTED,
};

extern const OSSL_ITEM claes_reason_strings[];

/* Both return 0, which is OpenSSL's failure. `detail` may be NULL. */
int claes_raise(const struct claes_provider *provider, enum claes_reason reason,
                const char *detail);
int claes_raise_error(const struct claes_provider *provider, const struct claes_error *err);

#endif
