#include "tools/io/password.h"

#include "tools/common/messages.h"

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

typedef char *line_taker(int fd, const char *name);

static char *copy_of(const char *password)
{
    char *copy = OPENSSL_strdup(password);

    if (copy == NULL)
        claes_complain("out of memory");
    return copy;
}

static char *from_argument(char *argument)
{
    char *password = copy_of(argument);

    OPENSSL_cleanse(argument, strlen(argument)); /* Other users can read a command line. */
    return password;
}

static char *from_variable(const char *name)
{
    const char *value = getenv(name);

    if (value != NULL)
        return copy_of(value);
    claes_complain("-pass env:%s: that variable is not set; export it first", name);
    return NULL;
}

/* Leaves the line in `line`, which starts as zeros, without its LF. Reads byte by byte, because the
 * data may follow on the same descriptor. Returns the result of the last read. */
static ssize_t read_line(int fd, char *line, size_t room, size_t *length)
{
    ssize_t got = 0;

    *length = 0;
    while (*length < room - 1 && (got = TEMP_FAILURE_RETRY(read(fd, line + *length, 1))) > 0 &&
           line[*length] != '\n')
        ++*length;
    line[*length] = '\0';
    return got;
}

static char *from_first_line(int fd, const char *source)
{
    char line[LINE_BYTES] = {0};
    size_t length = 0;
    ssize_t got = read_line(fd, line, sizeof line, &length);
    char *password = NULL;

    if (got < 0) {
        claes_complain("cannot read -pass %s: %s", source, strerror(errno));
    } else if (got == 0 && length == 0) {
        claes_complain("-pass %s is empty: its first line must be the password", source);
    } else {
        if (strlen(line) < length || length == sizeof line - 1)
            claes_warn("only the first %zu bytes of -pass %s are the password, as in openssl",
                       strlen(line), source);
        else if (length > 0 && line[length - 1] == '\r')
            claes_warn(
                "-pass %s has a CRLF line end; as in openssl, the CR is part of the password",
                source);
        password = copy_of(line);
    }
    OPENSSL_cleanse(line, sizeof line);
    return password;
}

static char *from_whole_line(int fd, const char *source)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    enum { MARK = sizeof byte_order_mark - 1 };
    char line[MARK + LINE_BYTES + 2] = {0}; /* With room for a CR, and for a byte too many. */
    size_t length = 0;
    ssize_t got = read_line(fd, line, sizeof line, &length);
    char *password = NULL;

    if (memcmp(line, byte_order_mark, MARK) == 0) {
        length -= MARK;
        memmove(line, line + MARK, length + 1);
    }
    if (length > 0 && line[length - 1] == '\r')
        line[--length] = '\0';
    if (got < 0)
        claes_complain("cannot read -pass %s: %s", source, strerror(errno));
    else if (length == 0)
        claes_complain("-pass %s has no password on its first line", source);
    else if (strlen(line) < length || length >= LINE_BYTES)
        claes_complain("the first line of -pass %s must be text of at most %d bytes", source,
                       LINE_BYTES - 1);
    else
        password = copy_of(line);
    OPENSSL_cleanse(line, sizeof line);
    return password;
}

/* Unlike -pass file:, openssl's -kfile drops a CR and refuses an empty line. */
static char *from_kfile_line(int fd, const char *path)
{
    char line[KFILE_BYTES] = {0};
    size_t length = 0;
    ssize_t got = read_line(fd, line, sizeof line, &length);
    char *password = NULL;

    while (length > 0 && line[length - 1] == '\r')
        line[--length] = '\0';
    if (got < 0) {
        claes_complain("cannot read -kfile %s: %s", path, strerror(errno));
    } else if (length == 0) {
        claes_complain("-kfile %s has no password on its first line", path);
    } else {
        if (strlen(line) < length || length == sizeof line - 1)
            claes_warn("only the first %zu bytes of -kfile %s are the password, as in openssl",
                       strlen(line), path);
        password = copy_of(line);
    }
    OPENSSL_cleanse(line, sizeof line);
    return password;
}

static char *from_file(const char *path, line_taker *take, const char *name)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    if (fd < 0) {
        claes_complain("cannot open the password file '%s': %s", path, strerror(errno));
        return NULL;
    }
    char *password = take(fd, name);
    close(fd);
    return password;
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

static char *from_descriptor(const char *number, line_taker *take, const char *source)
{
    int fd = descriptor_of(number);

    if (fd >= 0)
        return take(fd, source);
    claes_complain("-pass fd: needs the number of an open file descriptor");
    return NULL;
}

static bool has_terminal(void)
{
    int fd = open("/dev/tty", O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return isatty(STDIN_FILENO);
    close(fd);
    return true;
}

static char *from_prompt(const char *purpose, bool confirm, bool strict)
{
    char prompt[128];
    char typed[TYPED_BYTES + 1] = {0}; /* OpenSSL does not count the NUL. */
    char *password = NULL;

    if (strict && !has_terminal()) {
        claes_complain("there is no terminal to ask for a password: give -key or -pass");
        return NULL;
    }
    /* With no terminal OpenSSL reads stdin, where it must not buffer the data that follows. */
    setvbuf(stdin, NULL, _IONBF, 0);
    snprintf(prompt, sizeof prompt, "enter %s password:", purpose);
    if (EVP_read_pw_string(typed, TYPED_BYTES, prompt, confirm) != 0)
        claes_complain("no password: type %s, or give it with -pass",
                       confirm ? "the same one at both prompts" : "it at the prompt");
    else if (typed[0] == '\0')
        claes_complain("the password is empty: type one, or give it with -pass");
    else
        password = copy_of(typed);
    OPENSSL_cleanse(typed, sizeof typed);
    return password;
}

static char *after(const char *prefix, char *text)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

bool io_password_stat(const struct io_password_flags *flags, struct stat *status)
{
    char *source = flags->source;

    if (source == NULL)
        return false;
    if (after("file:", source) != NULL)
        return stat(after("file:", source), status) == 0;
    if (after("fd:", source) != NULL)
        return fstat(descriptor_of(after("fd:", source)), status) == 0;
    return strcmp(source, "stdin") == 0 && fstat(STDIN_FILENO, status) == 0;
}

char *io_password_get(const struct io_password_flags *flags, const char *purpose, bool confirm)
{
    char *source = flags->source;
    line_taker *take = flags->strict ? from_whole_line : from_first_line;

    if (flags->text != NULL)
        return from_argument(flags->text);
    if (flags->file != NULL && strcmp(flags->file, "-") == 0)
        return from_kfile_line(STDIN_FILENO, flags->file);
    if (flags->file != NULL)
        return from_file(flags->file, from_kfile_line, flags->file);
    if (source == NULL)
        return from_prompt(purpose, confirm, flags->strict);
    if (after("pass:", source) != NULL)
        return from_argument(after("pass:", source));
    if (after("env:", source) != NULL)
        return from_variable(after("env:", source));
    if (after("file:", source) != NULL)
        return from_file(after("file:", source), take, source);
    if (after("fd:", source) != NULL)
        return from_descriptor(after("fd:", source), take, source);
    if (strcmp(source, "stdin") == 0)
        return take(STDIN_FILENO, source);
    claes_complain("-pass needs pass:TEXT, env:VARIABLE, file:PATH, fd:NUMBER or stdin");
    return NULL;
}
