#include "tools/io/secret_files.h"

#include "engine_core/base/util.h"
#include "tools/common/messages.h"

#include <unistd.h>

struct io_secret_file io_key_file(const char *name)
{
    bool named = io_is_named(name);

    return (struct io_secret_file){.path = named ? name : NULL,
                                   .fd = name != NULL && !named ? STDIN_FILENO : -1,
                                   .is_key = true};
}

static bool look_at(const struct io_secret_file *file, struct stat *status)
{
    return (file->path != NULL ? stat(file->path, status) : fstat(file->fd, status)) == 0;
}

static bool is_file(const struct io_secret_file *file, const struct stat *other)
{
    struct stat status;

    return look_at(file, &status) && claes_same_file(&status, other);
}

bool io_spares_secrets(const char *out, const struct io_secret_file files[], size_t count)
{
    struct stat status;

    if ((io_is_named(out) ? stat(out, &status) : fstat(STDOUT_FILENO, &status)) != 0 ||
        !(S_ISREG(status.st_mode) || S_ISBLK(status.st_mode)))
        return true;
    for (size_t i = 0; i < count; i++) {
        if (is_file(&files[i], &status)) {
            claes_complain("%s is the %s file; write the result to another",
                           io_is_named(out) ? out : "standard output",
                           files[i].is_key ? "key" : "password");
            return false;
        }
    }
    return true;
}

static bool share_a_stream(const struct io_secret_file *one, const struct io_secret_file *other)
{
    struct stat status;

    return (one->fd >= 0 && one->fd == other->fd) ||
           (look_at(one, &status) && S_ISFIFO(status.st_mode) && is_file(other, &status));
}

bool io_keys_stand_alone(const struct io_input *input, const struct io_secret_file files[],
                         size_t count)
{
    for (const struct io_secret_file *key = files; key < files + count; key++) {
        if (!key->is_key)
            continue;
        if ((key->fd >= 0 && key->fd == input->fd) ||
            (!S_ISCHR(input->status.st_mode) && is_file(key, &input->status))) {
            claes_complain("the key and the data cannot both come from %s; name the data with -in",
                           input->name);
            return false;
        }
        for (const struct io_secret_file *other = files; other < files + count; other++) {
            if (other != key && share_a_stream(key, other)) {
                claes_complain("the old and the new secret cannot both come from %s",
                               key->path != NULL ? key->path : "standard input");
                return false;
            }
        }
    }
    return true;
}
