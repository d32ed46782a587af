#include "engine_core/base/cancel.h"
#include "seal/error.h"
#include "seal/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_KEY_FILE = 4096 };

/* Moves the digits to the front of `text`, which has room for one more byte. */
static enum claes_seal_status parse(const char *path, char *text, size_t bytes, uint8_t key[32],
                                    size_t *key_bytes, struct claes_seal_error *error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf", space[] = " \t\r\n\v\f";
    size_t digits = 0, mark = sizeof byte_order_mark - 1;
    if (bytes > LONGEST_KEY_FILE)
        return claes_refuse(error, CLAES_SEAL_INVALID,
                            "%.350s is not a key file: it has more than %d bytes", path,
                            LONGEST_KEY_FILE);
    bool marked = bytes >= mark && memcmp(text, byte_order_mark, mark) == 0;
    for (size_t i = marked ? mark : 0; i < bytes; i++) {
        if (OPENSSL_hexchar2int((unsigned char)text[i]) >= 0)
            text[digits++] = text[i];
        else if (memchr(space, text[i], sizeof space - 1) == NULL)
            return claes_refuse(error, CLAES_SEAL_INVALID,
                                "%.350s is not a key file: byte %zu is not a hex digit", path,
                                i + 1);
    }
    text[digits] = '\0';
    if ((digits != 32 && digits != 64) || !OPENSSL_hexstr2buf_ex(key, 32, key_bytes, text, '\0'))
        return claes_refuse(error, CLAES_SEAL_INVALID,
                            "%.350s is not a key file: it has %zu hex digits, not 32 or 64", path,
                            digits);
    return CLAES_SEAL_OK;
}

/* Returns 0 or an errno value. */
static int read_start(const char *path, char *text, size_t room, size_t *bytes)
{
    struct claes_reader reader = {.bytes = CLAES_UNKNOWN_BYTES};
    while ((reader.fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY)) < 0) {
        if (errno != EINTR)
            return errno;
    }
    int failure = claes_reader_take(&reader, text, room, bytes);
    close(reader.fd);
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
    char text[LONGEST_KEY_FILE + 1];
    size_t bytes = 0;
    *key_bytes = 0;
    int cancel_state = claes_cancel_hold();
    int failure = read_start(path, text, sizeof text, &bytes);
    claes_cancel_resume(cancel_state);
    enum claes_seal_status status =
        failure != 0 ? claes_cannot(error, "read the key file", name_to_show(path), failure)
                     : parse(path, text, bytes, key, key_bytes, error);
    OPENSSL_cleanse(text, sizeof text);
    return status;
}
