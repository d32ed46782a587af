"""Key files, and sealing from file to file."""

import ctypes
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from . import _sealers
from ._library import Key, Output, StrPath, Text, call, interruptible, lib, secret


def read_key(path: StrPath) -> bytes:
    """Reads a key file as `claes keygen` writes it: 32 or 64 hex digits."""
    name = os.fsencode(path)
    if b"\0" in name:
        raise ValueError("embedded null byte")
    key, size = ctypes.create_string_buffer(32), ctypes.c_size_t()
    try:
        call(lib.claes_read_key, name, key, ctypes.byref(size))
        return ctypes.string_at(key, size.value)
    finally:
        ctypes.memset(key, 0, len(key))


@contextmanager
def _replacing(target: StrPath, source: int) -> Iterator[int]:
    """Gives a descriptor whose file takes the target's place if the block succeeds.

    A device or FIFO is written directly.
    """
    with ExitStack() as stack:
        old = None
        with suppress(FileNotFoundError):
            fd = os.open(target, os.O_WRONLY | os.O_NOCTTY)
            stack.callback(os.close, fd)
            old = os.fstat(fd)
        if old and not stat.S_ISREG(old.st_mode):
            yield fd
            return

        path = os.path.realpath(target)
        hidden = os.path.join(os.path.dirname(path), f".claes-{os.urandom(8).hex()}")
        try:
            new = os.open(hidden, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(target)) from None
        try:
            try:
                yield new
                if old:
                    _inherit(new, old)
                    if os.path.samestat(old, os.fstat(source)):
                        os.fsync(new)  # It is about to be the only copy.
            finally:
                os.close(new)
            os.replace(hidden, path)
        except BaseException:
            with suppress(FileNotFoundError):
                os.unlink(hidden)
            raise


def _inherit(fd: int, old: os.stat_result) -> None:
    mode = old.st_mode & 0o777
    try:
        os.fchown(fd, -1, old.st_gid)
    except PermissionError:
        mode &= ~0o070  # Another group gets no access.
    os.fchmod(fd, mode)
    with suppress(PermissionError):
        os.fchown(fd, old.st_uid, -1)


@contextmanager
def _ends(source: StrPath, target: StrPath) -> Iterator[tuple[int, object]]:
    """Gives the input's descriptor and a pointer to a `claes_seal_output`."""
    with (
        open(os.fspath(source), "rb", buffering=0) as file,
        _replacing(target, file.fileno()) as fd,
        interruptible() as interrupt,
    ):
        poll = ctypes.cast(lib.claes_interrupt_poll, ctypes.c_void_p)
        output = Output(fd=fd, progress=poll, object=ctypes.addressof(interrupt))
        yield file.fileno(), ctypes.byref(output)


def seal_file(
    source: StrPath,
    target: StrPath,
    key: Key | None = None,
    *,
    password: Text | None = None,
    context: Text = b"",
) -> None:
    """Seals a file under a key or a password. A failure leaves the target as it was."""
    sealer = _sealers.get()
    with secret(key, password, context) as given, _ends(source, target) as (fd, output):
        call(lib.claes_seal_fd, sealer.handle, given, fd, output)


def unseal_file(
    source: StrPath,
    target: StrPath,
    key: Key | None = None,
    *,
    password: Text | None = None,
    context: Text = b"",
) -> None:
    """Unseals a file. A failure leaves the target as it was."""
    sealer = _sealers.get()
    with secret(key, password, context) as given, _ends(source, target) as (fd, output):
        call(lib.claes_unseal_fd, sealer.handle, given, fd, None, output)
