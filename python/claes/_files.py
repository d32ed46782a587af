"""Key files, and sealing from file to file."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

from . import _sealers
from ._errors import naming
from ._library import Key, Output, StrPath, Text, call, interruptible, lib, secret
from ._output import writing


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
def _ends(source: StrPath, target: StrPath) -> Iterator[tuple[int, object]]:
    """Gives the input's descriptor and a pointer to a `claes_seal_output`."""
    with (
        open(os.fspath(source), "rb", buffering=0) as file,
        writing(os.fsdecode(target), os.fstat(file.fileno())) as fd,
        naming(source),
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
