"""Key files."""

import ctypes
import errno
import os
import re
from typing import IO

from ._library import LONGEST_KEY_FILE, StrPath, call, lib


def _open(path: StrPath) -> IO[bytes]:
    """A key that is given in place of its file's name must not reach a log."""
    try:
        return open(os.fspath(path), "rb", buffering=0)
    except OSError as error:
        if not re.fullmatch(rb"\s*[0-9a-fA-F]{32,}\s*", os.fsencode(path)):
            raise
        number = error.errno
    raise OSError(number, "the key file's name looks like a key; give the file that holds the key")


def _read_some(file: IO[bytes] | IO[str], room: memoryview) -> int:
    """Makes no copy that cannot be wiped, where the file allows."""
    if hasattr(file, "readinto"):
        size: int | None = file.readinto(room)
        if size is None:
            raise BlockingIOError(errno.EAGAIN, "the key file does not block, and has not ended")
        return size
    part = file.read(len(room))
    data = part.encode(errors="replace")[: len(room)] if isinstance(part, str) else part
    room[: len(data)] = data
    return len(data)


def _parse(file: IO[bytes] | IO[str]) -> bytes:
    name = getattr(file, "name", None)
    name = os.fsdecode(name) if isinstance(name, str | bytes | os.PathLike) else "the file object"
    text, filled = ctypes.create_string_buffer(LONGEST_KEY_FILE + 1), 0
    key, size = ctypes.create_string_buffer(32), ctypes.c_size_t()
    try:
        room = memoryview(text).cast("B")
        while filled < len(room) and (got := _read_some(file, room[filled:])):
            filled += got
        call(lib.claes_parse_key, os.fsencode(name), text, filled, key, ctypes.byref(size))
        return ctypes.string_at(key, size.value)
    except UnicodeDecodeError as error:
        encoding = error.encoding  # The exception holds the file's contents.
    finally:
        ctypes.memset(text, 0, len(text))
        ctypes.memset(key, 0, len(key))
    raise ValueError(f"{name} is not {encoding} text, as it was opened; it may be in UTF-16")


def read_key(path: StrPath | IO[bytes] | IO[str]) -> bytes:
    """Reads a key file as `claes keygen` writes it: 32 or 64 hex digits.

    A file object, binary or text, is read to its end and left open.
    """
    if not isinstance(path, str | bytes | os.PathLike):
        if not hasattr(path, "read"):
            raise TypeError(f"a key file is a path or a file object, not {type(path).__name__}")
        return _parse(path)
    with _open(path) as file:
        return _parse(file)
