"""File objects and fsspec's URLs as stores."""

import errno
import io
import os
import re
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from ._sources import Source, StorageOptions, Store, is_url, name_of, replaced, without_secrets

T = TypeVar("T")

# What file systems call the facts that change with a file's contents, in lower case.
VERSION_FACTS = (
    *("etag", "versionid", "generation", "sha", "ino"),
    *("mtime", "lastmodified", "last-modified", "last_modified", "modify", "created"),
)


class _Turns:
    """The lock on a file object's position, which all of its stores share."""

    def __init__(self) -> None:
        self.lock = threading.Lock()


_turns: weakref.WeakValueDictionary[int, _Turns] = weakref.WeakValueDictionary()
_turns_lock = threading.Lock()


def _start_child() -> None:
    global _turns_lock
    _turns_lock = threading.Lock()
    for turns in _turns.values():
        turns.lock = threading.Lock()


os.register_at_fork(after_in_child=_start_child)


class FileStore:
    """The whole of a file object, which stays open."""

    connections = 1

    def __init__(self, file: Any, name: str) -> None:
        if not all(hasattr(file, method) for method in ("read", "seek", "tell")):
            kind = type(file).__name__
            raise TypeError(f"a source is a path, a URL or a seekable binary file, not {kind}")
        if isinstance(file, io.TextIOBase):
            raise TypeError(f"{name} is open as text; open it with 'rb'")
        if hasattr(file, "seekable") and not file.seekable():
            raise OSError(errno.ESPIPE, "cannot seek in the input", name)
        self._file, self._name = file, name
        self._is_plain = type(file.raw if type(file) is io.BufferedReader else file) is io.FileIO
        # A subclass of RawIOBase that defines only `read` inherits one that raises.
        inherited = io.RawIOBase.readinto
        self._has_readinto = getattr(type(file), "readinto", inherited) is not inherited
        with _turns_lock:
            self._turns = _turns.setdefault(id(file), _Turns())
        with self._turns.lock:
            file.seek(0, os.SEEK_END)
            self.size: int = file.tell()

    def _read_some(self, offset: int, out: memoryview) -> int | None:
        if self._is_plain:  # Forked processes share its position.
            return os.preadv(self._file.fileno(), [out], offset)
        if self._has_readinto:
            got: int | None = self._file.readinto(out)
            return got
        if (data := self._file.read(len(out))) is None:
            return None
        out[: len(data)] = data
        return len(data)

    def read(self, offset: int, out: memoryview) -> None:
        with self._turns.lock:
            if not self._is_plain:
                self._file.seek(offset)
            while out:
                if (got := self._read_some(offset, out)) is None:
                    raise BlockingIOError(errno.EAGAIN, "the file does not block", self._name)
                if got == 0:
                    raise replaced(self._name)
                offset, out = offset + got, out[got:]

    def version(self) -> tuple[object, ...]:
        with self._turns.lock:
            self._file.seek(0, os.SEEK_END)
            size = self._file.tell()
        # Not just any `fileno`: a spooled file's would write its text to the disk.
        raw = getattr(self._file, "raw", self._file)
        return size, isinstance(raw, io.FileIO) and os.fstat(raw.fileno()).st_mtime_ns

    def close(self) -> None:
        pass


class FsspecStore:
    def __init__(self, url: str, options: StorageOptions) -> None:
        self._url, self._options, self._name = url, dict(options or {}), name_of(url)
        self._file: Any = None
        self._lock = threading.Lock()
        self.size = self._discreetly(self._connect)
        self.connections: int = 1 if self._file else 16

    def _discreetly(self, work: Callable[[], T]) -> T:
        """File systems quote the URL in their exceptions, so one with secrets gets another."""
        try:
            return work()
        except Exception as error:
            if self._name == self._url:
                raise
            text = without_secrets(str(error))
            for password in re.findall(r"://[^/:]*:(.+)@", self._url):
                text = text.replace(password, "...")
            number = getattr(error, "errno", None) or errno.EIO
            if isinstance(error, FileNotFoundError | PermissionError):
                number = errno.EACCES if isinstance(error, PermissionError) else errno.ENOENT
            discreet = OSError(number, f"{type(error).__name__}: {text}", self._name)
        raise discreet

    def _connect(self) -> int:
        try:
            import fsspec
        except ModuleNotFoundError as error:
            error.add_note(f"Install fsspec to read {self._name}.")
            raise
        self._system, self._path = fsspec.core.url_to_fs(self._url, **self._options)
        size: int | None = self._facts()["size"]
        if not self._system.async_impl:  # Such as FTP or an archive, which are for one thread.
            self._file = self._system.open(self._path, "rb")
            self._store = FileStore(self._file, self._name)
            size = self._store.size
        if size is None:
            raise OSError(errno.ESPIPE, "the server does not tell the file's size", self._name)
        self._process = os.getpid()
        return size

    def _facts(self) -> dict[str, Any]:
        self._system.invalidate_cache(self._path)
        facts = self._system.info(self._path)
        if facts["type"] == "directory":
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), self._name)
        return {name.lower(): value for name, value in facts.items()}

    def version(self) -> tuple[object, ...]:
        facts = self._discreetly(self._facts)
        size = self._store.version()[0] if self._file else facts["size"]
        return size, *map(facts.get, VERSION_FACTS)

    def _fetch(self, offset: int, size: int) -> bytes:
        data: bytes
        if self._path.startswith(("http://", "https://")):
            # Unlike `cat_file`, this notices a server that ignores the range.
            with self._system.open(self._path, size=self.size, cache_type="none") as file:
                file.seek(offset)
                data = file.read(size)
        else:
            data = self._system.cat_file(self._path, start=offset, end=offset + size)
        if len(data) > size:
            raise OSError(errno.ESPIPE, "the server does not serve ranges", self._name)
        return data

    def _read(self, offset: int, out: memoryview) -> None:
        with self._lock:
            if self._process != os.getpid():  # Its connections and event loop are the parent's.
                self._inherited = self._system, self._file
                self._connect()
        if self._file:
            return self._store.read(offset, out)
        while out:
            try:
                data = self._fetch(offset, len(out))
            except Exception:
                if not self._has_another_size():
                    raise
                data = b""
            if not data:
                raise replaced(self._name)
            out[: len(data)] = data
            offset, out = offset + len(data), out[len(data) :]

    def _has_another_size(self) -> bool:
        try:
            return bool(self._facts()["size"] != self.size)
        except Exception:
            return False

    def read(self, offset: int, out: memoryview) -> None:
        self._discreetly(lambda: self._read(offset, out))

    def close(self) -> None:
        if self._file and self._process == os.getpid():
            self._file.close()


def open_store(source: Source, options: StorageOptions) -> Store:
    """Takes a URL or a file object."""
    if not is_url(source):
        return FileStore(source, name_of(source))
    if re.match(r"(?i)https?://", source) and set(options or ()) <= {"headers"}:
        from ._http import HttpStore  # Its imports take a while.

        return HttpStore(source, (options or {}).get("headers") or {})
    return FsspecStore(source, options)
