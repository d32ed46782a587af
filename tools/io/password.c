#include "tools/io/password.h"

#include "tools/common/messages.h"
#include "tools/io/password_flaws.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* openssl's own buffer sizes. A longer line must be cut where it cuts it, to give the same key. */
enum { LINE_BYTES = 1024, KFILE_BYTES = 128, TYPED_BYTES = 512 };

/* With room for a byte order mark, a CR, and a byte too many. */
enum { STRICT_LINE_BYTES = LINE_BYTES + 5, REST_BYTES = 4096 };

struct line {
    char text[STRICT_LINE_BYTES]; /* Without its LF. */
    size_t length;
    bool cut, at_end; /* It filled its room; the file ended first. */
    char rest[REST_BYTES];
    size_t rest_bytes;
};

static bool keep(struct io_password *password, const char *text)
{
    password->text = OPENSSL_strdup(text);
    if (password->text == NULL)
        claes_complain("out of memory");
    return password->text != NULL;
}

static bool from_text(struct io_password *password, const char *text)
{
    password->flaw = io_flaw_of_text(text);
    return keep(password, text);
}

static bool from_variable(struct io_password *password, const char *name)
{
    const char *value = getenv(name);

    if (value != NULL)
        return from_text(password, value);
    claes_complain("%s: that variable is not set; export it first", password->origin);
    return false;
}

/* `line` starts as zeros. Reads byte by byte, because the data may follow on the same descriptor.
 * Sets errno. */
static bool read_line(int fd, struct line *line, size_t room)
{
    ssize_t got = 0;

    while (line->length < room - 1 &&
           (got = TEMP_FAILURE_RETRY(read(fd, line->text + line->length, 1))) > 0 &&
           line->text[line->length] != '\n')
        line->length++;
    line->text[line->length] = '\0';
    line->cut = line->length == room - 1;
    line->at_end = got == 0;
    return got >= 0;
}

/* These three make the password of a line, by the rules of -pass, -kfile and `strict`. */
static bool take_line(struct io_password *password, struct line *line)
{
    if (line->at_end && line->length == 0) {
        claes_complain("%s is empty: its first line must be the password", password->origin);
        return false;
    }
    if (password->flaw == NULL && line->cut)
        claes_warn("only the first %zu bytes of %s are the password, as in openssl", line->length,
                   password->origin);
    return keep(password, line->text);
}

static bool take_kfile_line(struct io_password *password, struct line *line)
{
    while (line->length > 0 && line->text[line->length - 1] == '\r')
        line->text[--line->length] = '\0';
    return line->length > 0 ? take_line(password, line) : io_password_accept(password, true);
}

static bool take_strict_line(struct io_password *password, struct line *line)
{
    if (line->length > 0 && line->text[line->length - 1] == '\r')
        line->text[--line->length] = '\0';
    const char *text = io_after_mark(line->text);

    if (*text == '\0' || strlen(line->text) < line->length) /* Nothing was sealed under these. */
        return io_password_accept(password, true);
    if (strlen(text) < LINE_BYTES)
        return keep(password, text);
    claes_complain("the first line of %s must be text of at most %d bytes", password->origin,
                   LINE_BYTES - 1);
    return false;
}

static bool from_descriptor(struct io_password *password, const struct io_password_flags *flags,
                            int fd)
{
    struct line line = {0};
    bool ok = read_line(fd, &line,
                        flags->strict         ? STRICT_LINE_BYTES
                        : flags->file != NULL ? KFILE_BYTES
                                              : LINE_BYTES);

    if (!ok) {
        claes_complain("cannot read %s: %s", password->origin, strerror(errno));
    } else {
        /* What follows tells what kind of file this is, unless it may be the data. */
        if (fd != STDIN_FILENO && !line.cut) {
            ssize_t got = pread(fd, line.rest, sizeof line.rest - 1, lseek(fd, 0, SEEK_CUR));
            line.rest_bytes = got > 0 ? (size_t)got : 0;
        }
        password->flaw = io_flaw_of_line(line.text, line.length, line.rest, line.rest_bytes);
        ok = flags->strict         ? take_strict_line(password, &line)
             : flags->file != NULL ? take_kfile_line(password, &line)
                                   : take_line(password, &line);
    }
    OPENSSL_cleanse(&line, sizeof line);
    return ok;
}

static bool from_file(struct io_password *password, const struct io_password_flags *flags,
                      const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    if (fd < 0) {
        claes_complain("cannot open the password file '%s': %s", path, strerror(errno));
        return false;
    }
    bool ok = from_descriptor(password, flags, fd);
    close(fd);
    return ok;
}

static bool has_terminal(void)
{
    int fd = open("/dev/tty", O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return isatty(STDIN_FILENO);
    close(fd);
    return true;
}

static const char *flag_of(const struct io_password_flags *flags)
{
    return flags->is_new ? "-newpass" : "-pass";
}

static bool from_prompt(struct io_password *password, const struct io_password_flags *flags,
                        const char *purpose, bool confirm)
{
    char prompt[128];
    char typed[TYPED_BYTES + 1] = {0}; /* OpenSSL does not count the NUL. */
    bool ok = false;

    if (flags->strict && !has_terminal()) {
        claes_complain("there is no terminal to ask for a password: give %s or %s",
                       flags->is_new ? "-newkey" : "-key", flag_of(flags));
        return false;
    }
    /* With no terminal OpenSSL reads stdin, where it must not buffer the data that follows. */
    setvbuf(stdin, NULL, _IONBF, 0);
    snprintf(prompt, sizeof prompt, "enter %s password:", purpose);
    if (EVP_read_pw_string(typed, TYPED_BYTES, prompt, confirm) != 0)
        claes_complain("no password: type %s, or give it with %s",
                       confirm ? "the same one at both prompts" : "it at the prompt",
                       flag_of(flags));
    else if (typed[0] == '\0')
        claes_complain("the password is empty: type one, or give it with %s", flag_of(flags));
    else
        ok = from_text(password, typed);
    OPENSSL_cleanse(typed, sizeof typed);
    return ok;
}

/* Takes NULL. */
static const char *after(const char *prefix, const char *text)
{
    return text != NULL && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix)
                                                                      : NULL;
}

/* Or -1. An inherited descriptor has no close-on-exec flag. One that has is ours: the input, say.
 */
static int descriptor_of(const char *number)
{
    char *end = NULL;
    long fd = strtol(number, &end, 10);
    bool whole = end != number && *end == '\0' && fd >= 0 && fd <= INT_MAX;

    return whole && fcntl((int)fd, F_GETFD) == 0 ? (int)fd : -1;
}

struct io_secret_file io_password_file(const struct io_password_flags *flags)
{
    const char *source = flags->source;

    if (io_is_named(flags->file))
        return (struct io_secret_file){.path = flags->file, .fd = -1};
    if (flags->file != NULL || (source != NULL && strcmp(source, "stdin") == 0))
        return (struct io_secret_file){.fd = STDIN_FILENO};
    if (after("fd:", source) != NULL)
        return (struct io_secret_file){.fd = descriptor_of(after("fd:", source))};
    return (struct io_secret_file){.path = after("file:", source), .fd = -1};
}

static void name_origin(struct io_password *password, const struct io_password_flags *flags)
{
    char *origin = password->origin;
    size_t room = sizeof password->origin;

    if (flags->file != NULL)
        snprintf(origin, room, "-kfile %s", flags->file);
    else if (flags->source != NULL)
        snprintf(origin, room, "%s %s", flag_of(flags),
                 after("pass:", flags->source) != NULL ? "pass:" : flags->source);
    else
        snprintf(origin, room, "%s", flags->text != NULL ? "-k" : "the prompt");
}

bool io_password_get(struct io_password *password, const struct io_password_flags *flags,
                     const char *purpose, bool confirm)
{
    struct io_secret_file file = io_password_file(flags);
    const char *source = flags->source;

    *password = (struct io_password){0};
    name_origin(password, flags);
    if (file.path != NULL)
        return from_file(password, flags, file.path);
    if (file.fd >= 0)
        return from_descriptor(password, flags, file.fd);
    if (flags->text != NULL)
        return from_text(password, flags->text);
    if (source == NULL)
        return from_prompt(password, flags, purpose, confirm);
    if (after("pass:", source) != NULL)
        return from_text(password, after("pass:", source));
    if (after("env:", source) != NULL)
        return from_variable(password, after("env:", source));
    if (after("fd:", source) != NULL)
        claes_complain("%s fd: needs the number of an open file descriptor", flag_of(flags));
    else
        claes_complain("%s needs pass:TEXT, env:VARIABLE, file:PATH, fd:NUMBER or stdin",
                       flag_of(flags));
    return false;
}

bool io_password_accept(const struct io_password *password, bool encrypt)
{
    if (password->flaw == NULL)
        return true;
    if (encrypt)
        claes_complain("%s %s", password->origin, password->flaw);
    else
        claes_warn("for new files this password is refused: %s %s", password->origin,
                   password->flaw);
    return !encrypt;
}

void io_password_wipe(struct io_password *password)
{
    if (password->text != NULL)
        OPENSSL_clear_free(password->text, strlen(password->text));
    OPENSSL_cleanse(password, sizeof *password);
}
