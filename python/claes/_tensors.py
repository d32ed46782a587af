"""Tensors and arrays that are to be saved, as runs of bytes."""

import math
import sys
from collections.abc import Iterator
from typing import Any

from . import _cuda
from ._safetensors import DTYPES

MOST_DIMENSIONS = 64  # That `load_file` takes.
_CODES = {name: code for code, (bits, name) in DTYPES.items() if bits >= 8}


def _blocks(values: Any, first: int, end: int) -> Iterator[Any]:
    """Views that hold, one after another, these elements of the flattened `values`."""
    if end - first == math.prod(values.shape):
        yield values
        return
    row = math.prod(values.shape[1:])
    while first < end:
        index, within = divmod(first, row)
        if within == 0 and end - first >= row:
            count = (end - first) // row * row
            yield values[index : index + count // row]
        else:
            count = min(row - within, end - first)
            yield from _blocks(values[index], within, within + count)
        first += count


class Array:
    """NumPy's. `address` is None unless the bytes lie in memory as the file will have them."""

    gpu: _cuda.Gpu | None = None
    place: Any = None  # Where the scratch for it must be. Equal places take the same scratch.

    def __init__(self, name: str, values: Any) -> None:
        self._describe(name, values, _CODES.get(values.dtype.name))
        ready = values.flags.c_contiguous and values.dtype.isnative
        self.address: int | None = values.ctypes.data if ready else None

    def _describe(self, name: str, values: Any, code: str | None) -> None:
        if code is None:
            raise TypeError(f"tensor {name!r} is {values.dtype}, which safetensors lacks")
        if values.ndim > MOST_DIMENSIONS:
            raise ValueError(f"tensor {name!r} has over {MOST_DIMENSIONS} dimensions")
        self.name, self.values, self.dtype, self.shape = name, values, code, list(values.shape)
        self.item_bytes: int = values.dtype.itemsize
        self.size: int = math.prod(values.shape) * self.item_bytes

    def new_scratch(self, size: int) -> tuple[Any, int]:
        """Returns bytes, and their address."""
        import numpy

        scratch = numpy.empty(size, numpy.uint8)
        return scratch, scratch.ctypes.data

    def _copy(self, block: Any, to: Any) -> None:
        dtype = block.dtype if block.dtype.isnative else block.dtype.newbyteorder()
        to.view(dtype).reshape(block.shape)[...] = block

    def gather(self, first: int, end: int, scratch: Any) -> None:
        """Starts to copy these elements to the start of the scratch."""
        for block in _blocks(self.values, first, end):
            size = math.prod(block.shape) * self.item_bytes
            self._copy(block, scratch[:size])
            scratch = scratch[size:]

    def settle(self) -> None:
        """Waits for the work that this thread's stream has for the tensor's device."""


class Tensor(Array):
    """PyTorch's. On a device that is not CUDA's, it goes by way of scratch on the host."""

    def __init__(self, name: str, values: Any) -> None:
        import torch

        if values.layout != torch.strided or values.is_nested:
            raise ValueError(f"tensor {name!r} is sparse or nested: make it dense first")
        if type(values).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            raise TypeError(f"tensor {name!r} is a {type(values).__name__}: give a plain tensor")
        device = values.device
        on_gpu = device.type == "cuda" and not torch.version.hip
        in_reach = on_gpu or device.type == "cpu"
        freed = in_reach and values.numel() and not values.untyped_storage().data_ptr()
        if values.is_meta or freed:
            raise ValueError(f"tensor {name!r} has no data: it is a meta tensor, or was freed")

        dtype = str(values.dtype).removeprefix("torch.")
        packed = dtype == "float4_e2m1fn_x2" and values.ndim > 0
        self._describe(name, values.detach(), "F4" if packed else _CODES.get(dtype))
        if packed:
            self.shape[-1] *= 2
        lazy = values.is_conj() or values.is_neg()  # A copy works these out.
        self.address = None
        if in_reach and values.is_contiguous() and not lazy:
            self.address = values.data_ptr()
        elif not lazy:  # Not every dtype can be copied, or keeps its bits.
            self.values = self.values.view(getattr(torch, f"int{8 * self.item_bytes}"))
        self.gpu = _cuda.open_gpu(device.index) if on_gpu else None
        self.place = device if on_gpu else torch.device("cpu")

    def new_scratch(self, size: int) -> tuple[Any, int]:
        import torch

        scratch = torch.empty(size, dtype=torch.uint8, device=self.place)
        return scratch, scratch.data_ptr()

    def _copy(self, block: Any, to: Any) -> None:
        to.view(block.dtype).view(block.shape).copy_(block)

    def settle(self) -> None:
        if self.gpu:
            import torch

            torch.cuda.current_stream(self.place).synchronize()


def describe(name: object, values: object) -> Array:
    if not isinstance(name, str):
        raise TypeError(f"a tensor's name is str, not {type(name).__name__}")
    if name == "__metadata__":
        raise ValueError("no tensor can be named '__metadata__'")
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch and isinstance(values, torch.Tensor):
        return Tensor(name, values)
    if numpy and isinstance(values, numpy.ndarray | numpy.generic):
        return Array(name, numpy.asarray(values))
    raise TypeError(f"{name!r} is {type(values).__name__}, not a tensor or a NumPy array")
