"""A sealed file that is open for random access."""

import ctypes
import os
import weakref
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext

from . import _sealers
from ._input import Input, Report
from ._library import Key, Range, StrPath, Text, call, lib, secret
from ._prefetch import Extent
from ._sealers import Sealer
from ._sources import Source, StorageOptions, is_path, is_url, name_of

CHUNK_BYTES, TAG_BYTES = 16384, 16
# The most that one call reads into the host's memory, so that Ctrl-C does not wait long.
STEP = 256 << 20


def _close(handle: ctypes.c_void_p, source: int | Input, sealer: Sealer) -> None:
    """Takes the sealer and any input to keep them alive until now."""
    lib.claes_sealed_close(handle)
    if isinstance(source, int):
        os.close(source)


class Handle:
    """A `claes_sealed` and its descriptor or input, as an argument for ctypes.

    They are closed with the last reference, so never under a call, whatever other threads do.
    """

    def __init__(self, sealer: Sealer, source: StrPath | Input, given: object) -> None:
        self._as_parameter_ = pointer = ctypes.c_void_p()
        opened: int | Input
        if isinstance(source, Input):
            opened = source
        else:
            with open(os.fspath(source), "rb", buffering=0) as file:
                opened = os.dup(file.fileno())
        close = weakref.finalize(self, _close, pointer, opened, sealer)
        # At exit a daemon thread may still be reading.
        close.atexit = False  # type: ignore[misc, unused-ignore]
        try:
            if isinstance(opened, int):
                call(lib.claes_sealed_open_fd, sealer.handle, given, opened, ctypes.byref(pointer))
            else:
                arguments = sealer.handle, given, ctypes.byref(opened.record), ctypes.byref(pointer)
                opened.run(lambda _: call(lib.claes_sealed_open_input, *arguments))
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
        if storage_options and not is_url(source):
            raise ValueError(f"storage_options are for a URL, which {self.name} is not")
        with secret(key, password, context) as given:
            opened = source if is_path(source) else Input(source, storage_options)
            self._input = opened if isinstance(opened, Input) else None
            self._handle: Handle | None = Handle(_sealers.get(), opened, given)
        self.size: int = lib.claes_sealed_size(self.handle)

    @property
    def handle(self) -> Handle:
        """Calls that read by it are made through `run`."""
        if (handle := self._handle) is None:
            raise ValueError("I/O operation on closed file")
        return handle

    @property
    def is_fetched(self) -> bool:
        """Whether it comes from a URL or a file object."""
        return self._input is not None

    def close(self) -> None:
        source, self._handle, self._input = self._input, None, None
        if source:
            source.blocks.close()

    def _extent(self, source: Input, offset: int, size: int) -> Extent:
        """Where the chunks that hold a range of the plaintext lie."""
        step = CHUNK_BYTES + TAG_BYTES
        header = source.size - self.size - (self.size // CHUNK_BYTES + 1) * TAG_BYTES
        first, end = offset // CHUNK_BYTES, -(-(offset + size) // CHUNK_BYTES)
        return min(source.size, header + first * step), min(source.size, header + end * step)

    def expecting(self, ranges: Iterable[tuple[int, int]]) -> AbstractContextManager[None]:
        """Takes the offsets and sizes that the block will read, in order, to fetch them early."""
        if (source := self._input) is None:
            return nullcontext()
        return source.blocks.expecting(self._extent(source, *each) for each in ranges)

    def run(self, work: Callable[[Report], None], report: Report = None) -> None:
        """Calls `work(report)`, and raises a source's exception in place of libclaes's."""
        if source := self._input:
            source.run(work, report)
        else:
            work(report)

    def _read(self, part: Range, address: int) -> None:
        if (source := self._input) is None:
            return call(lib.claes_sealed_read, self.handle, part, address)
        with source.blocks.reading(*self._extent(source, part.offset, part.bytes)):
            source.run(lambda _: call(lib.claes_sealed_read, self.handle, part, address))

    def read_into(self, offset: int, out: bytearray | memoryview) -> None:
        """Fills `out`, which is a run of bytes."""
        size = len(out)
        if size > 0:
            start = ctypes.c_char.from_buffer(out)
            for done in range(0, size, STEP):
                part = Range(offset + done, min(STEP, size - done))
                self._read(part, ctypes.addressof(start) + done)
