"""Sealed safetensors files as PyTorch tensors or NumPy arrays."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any, Literal, overload

from ._errors import naming
from ._library import Key, Text
from ._place import Device, find_place
from ._progress import Progress, reporting
from ._sealed import Sealed
from ._selection import Selection
from ._sources import Source, StorageOptions
from ._tensor_file import Tally, TensorFile

if TYPE_CHECKING:
    import numpy.typing
    import torch

Names = str | Iterable[str] | None


@overload
def load_file(
    path: Source,
    key: Key | None = None,
    device: Device = "cpu",
    *,
    framework: Literal["torch", "pt"] = "torch",
    names: Names = None,
    password: Text | None = None,
    context: Text = b"",
    storage_options: StorageOptions = None,
    progress: Progress = None,
) -> dict[str, torch.Tensor]: ...


@overload
def load_file(
    path: Source,
    key: Key | None = None,
    device: Literal["cpu"] = "cpu",
    *,
    framework: Literal["numpy", "np"],
    names: Names = None,
    password: Text | None = None,
    context: Text = b"",
    storage_options: StorageOptions = None,
    progress: Progress = None,
) -> dict[str, numpy.typing.NDArray[Any]]: ...


def load_file(
    path: Source,
    key: Key | None = None,
    device: Device = "cpu",
    *,
    framework: str = "torch",
    names: Names = None,
    password: Text | None = None,
    context: Text = b"",
    storage_options: StorageOptions = None,
    progress: Progress = None,
) -> dict[str, Any]:
    """Loads the tensors of a sealed safetensors file, or only those in `names`.

    For a CUDA device the GPU decrypts them. Where the host stands in, as while the kernel first
    compiles, their plaintext passes through its memory. CLAES_ON_DEVICE_ERROR=fail forbids that.
    """
    place = find_place(framework, device)
    with naming(path), closing(Sealed(path, key, password, context, storage_options)) as sealed:
        file = TensorFile(sealed)
        entries = file.choose(names)
        with reporting(progress, "Loading") as report:
            tally = Tally(report, sum(entry.size for entry in entries))
            tensors = file.fetch(list(map(Selection.whole, entries)), place, tally)
    return {entry.name: place.moved(each) for entry, each in zip(entries, tensors, strict=True)}
