#include "seal/access.h"

#include <errno.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

static const char access_list[] = "system.posix_acl_access";

/* For a file whose group is not the one that `mode` was meant for. The old group's members now
 * count as others, and the new one's were either. */
static mode_t for_any_group(mode_t mode)
{
    mode_t shared = mode & mode >> 3 & S_IRWXO;
    return (mode & S_IRWXU) | shared << 3 | shared;
}

mode_t claes_mode_within(int source, const char *folder)
{
    struct stat in, parent;
    if (fstat(source, &in) != 0 || !(S_ISREG(in.st_mode) || S_ISBLK(in.st_mode)))
        return 0666;
    if (fgetxattr(source, access_list, NULL, 0) > 0 || stat(folder, &parent) != 0)
        return 0600;
    /* Who may read the source may read the result, and the umask says which of them may write. */
    mode_t readers = in.st_mode & 0044, mode = 0600 | readers | readers >> 1;
    gid_t group = (parent.st_mode & S_ISGID) != 0 ? parent.st_gid : getegid();
    bool gets_list = getxattr(folder, "system.posix_acl_default", NULL, 0) > 0;
    return group == in.st_gid && !gets_list ? mode : for_any_group(mode);
}

static bool copy_attribute(int from, int to, const char *name)
{
    char value[4096];
    ssize_t bytes = fgetxattr(from, name, value, sizeof value);
    return bytes >= 0 ? fsetxattr(to, name, value, (size_t)bytes, 0) == 0
                      : errno == ENODATA || errno == ENOTSUP;
}

/* The security attributes vouch for the old contents, but for the SELinux label. */
static bool copy_other_attributes(int from, int to)
{
    char names[4096];
    ssize_t length = flistxattr(from, names, sizeof names);
    bool all = length >= 0 || errno == ENOTSUP;
    for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1) {
        const char *name = names + at;
        bool vouches = strstr(name, "security.") == name && strcmp(name, "security.selinux") != 0;
        if (!vouches && strcmp(name, access_list) != 0)
            all &= copy_attribute(from, to, name);
    }
    return all;
}

bool claes_take_identity(int fd, int old)
{
    struct stat status;
    if (fstat(old, &status) != 0)
        return false;
    (void)fremovexattr(fd, access_list); /* Inherited from the folder. */
    bool attributes = copy_other_attributes(old, fd);
    bool group = fchown(fd, (uid_t)-1, status.st_gid) == 0;
    bool list =
        group ? copy_attribute(old, fd, access_list) : fgetxattr(old, access_list, NULL, 0) <= 0;
    mode_t mode = status.st_mode & 0777;
    if (!group || !list)
        mode = list ? for_any_group(mode) : mode & S_IRWXU;
    bool permissions = fchmod(fd, mode) == 0;
    return fchown(fd, status.st_uid, (gid_t)-1) == 0 && attributes && group && list && permissions;
}
