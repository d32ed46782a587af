"""The process's sealers: one for the host's memory and one for each GPU, made at first need."""

import atexit
import ctypes
import os
import threading
from typing import NamedTuple

from . import _cuda
from ._library import call, lib


class Counters(NamedTuple):
    """Who has done this process's cipher work, and the memory that claes holds for it now."""

    device_bytes: int = 0
    host_bytes: int = 0
    device_errors: int = 0
    pinned_memory: int = 0
    device_memory: int = 0


class Sealer:
    """Freed with its last reference, so never under a call or an open file."""

    def __init__(self, uuid: bytes | None) -> None:
        self.handle = ctypes.c_void_p()
        # The module's names may be gone by the time of __del__.
        self._free, self._getpid, self._owner = lib.claes_sealer_free, os.getpid, os.getpid()
        self.has_warned = False
        if uuid is None:
            call(lib.claes_sealer_new, ctypes.byref(self.handle))
        else:
            call(lib.claes_sealer_new_for_uuid, uuid, ctypes.byref(self.handle))

    def __del__(self) -> None:
        if self._getpid() == self._owner:
            self._free(self.handle)


_sealers: dict[bytes | None, Sealer] = {}
_lock = threading.RLock()


def get(uuid: bytes | None = None) -> Sealer:
    with _lock:
        if uuid not in _sealers:
            _sealers[uuid] = Sealer(uuid)
        return _sealers[uuid]


def forget() -> None:
    """Lets the sealers go, which logs their counters. Later calls read the settings anew."""
    _sealers.clear()


def counters() -> Counters:
    """Returns the sums over this process's calls."""
    rows = [lib.claes_sealer_counters(each.handle).values for each in list(_sealers.values())]
    windows = Counters(device_memory=_cuda.window_bytes())
    return Counters(*map(sum, zip(windows, *rows, strict=True)))


def _start_child() -> None:
    global _lock
    _lock = threading.RLock()
    forget()


atexit.register(forget)
os.register_at_fork(after_in_child=_start_child)
