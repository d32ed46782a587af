"""A sealed folder that is being written."""

import ctypes
import os
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any, Self

from . import _sealers
from ._library import Key, StrPath, Text, call, interruptible, lib, secret
from ._plan import Plan
from ._progress import Progress, Report, reporting
from ._sources import is_url, name_of
from ._targets import Sealing
from ._writer import SealedWriter

SIZE_UNKNOWN = (1 << 64) - 1
USUAL_PARTS = 14  # Of a large file, in libclaes.

_SIGNATURES: dict[str, list[Any]] = {
    "folder_writer_open": [c_int, c_void_p, c_void_p, c_char_p, c_void_p, c_void_p],
    "folder_writer_close": [None, c_void_p],
    "folder_new_file": [c_int, c_void_p, c_uint64, c_void_p, c_void_p],
    "folder_start_part": [c_int, c_void_p, c_void_p, c_size_t, c_void_p, c_void_p],
    "folder_name": [c_int, c_void_p, c_char_p, c_uint, c_void_p, c_void_p],
    "folder_read_back": [c_int, c_void_p, c_void_p, c_char_p, c_void_p, c_void_p],
    "folder_drop": [c_int, c_void_p, c_void_p, c_void_p],
    "folder_commit": [c_int, c_void_p, c_void_p],
    "watched_add_tree": [c_int, c_void_p, c_char_p, c_void_p, c_void_p],
}
for _name, (_result, *_arguments) in _SIGNATURES.items():
    _function = getattr(lib, f"claes_{_name}")
    _function.restype, _function.argtypes = _result, _arguments


class NewFile(ctypes.Structure):
    """A file of a `FolderWriter`. It is dropped unless it gets a name."""

    _fields_ = [("number", c_size_t), ("parts", c_size_t), ("part_bytes", c_uint64)]


class _Watch(ctypes.Structure):
    _fields_ = [("interrupt", c_void_p), ("total", c_uint64)]


class _Stopped(Exception):
    pass


def encoded(path: StrPath) -> bytes:
    if b"\0" in (name := os.fsencode(path)):
        raise ValueError("embedded null byte")
    return name


class _PartOutput:
    """What a `Sealing` starts in. The writer is not freed from then until this is left."""

    def __init__(self, writer: "FolderWriter", file: NewFile, part: int) -> None:
        self._writer, self._file, self._part, self._use = writer, file, part, ExitStack()

    def start(self, sealer: c_void_p, given: object, sealing: object) -> None:
        with ExitStack() as use:
            handle = use.enter_context(self._writer.using())
            call(lib.claes_folder_start_part, handle, byref(self._file), self._part, sealing)
            self._use = use.pop_all()

    def commit(self) -> None:
        """That is for the folder to do."""

    def explain(self, error: BaseException | None) -> None:
        """libclaes has named the folder."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._use.close()


class FolderStream(SealedWriter):
    """Its `file` is whole once it is closed as a `SealedWriter` is kept."""

    def __init__(self, writer: "FolderWriter", file: NewFile) -> None:
        super().__init__(writer.path, None, _PartOutput(writer, file, 0))
        self.file = file

    def drop(self) -> None:
        with self._lock:
            self._end(keep=False)


class FolderWriter:
    """`path` is new, empty, or a sealed folder that the secret opens. Only `commit` changes it.

    Any threads of the process that made it may use it at once.
    """

    _closed = True

    def __init__(
        self,
        path: StrPath,
        key: Key | None = None,
        password: Text | None = None,
        context: Text = b"",
    ) -> None:
        self._prepare(path)
        with secret(key, password, context) as given:
            arguments = self._sealer.handle, given, encoded(path), byref(self._handle)
            call(lib.claes_folder_writer_open, *arguments)

    def _prepare(self, path: StrPath) -> None:
        if is_url(path):
            raise ValueError(f"{name_of(path)} is a URL, and a sealed folder is written to a path")
        self.path, self._handle, self._sealer = os.fspath(path), c_void_p(), _sealers.get()
        # The module's names may be gone by the time of __del__.
        self._free, self._getpid, self._owner = (
            lib.claes_folder_writer_close,
            os.getpid,
            os.getpid(),
        )
        self._streams: weakref.WeakSet[FolderStream] = weakref.WeakSet()
        self._lock, self._users, self._closed = threading.RLock(), 0, False

    @contextmanager
    def using(self) -> Iterator[c_void_p]:
        """Gives the `claes_folder_writer`, which a `close` meanwhile leaves for the block's end."""
        if os.getpid() != self._owner:  # Two writers would give their parts the same names.
            raise ValueError(f"{self.path} can be written only by the process that opened it")
        with self._lock:
            if self._closed:
                raise ValueError("I/O operation on closed folder")
            self._users += 1
        try:
            yield self._handle
        finally:
            self._leave(1)

    def _leave(self, users: int) -> None:
        if self._getpid() == self._owner:
            with self._lock:
                self._users -= users
                if self._closed and not self._users:
                    handle, self._handle = self._handle, type(self._handle)()
                    self._free(handle)

    def _new_file(self, size: int) -> NewFile:
        file = NewFile()
        with self.using() as handle:
            call(lib.claes_folder_new_file, handle, size, byref(file))
        return file

    def _seal_parts(self, plan: Plan, file: NewFile, lanes: int, report: Report | None) -> None:
        done, stop = [0] * file.parts, threading.Event()

        def seal(part: int) -> None:
            def note(count: int) -> None:
                done[part] = count
                if stop.is_set():
                    raise _Stopped

            start = part * file.part_bytes
            end = min(plan.size, start + file.part_bytes)
            with _PartOutput(self, file, part) as output, closing(Sealing(output, None)) as sealing:
                plan.seal(sealing, start, end, note, threads=int(file.parts > 1))
                sealing.finish()
            done[part] = end - start

        # Not a pool of concurrent.futures, which refuses work once the main thread has ended.
        errors: list[BaseException] = []

        def lane(ended: threading.Event) -> None:
            try:
                while not stop.is_set() and (part := next(turns, None)) is not None:
                    seal(part)
            except BaseException as error:
                errors.append(error)
                stop.set()
            ended.set()

        turns, running = iter(range(file.parts)), list[threading.Event]()
        try:
            for _ in range(min(lanes, file.parts)):
                ended = threading.Event()
                threading.Thread(target=lane, args=[ended], name="claes seal").start()
                running.append(ended)
            for ended in running:
                while not ended.wait(0.1):
                    if report:
                        report(sum(done), plan.size)
        finally:
            stop.set()
            for ended in running:
                ended.wait()
        if errors:
            del errors[1:]
            raise errors.pop()

    def save(
        self,
        tensors: Mapping[str, Any],
        metadata: Mapping[str, str] | None = None,
        progress: Progress = None,
    ) -> NewFile:
        """Seals a safetensors file, as `save_file` does, but its parts side by side."""
        lanes = min(USUAL_PARTS, len(os.sched_getaffinity(0)))
        plan = Plan(tensors, metadata, side_by_side=lanes)
        file = self._new_file(plan.size)
        with reporting(progress, self.path) as report:
            self._seal_parts(plan, file, lanes, report)
            if report:
                report(plan.size, plan.size)
        return file

    def stream(self) -> FolderStream:
        """Begins a file of any size, which is the stream's `file`."""
        stream = FolderStream(self, self._new_file(SIZE_UNKNOWN))
        with self._lock:
            self._streams.add(stream)
        return stream

    def name(self, name: str, file: NewFile | None, flags: int = 0) -> None:
        """Names a file, or with None a folder. The folders above it need not be named."""
        with self.using() as handle:
            named = None if file is None else byref(file)
            call(lib.claes_folder_name, handle, encoded(name), flags, named)

    def drop(self, file: NewFile) -> None:
        """Frees the room of a whole file that has no name."""
        with self.using() as handle:
            call(lib.claes_folder_drop, handle, byref(file))

    def add_tree(self, path: StrPath, progress: Progress = None) -> None:
        """Adds all that lies under `path`, and follows links to files."""
        watch = _Watch()
        with self.using() as handle, reporting(progress, name_of(path)) as report:
            tell = (lambda done: report(done, watch.total)) if report else None
            with interruptible(tell) as interrupt:
                watch.interrupt = ctypes.addressof(interrupt)
                call(lib.claes_watched_add_tree, handle, encoded(path), byref(watch))
            if report:
                report(watch.total, watch.total)

    def commit(self) -> None:
        with self.using() as handle:
            call(lib.claes_folder_commit, handle)

    def close(self) -> None:
        """Without a commit, what it has written is gone. A forked child leaves that alone."""
        if self._closed or self._getpid() != self._owner:
            return
        with self._lock:
            self._closed, streams = True, list(self._streams)
        for stream in streams:
            stream.drop()
        self._leave(0)

    __del__ = close
