"""Sealed folders laid out in memory, with stand-ins for their weights."""

import contextlib
import errno
import os
import shutil
import stat
import threading
import warnings
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from . import _stand_in
from ._errors import Error, naming
from ._fill import Span, fill
from ._folder import EXECUTABLE, FOLDER, PRIVATE, Folder, FolderWriter, NewFile
from ._memory_folder import SMALL_BYTES, MemoryFolder
from ._model_reader import ModelReader
from ._place import Place, find_place
from ._progress import Progress
from ._reader import SealedFile
from ._sealed import CHUNK_BYTES

COPY_BYTES = 16 << 20
TORCH_SUFFIXES = ".bin", ".ckpt", ".pt", ".pth"


class View:
    def __init__(self, name: str, memory: MemoryFolder, progress: Progress) -> None:
        self.name, self.memory, self.progress = name, memory, progress

    def holds(self, path: str) -> bool:
        return (path + os.sep).startswith(self.memory.path + os.sep)

    def shown(self, path: str) -> str:
        return os.path.join(self.name, os.path.relpath(path, self.memory.path))


class ReadView(View):
    """Stand-ins are told apart by their contents, so links to them and copies of them work."""

    def __init__(self, folder: Folder, memory: MemoryFolder, progress: Progress) -> None:
        super().__init__(folder.name, memory, progress)
        self.names: dict[bytes, str] = {}  # By stand-in.
        self.owner = threading.current_thread()
        self.threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()  # That hold weights.
        self._folder, self._process = folder, os.getpid()
        self._readers: list[weakref.ref[ModelReader]] = []
        self._starts: dict[int, threading.Thread] = {}

    def lay_out(self) -> None:
        try:
            self._lay_out()
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EMFILE):
                error.add_note(
                    f"Each file of {self.name} takes room in {self.memory.path}, or a descriptor. "
                    "Enlarge that tmpfs, as with Docker's --shm-size, or raise `ulimit -n`."
                )
            raise

    def _lay_out(self) -> None:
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
                with self.open(name) as source, open(path, "wb") as file:
                    shutil.copyfileobj(source, file, COPY_BYTES)
            mode = 0o444 | (0o111 if entry.flags & EXECUTABLE else 0)
            os.chmod(path, mode & 0o700 if entry.flags & PRIVATE else mode)
        for path in folders:  # What was written here would be lost.
            os.chmod(path, 0o555)

    def _is_large_torch_file(self, name: str, size: int) -> bool:
        if size <= SMALL_BYTES or not name.endswith(TORCH_SUFFIXES):
            return False
        with self.open(name) as file:
            start = file.read(1024)
        first_member = start[30 : 30 + int.from_bytes(start[26:28], "little")]
        return start.startswith(b"PK\3\4") and first_member.endswith(b"/data.pkl")

    def open(self, name: str) -> SealedFile:
        with naming(self.name):
            sealed = self._folder.open(name)
        return SealedFile(sealed, sealed.name)

    def note_use(self) -> None:
        self.threads.update([self.owner, threading.current_thread()])

    def reader(self, name: str, place: Place) -> ModelReader:
        self.note_use()
        with naming(self.name):
            sealed = self._folder.open(name)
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
            with contextlib.closing(self._folder.open(next(iter(self.names.values())))) as sealed:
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


class WriteView(View):
    """Weights are sealed as they are saved, and named by where their stand-ins lie at the end."""

    def __init__(self, writer: FolderWriter, memory: MemoryFolder, progress: Progress) -> None:
        super().__init__(writer.path, memory, progress)
        self.files: dict[bytes, NewFile] = {}  # By stand-in.
        self._writer, self.is_cramped = writer, memory.is_cramped()
        self._busy = threading.Lock()

    def _keep(self, path: str, seal: Callable[[], NewFile]) -> None:
        # It is opened first, so that a bad path fails before the work.
        with open(path, "wb", buffering=0) as file:
            file.write(contents := _stand_in.new())
        self.files[contents] = seal()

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

    def _file_for(self, path: str, contents: bytes, others: list[ReadView]) -> NewFile:
        if contents in self.files:
            return self.files[contents]
        for other in others:
            if contents in other.names:
                with other.open(other.names[contents]) as source:
                    return self._streamed(lambda to: shutil.copyfileobj(source, to, COPY_BYTES))
        raise Error(
            f"{self.shown(path)} stands in for weights that are not there: saving them failed, it "
            "was changed, or it was copied from a folder that is no longer open. Nothing is kept"
        )

    def commit(self, others: list[ReadView]) -> None:
        """Stand-ins that were copied from `others` take their weights along."""
        if not os.listdir(self.memory.path):
            text = f"nothing was written, so {self.name} is left as it was"
            warnings.warn(text, RuntimeWarning, 4)
            return
        found = {path: each for path in self.memory.files() if (each := _stand_in.read(path))}
        for parent, _, _ in os.walk(self.memory.path):  # Copies of folders come read-only.
            os.chmod(parent, stat.S_IMODE(os.stat(parent).st_mode) | 0o700)
        names: dict[bytes, str] = {}
        for path, contents in sorted(found.items()):
            name = os.path.relpath(path, self.memory.path)
            if contents in self.files and names.setdefault(contents, name) != name:
                raise Error(
                    f"{self.shown(path)} is a copy of {names[contents]}, whose weights can have "
                    "only one name: save them twice. Nothing is kept"
                )
            self._writer.name(name, self._file_for(path, contents, others), 0)
            os.unlink(path)
        self._writer.add_tree(self.memory.path)
        self._writer.commit()
