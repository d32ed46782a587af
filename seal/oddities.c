#include "seal/oddities.h"

#include "engine_core/base/util.h"

#include <string.h>

static bool starts_with(const void *text, size_t bytes, const char *start, size_t start_bytes)
{
    return bytes >= start_bytes && memcmp(text, start, start_bytes) == 0;
}

#define STARTS_WITH(text, bytes, literal) starts_with(text, bytes, literal, sizeof(literal) - 1)
#define KIND(literal, kind)                                                                        \
    {                                                                                              \
        literal, sizeof(literal) - 1, kind                                                         \
    }

const char *claes_other_kind(const uint8_t *start, size_t bytes)
{
    enum { TELLING_BYTES = 32 };
    static const struct {
        const char *magic;
        size_t bytes;
        const char *kind;
    } kinds[] = {
        KIND("Salted__", "one of `claes enc` or `openssl enc`"),
        KIND("U2FsdGVkX1", "one of `claes enc -a` or `openssl enc -a`"),
        KIND("version https://git-lfs", "a Git LFS pointer; fetch the file with `git lfs pull`"),
        KIND("age-encryption.org/", "one of age"),
        KIND("\x93NUMPY", "a NumPy array"),
        KIND("GGUF\3\0", "a GGUF model"),
        KIND("PK\3\4\0\0", "a zip archive, as from torch.save"),
        KIND("PK\3\4\x14\0", "a zip archive"),
        KIND("PK\3\4\x2d\0", "a zip archive"),
    };
    for (size_t i = 0; i < CLAES_COUNT_OF(kinds); i++) {
        if (starts_with(start, bytes, kinds[i].magic, kinds[i].bytes))
            return kinds[i].kind;
    }
    if (bytes > 4 && STARTS_WITH(start + 4, bytes - 4, "\0\0\0\0{"))
        return "a plain safetensors file";
    size_t printable = 0, zeros = 0;
    for (size_t i = 0; i < bytes; i++) {
        printable += (start[i] >= ' ' && start[i] <= '~') || (start[i] >= '\t' && start[i] <= '\r');
        zeros += start[i] == 0;
    }
    if (bytes >= TELLING_BYTES && printable == bytes)
        return "plain text";
    return zeros >= TELLING_BYTES / 2 ? "other data, or its header is overwritten with zeros"
                                      : NULL;
}

static bool has_byte_order_mark(const uint8_t *text, size_t bytes)
{
    return STARTS_WITH(text, bytes, "\xef\xbb\xbf");
}

bool claes_is_armor_line(const void *password, size_t bytes)
{
    const uint8_t *text = password;
    if (has_byte_order_mark(text, bytes))
        text += 3, bytes -= 3;
    const uint8_t *end = memchr(text, '\n', bytes);
    return STARTS_WITH(text, bytes, "-----BEGIN ") && (end == NULL || end == text + bytes - 1);
}

bool claes_is_blank(const void *password, size_t bytes)
{
    const uint8_t *text = password;
    size_t at = has_byte_order_mark(text, bytes) ? 3 : 0;
    while (at < bytes && (text[at] == ' ' || (text[at] >= '\t' && text[at] <= '\r')))
        at++;
    return at == bytes;
}

bool claes_is_utf16(const uint8_t *text, size_t bytes)
{
    return STARTS_WITH(text, bytes, "\xff\xfe") || STARTS_WITH(text, bytes, "\xfe\xff") ||
           (bytes >= 4 && (text[0] == 0) != (text[1] == 0) && (text[0] == 0) == (text[2] == 0) &&
            (text[1] == 0) == (text[3] == 0));
}

static const char *oddity(const uint8_t *text, size_t bytes)
{
    if (bytes == 0)
        return NULL;
    uint8_t first = text[0], last = text[bytes - 1];
    if (has_byte_order_mark(text, bytes))
        return "begins with a byte order mark";
    if (claes_is_utf16(text, bytes))
        return "is in UTF-16";
    if (last == '\n' || last == '\r')
        return "ends with a line end";
    if (last == ' ' || last == '\t')
        return "ends with a space";
    if (first == ' ' || first == '\t')
        return "begins with a space";
    for (size_t i = 0; i < bytes; i++) {
        if (text[i] > 0x7f)
            return "has non-ASCII letters, which have several Unicode forms";
    }
    return NULL;
}

void claes_add_oddities(const struct claes_secret *secret, struct claes_seal_error *error)
{
    const char *odd =
        secret->password != NULL ? oddity(secret->password, secret->password_bytes) : NULL;
    if (odd != NULL)
        claes_add(error, ". The password %s", odd);
    if ((odd = oddity(secret->context, secret->context_bytes)) != NULL)
        claes_add(error, ". The context %s", odd);
}
