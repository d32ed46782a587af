"""A safetensors file that is yet to be written, any range of which can be sealed."""

import bisect
import ctypes
import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple

from . import _cuda
from ._put import CHUNK_BYTES, Piece, put
from ._safetensors import MOST_HEADER_BYTES
from ._tensors import Array, describe

# With its margin, PyTorch's allocator rounds this up to 24 MiB.
SCRATCH_BYTES = 23 << 20
# The host seals so much in about the time that one more put on a GPU costs.
LEAST_HOST_BYTES = 4 << 20

# safetensors' own order. The widest come first, so that each tensor is aligned.
_ORDER = (
    *("U64", "I64", "F64", "C64", "F32", "U32", "I32", "BF16", "F16", "U16", "I16"),
    *("F8_E5M2FNUZ", "F8_E4M3FNUZ", "F8_E8M0", "F8_E4M3", "F8_E5M2", "I8", "U8", "F4", "BOOL"),
)


def _header(arrays: list[Array], metadata: Mapping[str, str] | None) -> bytes:
    fields: dict[str, object] = {}
    if metadata is not None:
        if not isinstance(metadata, Mapping) or not all(
            isinstance(text, str) for pair in metadata.items() for text in pair
        ):
            raise TypeError("metadata is a dict whose keys and values are str")
        fields["__metadata__"] = dict(sorted(metadata.items()))
    end = 0
    for array in arrays:
        offsets = end, (end := end + array.size)
        fields[array.name] = {"dtype": array.dtype, "shape": array.shape, "data_offsets": offsets}
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > MOST_HEADER_BYTES:
        raise ValueError(f"the header has {len(text)} bytes, of {MOST_HEADER_BYTES} at most")
    return len(text).to_bytes(8, "little") + text


class _Run(NamedTuple):
    """What one put takes."""

    start: int
    end: int
    gpu: _cuda.Gpu | None


class _Scratch:
    """Room on each device for the parts of one run that have to be gathered."""

    def __init__(self, size: int) -> None:
        self._size = size + 16  # A run may begin and end within an element.
        self._rooms: dict[object, tuple[Array, Any, int]] = {}
        self._used: dict[object, int] = {}

    def gather(self, array: Array, start: int, end: int) -> int:
        """Returns where these of its bytes will be. The file's order keeps elements aligned."""
        if array.place not in self._rooms:
            self._rooms[array.place] = array, *array.new_scratch(self._size)
        _, room, address = self._rooms[array.place]
        first, skipped = divmod(start, array.item_bytes)
        last, used = -(-end // array.item_bytes), self._used.get(array.place, 0)
        array.gather(first, last, room[used:])
        self._used[array.place] = used + (last - first) * array.item_bytes
        return address + used + skipped

    def settle(self) -> None:
        """Waits for what was gathered, which the next run will overwrite."""
        for place in self._used:
            self._rooms[place][0].settle()
        self._used.clear()

    def close(self) -> None:
        while self._rooms:
            _, (_, room, _) = self._rooms.popitem()
            room[:] = 0


class Plan:
    """Making one checks the tensors, and waits for the work on the calling thread's streams.

    The tensors must not change until the last `seal` returns. So many calls as are to run
    `side_by_side` share the scratch.
    """

    def __init__(
        self, tensors: Mapping[str, Any], metadata: Mapping[str, str] | None, side_by_side: int = 1
    ) -> None:
        if not isinstance(tensors, Mapping):
            raise TypeError(f"tensors come in a dict by name, not {type(tensors).__name__}")
        arrays = [describe(name, values) for name, values in tensors.items()]
        arrays.sort(key=lambda array: (_ORDER.index(array.dtype), array.name))
        header = _header(arrays, metadata)
        self._header = ctypes.create_string_buffer(header, len(header))
        self._arrays = [array for array in arrays if array.size]
        sizes = (array.size for array in self._arrays)
        self._offsets = list(itertools.accumulate(sizes, initial=len(header)))
        self._scratch_bytes = max(CHUNK_BYTES, SCRATCH_BYTES // side_by_side)
        self.size = self._offsets[-1]
        for array in {array.place: array for array in self._arrays}.values():
            array.settle()

    def _within(self, start: int, end: int) -> Iterator[tuple[Array, int, int, int]]:
        """Each array that the range meets, its offset, and the range that they share."""
        index = max(0, bisect.bisect_right(self._offsets, start) - 1)
        while index < len(self._arrays) and (offset := self._offsets[index]) < end:
            yield (
                self._arrays[index],
                offset,
                max(start, offset),
                min(end, self._offsets[index + 1]),
            )
            index += 1

    def _runs_by_device(self, start: int, end: int) -> list[_Run]:
        """A chunk that has any text on a GPU goes to a GPU, as does a short way between two."""
        runs = [_Run(start, start, None)]

        def extend(to: int, gpu: _cuda.Gpu | None) -> None:
            last = runs[-1]
            if last.gpu is gpu or last.start == last.end:
                runs[-1] = _Run(last.start, to, gpu)
            elif to > last.end:
                runs.append(_Run(last.end, to, gpu))

        for array, _, low, high in self._within(start, end):
            if array.gpu:
                low -= (low - start) % CHUNK_BYTES
                if low - runs[-1].end >= LEAST_HOST_BYTES:
                    extend(low, None)
                extend(min(end, high + (start - high) % CHUNK_BYTES), array.gpu)
        extend(end, runs[-1].gpu if end - runs[-1].end < LEAST_HOST_BYTES else None)
        return runs

    def _cut_to_scratch(self, run: _Run) -> Iterator[_Run]:
        start, end, gpu = run
        while True:
            cut, room = end, self._scratch_bytes
            for array, _, low, high in self._within(start, end):
                if array.address is None:
                    if high - low > room:
                        cut = start + (low + room - start) // CHUNK_BYTES * CHUNK_BYTES
                        break
                    room -= high - low
            yield _Run(start, cut, gpu)
            if (start := cut) == end:
                return

    def _pieces(self, run: _Run, scratch: _Scratch) -> list[Piece]:
        pieces, header_bytes = [], min(run.end, len(self._header)) - run.start
        if header_bytes > 0:
            pieces.append(Piece(ctypes.addressof(self._header) + run.start, header_bytes))
        for array, offset, low, high in self._within(run.start, run.end):
            if array.address is None:
                address = scratch.gather(array, low - offset, high - offset)
            else:
                address = array.address + low - offset
            pieces.append(Piece(address, high - low))
        scratch.settle()
        return pieces

    def seal(
        self,
        sealing: object,
        start: int,
        end: int,
        progress: Callable[[int], object] | None = None,
        threads: int = 0,
    ) -> None:
        """Makes this range all the text of a new sealing, which the caller then finishes.

        Several threads may call it at once. `progress` and `threads` are as for `put`.
        """
        if not 0 <= start <= end <= self.size:
            raise ValueError(f"the range from {start} to {end} is not within {self.size} bytes")
        parts = self._within(start, end)
        gathered = sum(high - low for array, _, low, high in parts if array.address is None)
        with closing(_Scratch(min(gathered, self._scratch_bytes))) as scratch:
            for whole in self._runs_by_device(start, end):
                for run in self._cut_to_scratch(whole):
                    pieces = self._pieces(run, scratch)
                    put(sealing, pieces, run.end == end, run.gpu, progress, threads)
