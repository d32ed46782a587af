#include "tools/io/password_flaws.h"

#include "engine_core/base/util.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#define SPACE " \t\r\n\v\f"
#define NOT_SECRET ", which is no secret; give a password"

static const char key_header[] = "gives only the first line of a key file, such as PEM's "
                                 "-----BEGIN line" NOT_SECRET;
static const char public_key[] = "gives a public key" NOT_SECRET;
static const char comment[] = "gives only a comment line" NOT_SECRET;
static const char document[] = "gives only the first line of a structured file" NOT_SECRET;

static const struct {
    const char *pattern, *flaw;
} public_lines[] = {
    {"-----BEGIN *", key_header}, /* PEM, OpenSSH, OpenPGP and armoured age. */
    {"---- BEGIN *", key_header},
    {"Bag Attributes*", key_header}, /* These two are what openssl prints before PEM. */
    {"*Private-Key: (*", key_header},
    {"PuTTY-User-Key-File-*", key_header},
    {"untrusted comment:*", key_header}, /* minisign and signify. */
    {"age-encryption.org/*", key_header},
    {"$ANSIBLE_VAULT;*", key_header},
    {"*ssh-* AAAA*", public_key},
    {"*ecdsa-sha2-* AAAA*", public_key},
    {"age1??????????????????????????????????????????????????????????*", public_key},
    {"version https://git-lfs.*", "gives the first line of a Git LFS pointer" NOT_SECRET},
    {"<[?]xml *", document},
};

const char *io_after_mark(const char *text)
{
    static const char mark[] = "\xef\xbb\xbf";

    return strncmp(text, mark, strlen(mark)) == 0 ? text + strlen(mark) : text;
}

static const char *after_space(const char *text)
{
    return text + strspn(text, SPACE);
}

const char *io_flaw_of_text(const char *password)
{
    const char *start = after_space(io_after_mark(password));

    if (*start == '\0')
        return *password == '\0' ? "gives an empty password, which is no secret"
                                 : "gives a blank password, which is as good as an empty one";
    if (*after_space(start + strcspn(start, "\n")) != '\0') /* A whole key file is a secret. */
        return NULL;
    for (size_t i = 0; i < CLAES_COUNT_OF(public_lines); i++) {
        if (fnmatch(public_lines[i].pattern, start, 0) == 0)
            return public_lines[i].flaw;
    }
    return NULL;
}

/* Without a byte order mark, the sign is a NUL beside each Latin letter or line end. */
static bool is_utf16(const char *line, size_t bytes, const char *rest, size_t rest_bytes)
{
    if (strncmp(line, "\xff\xfe", 2) == 0 || strncmp(line, "\xfe\xff", 2) == 0)
        return true;
    if (bytes % 2 == 0 && rest_bytes > 0 && rest[0] == '\0')
        return true;
    return bytes > 0 && (line[0] == '\0' || line[bytes - 1] == '\0' ||
                         (bytes > 3 && line[1] == '\0' && line[3] == '\0'));
}

static bool is_binary(const char *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++) {
        if ((unsigned char)data[i] < ' ' && !isspace(data[i]))
            return true;
    }
    return false;
}

const char *io_flaw_of_line(const char *line, size_t line_bytes, const char *rest,
                            size_t rest_bytes)
{
    const char *start = after_space(io_after_mark(line));
    bool goes_on = after_space(rest) < rest + rest_bytes;

    if (is_utf16(line, line_bytes, rest, rest_bytes))
        return "is in UTF-16, or not text at all; save the password as UTF-8";
    if (strlen(line) < line_bytes ||
        (goes_on && (is_binary(line, line_bytes) || is_binary(rest, rest_bytes))))
        return "is binary, so a NUL or a line end cuts the password short; it must be text, such "
               "as hex or base64";
    if (*start == '\0')
        return "has no password on its first line, which is empty or blank";
    if (io_flaw_of_text(line) != NULL)
        return io_flaw_of_text(line);
    /* A password may start with #, but hardly with # and a space. */
    if (start[0] == '#' && (goes_on || strchr(SPACE, start[1]) != NULL))
        return comment;
    if (*after_space(start + strspn(start, "{[-")) == '\0') /* JSON and YAML. */
        return document;
    return strstr(rest, "-----BEGIN ") != NULL ? key_header : NULL;
}
