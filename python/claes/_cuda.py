"""The GPUs that CUDA's driver knows."""

import ctypes
from typing import NamedTuple

from ._errors import DeviceError
from ._library import lib


class Gpu(NamedTuple):
    handle: ctypes.c_void_p
    uuid: bytes
    name: str


_gpus: dict[int, Gpu] = {}


def check(result: int, action: str) -> None:
    if result != 0:
        raise DeviceError(f"cannot {action}: {lib.claes_cuda_text(result).decode()}")


def open_gpu(ordinal: int) -> Gpu:
    """All threads get the same one, and so share its window."""
    if ordinal not in _gpus:
        handle, uuid = ctypes.c_void_p(), ctypes.create_string_buffer(16)
        check(lib.claes_gpu_open(ordinal, ctypes.byref(handle), uuid), f"open cuda:{ordinal}")
        _gpus.setdefault(ordinal, Gpu(handle, uuid.raw, f"cuda:{ordinal}"))
    return _gpus[ordinal]


def window_bytes() -> int:
    return sum(lib.claes_gpu_window_bytes(gpu.handle) for gpu in list(_gpus.values()))
