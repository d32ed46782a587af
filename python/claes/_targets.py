"""Where a result goes: to a path, whole or not at all, or to a writable file object."""

import ctypes
import errno
import io
import os
from collections.abc import Generator
from contextlib import suppress
from ctypes import byref, c_bool, c_int, c_size_t, c_void_p
from typing import Protocol, Self, TypeAlias, cast

from . import _sealers
from ._errors import blame
from ._library import TARGET_RENAME, Interrupt, Progress, StrPath, call, lib
from ._sources import is_path, is_url, name_of


class WritableFile(Protocol):
    def write(self, data: bytes, /) -> object: ...


Target: TypeAlias = str | os.PathLike[str] | WritableFile


class _Part(ctypes.Structure):
    _fields_ = [("start", c_void_p), ("size", c_size_t)]


class _Relay(ctypes.Structure):
    _fields_ = [
        ("take", ctypes.CFUNCTYPE(None)),
        ("parts", ctypes.POINTER(_Part)),
        ("count", c_size_t),
        ("taken", c_bool),
        ("progress", Progress),
    ]


class _OutputRecord(ctypes.Structure):
    _fields_ = [
        ("fd", c_int),
        ("write", c_void_p),
        ("any_order", c_bool),
        ("progress", c_void_p),
        ("object", c_void_p),
        ("room", c_void_p),
        ("room_bytes", c_size_t),
    ]


lib.claes_relay_output.restype, lib.claes_relay_output.argtypes = _OutputRecord, [c_void_p]


class PathOutput:
    """A `claes_target`. As a context manager it is closed at the end, and names its errors."""

    def __init__(self, path: StrPath, source: int) -> None:
        self.handle, self._path = c_void_p(), path
        # The module's names may be gone by the time of __del__.
        self._close, self._getpid, self._owner = lib.claes_target_close, os.getpid, os.getpid()
        if b"\0" in (name := os.fsencode(path)):
            raise ValueError("embedded null byte")
        try:
            while not self.handle:  # While a FIFO has no reader, handlers run between tries.
                with suppress(InterruptedError):
                    call(lib.claes_target_open, name, source, TARGET_RENAME, byref(self.handle))
        except OSError as error:
            blame(error, path)
            raise

    def is_terminal(self) -> bool:
        return os.isatty(lib.claes_target_facts(self.handle).fd)

    def start(self, sealer: c_void_p, given: object, sealing: object) -> None:
        call(lib.claes_sealing_start_to, sealer, given, self.handle, None, sealing)

    def seal(self, given: object, interrupt: Interrupt) -> None:
        sealer = _sealers.get()
        call(lib.claes_seal_to, sealer.handle, given, self.handle, interrupt.progress())

    def unseal(self, given: object, interrupt: Interrupt) -> None:
        sealer = _sealers.get()
        call(lib.claes_unseal_to, sealer.handle, given, None, self.handle, interrupt.progress())

    def write(self, data: memoryview) -> None:
        start = ctypes.c_char.from_buffer(data)
        call(lib.claes_target_write, self.handle, byref(start), len(data))

    def finish(self, size: int) -> None:
        """Ends what `write` has written."""
        call(lib.claes_target_finish, self.handle, size)

    def commit(self) -> None:
        call(lib.claes_target_commit, self.handle)

    def explain(self, error: BaseException | None) -> None:
        """Names the path in an error that is the target's, whatever it was first blamed on."""
        failed = lib.claes_target_facts(self.handle).failed
        if failed and isinstance(error, OSError) and error.errno is not None:
            error.filename = os.fspath(self._path)

    def close(self) -> None:
        """A forked child leaves its parent's file alone."""
        handle, self.handle = self.handle, type(self.handle)()
        if self._getpid() == self._owner:
            self._close(handle)

    __del__ = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.explain(error)
        self.close()


def _write_all(file: WritableFile, data: bytes) -> None:
    while data:
        count = file.write(data)
        if count is None and isinstance(file, io.RawIOBase):
            raise BlockingIOError(errno.EAGAIN, "the target is non-blocking, and is full")
        if not isinstance(count, int):  # Many simple writers take all and return nothing.
            return
        if not 0 < count <= len(data):
            raise OSError(f"the target's write returned {count} for {len(data)} bytes")
        data = data[count:]


def _relaying(
    file: WritableFile, relay: _Relay, raised: list[BaseException]
) -> Generator[None, None, None]:
    """A generator, for the reason that `interruptible` gives."""
    try:
        while True:
            yield
            parts = relay.parts[: relay.count]
            _write_all(file, b"".join(ctypes.string_at(part.start, part.size) for part in parts))
            relay.taken = True
    except GeneratorExit:
        return
    except BaseException as exception:
        raised.append(exception)
    while True:
        yield


class FileOutput:
    """The same for a file object, which is written from its position on, and stays open."""

    def __init__(self, file: WritableFile, source: int) -> None:
        self._file, self._source, self._relay = file, source, _Relay()
        self._raised: list[BaseException] = []
        self._writes = _relaying(file, self._relay, self._raised)
        next(self._writes)
        self._relay.take = ctypes.CFUNCTYPE(None)(self._writes.__next__)
        self._record = byref(lib.claes_relay_output(byref(self._relay)))

    def is_terminal(self) -> bool:
        return bool(getattr(self._file, "isatty", bool)())

    def start(self, sealer: c_void_p, given: object, sealing: object) -> None:
        call(lib.claes_sealing_start, sealer, given, self._record, sealing)

    def _watch(self, interrupt: Interrupt) -> object:
        poll = ctypes.cast(lib.claes_interrupt_poll, c_void_p)
        self._relay.progress = Progress(poll, ctypes.addressof(interrupt))
        return self._record

    def seal(self, given: object, interrupt: Interrupt) -> None:
        sealer = _sealers.get()
        call(lib.claes_seal_fd, sealer.handle, given, self._source, self._watch(interrupt))

    def unseal(self, given: object, interrupt: Interrupt) -> None:
        sealer = _sealers.get()
        call(lib.claes_unseal_fd, sealer.handle, given, self._source, None, self._watch(interrupt))

    def write(self, data: memoryview) -> None:
        _write_all(self._file, bytes(data))

    def finish(self, size: int) -> None:
        """There is no disk to wait for."""

    def commit(self) -> None:
        if flush := getattr(self._file, "flush", None):
            flush()

    def explain(self, error: BaseException | None) -> None:
        """Raises the file's own exception, if that has caused the error."""
        if self._raised:
            raised = self._raised.pop()
            raise raised from raised.__cause__

    def close(self) -> None:
        self._writes.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close()
        self.explain(error)


Output: TypeAlias = PathOutput | FileOutput


def open_output(target: Target, source: int = -1, *, sealed: bool = True) -> Output:
    """`source` is the descriptor that the output's `seal` or `unseal` will read."""
    output: Output
    if is_url(target):
        raise ValueError(f"{name_of(target)} is a URL: open it with fsspec, and give the file")
    if is_path(target):
        output = PathOutput(target, source)
    elif hasattr(target, "write") and not isinstance(target, io.TextIOBase):
        output = FileOutput(cast(WritableFile, target), source)
    else:
        raise TypeError(f"a target is a path or a binary file, not {type(target).__name__}")
    if sealed and output.is_terminal():
        output.close()
        raise ValueError(f"{name_of(target)} is a terminal, and a sealed file is not text")
    return output


class SealingOutput(Protocol):
    """What a sealing needs of an output, and a part of a folder has too."""

    def start(self, sealer: c_void_p, given: object, sealing: object) -> None: ...

    def commit(self) -> None: ...

    def explain(self, error: BaseException | None) -> None: ...

    def __enter__(self) -> Self: ...

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None: ...


class Sealing:
    """A `claes_sealing`, as an argument for ctypes. Its key is wiped by `close`, or when it goes."""

    def __init__(self, output: SealingOutput, given: object) -> None:
        self._as_parameter_, self._free = c_void_p(), lib.claes_sealing_free
        self._output, self._sealer = output, _sealers.get()  # They must outlive it.
        output.start(self._sealer.handle, given, byref(self._as_parameter_))

    def finish(self) -> None:
        call(lib.claes_sealing_finish, self)

    def close(self) -> None:
        handle, self._as_parameter_ = self._as_parameter_, type(self._as_parameter_)()
        self._free(handle)

    __del__ = close
