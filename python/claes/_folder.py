"""Sealed folders, as seal/folder.h has them. Any threads may use one at once."""

import ctypes
import os
import weakref
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any, NamedTuple

from . import _sealers
from ._errors import naming
from ._folder_store import PART_HEADER_BYTES, FolderStore, Part
from ._folder_writer import FolderWriter, NewFile, encoded
from ._input import Input
from ._library import Key, StrPath, Text, call, lib, secret
from ._prefetch import Extent
from ._sealed import CHUNK_BYTES, TAG_BYTES, Handle, Sealed
from ._sources import StorageOptions, is_path, is_url, name_of

__all__ = ["EXECUTABLE", "FOLDER", "PRIVATE", "Entry", "Folder", "FolderWriter", "NewFile"]

FOLDER, EXECUTABLE, PRIVATE = 1, 2, 4


class Entry(NamedTuple):
    flags: int
    size: int


class _EntryRecord(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("flags", c_uint), ("bytes", c_uint64)]


_SIGNATURES: dict[str, list[Any]] = {
    "open": [c_int, c_void_p, c_void_p, c_char_p, c_void_p, c_void_p],
    "open_store": [c_int, *[c_void_p] * 5],
    "close": [None, c_void_p],
    "count": [c_size_t, c_void_p],
    "entry": [_EntryRecord, c_void_p, c_size_t],
    "open_file": [c_int, c_void_p, c_char_p, c_void_p, c_void_p],
}
for _name, (_result, *_arguments) in _SIGNATURES.items():
    _function = getattr(lib, f"claes_folder_{_name}")
    _function.restype, _function.argtypes = _result, _arguments


def _close(close: Callable[[c_void_p], None], pointer: c_void_p, *kept: object) -> None:
    close(pointer)


class _Handle(Handle):
    """An object of libclaes that is yet to be opened, and what must outlive it."""

    def __init__(self, close: Callable[[c_void_p], None], *kept: object) -> None:
        self._as_parameter_ = c_void_p()
        finalizer = weakref.finalize(self, _close, close, self._as_parameter_, *kept)
        finalizer.atexit = False  # type: ignore[misc, unused-ignore]


class _File(Sealed):
    def __init__(self, name: str, handle: Handle, source: Input | None, part_bytes: int) -> None:
        self.name, self._handle, self._input, self._part_bytes = name, handle, source, part_bytes
        self.size = lib.claes_sealed_size(handle)

    def _extent(self, source: Input, offset: int, size: int) -> Extent:
        step = CHUNK_BYTES + TAG_BYTES
        chunks = (self._part_bytes - PART_HEADER_BYTES) // step
        if self._part_bytes == source.size:
            chunks += 2  # There is no second part, even for the end of the last chunk.

        def place(chunk: int) -> int:
            part, within = divmod(chunk, chunks)
            return min(source.size, part * self._part_bytes + PART_HEADER_BYTES + within * step)

        return place(offset // CHUNK_BYTES), place(-(-(offset + size) // CHUNK_BYTES))


def read_back(writer: FolderWriter, file: NewFile, name: str) -> Sealed:
    """Opens a whole file before the commit. Errors call it `name`."""
    handle = _Handle(lib.claes_sealed_close, writer._sealer)
    with writer.using() as folder:
        arguments = folder, byref(file), encoded(name), byref(handle._as_parameter_)
        call(lib.claes_folder_read_back, *arguments)
    return _File(os.path.join(writer.path, name), handle, None, 0)


class Folder:
    """Opening authenticates the manifest. `entries` is in order, a folder before what it holds."""

    def __init__(
        self,
        source: StrPath,
        key: Key | None = None,
        password: Text | None = None,
        context: Text = b"",
        storage_options: StorageOptions = None,
    ) -> None:
        if not is_url(source) and not is_path(source):
            raise TypeError(f"a sealed folder is a path or a URL, not {type(source).__name__}")
        self.name = name_of(source)
        if storage_options and not is_url(source):
            raise ValueError(f"storage_options are for a URL, which {self.name} is not")
        self._store = store = FolderStore(source, storage_options) if is_url(source) else None
        self._sealer = sealer = _sealers.get()
        handle = _Handle(lib.claes_folder_close, sealer, store)
        made = byref(handle._as_parameter_)
        with secret(key, password, context) as given, naming(source):
            if store:
                arguments = sealer.handle, given, byref(store.record), made
                store.opening(lambda: call(lib.claes_folder_open_store, *arguments))
            else:
                call(lib.claes_folder_open, sealer.handle, given, encoded(source), made)
        self._handle: Handle | None = handle
        records = (lib.claes_folder_entry(handle, n) for n in range(lib.claes_folder_count(handle)))
        self.entries = {os.fsdecode(each.name): Entry(each.flags, each.bytes) for each in records}

    def open(self, name: str) -> Sealed:
        """The file may outlive the folder. Errors, its own too, name it but not the folder."""
        if (folder := self._handle) is None:
            raise ValueError("I/O operation on closed folder")
        parts: list[Part] = []
        handle = _Handle(lib.claes_sealed_close, self._sealer, self._store, parts)
        arguments = folder, encoded(name), byref(handle._as_parameter_)
        shown = os.path.join(self.name, name)
        if self._store is None:
            call(lib.claes_folder_open_file, *arguments)
            return _File(shown, handle, None, 0)
        size = self.entries[name].size if name in self.entries else 0
        parts += self._store.opening(lambda: call(lib.claes_folder_open_file, *arguments), size)
        return _File(shown, handle, self._store.join(parts), parts[0].source.size)

    def close(self) -> None:
        self._handle = None
