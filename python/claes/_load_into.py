"""Sealed safetensors files into tensors that exist already."""

from __future__ import annotations

import bisect
import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple

from . import _tensor_file
from ._errors import naming
from ._fill import Span, fill
from ._library import Key, Text
from ._place import Place, find_place
from ._progress import Progress, reporting
from ._safetensors import DTYPES, Entry
from ._sealed import Sealed
from ._selection import Selection
from ._sources import Source, StorageOptions
from ._tensor_file import Tally, TensorFile

MOST_NAMES_SHOWN = 5


class Unmatched(NamedTuple):
    """The names that the file lacks, and those that only the file has."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class _Target(NamedTuple):
    name: str
    tensor: Any
    place: Place
    memory: str  # The device that `start` and `end` are addresses on.
    start: int
    end: int
    strides: tuple[int, ...]  # In bytes.
    is_flat: bool  # Whether its bytes are its values in order, where a fill can reach them.

    def identity(self) -> object:
        """Tied weights have the same."""
        form = tuple(self.tensor.shape), self.strides, self.tensor.dtype
        return (self.memory, self.start, form) if self.end > self.start else self.name


def _target(name: str, tensor: Any) -> _Target:
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch and isinstance(tensor, torch.Tensor):
        wraps = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
        if wraps or tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
            raise TypeError(f"{name!r} is not a plain, dense tensor")
        if tensor.is_meta:
            raise ValueError(f"{name!r} is on the meta device: give it memory with to_empty()")
        place, tensor = find_place("torch", tensor.device), tensor.detach()
        strides = tuple(stride * tensor.itemsize for stride in tensor.stride())
        is_flat = tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()
        is_flat = is_flat and (place.gpu is not None or tensor.is_cpu)
    elif numpy and isinstance(tensor, numpy.ndarray):
        if not tensor.flags.writeable:
            raise ValueError(f"{name!r} is read-only")
        place, strides, is_flat = Place(numpy), tensor.strides, tensor.flags.c_contiguous
    else:
        raise TypeError(f"{name!r} is {type(tensor).__name__}, not a tensor or an array")
    start = end = place.address(tensor)
    if tensor.nbytes:
        steps = [(n - 1) * stride for n, stride in zip(tensor.shape, strides, strict=True) if n > 1]
        if 0 in steps:
            raise ValueError(f"{name!r} is expanded, so its elements share memory")
        start += sum(step for step in steps if step < 0)
        end += sum(step for step in steps if step > 0) + tensor.itemsize
    return _Target(name, tensor, place, str(place.device or "cpu"), start, end, strides, is_flat)


def _check(target: _Target, entry: Entry) -> None:
    shape, dtype = target.place.shape(Selection.whole(entry)), target.place.dtype(entry)
    if list(target.tensor.shape) != shape:
        raise ValueError(
            f"{entry.name!r} has the shape {shape} in the file, not {list(target.tensor.shape)}"
        )
    wanted = str(target.tensor.dtype)
    packed = DTYPES[entry.dtype][0] < 8 or "float4" in wanted
    if target.tensor.dtype != dtype and (
        packed or (entry.dtype == "C64" and "complex" not in wanted)
    ):
        raise TypeError(f"{entry.name!r} is {entry.dtype}, which does not convert to {wanted}")


def _missing(absent: Iterable[_Target], loaded: list[_Target]) -> list[str]:
    """Leaves out those that are tied to a loaded tensor, or are a view into one."""
    tied = {target.identity() for target in loaded}
    flat = sorted((each.memory, each.start, each.end) for each in loaded if each.is_flat)

    def is_covered(target: _Target) -> bool:
        at = bisect.bisect(flat, (target.memory, target.start + 1)) - 1
        inside = at >= 0 and flat[at][0] == target.memory and flat[at][2] >= target.end
        return target.identity() in tied or (inside and target.end > target.start)

    return [target.name for target in absent if not is_covered(target)]


def _overlapping(targets: list[_Target]) -> set[str]:
    found, reach = set[str](), None
    for target in sorted(targets, key=lambda each: (each.memory, each.start)):
        if reach and reach.memory == target.memory and target.start < reach.end:
            found |= {reach.name, target.name}
            if target.end <= reach.end:
                continue
        reach = target
    return found


def _refusal(unmatched: Unmatched) -> KeyError:
    parts = []
    for words, names in zip(("lacks", "also has"), unmatched, strict=True):
        if names:
            more = len(names) - MOST_NAMES_SHOWN
            shown = ", ".join(map(repr, names[:MOST_NAMES_SHOWN]))
            parts.append(f"{words} {shown}" + f" and {more} more" * (more > 0))
    return KeyError(f"the file {', and '.join(parts)}; strict=False allows that")


def _batches(file: TensorFile, targets: Iterable[_Target]) -> Iterator[list[tuple[Any, Selection]]]:
    """Gives views of the targets with what goes in them, a scratch's worth at a time."""
    batch: list[tuple[Any, Selection]] = []
    size, most = 0, _tensor_file.SCRATCH_BYTES
    for target in targets:
        entry, done = file.entries[target.name], 0
        for index, piece in Selection.whole(entry).pieces(most):
            if size + piece.size > most:
                yield batch
                batch, size = [], 0
            cut = index if target.place.keeps_shape(entry) else (slice(done, done + piece.size),)
            batch.append((target.tensor[(*cut, ...)], piece))
            size, done = size + piece.size, done + piece.size
    yield batch


def _convert(
    file: TensorFile, batch: list[tuple[Any, Selection]], place: Place, tally: Tally
) -> None:
    scratch = file.fetch([piece for _, piece in batch], place, tally)
    try:
        for (view, _), values in zip(batch, scratch, strict=True):
            if place.device is None:
                view[...] = values
            else:
                with place.library.inference_mode():  # Which may write to tensors of either mode.
                    view.copy_(values)
    finally:
        place.synchronize()
        place.wipe(scratch)


def _write(file: TensorFile, targets: list[_Target], tally: Tally) -> None:
    shared = _overlapping(targets)
    direct: dict[str, list[_Target]] = {}
    staged = []
    for target in targets:
        same = target.tensor.dtype == target.place.dtype(file.entries[target.name])
        if same and target.is_flat and target.name not in shared:
            direct.setdefault(target.memory, []).append(target)
        else:
            staged.append(target)
    for group in direct.values():
        place, spans = group[0].place, []
        for target in group:
            entry = file.entries[target.name]
            spans.append(Span(entry.offset, entry.size, target.start))
            if target.place.device is not None and not target.tensor.is_inference():
                target.place.library.autograd.graph.increment_version(target.tensor)
        place.synchronize()
        fill(file.sealed, spans, place.gpu, tally.part(sum(span.size for span in spans)))
    for place, neighbours in itertools.groupby(staged, lambda target: target.place):
        for batch in _batches(file, neighbours):
            _convert(file, batch, place, tally)


def load_into(
    tensors: Mapping[str, Any],
    path: Source,
    key: Key | None = None,
    *,
    strict: bool = True,
    password: Text | None = None,
    context: Text = b"",
    storage_options: StorageOptions = None,
    progress: Progress = None,
) -> Unmatched:
    """Fills existing tensors or arrays, such as a `state_dict()`, from a sealed safetensors file.

    Names and shapes are checked before anything is written. With `strict=False`, names that only
    one side has are returned, not refused. A later failure leaves the tensors partly loaded or
    zeroed, but never with bytes that are not authentic.
    """
    if not isinstance(tensors, Mapping):
        raise TypeError(f"tensors is a mapping, as from state_dict(), not {type(tensors).__name__}")
    targets = list(itertools.starmap(_target, tensors.items()))
    with naming(path), closing(Sealed(path, key, password, context, storage_options)) as sealed:
        file = TensorFile(sealed)
        present = [target for target in targets if target.name in file.entries]
        absent = (target for target in targets if target.name not in file.entries)
        unexpected = [name for name in file.entries if name not in tensors]
        unmatched = Unmatched(_missing(absent, present), unexpected)
        if strict and any(unmatched):
            raise _refusal(unmatched)
        for target in present:
            _check(target, file.entries[target.name])
        # Of tied weights that the file has twice, the last counts, as in `load_state_dict`.
        distinct = list({target.identity(): target for target in present}.values())
        total = sum(file.entries[target.name].size for target in distinct)
        with reporting(progress, "Loading") as report:
            _write(file, distinct, Tally(report, total))
    return unmatched
