"""Sealing from file to file."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from . import _sealers
from ._errors import blame, naming
from ._library import TARGET_RENAME, Key, StrPath, Text, call, interruptible, lib, secret


@contextmanager
def _ends(source: StrPath, target: StrPath) -> Iterator[tuple[ctypes.c_void_p, object]]:
    """Gives a `claes_target`, which is committed if the block succeeds, and a `claes_progress`."""
    path, handle = os.fsencode(target), ctypes.c_void_p()
    if b"\0" in path:
        raise ValueError("embedded null byte")
    with open(os.fspath(source), "rb", buffering=0) as file, naming(source):
        try:
            while not handle:  # While a FIFO has no reader, signals' handlers run between tries.
                with suppress(InterruptedError):
                    arguments = path, file.fileno(), TARGET_RENAME, ctypes.byref(handle)
                    call(lib.claes_target_open, *arguments)
            with interruptible() as interrupt:
                yield handle, interrupt.progress()
            call(lib.claes_target_commit, handle)
        except OSError as error:
            if not handle or lib.claes_target_facts(handle).failed:
                blame(error, target)
            raise
        finally:
            lib.claes_target_close(handle)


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
    with secret(key, password, context) as given, _ends(source, target) as (to, progress):
        if os.isatty(lib.claes_target_facts(to).fd):
            raise ValueError(f"{os.fsdecode(target)} is a terminal, and a sealed file is not text")
        call(lib.claes_seal_to, sealer.handle, given, to, progress)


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
    with secret(key, password, context) as given, _ends(source, target) as (to, progress):
        call(lib.claes_unseal_to, sealer.handle, given, None, to, progress)
