"""A private folder in memory, which goes with its process however that ends."""

import contextlib
import ctypes
import errno
import fcntl
import os
import re
import secrets
import shutil
import signal
import stat
import subprocess
import weakref
from collections.abc import Iterator

from ._errors import Error

# A model that reads its weights after the block fails with this name in the message.
PREFIX = "claes-only-inside-its-with-block-"
SMALL_BYTES = 1 << 20
# `read` returns when the pipe's other end is closed, as the end of a process does.
WATCHER = 'trap "" HUP INT TERM; read -r _; chmod -R u+rwX -- "$1"; rm -rf -- "$1"'

_libc = ctypes.CDLL(None, use_errno=True)


def _memfd() -> int:
    """conda's Python lacks `os.memfd_create`."""
    close_on_exec = 1
    if (descriptor := int(_libc.memfd_create(b"claes", close_on_exec))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _places() -> list[str]:
    given = map(os.environ.get, ("XDG_RUNTIME_DIR", "TMPDIR"))
    return ["/dev/shm", *filter(None, given), "/tmp"]


def _in_memory(path: str) -> bool:
    device = os.stat(path).st_dev
    line = rf"^\S+ \S+ {os.major(device)}:{os.minor(device)} .* - (tmpfs|ramfs) ".encode()
    with open("/proc/self/mountinfo", "rb") as mounts:
        return re.search(line, mounts.read(), re.MULTILINE) is not None


def _find_place() -> str:
    for place in _places():
        if os.access(place, os.W_OK | os.X_OK) and _in_memory(place):
            return os.path.realpath(place)
    raise Error(
        "open_folder keeps plaintext off the disk, so it needs a writable tmpfs, and none of "
        f"{', '.join(_places())} is one: mount one, and name it in TMPDIR"
    )


def _remove(path: str) -> None:
    os.chmod(path, 0o700)
    for parent, folders, _ in os.walk(path):
        for name in folders:
            if not os.path.islink(folder := os.path.join(parent, name)):
                os.chmod(folder, 0o700)
    shutil.rmtree(path)


def _sweep(place: str) -> None:
    """Removes folders whose watchers were killed too. One in use is locked before it is filled."""
    for name in os.listdir(place):
        if name.startswith(PREFIX):
            with contextlib.suppress(OSError):
                path = os.path.join(place, name)
                folder = os.open(path, os.O_DIRECTORY | os.O_NOFOLLOW)
                try:
                    if os.fstat(folder).st_uid == os.geteuid() and os.listdir(folder):
                        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        _remove(path)
                finally:
                    os.close(folder)


class MemoryFolder:
    """A tmpfs may be small, so large files are links to unnamed memory, which has no such limit."""

    def __init__(self) -> None:
        place = _find_place()
        _sweep(place)
        self._top = os.path.join(place, PREFIX + secrets.token_hex(8))
        self.path = os.path.join(self._top, "files")
        self._descriptors: list[int] = []
        self._unnamed: list[int] = []
        self._owner, self._free_at_spill = os.getpid(), shutil.disk_usage(place).free
        reading, writing = os.pipe()
        self._descriptors.append(writing)
        _folders.add(self)
        try:
            self._watcher = subprocess.Popen(
                ["/bin/sh", "-c", WATCHER, "claes-watcher", self._top],
                stdin=reading,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
                start_new_session=True,
            )
            os.mkdir(self._top, 0o700)
            self._descriptors.append(os.open(self._top, os.O_DIRECTORY))
            fcntl.flock(self._descriptors[-1], fcntl.LOCK_SH)
            os.mkdir(self.path, 0o700)
        except BaseException:
            self._let_go()
            raise
        finally:
            os.close(reading)

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        """Says why a folder in memory is full."""
        try:
            yield
        except OSError as error:
            is_full = error.errno == errno.ENOSPC and not shutil.disk_usage(self.path).free
            if is_full or (error.errno == errno.EMFILE and self._unnamed):
                error.add_note(
                    f"Each file of a sealed folder takes room in {self.path}, or a descriptor. "
                    "Enlarge that tmpfs, as with Docker's --shm-size, or raise `ulimit -n`."
                )
            raise

    def files(self) -> Iterator[str]:
        for parent, _, names in os.walk(self.path):
            yield from (os.path.join(parent, name) for name in names)

    def remove_specials(self) -> list[str]:
        """Removes and returns what has no contents of its own: pipes, links to folders and such."""
        found = [
            path
            for parent, folders, names in os.walk(self.path)
            for path in (os.path.join(parent, name) for name in folders + names)
            if not os.path.isfile(path) and (os.path.islink(path) or not os.path.isdir(path))
        ]
        for path in found:
            os.unlink(path)
        return found

    def put(self, path: str, contents: bytes) -> str:
        """Makes or replaces a file at once. Returns a hard link to it, outside the folder."""
        link, passing = (os.path.join(self._top, secrets.token_hex(8)) for _ in range(2))
        with open(link, "xb") as file:
            file.write(contents)
        os.link(link, passing)
        os.replace(passing, path)
        return link

    def is_cramped(self) -> bool:
        """Whether it holds much less than the usual half of the machine's memory."""
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return shutil.disk_usage(self.path).total < memory // 4

    def has_room(self, size: int) -> bool:
        """Whether a file is to be an ordinary one. Others need the tmpfs too."""
        usage = shutil.disk_usage(self.path)
        spare = usage.free - size > usage.total // 2
        return size <= SMALL_BYTES and (spare or self.has_many_links())

    def has_many_links(self) -> bool:
        """Each takes one of the process's descriptors."""
        return len(self._unnamed) >= os.sysconf("SC_OPEN_MAX") // 4

    def _new_unnamed(self) -> str:
        self._unnamed.append(descriptor := _memfd())
        os.fchmod(descriptor, 0o600)
        # Not "self", so that other processes can follow it. /proc may number them in its own way.
        return f"/proc/{os.readlink('/proc/self')}/fd/{descriptor}"

    def link_unnamed(self, path: str) -> None:
        """Makes an empty file that takes no room in the tmpfs."""
        os.symlink(self._new_unnamed(), path)

    def spill(self) -> None:
        """Moves large files that nobody has open out of the tmpfs, if it has been filling."""
        if shutil.disk_usage(self.path).free > self._free_at_spill - 4 * SMALL_BYTES:
            return
        for path in self.files():
            with contextlib.suppress(BlockingIOError, FileNotFoundError):
                status = os.lstat(path)
                if stat.S_ISREG(status.st_mode) and status.st_size > SMALL_BYTES:
                    self._move_out(path, status)
        self._free_at_spill = shutil.disk_usage(self.path).free

    def _move_out(self, path: str, status: os.stat_result) -> None:
        with open(path, "rb") as file:
            # Only a file's sole user gets a lease. Its usual signal would end the process.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            with open(unnamed := self._new_unnamed(), "wb") as copy:
                shutil.copyfileobj(file, copy)
            os.chmod(unnamed, status.st_mode)
            if fcntl.fcntl(file, fcntl.F_GETLEASE) == fcntl.F_WRLCK:
                os.symlink(unnamed, link := os.path.join(self._top, secrets.token_hex(8)))
                os.replace(link, path)

    def _let_go(self) -> None:
        for held in self._unnamed, self._descriptors:
            while held:
                os.close(held.pop())

    def close(self) -> None:
        if os.getpid() == self._owner:
            try:
                with contextlib.suppress(OSError):  # The watcher tries again.
                    _remove(self._top)
                    self._watcher.kill()
            finally:
                self._let_go()
                self._watcher.wait()


_folders: weakref.WeakSet[MemoryFolder] = weakref.WeakSet()


def _start_child() -> None:
    """A child that outlives its parent must not keep the watcher waiting."""
    for folder in _folders:
        folder._let_go()


os.register_at_fork(after_in_child=_start_child)
