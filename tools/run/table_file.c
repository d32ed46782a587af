/* A process of the program may have become any user before it loads claes. So anyone may connect to
 * the socket, but its name is random, and its folder cannot be listed. The table's size is sealed,
 * as cutting it short would be a SIGBUS in every process that has mapped it. */
#include "tools/run/table_file.h"

#include "provider/usage_table.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* Keeps a new descriptor from taking the place of a standard stream that is closed. */
static int above_streams(int first)
{
    if (first < 0)
        return -1;
    int moved = fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(first);
    return moved;
}

static bool make_table(struct claes_table_file *file)
{
    file->descriptor = above_streams(memfd_create("claes-report", MFD_ALLOW_SEALING));
    if (file->descriptor < 0)
        return false;
    sighandler_t on_limit = signal(SIGXFSZ, SIG_IGN);
    errno = posix_fallocate(file->descriptor, 0, sizeof(struct claes_usage_table));
    signal(SIGXFSZ, on_limit);
    return errno == 0 &&
           pwrite(file->descriptor, CLAES_USAGE_MAGIC, sizeof CLAES_USAGE_MAGIC, 0) > 0 &&
           fcntl(file->descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0;
}

static bool make_socket(struct claes_table_file *file)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    uint64_t name[2];

    file->listener = above_streams(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0));
    if (file->listener < 0 || getentropy(name, sizeof name) != 0 || mkdtemp(file->folder) == NULL)
        return false;
    snprintf(file->path, sizeof file->path, "%s/%016" PRIx64 "%016" PRIx64, file->folder, name[0],
             name[1]);
    /* /proc/net/unix shows everyone the name that was bound, so the secret one comes by renaming.
     */
    snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", file->folder);
    return bind(file->listener, (struct sockaddr *)&address, sizeof address) == 0 &&
           rename(address.sun_path, file->path) == 0 && listen(file->listener, SOMAXCONN) == 0 &&
           chmod(file->path, 0666) == 0 && chmod(file->folder, 0711) == 0;
}

bool claes_table_create(struct claes_table_file *file)
{
    *file = (struct claes_table_file){
        .folder = "/dev/shm/claes-report-XXXXXX", .descriptor = -1, .listener = -1};
    return make_table(file) && make_socket(file) &&
           setenv(CLAES_USAGE_VARIABLE, file->path, 1) == 0;
}

void claes_table_give(const struct claes_table_file *file)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    int peer = accept(file->listener, NULL, NULL);

    if (peer < 0)
        return;
    header->cmsg_len = CMSG_LEN(sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), &file->descriptor, sizeof(int));
    (void)sendmsg(peer, &message, MSG_DONTWAIT | MSG_NOSIGNAL); /* The peer reports a failure. */
    close(peer);
}

void claes_table_withdraw(const struct claes_table_file *file)
{
    if (file->path[0] != '\0') {
        unlink(file->path);
        rmdir(file->folder);
    }
    if (file->listener >= 0)
        close(file->listener);
}
