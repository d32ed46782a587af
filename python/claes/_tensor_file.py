"""An open safetensors file, which fetches selections of its tensors to any place."""

import threading
from collections.abc import Iterable, Sequence
from typing import Any

from ._fill import Span, fill
from ._place import Place
from ._progress import Report
from ._safetensors import Entry, read_header
from ._sealed import Sealed
from ._selection import Selection

SCRATCH_BYTES = 128 << 20


class Tally:
    """Adds up the progress of several fills, on any threads."""

    def __init__(self, report: Report | None, total: int) -> None:
        self._report, self._total, self._done = report, total, 0
        self._lock = threading.RLock()

    def add(self, size: int) -> None:
        if self._report:
            with self._lock:
                self._done += size
                self._report(min(self._done, self._total), self._total)

    def part(self, size: int) -> Report | None:
        """Returns the `progress` for one fill, which counts as `size` bytes."""
        counted = 0

        def report(done: int, total: int) -> None:
            nonlocal counted
            before, counted = counted, max(counted, size * done // total)
            self.add(counted - before)

        return report if self._report else None


SILENT = Tally(None, 0)


def _gather(sealed: Sealed, selection: Selection, place: Place, out: Any, tally: Tally) -> None:
    """Reads runs with the short gaps between them, and picks the selection out of those."""
    byte = place.library.uint8
    out, done = out.reshape(-1).view(byte), 0
    for _, piece in selection.pieces(SCRATCH_BYTES // 2):
        fine = piece.pattern()
        coarse = fine.coarse()
        shape, strides, picks = [coarse.runs], [coarse.size], []
        for axis, stride in fine.axes[len(coarse.axes) :]:
            if not isinstance(axis, range):
                picks.append((*[slice(None)] * len(shape), [index - axis[0] for index in axis]))
                axis = range(axis[0], axis[-1] + 1)
            shape.append(len(axis))
            strides.append(axis.step * stride)
        scratch = place.allocate([coarse.runs * coarse.size], byte)
        place.synchronize()
        fill(sealed, coarse.spans(place.address(scratch)), place.gpu, tally.part(piece.size))
        try:
            picked = place.strided(scratch, [*shape, fine.size], [*strides, 1])
            for pick in picks:
                picked = picked[pick]
            out[done : done + piece.size].reshape(picked.shape)[...] = picked
        finally:
            place.synchronize()
            place.wipe([scratch])
        done += piece.size
        del scratch, picked


class TensorFile:
    """It does not own `sealed`, and its errors do not name it. Any threads may use it at once."""

    def __init__(self, sealed: Sealed) -> None:
        self.sealed, self.header = sealed, read_header(sealed)
        self.entries = {entry.name: entry for entry in self.header.entries}  # By offset.

    def entry(self, name: str) -> Entry:
        if name not in self.entries:
            raise KeyError(f"the file has no tensor named {name!r}")
        return self.entries[name]

    def choose(self, names: str | Iterable[str] | None) -> list[Entry]:
        if names is None:
            return self.header.entries
        return sorted(map(self.entry, sorted({names} if isinstance(names, str) else set(names))))

    def fetch(
        self, selections: Sequence[Selection], place: Place, tally: Tally = SILENT
    ) -> list[Any]:
        """Returns new tensors, yet to be `moved`. No two selections may interleave."""
        tensors = [place.empty(selection) for selection in selections]
        if place.is_meta:
            return tensors
        spans: list[Span] = []
        fine, direct = [], 0
        for selection, tensor in zip(selections, tensors, strict=True):
            if not selection.size:
                continue
            if (pattern := selection.pattern()).is_fine_grained():
                fine.append((selection, tensor))
            else:
                spans += pattern.spans(place.address(tensor))
                direct += selection.size
        place.synchronize()
        fill(self.sealed, spans, place.gpu, tally.part(direct))
        try:
            for selection, tensor in fine:
                _gather(self.sealed, selection, place, tensor, tally)
        except BaseException:
            place.wipe(tensors)
            raise
        return tensors
