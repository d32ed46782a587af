"""The reader that libraries get from `safetensors.safe_open`, for a file of a sealed folder."""

from __future__ import annotations

import sys
from typing import Any

from ._ahead import _natural
from ._indexing import select
from ._place import Place, find_place
from ._progress import Progress
from ._safe_open import TensorReader, TensorSlice
from ._sealed import Sealed

MOST_EXTRA_BYTES = 2560 << 20
SURVEY_BYTES = 1 << 30  # PyTorch's statistics are slow, so they are read once in so many.


class _Slice(TensorSlice):
    _reader: ModelReader

    def __getitem__(self, index: Any) -> Any:
        # transformers opens files for the CPU, and moves each slice at once. Other callers may
        # hand it to compiled code, and so get what they asked for.
        if sys._getframe(1).f_globals.get("__name__", "").startswith("transformers."):
            return self._reader.later(self._entry.name, index)
        return super().__getitem__(index)


class ModelReader(TensorReader):
    def __init__(self, sealed: Sealed, place: Place, progress: Progress = None) -> None:
        super().__init__(sealed, place, progress)
        self._until_survey = 0

    def get_slice(self, name: str) -> TensorSlice:
        return _Slice(self, self._open_file().entry(name))

    def later(self, name: str, index: Any = ...) -> Any:
        """Returns a tensor for the CPU unread, so that a GPU can decrypt it if it goes to one."""
        place, entry = self._place, self._open_file().entry(name)
        if place.device is None or place.device.type != "cpu":
            return self._take(name, index)
        selection, rest = select(entry, index, place)
        if rest is not None or entry.dtype.startswith(("F4", "F6")):
            return self._take(name, index)
        from ._lazy_tensor import LazyTensor

        self._ahead.one_pass = True
        own, size = place.dtype(entry), selection.size

        def read(device: Any, dtype: Any) -> Any:
            target = place if device == "cpu" else find_place("pt", device)
            self._widen(target if dtype == own else place, size)
            return self._take(name, index, target).to(dtype)

        return LazyTensor(selection.shape, own, read)

    def all_later(self) -> dict[str, Any]:
        return {name: self.later(name) for name in sorted(self.keys(), key=_natural)}

    def _widen(self, place: Place, size: int) -> None:
        """Reads further ahead, in fewer fills, into what PyTorch has reserved for the model.

        That adds nothing to the peak while tensors become weights as they are.
        """
        self._until_survey -= size
        if not place.gpu:
            self._ahead.extra_bytes = 0
        elif self._until_survey < 0:
            self._until_survey = SURVEY_BYTES
            cuda = place.library.cuda
            spare = cuda.memory_reserved(place.device) - cuda.memory_allocated(place.device)
            self._ahead.extra_bytes = max(0, min(MOST_EXTRA_BYTES, spare - SURVEY_BYTES))
