"""A sealed file's plaintext as a file object."""

import io
import os
import weakref
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, NoReturn, Self, overload

from ._errors import naming
from ._library import Key, Text
from ._sealed import CHUNK_BYTES, Sealed
from ._sources import Source, StorageOptions
from ._targets import Target
from ._writer import SealedWriter, open_writer

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

    # As typeshed declares BufferedReader.
    class _File(io.BufferedIOBase, BinaryIO):
        def __enter__(self) -> Self: ...
else:
    _File = io.BufferedIOBase


class _Raw(io.RawIOBase):
    def __init__(self, sealed: Sealed, source: object, position: int) -> None:
        self._sealed, self._source, self._position = sealed, source, position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        """Stops at a chunk's end if it can, so that filling a buffer meets no later damage."""
        size = len(memoryview(buffer))
        spare = (self._position + size) % CHUNK_BYTES
        size = min(size - spare if spare < size else size, self._sealed.size - self._position)
        with memoryview(buffer)[: max(0, size)] as out, naming(self._source):
            self._sealed.read_into(self._position, out)
            self._position += len(out)
            return len(out)

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._sealed.size}
        if whence not in origins:
            raise ValueError(f"whence is 0, 1 or 2, not {whence}")
        if origins[whence] + offset < 0:
            raise ValueError("cannot seek to before the start of the file")
        self._position = origins[whence] + offset
        return self._position


# It wraps a BufferedReader and is not one, because NumPy before 1.25 reads those by descriptor.
class SealedFile(_File):
    """What `open` returns. `size` is the plaintext's, in bytes."""

    mode = "rb"
    name = ""

    def __init__(self, sealed: Sealed, source: Source) -> None:
        self._sealed, self._source, self.size, self.name = sealed, source, sealed.size, sealed.name
        self._start_at(0)
        _files.add(self)

    def _start_at(self, position: int) -> None:
        self._reader = io.BufferedReader(_Raw(self._sealed, self._source, position), CHUNK_BYTES)

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError(
            f"{self.name} is open, and pickling it would copy its key. Open it in the process that "
            "reads it: for a DataLoader, keep the path in the dataset, and call claes.open at the "
            "first __getitem__ or in worker_init_fn"
        )

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def read(self, size: int | None = -1, /) -> bytes:
        left = max(0, self.size - self._reader.tell())
        return self._reader.read(left if size is None or size < 0 else min(size, left))

    def read1(self, size: int = -1, /) -> bytes:
        if 0 < size < CHUNK_BYTES:
            self._reader.peek()  # Or the rest of the chunk would be decrypted and not kept.
        return self._reader.read1(size)

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        return self._reader.readinto(buffer)

    def readline(self, size: int | None = -1, /) -> bytes:
        return self._reader.readline(size)

    def peek(self, size: int = 0, /) -> bytes:
        return self._reader.peek(size)

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return self._reader.seek(offset, whence)

    def tell(self) -> int:
        return self._reader.tell()

    def close(self) -> None:
        super().close()
        self._reader.close()
        self._sealed.close()


_files: weakref.WeakSet[SealedFile] = weakref.WeakSet()


def _start_child() -> None:
    """A reader's lock may be held by a thread that the child lacks. `tell` does not need it."""
    for file in _files:
        if not file.closed:
            file._start_at(max(0, file.tell()))


os.register_at_fork(after_in_child=_start_child)


@overload
def open(
    path: Source,
    key: Key | None = None,
    mode: Literal["rb"] = "rb",
    *,
    password: Text | None = None,
    context: Text = b"",
    storage_options: StorageOptions = None,
) -> SealedFile: ...


@overload
def open(
    path: Target,
    key: Key | None,
    mode: Literal["wb"],
    *,
    password: Text | None = None,
    context: Text = b"",
) -> SealedWriter: ...


@overload
def open(
    path: Target, *, mode: Literal["wb"], password: Text, context: Text = b""
) -> SealedWriter: ...


def open(
    path: Any,
    key: Key | None = None,
    mode: str = "rb",
    *,
    password: Text | None = None,
    context: Text = b"",
    storage_options: StorageOptions = None,
) -> SealedFile | SealedWriter:
    """Opens a sealed file as a binary file.

    With "rb" it can seek, each read authenticates what it returns, and `path` may be a URL or a
    seekable binary file. With "wb", `path` may be a writable binary file.
    """
    if mode == "rb":
        with naming(path):
            return SealedFile(Sealed(path, key, password, context, storage_options), path)
    if mode != "wb":
        raise ValueError(f"mode is 'rb' or 'wb', not {mode!r}")
    if storage_options:
        raise ValueError("storage_options are for reading; to write, pass a file from fsspec")
    return open_writer(path, key, password, context)
