"""What an index such as `[2:4, ..., [7, 1]]` selects from a tensor."""

import numbers
from typing import Any

from ._place import Place
from ._safetensors import DTYPES, Entry
from ._selection import Axis, Selection

ALL = slice(None)


def _plain(item: Any, place: Place) -> Any:
    """Returns None, `...`, a slice, a bool, an int, or an array of integers or of bools."""
    if item is None or item is ... or isinstance(item, slice | int):
        return item
    if isinstance(item, numbers.Integral):
        return int(item)
    array = place.index_array(item)
    return array if array.ndim else array.item()


def _is_mask(item: Any) -> bool:
    return "bool" in str(getattr(item, "dtype", ""))


def _width(item: Any) -> int:
    """The number of dimensions that it indexes."""
    if item is None or item is ... or isinstance(item, bool):
        return 0
    return int(item.ndim) if _is_mask(item) else 1


def _axis(item: Any, length: int, dimension: int, place: Place) -> tuple[Axis, Any]:
    """Returns the indices to read, and what stands for `item` among those."""
    if isinstance(item, slice):
        axis = range(length)[item]
        if axis.step < 0:
            raise ValueError("a slice's step must be greater than zero")
        return axis, ALL
    for end in [item] if isinstance(item, int) else place.library.unique(item).tolist():
        if not -length <= end < length:
            raise IndexError(
                f"index {end} is out of bounds for dimension {dimension} with size {length}"
            )
    if isinstance(item, int):
        return range(item % length, item % length + 1), 0
    indices, positions = place.library.unique(item % max(length, 1), return_inverse=True)
    return tuple(indices.tolist()), positions.reshape(item.shape)


def _packed(entry: Entry, axes: list[Axis], rest: list[Any]) -> Selection:
    if axes == list(map(range, entry.shape)) and all(item is ALL or item is ... for item in rest):
        return Selection.whole(entry)
    bits, last = DTYPES[entry.dtype][0], axes[-1]
    if all(isinstance(axis, range) for axis in axes):
        start, stop = (last[0], last[-1] + 1) if last else (0, 0)
        ends = start, stop, entry.shape[-1]
        if stop - start == len(last) and not any(end * bits % 8 for end in ends):
            return Selection(entry, (*axes[:-1], range(start * bits // 8, stop * bits // 8)))
    raise ValueError(f"{entry.name!r} is packed as {entry.dtype}: slice it at whole bytes")


def select(entry: Entry, index: Any, place: Place) -> tuple[Selection, tuple[Any, ...] | None]:
    """Returns what to read, and the index, if any, that makes the result of it.

    That index has items of the same kinds, so the framework's own rules shape the result.
    """
    items = [_plain(item, place) for item in (index if isinstance(index, tuple) else (index,))]
    shape, ellipses = entry.shape, sum(item is ... for item in items)
    spare = len(shape) - sum(map(_width, items))
    if spare < 0:
        raise IndexError(f"too many indices for a tensor of {len(shape)} dimensions")
    if ellipses > 1:
        raise IndexError("an index can have only one ellipsis")
    axes: list[Axis] = []
    rest: list[Any] = []
    for item in items if ellipses else [*items, ...]:
        at, width = len(axes), _width(item)
        if item is ...:
            axes += map(range, shape[at : at + spare])
        if width == 0:
            rest.append(item)
            continue
        if _is_mask(item) and list(item.shape) != shape[at : at + width]:
            raise IndexError(f"a mask of shape {list(item.shape)} does not fit {shape} at {at}")
        for part in place.library.where(item) if _is_mask(item) else [item]:
            axis, stand_in = _axis(part, shape[len(axes)], len(axes), place)
            axes.append(axis)
            rest.append(stand_in)
    needed = any(item is not ALL and item is not ... for item in rest)
    if DTYPES[entry.dtype][0] >= 8:
        return Selection(entry, tuple(axes)), tuple(rest) if needed else None
    return _packed(entry, axes, rest), tuple(rest) if needed and place.keeps_shape(entry) else None
