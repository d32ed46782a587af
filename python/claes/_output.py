"""The target of `seal_file` and `unseal_file`, which changes only if the call succeeds."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

ACL = "system.posix_acl_access"


def _follow_links(path: str) -> str | None:
    """Returns None where the links end at an open descriptor, as /dev/stdout's do."""
    while os.path.islink(path):
        with suppress(FileNotFoundError):
            if os.lstat(path).st_dev == os.lstat("/proc/self").st_dev:
                return None
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    return path


def _is_input(target: os.stat_result, source: os.stat_result) -> bool:
    """A terminal may be both, as its two directions are separate."""
    if stat.S_ISBLK(target.st_mode):
        return stat.S_ISBLK(source.st_mode) and target.st_rdev == source.st_rdev
    return not stat.S_ISCHR(target.st_mode) and os.path.samestat(target, source)


def _inherit(new: int, old: int) -> None:
    """Gives `new` the owners and permissions of `old`. What it cannot give narrows access."""
    status = os.fstat(old)
    mode = status.st_mode & 0o777
    with suppress(OSError):
        os.removexattr(new, ACL)  # The folder's default.
    try:
        os.fchown(new, -1, status.st_gid)
        os.setxattr(new, ACL, os.getxattr(old, ACL))
    except OSError as error:
        if error.errno not in (errno.ENODATA, errno.ENOTSUP):
            mode &= ~0o070  # These bits would be another group's, or the lost list's mask.
    with suppress(OSError):
        os.fchmod(new, mode)
        os.fchown(new, status.st_uid, -1)


def _open_unnamed(folder: int, mode: int) -> int | None:
    """Such a file can get a name only through /proc, and not every file system has them."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.open(".", os.O_TMPFILE | os.O_WRONLY, mode, dir_fd=folder)
    return None


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """The caller knows the target's name, and not the temporary one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from None


@contextmanager
def _replacing(name: str, path: str, old: int | None) -> Iterator[int]:
    hidden = f".claes-{os.urandom(8).hex()}"
    mode = 0o666 if old is None else 0o600  # The old file may be private.

    def remove_hidden() -> None:
        with suppress(OSError):
            os.unlink(hidden, dir_fd=folder)

    with ExitStack() as stack:
        with _blaming(name):
            folder = os.open(os.path.dirname(path) or ".", os.O_PATH | os.O_DIRECTORY)
            stack.callback(os.close, folder)
            stack.callback(remove_hidden)
            new = unnamed = _open_unnamed(folder, mode)
            if new is None:
                new = os.open(hidden, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
            stack.callback(os.close, new)
        yield new
        with _blaming(name):
            if old is None:
                os.close(os.dup(new))  # A network file system reports its write errors now.
            else:
                _inherit(new, old)
                os.fsync(new)
            if unnamed is not None:
                os.link(f"/proc/self/fd/{new}", hidden, dst_dir_fd=folder)
            os.replace(hidden, os.path.basename(path), src_dir_fd=folder, dst_dir_fd=folder)


@contextmanager
def writing(name: str, source: os.stat_result) -> Iterator[int]:
    """Gives a descriptor whose file takes that name if the block succeeds.

    A device, a FIFO or an open descriptor is written directly.
    """
    with ExitStack() as stack:
        old = None
        try:  # Opening changes nothing, and has the kernel check the permissions and the links.
            old = os.open(name, os.O_WRONLY | os.O_NOCTTY)
            stack.callback(os.close, old)
        except FileNotFoundError:
            if not os.path.basename(name):
                raise
        path = _follow_links(name)
        is_file = old is None or stat.S_ISREG(os.fstat(old).st_mode)
        if old is None or (is_file and path is not None):
            yield stack.enter_context(_replacing(name, path or name, old))
        elif _is_input(os.fstat(old), source):
            raise ValueError(f"{name} is also the source; only a file's own name can be both")
        else:
            if is_file:
                os.ftruncate(old, 0)
            yield old
