"""Sealed folders laid out in memory, with stand-ins for their weights."""

import contextlib
import os
import shutil
import stat
import threading
import warnings
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from . import _stand_in
from ._errors import Error, naming
from ._fill import Span, fill
from ._folder import EXECUTABLE, FOLDER, PRIVATE, Folder, FolderWriter, NewFile, read_back
from ._memory_folder import SMALL_BYTES, MemoryFolder
from ._model_reader import ModelReader
from ._place import Place, find_place
from ._progress import Progress
from ._reader import SealedFile
from ._sealed import CHUNK_BYTES, Sealed

COPY_BYTES = 16 << 20
CHECKS_PER_SAVE = 64  # On average, of whether earlier files have been deleted.
TORCH_SUFFIXES = ".bin", ".ckpt", ".pt", ".pth"


class View(ABC):
    """Stand-ins are told apart by their contents, so links to them and copies of them work."""

    def __init__(self, name: str, memory: MemoryFolder, progress: Progress) -> None:
        self.name, self.memory, self.progress = name, memory, progress
        self.names: dict[bytes, str] = {}  # By stand-in.
        self.owner, self._process = threading.current_thread(), os.getpid()
        self.threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()  # That hold weights.
        self._readers: list[weakref.ref[ModelReader]] = []
        self._starts: dict[int, threading.Thread] = {}

    @abstractmethod
    def _sealed(self, stand_in: bytes) -> Sealed: ...

    def holds(self, path: str) -> bool:
        return (path + os.sep).startswith(self.memory.path + os.sep)

    def shown(self, path: str) -> str:
        return os.path.join(self.name, os.path.relpath(path, self.memory.path))

    def note_use(self) -> None:
        self.threads.update([self.owner, threading.current_thread()])

    def open(self, stand_in: bytes) -> SealedFile:
        with naming(self.name):
            sealed = self._sealed(stand_in)
        return SealedFile(sealed, sealed.name)

    def reader(self, stand_in: bytes, place: Place) -> ModelReader:
        self.note_use()
        with naming(self.name):
            sealed = self._sealed(stand_in)
        reader = ModelReader(sealed, place, self.progress)
        self._readers.append(weakref.ref(reader, self._readers.remove))
        return reader

    def start_gpu(self, ordinal: int) -> None:
        """Has a GPU that weights are about to go to decrypt one chunk, which starts it."""
        if self.names and ordinal not in self._starts:
            thread = threading.Thread(target=self._start, args=[ordinal], name="claes start")
            with contextlib.suppress(RuntimeError):
                thread.start()
                self._starts[ordinal] = thread

    def _start(self, ordinal: int) -> None:
        # The load itself meets any fault again, and reports it.
        with contextlib.suppress(Exception):
            place = find_place("pt", ordinal)
            with contextlib.closing(self._sealed(next(iter(self.names)))) as sealed:
                scratch = place.allocate([min(sealed.size, CHUNK_BYTES)], place.library.uint8)
                place.synchronize()
                if place.gpu:
                    fill(sealed, [Span(0, len(scratch), place.address(scratch))], place.gpu)
                    place.wipe([scratch])

    def close(self) -> None:
        if os.getpid() == self._process:
            for thread in list(self._starts.values()):
                thread.join()
        for each in list(self._readers):
            if reader := each():
                reader.close()


class ReadView(View):
    def __init__(self, folder: Folder, memory: MemoryFolder, progress: Progress) -> None:
        super().__init__(folder.name, memory, progress)
        self._folder = folder

    def _sealed(self, stand_in: bytes) -> Sealed:
        return self._folder.open(self.names[stand_in])

    def lay_out(self) -> None:
        folders = [self.memory.path]
        for name, entry in self._folder.entries.items():
            path = os.path.join(self.memory.path, name)
            if entry.flags & FOLDER:
                os.makedirs(path, exist_ok=True)
                folders.append(path)
                continue
            if name.endswith(".safetensors") or self._is_large_torch_file(name, entry.size):
                with open(path, "xb") as file:
                    file.write(contents := _stand_in.new())
                self.names[contents] = name
            else:
                if not self.memory.has_room(entry.size):
                    self.memory.link_unnamed(path)
                with self._open_entry(name) as source, open(path, "wb") as file:
                    shutil.copyfileobj(source, file, COPY_BYTES)
            mode = 0o444 | (0o111 if entry.flags & EXECUTABLE else 0)
            os.chmod(path, mode & 0o700 if entry.flags & PRIVATE else mode)
        for path in folders:  # What was written here would be lost.
            os.chmod(path, 0o555)

    def _is_large_torch_file(self, name: str, size: int) -> bool:
        if size <= SMALL_BYTES or not name.endswith(TORCH_SUFFIXES):
            return False
        with self._open_entry(name) as file:
            start = file.read(1024)
        first_member = start[30 : 30 + int.from_bytes(start[26:28], "little")]
        return start.startswith(b"PK\3\4") and first_member.endswith(b"/data.pkl")

    def _open_entry(self, name: str) -> SealedFile:
        with naming(self.name):
            sealed = self._folder.open(name)
        return SealedFile(sealed, sealed.name)


class _Saved(NamedTuple):
    file: NewFile
    link: str  # Another name of its stand-in.


_writing: weakref.WeakSet[View] = weakref.WeakSet()


class WriteView(View):
    """Weights are sealed as they are saved, and named by where their stand-ins lie at the end."""

    def __init__(self, writer: FolderWriter, memory: MemoryFolder, progress: Progress) -> None:
        super().__init__(writer.path, memory, progress)
        self._writer, self.is_cramped = writer, memory.is_cramped()
        self._files: dict[bytes, _Saved] = {}  # By stand-in.
        self._busy, self._saving, self._saves = threading.Lock(), threading.Lock(), 0
        _writing.add(self)

    def _sealed(self, stand_in: bytes) -> Sealed:
        return read_back(self._writer, self._files[stand_in].file, self.names[stand_in])

    def _keep(self, path: str, seal: Callable[[], NewFile]) -> None:
        """A failure leaves what was at the path."""
        os.stat(os.path.dirname(path) + os.sep)  # So that a bad path fails before the work.
        with self._writer.using(), self._saving:
            self._saves += 1
            if self._saves % (1 + len(self._files) // CHECKS_PER_SAVE) == 0:
                self._drop_deleted()
        file, contents = seal(), _stand_in.new()
        with self._saving:
            self._files[contents] = _Saved(file, self.memory.put(path, contents))
            self.names[contents] = os.path.relpath(path, self.memory.path)

    def _drop_deleted(self) -> None:
        """A trainer that keeps only its last checkpoints must not fill the disk."""
        deleted: set[bytes | None] = {
            contents
            for contents, (_, link) in self._files.items()
            if os.stat(link).st_nlink == 1 or _stand_in.read(link) != contents
        }
        for view in list(_writing) if deleted else ():  # Copies keep them.
            for path in view.memory.files():
                try:
                    deleted.discard(_stand_in.read(path))
                except OSError:  # It may be a copy that is being moved.
                    return
        for contents in filter(None, deleted):
            del self.names[contents]
            file, link = self._files.pop(contents)
            self._writer.drop(file)
            os.unlink(link)

    def save(self, path: str, tensors: Mapping[str, Any], metadata: Any) -> None:
        self._keep(path, lambda: self._writer.save(tensors, metadata, self.progress))

    def stream(self, path: str, write: Callable[[Any], object]) -> None:
        self._keep(path, lambda: self._streamed(write))

    def _streamed(self, write: Callable[[Any], object]) -> NewFile:
        with self._writer.stream() as stream:
            write(stream)
        return stream.file

    def make_room(self, path: str, mode: str) -> None:
        """Comes before Python opens a file to write, which may be too large for the tmpfs."""
        # Files that are opened here come here too.
        if self._busy.acquire(blocking=False):
            try:
                self.memory.spill()
                if "x" not in mode and not self.memory.has_many_links():
                    with contextlib.suppress(OSError):  # It exists, or `open` will say what fails.
                        if not os.path.lexists(path):
                            self.memory.link_unnamed(path)
            finally:
                self._busy.release()

    def _copy(self, path: str, contents: bytes, views: list[View]) -> NewFile:
        for view in views:
            if contents in view.names:
                with view.open(contents) as source:
                    return self._streamed(lambda to: shutil.copyfileobj(source, to, COPY_BYTES))
        raise Error(
            f"{self.shown(path)} stands in for weights that are not there: it was changed, "
            "or copied from a folder that is no longer open. Nothing is kept"
        )

    def commit(self, others: list[View]) -> None:
        """Stand-ins that were copied, from `others` too, take their weights along."""
        if not os.listdir(self.memory.path):
            text = f"nothing was written, so {self.name} is left as it was"
            warnings.warn(text, RuntimeWarning, 4)
            return
        for parent, _, _ in os.walk(self.memory.path):  # Copies of folders come read-only.
            os.chmod(parent, stat.S_IMODE(os.stat(parent).st_mode) | 0o700)
        left_out = [self.shown(path) for path in self.memory.remove_specials()]
        found = {path: each for path in self.memory.files() if (each := _stand_in.read(path))}
        unnamed = dict(self._files)
        for path, contents in sorted(found.items()):
            saved = unnamed.pop(contents, None)
            file = saved.file if saved else self._copy(path, contents, [self, *others])
            self._writer.name(os.path.relpath(path, self.memory.path), file)
            os.unlink(path)
        self._writer.add_tree(self.memory.path)
        self._writer.commit()
        if left_out:
            text = f"sealed folders hold only files and folders, so this one lacks {left_out}"
            warnings.warn(text, RuntimeWarning, 4)
