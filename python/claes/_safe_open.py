"""A sealed safetensors file, from which tensors and slices are taken as they are needed."""

from __future__ import annotations

from contextlib import ExitStack, closing
from typing import Any, Self

from ._ahead import ReadAhead
from ._errors import naming
from ._indexing import select
from ._library import Key, Text
from ._place import Device, Place, find_place
from ._progress import Progress, reporting
from ._safetensors import Entry
from ._sealed import Sealed
from ._selection import Selection
from ._sources import Source, StorageOptions
from ._tensor_file import Tally, TensorFile


class TensorSlice:
    """A tensor that has not been read. Indexing it reads the part that is named."""

    def __init__(self, reader: TensorReader, entry: Entry) -> None:
        self._reader, self._entry = reader, entry

    def get_shape(self) -> list[int]:
        return list(self._entry.shape)

    def get_dtype(self) -> str:
        """Returns the format's name for it, such as "BF16"."""
        return self._entry.dtype

    def __getitem__(self, index: Any) -> Any:
        return self._reader._take(self._entry.name, index)


class TensorReader:
    """The methods of `safetensors.safe_open`, on a `Sealed` that it closes even if it fails."""

    def __init__(self, sealed: Sealed, place: Place, progress: Progress = None) -> None:
        with ExitStack() as stack, naming(sealed.name):
            self._file = TensorFile(stack.enter_context(closing(sealed)))
            total = sum(entry.size for entry in self._file.header.entries)
            self._tally = Tally(stack.enter_context(reporting(progress, "Loading")), total)
            self._ahead = stack.enter_context(closing(ReadAhead(self._file)))
            self._place, self._closed, self._stack = place, False, stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Wipes and frees what was read ahead. Tensors that were taken stay good."""
        self._closed = True
        self._stack.close()

    def _open_file(self) -> TensorFile:
        if self._closed:
            raise ValueError("I/O operation on closed file")
        return self._file

    def _take(self, name: str, index: Any, place: Place | None = None) -> Any:
        file, place = self._open_file(), place or self._place
        selection, rest = select(file.entry(name), index, place)
        with naming(file.sealed.name):
            tensor = self._ahead.take(selection, place, self._tally)
        return place.moved(tensor if rest is None else tensor[rest])

    def keys(self) -> list[str]:
        """Returns the tensors' names, sorted."""
        return sorted(self._open_file().entries)

    def offset_keys(self) -> list[str]:
        """Returns the tensors' names in the order of their data."""
        return list(self._open_file().entries)

    def metadata(self) -> dict[str, str] | None:
        file = self._open_file()
        with naming(file.sealed.name):
            return file.header.metadata(file.sealed)

    def get_tensor(self, name: str) -> Any:
        return self._take(name, ...)

    def get_slice(self, name: str) -> TensorSlice:
        return TensorSlice(self, self._open_file().entry(name))

    def get_tensors(self) -> dict[str, Any]:
        """Returns every tensor, as `load_file` does."""
        file = self._open_file()
        with naming(file.sealed.name):
            wanted = list(map(Selection.whole, file.header.entries))
            tensors = file.fetch(wanted, self._place, self._tally)
        return dict(zip(file.entries, map(self._place.moved, tensors), strict=True))


class safe_open(TensorReader):
    """Opens a sealed safetensors file as `safetensors.safe_open` opens a plain one.

    It reads and authenticates only what is taken, and what a run of requests shows will be.
    Several threads may use it at once. `progress` gets the bytes taken and those of all tensors.
    """

    def __init__(
        self,
        path: Source,
        key: Key | None = None,
        framework: str = "pt",
        device: Device | None = "cpu",
        *,
        password: Text | None = None,
        context: Text = b"",
        storage_options: StorageOptions = None,
        progress: Progress = None,
    ) -> None:
        place = find_place(framework, device)
        with naming(path):
            sealed = Sealed(path, key, password, context, storage_options)
        super().__init__(sealed, place, progress)
