"""The bundled shared object, as seal/seal.h and python/native/ declare it.

ctypes releases the GIL for each call.
"""

import ctypes
import enum
import os
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from ctypes import c_bool, c_char, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from importlib import resources
from typing import Any

from ._errors import DeviceError, Error, WrongKeyError, damage_at

StrPath = str | os.PathLike[str]
Key = bytes | bytearray | memoryview
Text = str | Key


class Status(enum.IntEnum):
    OK = 0
    INVALID = 1
    SYSTEM = 2
    WRONG_KEY = 3
    CUT = 4
    DAMAGED = 5
    LIMIT = 6
    RANGE = 7
    CANCELLED = 8
    HOST_ONLY = 9
    NO_DEVICE = 10
    DEVICE = 11
    HUNG = 12


DEVICE_FAILURES = (Status.NO_DEVICE, Status.DEVICE, Status.HUNG)
LONGEST_KEY_FILE = 4096
TARGET_RENAME = 2


class Failure(ctypes.Structure):
    _fields_ = [
        ("status", c_int),
        ("system_error", c_int),
        ("offset", c_uint64),
        ("text", c_char * 512),
    ]

    def exception(self) -> Exception:
        text = os.fsdecode(self.text)
        if self.status in (Status.CUT, Status.DAMAGED):
            return damage_at(self.offset, text)
        if self.status == Status.SYSTEM:
            return OSError(self.system_error, text)
        if self.status == Status.INVALID:
            return ValueError(text)
        if self.status == Status.WRONG_KEY:
            return WrongKeyError(text)
        return DeviceError(text) if self.status in DEVICE_FAILURES else Error(text)


class Secret(ctypes.Structure):
    _fields_ = [
        ("key", c_void_p),
        ("key_bytes", c_size_t),
        ("password", c_void_p),
        ("password_bytes", c_size_t),
        ("context", c_void_p),
        ("context_bytes", c_size_t),
    ]


class Progress(ctypes.Structure):
    _fields_ = [("progress", c_void_p), ("object", c_void_p)]


class TargetFacts(ctypes.Structure):
    _fields_ = [
        ("fd", c_int),
        ("replaces_input", c_bool),
        ("failed", c_bool),
        ("temporary_name", c_char_p),
    ]


class Interrupt(ctypes.Structure):
    _fields_ = [
        ("may_go_on", ctypes.CFUNCTYPE(c_bool)),
        ("next_time", ctypes.c_double),
        ("bytes", c_uint64),
    ]

    def progress(self) -> object:
        """Returns a pointer to a `claes_progress`, which is good while this object lives."""
        poll = ctypes.cast(lib.claes_interrupt_poll, c_void_p)
        return ctypes.byref(Progress(poll, ctypes.addressof(self)))


class Range(ctypes.Structure):
    _fields_ = [("offset", c_uint64), ("bytes", c_uint64)]


class PutRecord(ctypes.Structure):
    _fields_ = [
        ("spans", c_void_p),
        ("count", c_size_t),
        ("buffers", c_void_p),
        ("last", c_bool),
        ("most_threads", ctypes.c_uint),
    ]


class SpanRecord(ctypes.Structure):
    _fields_ = [
        ("offset", c_uint64),
        ("bytes", c_uint64),
        ("buffer", c_size_t),
        ("place", c_uint64),
        ("rows", c_uint64),
        ("stride", c_uint64),
    ]


class GpuOutcome(ctypes.Structure):
    _fields_ = [("copies", c_int), ("refusal", c_char * 512)]


class Scan(ctypes.Structure):
    _fields_ = [
        ("position", c_size_t),
        ("has_metadata", c_bool),
        ("name_start", c_size_t),
        ("name_end", c_size_t),
        ("dtype", c_char * 16),
        ("dimensions", c_size_t),
        ("shape", c_uint64 * 64),
        ("offsets", c_uint64 * 2),
    ]


class CounterRecord(ctypes.Structure):
    _fields_ = [("values", c_uint64 * 5)]


def _load() -> ctypes.CDLL:
    library = ctypes.CDLL(str(resources.files("claes") / "libclaes_python.so"))
    p, size = c_void_p, c_size_t
    signatures: dict[str, list[Any]] = {
        "sealer_new": [c_int, p, p],
        "sealer_new_for_uuid": [c_int, p, p, p],
        "sealer_free": [None, p],
        "sealer_counters": [CounterRecord, p],
        "parse_key": [c_int, c_char_p, p, size, p, p, p],
        "target_open": [c_int, c_char_p, c_int, ctypes.c_uint, p, p],
        "target_facts": [TargetFacts, p],
        "target_commit": [c_int, p, p],
        "target_close": [None, p],
        "seal_to": [c_int, p, p, p, p, p],
        "unseal_to": [c_int, p, p, p, p, p, p],
        "sealed_open_fd": [c_int, p, p, c_int, p, p],
        "sealed_open_input": [c_int, p, p, p, p, p],
        "input_give": [None, p, p, size],
        "sealed_close": [None, p],
        "sealed_size": [c_uint64, p],
        "sealed_read": [c_int, p, Range, p, p],
        "scan_next": [c_int, ctypes.POINTER(Scan), p, size],
        "scan_all": [c_int, ctypes.POINTER(Scan), p, size],
        "gpu_open": [c_int, c_int, p, p],
        "gpu_window_bytes": [ctypes.c_uint64, p],
        "cuda_text": [c_char_p, c_int],
        "fill_check": [c_int, p, size, p],
        "fill_host": [c_int, p, p, size, p, p, p],
        "fill_gpu": [c_int, p, p, size, p, p, c_bool, p, p, p, p],
        "target_write": [c_int, p, p, size, p],
        "target_finish": [c_int, p, c_uint64, p],
        "seal_fd": [c_int, p, p, c_int, p, p],
        "unseal_fd": [c_int, p, p, c_int, p, p, p],
        "size_when_sealed": [c_uint64, p, c_uint64],
        "sealing_start": [c_int, p, p, p, p, p],
        "sealing_start_to": [c_int, p, p, p, p, p, p],
        "sealing_finish": [c_int, p, p],
        "sealing_free": [None, p],
        "put_host": [c_int, p, p, p, p],
        "put_gpu": [c_int, p, p, p, p, p, p, p],
        "wipe_gpu": [c_int, p, p, size, p],
    }
    for name, (result, *arguments) in signatures.items():
        function = getattr(library, f"claes_{name}")
        function.restype, function.argtypes = result, arguments
    return library


lib = _load()
VERSION = (c_char_p.in_dll(lib, "claes_version").value or b"").decode()


def call(function: Any, *arguments: object) -> None:
    """Calls a function whose last argument is its error, and raises that."""
    failure = Failure()
    try:
        if function(*arguments, ctypes.byref(failure)) != Status.OK:
            raise failure.exception()
    finally:
        del arguments  # Or a traceback would keep a closed file's handle.


@contextmanager
def secret(key: Key | None, password: Text | None, context: Text) -> Iterator[object]:
    """Gives a pointer to a `claes_secret`, and afterwards wipes its copies."""
    if (key is None) == (password is None):
        raise ValueError("give either a key or a password")
    if key is not None and not isinstance(key, Key):
        raise TypeError(f"a key is bytes, as read_key returns, not {type(key).__name__}")
    record = Secret()
    with ExitStack() as stack:
        for field, given in ("key", key), ("password", password), ("context", context):
            if given is None:
                continue
            if not isinstance(given, Text):
                raise TypeError(f"a {field} is str or bytes, not {type(given).__name__}")
            data = given.encode(errors="surrogateescape") if isinstance(given, str) else given
            size = memoryview(data).nbytes
            if field == "key" and size not in (16, 32):
                raise ValueError(f"a key has 16 or 32 bytes, not {size}")
            copy = (c_char * size).from_buffer_copy(data)
            stack.callback(ctypes.memset, copy, 0, size)
            setattr(record, field, ctypes.addressof(copy))
            setattr(record, f"{field}_bytes", size)
        yield ctypes.byref(record)


@contextmanager
def interruptible(report: Callable[[int], object] | None = None) -> Iterator[Interrupt]:
    """Gives an object that runs signal handlers and `report`, and cancels the call if one raises.

    That exception is then raised here. `report` gets the bytes that are done.
    """
    interrupt = Interrupt()
    if report is None and threading.current_thread() is not threading.main_thread():
        yield interrupt
        return
    raised: list[BaseException] = []

    # A handler runs as soon as Python code does. In a function that would be before its `try`, and
    # ctypes would discard the exception. A generator resumes inside its `try`.
    def answers() -> Generator[bool, None, None]:
        try:
            yield True
            while True:
                if report:
                    report(interrupt.bytes)
                yield True
        except GeneratorExit:
            return
        except BaseException as exception:
            raised.append(exception)
        while True:
            yield False

    generator = answers()
    answer = generator.__next__
    answer()
    interrupt.may_go_on = ctypes.CFUNCTYPE(c_bool)(answer)
    try:
        yield interrupt
    except BaseException as error:
        if raised:  # By contextlib's frame, it would keep the callers' tensors in a cycle.
            error.__traceback__ = None
        raise
    finally:
        generator.close()  # It and `interrupt` refer to each other.
        if raised:
            raise raised.pop() from None
