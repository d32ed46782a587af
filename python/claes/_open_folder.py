"""A sealed folder as a path, for libraries that know nothing of claes."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Literal

from ._answers import answering, open_views
from ._folder import Folder, FolderWriter
from ._folder_views import ReadView, WriteView
from ._library import Key, StrPath, Text
from ._memory_folder import MemoryFolder
from ._progress import Progress
from ._sources import StorageOptions


@contextmanager
def open_folder(
    path: StrPath,
    key: Key | None = None,
    mode: Literal["r", "w"] = "r",
    *,
    password: Text | None = None,
    context: Text = b"",
    storage_options: StorageOptions = None,
    progress: Progress = None,
) -> Iterator[str]:
    """Gives a folder in memory, which `from_pretrained` or `save_pretrained` can use in the block.

    With "r", `path` may be a URL. With "w" the folder starts empty, and replaces `path` only if
    the block ends well. `progress` follows each safetensors file.
    """
    if mode == "r":
        with (
            closing(Folder(path, key, password, context, storage_options)) as folder,
            closing(MemoryFolder()) as memory,
            closing(ReadView(folder, memory, progress)) as reading,
        ):
            with memory.explaining():
                reading.lay_out()
            with answering(reading):
                yield memory.path
        return
    if mode != "w":
        raise ValueError(f"mode is 'r' or 'w', not {mode!r}")
    if storage_options:
        raise ValueError("storage_options are for reading; a sealed folder is written to a path")
    owner = os.getpid()
    with (
        closing(FolderWriter(path, key, password, context)) as writer,
        closing(MemoryFolder()) as memory,
        closing(WriteView(writer, memory, progress)) as writing,
    ):
        with memory.explaining(), answering(writing):
            yield memory.path
        if os.getpid() == owner:
            writing.commit(open_views())
