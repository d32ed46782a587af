#include "seal/target.h"

#include "engine_core/base/cancel.h"
#include "engine_core/base/util.h"
#include "seal/access.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { MOST_LINKS = 40 };

enum claes_seal_status claes_target_unwritable(struct claes_target *target, int failure,
                                               struct claes_seal_error *error)
{
    enum claes_seal_status status = claes_cannot(error, "write", target->name, failure);
    if (failure == ENOSPC || failure == EDQUOT || failure == EFBIG)
        claes_add(error, ". Make room for the whole result, or write it elsewhere");
    if (failure == EEXIST && (target->flags & CLAES_TARGET_SECRET) != 0)
        claes_add(error, ". A secret replaces no file; choose another name");
    target->failed = true;
    return status;
}

/* `why` follows the target's name. */
static enum claes_seal_status refuse(struct claes_target *target, const char *why,
                                     struct claes_seal_error *error)
{
    target->failed = true;
    return claes_refuse(error, CLAES_SEAL_INVALID, "%.300s %s", target->name, why);
}

static enum claes_seal_status refuse_copy(struct claes_target *target,
                                          struct claes_seal_error *error)
{
    return refuse(target,
                  "is also the input, and cannot be replaced in one step: it has other hard "
                  "links, is another user's or group's, or is a mount point. Write the result to "
                  "another name",
                  error);
}

/* /dev/stdout and /dev/fd/N lead to such links, which stand for an open file, not for a name. */
static bool is_descriptor_link(const char *path)
{
    struct statfs system;
    int link = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (link < 0)
        return false;
    bool in_proc = fstatfs(link, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
    close(link);
    return in_proc;
}

/* Follows links until a descriptor's, or none. realpath would refuse a link to a file yet to be. */
static int follow_links(char path[PATH_MAX])
{
    char next[PATH_MAX];
    for (int links = 0; links <= MOST_LINKS; links++) {
        ssize_t length = is_descriptor_link(path) ? 0 : readlink(path, next, sizeof next);
        if (length <= 0)
            return 0;
        const char *slash = strrchr(path, '/');
        size_t kept = next[0] == '/' || slash == NULL ? 0 : (size_t)(slash + 1 - path);
        if (kept + (size_t)length >= PATH_MAX)
            return ENAMETOOLONG;
        memcpy(path + kept, next, (size_t)length);
        path[kept + (size_t)length] = '\0';
    }
    return ELOOP;
}

/* The descriptor that a link stands for, if it is to be used as it is, or -1. Opening the link anew
 * would lose the position of a standard stream or a log, and fails for a socket. */
static int descriptor_to_share(const char *link)
{
    struct stat named, held;
    const char *slash = strrchr(link, '/');
    int fd = (int)strtol(slash != NULL ? slash + 1 : link, NULL, 10), flags = fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY || stat(link, &named) != 0 ||
        fstat(fd, &held) != 0 || !claes_same_file(&named, &held))
        return -1;
    return fd <= STDERR_FILENO || (flags & O_APPEND) != 0 || S_ISSOCK(held.st_mode) ? fd : -1;
}

/* A terminal or a socket may be both, as its two directions are separate. */
static bool is_input(const struct stat *out, const struct claes_stamp *input)
{
    const struct stat *in = &input->status;
    if (S_ISBLK(out->st_mode))
        return S_ISBLK(in->st_mode) && out->st_rdev == in->st_rdev;
    return (S_ISREG(out->st_mode) || S_ISFIFO(out->st_mode)) && claes_same_file(out, in);
}

/* Takes `fd` over. One that is not `shared` has just been opened. */
static enum claes_seal_status open_direct(struct claes_target *target, int fd, bool shared,
                                          struct claes_seal_error *error)
{
    struct stat status;
    target->out.fd = fd;
    if (fd < 0 || fstat(fd, &status) != 0)
        return claes_target_unwritable(target, errno, error);
    if (is_input(&status, &target->input))
        return refuse(
            target, "is also the input; only a regular file, by its own name, can be both", error);
    target->out.type = status.st_mode & S_IFMT;
    target->out.write_back = S_ISREG(status.st_mode) || S_ISBLK(status.st_mode);
    if (!shared && S_ISFIFO(status.st_mode))
        (void)fcntl(fd, F_SETFL, O_NONBLOCK);
    if (!shared && S_ISREG(status.st_mode) && ftruncate(fd, 0) != 0)
        return claes_target_unwritable(target, errno, error);
    return CLAES_SEAL_OK;
}

/* What is written later to a file that has been replaced is lost. */
static enum claes_seal_status check_replaced_input(struct claes_target *target,
                                                   struct claes_seal_error *error)
{
    struct stat now;
    if (!target->replaces_input)
        return CLAES_SEAL_OK;
    if (claes_stamp_has_writer(&target->input))
        return refuse(target,
                      "is open for writing, and what is written to it later would be lost. Close "
                      "it first, or write the result to another name",
                      error);
    if (fstatat(target->file.folder, target->file.name, &now, AT_SYMLINK_NOFOLLOW) != 0 ||
        !claes_same_file(&now, &target->input.status))
        return claes_refuse_for(error, ESTALE, "the input was replaced while it was being read");
    return now.st_nlink > 1 ? refuse_copy(target, error) : claes_stamp_check(&target->input, error);
}

/* Decides how the new file will take the place of `target->old`. */
static enum claes_seal_status meet_old(struct claes_target *target, struct claes_seal_error *error)
{
    bool alike = claes_take_identity(target->file.fd, target->old);
    bool renames = (target->flags & CLAES_TARGET_RENAME) != 0;
    target->must_copy = !renames && (!alike || target->old_status.st_nlink > 1);
    if (!target->replaces_input)
        return CLAES_SEAL_OK;
    close(target->old); /* It would count as a writer. */
    target->old = -1;
    return target->must_copy ? refuse_copy(target, error) : check_replaced_input(target, error);
}

static enum claes_seal_status open_replacement(struct claes_target *target, char *path,
                                               struct claes_seal_error *error)
{
    char name[PATH_MAX];
    const char *slash = strrchr(path, '/');
    snprintf(name, sizeof name, "%s", slash != NULL ? slash + 1 : path);
    const char *folder = dirname(path);
    bool private = target->replaces || (target->flags & CLAES_TARGET_SECRET) != 0;
    int failure = claes_replacement_open(
        &target->file, folder, name, private ? 0600 : claes_mode_within(target->input.fd, folder));
    if (failure != 0) {
        enum claes_seal_status status = claes_cannot(error, "create a file in", folder, failure);
        if (target->replaces)
            claes_add(error, ". A file is replaced by way of a new one beside it; allow that, or "
                             "write the result to another folder");
        target->failed = true;
        return status;
    }
    snprintf(target->hidden_path, sizeof target->hidden_path, "%s/%s", folder,
             target->file.hidden_name);
    target->out =
        (struct claes_descriptor){.fd = target->file.fd, .type = S_IFREG, .write_back = true};
    return target->replaces ? meet_old(target, error) : CLAES_SEAL_OK;
}

static enum claes_seal_status open_named(struct claes_target *target, const char *name,
                                         struct claes_seal_error *error)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s", name) >= (int)sizeof path)
        return claes_target_unwritable(target, ENAMETOOLONG, error);
    if ((target->flags & CLAES_TARGET_SECRET) != 0 && lstat(name, &target->old_status) == 0)
        return claes_target_unwritable(target, EEXIST, error);
    int failure = follow_links(path);
    if (failure != 0)
        return claes_target_unwritable(target, failure, error);
    bool held = is_descriptor_link(path);
    int shared = held ? descriptor_to_share(path) : -1;
    if (shared >= 0)
        return open_direct(target, fcntl(shared, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), true, error);

    /* Opening it changes nothing, and has the kernel check the permissions and the links. */
    int fd = open(name, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0 && errno == ENOENT && path[0] != '\0' && path[strlen(path) - 1] != '/')
        return open_replacement(target, path, error);
    if (fd < 0 || held || fstat(fd, &target->old_status) != 0 ||
        !S_ISREG(target->old_status.st_mode))
        return open_direct(target, fd, false, error);
    target->old = fd;
    target->replaces = true;
    target->replaces_input = is_input(&target->old_status, &target->input);
    return open_replacement(target, path, error);
}

enum claes_seal_status claes_target_open(const char *path, int in, unsigned flags,
                                         struct claes_target **target,
                                         struct claes_seal_error *error)
{
    struct claes_target *made = OPENSSL_malloc(sizeof *made);
    *target = NULL;
    if (made == NULL)
        return claes_cannot(error, "open", "the output", ENOMEM);
    *made = (struct claes_target){
        .flags = flags, .input.fd = -1, .out.fd = -1, .file = {.fd = -1, .folder = -1}, .old = -1};
    snprintf(made->name, sizeof made->name, "%s", path != NULL ? path : "standard output");

    int cancel_state = claes_cancel_hold();
    enum claes_seal_status status =
        in >= 0 ? claes_stamp_take(&made->input, in, error) : CLAES_SEAL_OK;
    if (status == CLAES_SEAL_OK)
        status = path != NULL
                     ? open_named(made, path, error)
                     : open_direct(made, fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1),
                                   true, error);
    claes_cancel_resume(cancel_state);
    if (status == CLAES_SEAL_OK)
        *target = made;
    else
        claes_target_close(made);
    return status;
}

struct claes_target_facts claes_target_facts(const struct claes_target *target)
{
    return (struct claes_target_facts){.fd = target->out.fd,
                                       .replaces_input = target->replaces_input,
                                       .failed = target->failed,
                                       .temporary_name =
                                           target->file.is_hidden ? target->hidden_path : NULL};
}

enum claes_seal_status claes_target_write(struct claes_target *target, const void *data,
                                          size_t bytes, struct claes_seal_error *error)
{
    int failure = claes_descriptor_write(&target->out, &(struct iovec){(void *)data, bytes}, 1);
    return failure == 0 ? CLAES_SEAL_OK : claes_target_unwritable(target, failure, error);
}

enum claes_seal_status claes_target_finish(struct claes_target *target, uint64_t input_bytes,
                                           struct claes_seal_error *error)
{
    mode_t in = target->input.status.st_mode;
    if (target->failed)
        return refuse(target, "is incomplete, as a write has failed", error);
    if (input_bytes == 0 && target->replaces && target->old_status.st_size > 0 &&
        (S_ISFIFO(in) || S_ISSOCK(in)))
        return refuse(target,
                      "stays as it is: the input is an empty pipe, so the command that feeds it "
                      "has probably failed. To change a file's secret, use `claes reseal`",
                      error);
    enum claes_seal_status status = claes_stamp_check(&target->input, error);
    int cancel_state = claes_cancel_hold();
    if (status == CLAES_SEAL_OK && target->out.write_back && fsync(target->out.fd) != 0 &&
        errno != EINVAL)
        status = claes_target_unwritable(target, errno, error);
    claes_cancel_resume(cancel_state);
    target->finished = status == CLAES_SEAL_OK;
    return status;
}

static enum claes_seal_status put_in_place(struct claes_target *target,
                                           struct claes_seal_error *error)
{
    struct claes_replacement *file = &target->file;
    bool kept = false;
    int failure = target->must_copy
                      ? EBUSY
                      : claes_replacement_rename(file, (target->flags & CLAES_TARGET_SECRET) != 0);
    /* A mount point, or another user's file in a sticky folder. */
    bool unmovable = failure == EBUSY || failure == EPERM;
    if (unmovable && target->replaces_input)
        return refuse_copy(target, error);
    if (unmovable && target->replaces && (target->flags & CLAES_TARGET_RENAME) == 0)
        failure = claes_replacement_copy(file, target->old, &kept);
    bool placed = failure == 0;
    if (placed && (failure = claes_replacement_sync_name(file)) == 0)
        return CLAES_SEAL_OK;
    enum claes_seal_status status = claes_target_unwritable(target, failure, error);
    if (placed)
        claes_add(error, ". The name now holds the result, but a crash may undo that");
    if (kept)
        claes_add(error, ". The complete result is in %s", target->hidden_path);
    return status;
}

enum claes_seal_status claes_target_commit(struct claes_target *target,
                                           struct claes_seal_error *error)
{
    if (!target->finished || target->failed)
        return refuse(target, "is not finished", error);
    target->finished = false;
    if (target->file.fd < 0)
        return CLAES_SEAL_OK;
    sigset_t all, before;
    sigfillset(&all);
    int cancel_state = claes_cancel_hold();
    pthread_sigmask(SIG_BLOCK, &all, &before);
    enum claes_seal_status status = check_replaced_input(target, error);
    if (status == CLAES_SEAL_OK)
        status = put_in_place(target, error);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    claes_cancel_resume(cancel_state);
    return status;
}

void claes_target_close(struct claes_target *target)
{
    if (target == NULL)
        return;
    int cancel_state = claes_cancel_hold();
    if (target->old >= 0)
        close(target->old);
    if (target->out.fd >= 0 && target->file.fd < 0)
        close(target->out.fd);
    claes_replacement_close(&target->file);
    claes_cancel_resume(cancel_state);
    OPENSSL_free(target);
}
