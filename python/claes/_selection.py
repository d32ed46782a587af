"""Parts of a tensor, and where their bytes lie in the plaintext."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ._fill import Span
from ._safetensors import DTYPES, Entry

CHUNK = 1 << 14
# Rows that are narrower cost more to copy one by one than to read with their gaps and pick out.
NARROWEST_ROW = 16
FEW = 64

Axis = range | tuple[int, ...]  # Ascending indices.


def grid(entry: Entry) -> tuple[int, Sequence[int]]:
    """Returns an element's bytes and the shape. A packed type's elements here are its bytes."""
    bits = DTYPES[entry.dtype][0]
    if bits >= 8:
        return bits // 8, entry.shape
    row, rest = divmod(entry.shape[-1] * bits, 8)
    return 1, [entry.size] if rest else [*entry.shape[:-1], row]


class Pattern(NamedTuple):
    """Runs of `size` bytes, at `offset` plus an index of each axis times that axis's stride."""

    offset: int
    size: int
    axes: list[tuple[Axis, int]]

    @property
    def runs(self) -> int:
        return math.prod(len(axis) for axis, _ in self.axes)

    @property
    def extent(self) -> int:
        return self.size + sum((axis[-1] - axis[0]) * stride for axis, stride in self.axes)

    def _rows(self) -> tuple[list[tuple[Axis, int]], int, int, int]:
        """Folds inner axes into one of even rows. Returns the rest, an offset, rows and a pitch."""
        outer, offset, rows, pitch = list(self.axes), self.offset, 1, 0
        while outer:
            axis, stride = outer[-1]
            if not isinstance(axis, range) or (rows > 1 and axis.step * stride != rows * pitch):
                break
            offset, pitch = offset + axis[0] * stride, pitch or axis.step * stride
            rows *= len(axis)
            outer.pop()
        return outer, offset, rows, pitch

    def spans(self, address: int) -> Iterator[Span]:
        """The runs go side by side to `address`."""
        outer, offset, rows, pitch = self._rows()
        starts = ([index * stride for index in axis] for axis, stride in outer)
        for number, steps in enumerate(itertools.product(*starts)):
            place = address + number * rows * self.size
            yield Span(offset + sum(steps), self.size, place, rows, pitch)

    def is_fine_grained(self) -> bool:
        """Whether its spans would cost more than those of `coarse()` and a copy."""
        if self.runs <= FEW:
            return False
        spans = self.runs // self._rows()[2]
        return self.size < NARROWEST_ROW or spans > FEW + self.extent // (4 * CHUNK)

    def coarse(self) -> Pattern:
        """Joins runs across gaps too short to hold a chunk, so it touches the same chunks."""
        offset, size, axes = self.offset, self.size, list(self.axes)
        while axes:
            axis, stride = axes[-1]
            pairs = itertools.pairwise(axis[:2] if isinstance(axis, range) else axis)
            if max(after - before for before, after in pairs) * stride - size >= CHUNK:
                break
            offset, size = offset + axis[0] * stride, size + (axis[-1] - axis[0]) * stride
            axes.pop()
        return Pattern(offset, size, axes)


class Selection(NamedTuple):
    """The elements at every combination of the axes' indices, in the tensor's `grid`."""

    entry: Entry
    axes: tuple[Axis, ...]

    @classmethod
    def whole(cls, entry: Entry) -> Selection:
        return cls(entry, tuple(map(range, grid(entry)[1])))

    @property
    def shape(self) -> list[int]:
        return list(map(len, self.axes))

    @property
    def size(self) -> int:
        return grid(self.entry)[0] * math.prod(map(len, self.axes))

    def pattern(self) -> Pattern:
        """The selection must not be empty. The pattern's axes have two indices or more."""
        size, shape = grid(self.entry)
        offset, stride, axes = self.entry.offset, size, list[tuple[Axis, int]]()
        for axis, length in zip(reversed(self.axes), reversed(shape), strict=True):
            unbroken = axis[-1] - axis[0] + 1 == len(axis)
            if len(axis) == 1 or (unbroken and stride == size):
                offset, size = offset + axis[0] * stride, size * len(axis)
            else:
                axes.insert(0, (axis, stride))
            stride *= length
        return Pattern(offset, size, axes)

    def pieces(self, most: int) -> Iterator[tuple[tuple[slice, ...], Selection]]:
        """Cuts it into pieces, in order, that extend over `most` bytes or less.

        Each comes with its index in the whole selection.
        """
        waiting = [tuple(slice(0, len(axis)) for axis in self.axes)] if self.size else []
        while waiting:
            index = waiting.pop()
            axes = tuple(axis[cut] for axis, cut in zip(self.axes, index, strict=True))
            piece = Selection(self.entry, axes)
            if piece.pattern().extent <= most:
                yield index, piece
                continue
            at = next(at for at, axis in enumerate(axes) if len(axis) > 1)
            start, stop = index[at].start, index[at].stop
            for half in slice((start + stop) // 2, stop), slice(start, (start + stop) // 2):
                waiting.append((*index[:at], half, *index[at + 1 :]))
