#include "engine_core/base/cancel.h"
#include "seal/descriptor.h"
#include "seal/oddities.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <string.h>
#include <unistd.h>

enum claes_seal_status claes_parse_key(const char *name, const void *text, size_t bytes,
                                       uint8_t key[32], size_t *key_bytes,
                                       struct claes_seal_error *error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf", space[] = " \t\r\n\v\f";
    const uint8_t *letters = text;
    size_t count = 0, mark = sizeof byte_order_mark - 1;
    *key_bytes = 0;
    if (bytes > CLAES_LONGEST_KEY_FILE)
        return claes_refuse(error, CLAES_SEAL_INVALID,
                            "%.350s is not a key file: it has more than %d bytes", name,
                            CLAES_LONGEST_KEY_FILE);
    if (claes_is_utf16(letters, bytes))
        return claes_refuse(error, CLAES_SEAL_INVALID,
                            "%.350s is not a key file: it is in UTF-16. Save it as UTF-8 or ASCII",
                            name);

    char digits[CLAES_LONGEST_KEY_FILE + 1];
    enum claes_seal_status status = CLAES_SEAL_OK;
    bool marked = bytes >= mark && memcmp(text, byte_order_mark, mark) == 0;
    for (size_t i = marked ? mark : 0; i < bytes && status == CLAES_SEAL_OK; i++) {
        if (OPENSSL_hexchar2int(letters[i]) >= 0)
            digits[count++] = (char)letters[i];
        else if (memchr(space, letters[i], sizeof space - 1) == NULL)
            status =
                claes_refuse(error, CLAES_SEAL_INVALID,
                             "%.350s is not a key file: byte %zu is not a hex digit", name, i + 1);
    }
    digits[count] = '\0';
    if (status == CLAES_SEAL_OK &&
        ((count != 32 && count != 64) || !OPENSSL_hexstr2buf_ex(key, 32, key_bytes, digits, '\0')))
        status = claes_refuse(error, CLAES_SEAL_INVALID,
                              "%.350s is not a key file: it has %zu hex digits, not 32 or 64", name,
                              count);
    OPENSSL_cleanse(digits, count);
    return status;
}

/* Returns 0 or an errno value. */
static int read_start(const char *path, struct iovec room, size_t *bytes)
{
    struct claes_descriptor from = {
        .fd = path == NULL ? STDIN_FILENO
                           : (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY))};
    if (from.fd < 0)
        return errno;
    int failure = claes_descriptor_read(&from, CLAES_AT_POSITION, &room, 1, bytes);
    if (path != NULL)
        close(from.fd);
    return failure;
}

/* `openssl enc -K` takes the key itself, and one that is given here must not reach a log. */
static const char *name_to_show(const char *path)
{
    size_t digits = strspn(path, "0123456789abcdefABCDEF");
    return digits >= 32 && path[digits + strspn(path + digits, " \r\n")] == '\0'
               ? "(its name looks like a key; give the file that holds the key)"
               : path;
}

enum claes_seal_status claes_read_key(const char *path, uint8_t key[32], size_t *key_bytes,
                                      struct claes_seal_error *error)
{
    const char *name = path != NULL ? path : "standard input";
    char text[CLAES_LONGEST_KEY_FILE + 1];
    size_t bytes = 0;
    *key_bytes = 0;
    int cancel_state = claes_cancel_hold();
    int failure = read_start(path, (struct iovec){text, sizeof text}, &bytes);
    claes_cancel_resume(cancel_state);
    enum claes_seal_status status =
        failure != 0 ? claes_cannot(error, "read the key file", name_to_show(name), failure)
                     : claes_parse_key(name, text, bytes, key, key_bytes, error);
    OPENSSL_cleanse(text, sizeof text);
    return status;
}
