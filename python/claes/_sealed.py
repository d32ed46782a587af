"""A sealed file that is open for random access."""

import ctypes
import os
import weakref

from . import _sealers
from ._library import Key, Range, StrPath, Text, call, lib, secret
from ._sealers import Sealer
from ._sources import Source, StorageOptions, is_path, name_of

# The most that one call reads into the host's memory, so that Ctrl-C does not wait long.
STEP = 256 << 20


def _close(handle: ctypes.c_void_p, fd: int, sealer: Sealer) -> None:
    """Takes the sealer to keep it alive until now."""
    lib.claes_sealed_close(handle)
    os.close(fd)


class Handle:
    """A `claes_sealed` and its descriptor, as an argument for ctypes.

    They are closed with the last reference, so never under a call, whatever other threads do.
    """

    def __init__(self, sealer: Sealer, path: StrPath, given: object) -> None:
        self._as_parameter_ = pointer = ctypes.c_void_p()
        with open(os.fspath(path), "rb", buffering=0) as file:
            fd = os.dup(file.fileno())
        close = weakref.finalize(self, _close, pointer, fd, sealer)
        # At exit a daemon thread may still be reading.
        close.atexit = False  # type: ignore[misc, unused-ignore]
        try:
            call(lib.claes_sealed_open_fd, sealer.handle, given, fd, ctypes.byref(pointer))
        except BaseException:
            close()
            raise


class Sealed:
    """It is opened with the host's sealer, and serves any GPU's too."""

    def __init__(
        self,
        source: Source,
        key: Key | None,
        password: Text | None,
        context: Text,
        storage_options: StorageOptions = None,
    ) -> None:
        self.name = name_of(source)
        if not is_path(source) or storage_options:
            raise TypeError("a source is a path, and takes no storage_options")
        with secret(key, password, context) as given:
            self._handle: Handle | None = Handle(_sealers.get(), source, given)
        self.size: int = lib.claes_sealed_size(self.handle)

    @property
    def handle(self) -> Handle:
        if (handle := self._handle) is None:
            raise ValueError("I/O operation on closed file")
        return handle

    def close(self) -> None:
        self._handle = None

    def read_into(self, offset: int, out: bytearray | memoryview) -> None:
        """Fills `out`, which is a run of bytes."""
        size = len(out)
        if size > 0:
            start = ctypes.c_char.from_buffer(out)
            for done in range(0, size, STEP):
                part = Range(offset + done, min(STEP, size - done))
                call(lib.claes_sealed_read, self.handle, part, ctypes.addressof(start) + done)
