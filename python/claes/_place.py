"""Where tensors go: a framework and a device. All that differs between those is here."""

from __future__ import annotations

import ctypes
import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from . import _cuda
from ._library import SpanRecord, lib
from ._safetensors import DTYPES, Entry
from ._selection import Selection

if TYPE_CHECKING:
    import torch

Device: TypeAlias = "str | int | torch.device"


class Place(NamedTuple):
    """Tensors for an accelerator other than CUDA's are filled on the host, and then `moved`."""

    library: Any  # The module torch or numpy.
    device: torch.device | None = None  # None for NumPy.
    gpu: _cuda.Gpu | None = None

    @property
    def is_meta(self) -> bool:
        return self.device is not None and self.device.type == "meta"

    def keeps_shape(self, entry: Entry) -> bool:
        """Packed types that the framework lacks are a run of bytes."""
        if entry.dtype == "F4":
            return self.device is not None and entry.shape[-1] % 2 == 0
        return DTYPES[entry.dtype][0] >= 8

    def dtype(self, entry: Entry) -> Any:
        name = DTYPES[entry.dtype][1]
        if self.device is not None:
            if entry.dtype == "F4" and self.keeps_shape(entry):
                name = "float4_e2m1fn_x2"
            if not hasattr(self.library, name):
                raise TypeError(f"this PyTorch lacks {name}, the dtype of {entry.name!r}")
            return getattr(self.library, name)
        if not name.startswith(("bfloat", "float8")):
            return self.library.dtype(name)
        try:
            import ml_dtypes
        except ImportError as error:
            text = f"NumPy needs ml_dtypes for {entry.name!r}, which is {name}"
            raise ImportError(text) from error
        return self.library.dtype(getattr(ml_dtypes, name))

    def shape(self, selection: Selection) -> list[int]:
        return selection.shape if self.keeps_shape(selection.entry) else [selection.size]

    def allocate(self, shape: Sequence[int], dtype: Any) -> Any:
        """Work on this thread's `stream` may still be using the memory."""
        if self.device is None:
            return self.library.empty(shape, dtype)
        device = self.device if self.gpu or self.is_meta else "cpu"
        # What one call reads ahead, another may take outside inference mode.
        with self.library.inference_mode(False):
            return self.library.empty(shape, dtype=dtype, device=device)

    def empty(self, selection: Selection) -> Any:
        return self.allocate(self.shape(selection), self.dtype(selection.entry))

    def address(self, tensor: Any) -> int:
        return int(tensor.ctypes.data if self.device is None else tensor.data_ptr())

    def stream(self) -> Any:
        """Returns this thread's CUDA stream, or None."""
        return self.library.cuda.current_stream(self.device) if self.gpu else None

    def synchronize(self) -> None:
        if self.gpu:
            self.stream().synchronize()

    def moved(self, tensor: Any) -> Any:
        return tensor if self.device is None or self.gpu else tensor.to(self.device)

    def strided(self, tensor: Any, shape: Sequence[int], strides: Sequence[int]) -> Any:
        """Returns a view of a tensor of bytes."""
        if self.device is None:
            return self.library.lib.stride_tricks.as_strided(tensor, shape, strides)
        return tensor.as_strided(shape, strides)

    def index_array(self, item: Any) -> Any:
        """Returns an array of int64 or bool on the host."""
        xp, options = self.library, {} if self.device is None else {"device": "cpu"}
        if isinstance(item, list | tuple | range) or hasattr(item, "dtype"):
            array = xp.asarray(item, **options)
            kind = str(array.dtype)
            if "bool" in kind or kind == "torch.uint8":
                return array != 0
            if "int" in kind or (0 in array.shape and not hasattr(item, "dtype")):
                return xp.asarray(array, dtype=xp.int64, **options)
        raise IndexError("an index is of integers, slices, `...`, None, and integer or bool arrays")

    def wipe(self, tensors: Sequence[Any]) -> None:
        """They are from `allocate`, and no work that uses them may be pending."""
        runs = [(self.address(tensor), tensor.nbytes) for tensor in tensors if tensor.nbytes]
        if not self.gpu:
            for address, size in runs:
                ctypes.memset(address, 0, size)
        elif count := len(runs):
            spans = (SpanRecord(0, size, at, 0, 1, 0) for at, (_, size) in enumerate(runs))
            addresses = (ctypes.c_uint64 * count)(*(address for address, _ in runs))
            records = (SpanRecord * count)(*spans)
            result = lib.claes_wipe_gpu(self.gpu.handle, records, count, addresses)
            _cuda.check(result, f"wipe memory on {self.gpu.name}")


def find_place(framework: str, device: Device | None) -> Place:
    device = "cpu" if device is None else device
    if framework.lower() in ("numpy", "np"):
        if str(device) != "cpu":
            raise ValueError(f"NumPy's arrays are on the CPU, not on {device!r}")
        return Place(importlib.import_module("numpy"))
    if framework.lower() not in ("torch", "pt", "pytorch"):
        raise ValueError(f"framework is 'torch' or 'numpy', not {framework!r}")
    try:
        import torch
    except ModuleNotFoundError as error:
        error.add_note("Install PyTorch, or load arrays with framework='numpy'.")
        raise

    found = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if found.type != "cuda" or torch.version.hip:
        return Place(torch, found)
    torch.cuda.init()
    ordinal = torch.cuda.current_device() if found.index is None else found.index
    return Place(torch, torch.device("cuda", ordinal), _cuda.open_gpu(ordinal))
