"""A stream that seals what is written to it."""

import ctypes
import inspect
import io
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from ctypes import c_int, c_ssize_t, c_void_p
from typing import TYPE_CHECKING, Self

from ._errors import Error
from ._library import Key, Text, secret
from ._put import CHUNK_BYTES, Piece, put
from ._sources import name_of
from ._targets import Sealing, SealingOutput, Target, open_output

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

HELD_BYTES = 64 * CHUNK_BYTES


class _Buffer(ctypes.Structure):
    """Py_buffer. ctypes has no other way to the address of one that is read-only."""

    _fields_ = [
        ("start", c_void_p),
        ("owner", c_void_p),
        ("size", c_ssize_t),
        ("rest", c_void_p * 8),
    ]


_get_buffer = ctypes.PYFUNCTYPE(c_int, ctypes.py_object, c_void_p, c_int)(
    ("PyObject_GetBuffer", ctypes.pythonapi)
)
_release_buffer = ctypes.PYFUNCTYPE(None, c_void_p)(("PyBuffer_Release", ctypes.pythonapi))


@contextmanager
def _borrowed(data: "ReadableBuffer") -> Iterator[Piece]:
    buffer = _Buffer()
    _get_buffer(data, ctypes.byref(buffer), 0)
    try:
        yield Piece(buffer.start or 0, buffer.size)
    finally:
        _release_buffer(ctypes.byref(buffer))


def _in_finalizer() -> bool:
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "__del__":
        frame = frame.f_back
    return frame is not None or sys.is_finalizing()


class SealedWriter(io.BufferedIOBase):
    """What `open` returns for "wb". It cannot seek, and `flush` does not make anything readable.

    The file is kept when its `with` block ends well. Without a block, `close` keeps it, unless an
    exception or the garbage collector has caused that call.
    """

    mode = "wb"
    _live = False  # The file is neither kept nor dropped yet.

    def __init__(self, target: Target, given: object, output: SealingOutput | None = None) -> None:
        self.name = name_of(target)
        self._lock, self._owner, self._handling = threading.RLock(), os.getpid(), sys.exception()
        self._held, self._held_bytes = (ctypes.c_char * HELD_BYTES)(), 0
        self._position, self._in_block, self._collected = 0, False, False
        self._fault = ""  # Why the file must not be kept.
        self._output: SealingOutput = output or open_output(target)
        self._sealing = Sealing(self._output, given)
        self._live = True

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        self._check_open()
        return self._position

    def _check_open(self) -> None:
        if self.closed:
            raise ValueError("I/O operation on closed file")
        if os.getpid() != self._owner:  # Two writers would use the same nonces.
            raise ValueError(f"{self.name} can be written only by the process that opened it")

    def _check_sound(self) -> None:
        if self._fault:
            raise Error(f"{self.name} is not kept, as {self._fault}")

    def write(self, data: "ReadableBuffer", /) -> int:
        self._check_open()  # In a forked child the lock may be held for good.
        with self._lock:
            self._check_open()
            self._check_sound()
            self._fault = "a write has failed"  # Whatever ends this one early.
            try:
                with _borrowed(data) as piece:
                    self._append(piece)
            except BaseException as error:
                self._output.explain(error)
                raise
            self._position += piece.size
            self._fault = ""
            return piece.size

    def _append(self, piece: Piece) -> None:
        held, used = ctypes.addressof(self._held), 0
        if self._held_bytes + piece.size > HELD_BYTES:
            used = piece.size - (self._held_bytes + piece.size) % CHUNK_BYTES
            put(self._sealing, [Piece(held, self._held_bytes), Piece(piece.address, used)], False)
            self._held_bytes = 0
        ctypes.memmove(held + self._held_bytes, piece.address + used, piece.size - used)
        self._held_bytes += piece.size - used

    def _end(self, keep: bool) -> None:
        if not self._live:
            return
        self._live = False
        try:
            with self._output, closing(self._sealing):
                if keep:
                    self._check_sound()
                    rest = Piece(ctypes.addressof(self._held), self._held_bytes)
                    put(self._sealing, [rest], True)
                    self._sealing.finish()
                    self._output.commit()
        finally:
            ctypes.memset(self._held, 0, HELD_BYTES)
            super().close()

    def close(self) -> None:
        if os.getpid() != self._owner:
            self._end(keep=False)
            return
        with self._lock:
            if self.closed:
                return
            unwinding = sys.exception() not in (None, self._handling)
            if self._in_block:
                if unwinding:
                    self._fault = self._fault or "it was closed during an exception"
                super().close()
            elif self._collected or _in_finalizer():
                self._abandon("it was never closed")
            elif unwinding:
                self._abandon("it was closed during an exception")
            else:
                self._end(keep=True)

    def _abandon(self, reason: str) -> None:
        untold = self._live and not self._fault and os.getpid() == self._owner
        self._end(keep=False)
        if untold:
            warnings.warn(f"{self.name} is not kept, as {reason}", RuntimeWarning, 3)

    def _dealloc_warn(self, wrapper: object) -> None:
        """The wrappers of `io` call this when they are collected, before they flush and close."""
        self._collected = True

    def __del__(self) -> None:
        self._abandon("it was never closed")

    def __enter__(self) -> Self:
        self._check_open()
        self._in_block, self._handling = True, sys.exception()
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if os.getpid() != self._owner:
            self._end(keep=False)
            return
        with self._lock:
            self._end(keep=kind is None)


def open_writer(
    target: Target, key: Key | None, password: Text | None, context: Text
) -> SealedWriter:
    with secret(key, password, context) as given:
        return SealedWriter(target, given)
