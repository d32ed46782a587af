"""Sealed safetensors files as PyTorch tensors or NumPy arrays."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

from . import _cuda
from ._errors import naming
from ._fill import Span, fill
from ._library import Key, StrPath, Text
from ._safetensors import DTYPES, Entry, choose, read_header
from ._sealed import Sealed

if TYPE_CHECKING:
    import numpy.typing
    import torch

    Device: TypeAlias = str | int | torch.device

Names = str | Iterable[str] | None


def _spans(entries: list[Entry], addresses: Iterable[int]) -> list[Span]:
    pairs = zip(entries, addresses, strict=True)
    return [Span(entry.offset, entry.size, address) for entry, address in pairs]


def _plain_form(entry: Entry) -> tuple[str, list[int]]:
    """Returns a dtype's name and a shape. Packed types are a run of bytes."""
    bits, name = DTYPES[entry.dtype]
    return name, entry.shape if bits >= 8 else [entry.size]


def _numpy_form(entry: Entry) -> tuple[Any, list[int]]:
    import numpy

    name, shape = _plain_form(entry)
    if not name.startswith(("bfloat", "float8")):
        return numpy.dtype(name), shape
    try:
        import ml_dtypes
    except ImportError as error:
        raise ImportError(f"NumPy needs ml_dtypes for {entry.name!r}, which is {name}") from error
    return numpy.dtype(getattr(ml_dtypes, name)), shape


def _torch_form(entry: Entry) -> tuple[torch.dtype, list[int]]:
    import torch

    name, shape = _plain_form(entry)
    if entry.dtype == "F4" and entry.shape[-1] % 2 == 0:
        name, shape = "float4_e2m1fn_x2", [*entry.shape[:-1], entry.shape[-1] // 2]
    if not hasattr(torch, name):
        raise TypeError(f"this PyTorch lacks {name}, the dtype of {entry.name!r}")
    return getattr(torch, name), shape


def _to_numpy(sealed: Sealed, entries: list[Entry]) -> list[Any]:
    import numpy

    arrays = [numpy.empty(shape, dtype) for dtype, shape in map(_numpy_form, entries)]
    fill(sealed, _spans(entries, (array.ctypes.data for array in arrays)))
    return arrays


def _to_torch(
    sealed: Sealed, entries: list[Entry], device: torch.device, gpu: _cuda.Gpu | None
) -> list[torch.Tensor]:
    import torch

    forms, place = map(_torch_form, entries), device if gpu else "cpu"
    tensors = [torch.empty(shape, dtype=dtype, device=place) for dtype, shape in forms]
    if gpu:  # PyTorch hands out memory that work on this stream may still be using.
        torch.cuda.current_stream(device).synchronize()
    fill(sealed, _spans(entries, (tensor.data_ptr() for tensor in tensors)), gpu)
    return tensors if gpu else [tensor.to(device) for tensor in tensors]


def _torch_device(device: Device) -> tuple[torch.device, _cuda.Gpu | None]:
    try:
        import torch
    except ModuleNotFoundError as error:
        error.add_note("Install PyTorch, or load arrays with framework='numpy'.")
        raise

    found = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if found.type != "cuda" or torch.version.hip:
        return found, None
    torch.cuda.init()
    ordinal = torch.cuda.current_device() if found.index is None else found.index
    return torch.device("cuda", ordinal), _cuda.open_gpu(ordinal)


@overload
def load_file(
    path: StrPath,
    key: Key | None = None,
    device: Device = "cpu",
    *,
    framework: Literal["torch", "pt"] = "torch",
    names: Names = None,
    password: Text | None = None,
    context: Text = b"",
) -> dict[str, torch.Tensor]: ...


@overload
def load_file(
    path: StrPath,
    key: Key | None = None,
    device: Literal["cpu"] = "cpu",
    *,
    framework: Literal["numpy", "np"],
    names: Names = None,
    password: Text | None = None,
    context: Text = b"",
) -> dict[str, numpy.typing.NDArray[Any]]: ...


def load_file(
    path: StrPath,
    key: Key | None = None,
    device: Device = "cpu",
    *,
    framework: str = "torch",
    names: Names = None,
    password: Text | None = None,
    context: Text = b"",
) -> dict[str, Any]:
    """Loads the tensors of a sealed safetensors file, or only those in `names`.

    For a CUDA device the GPU decrypts them, and their plaintext stays in its memory.
    """
    if framework.lower() in ("torch", "pt"):
        target, gpu = _torch_device(device)
    elif framework.lower() not in ("numpy", "np"):
        raise ValueError(f"framework is 'torch' or 'numpy', not {framework!r}")
    elif str(device) != "cpu":
        raise ValueError(f"NumPy's arrays are on the CPU, not on {device!r}")
    else:
        target, gpu = None, None

    with naming(path), closing(Sealed(path, key, password, context)) as sealed:
        entries = choose(read_header(sealed), names)
        if target is None:
            tensors = _to_numpy(sealed, entries)
        else:
            tensors = _to_torch(sealed, entries, target, gpu)
    return {entry.name: tensor for entry, tensor in zip(entries, tensors, strict=True)}
