"""What the tests of sealed folders and checkpoints share."""

import contextlib
import functools
import os
import re
import shutil

import servers
from support import flip


@contextlib.contextmanager
def served(folder):
    """Gives a server on loopback whose `url` is the folder's."""

    def answer(handler):
        path = folder / re.fullmatch(r"/file/(\w[\w.-]*)(\?.*)?", handler.path)[1]
        if not path.exists():
            return handler.answer(404)
        with path.open("rb") as file:
            body = os.pread(file.fileno(), handler.last + 1 - handler.first, handler.first)
        where = f"bytes {handler.first}-{handler.first + len(body) - 1}/{path.stat().st_size}"
        return handler.answer(206, body, Content_Range=where)

    with servers.scripted(b"") as server:
        server.hook = answer
        yield server


def parts(folder):
    """The largest come first."""
    found = (path for path in folder.iterdir() if path.name != "manifest")
    return sorted(found, key=lambda path: (-path.stat().st_size, path.name))


def harms(folder, older):
    """Harms the largest part in one way after another. The second largest must have its size."""
    part, twin = parts(folder)[:2]
    sound = part.read_bytes()
    assert twin.stat().st_size == parts(older)[0].stat().st_size == len(sound)
    for name, harm in {
        "changed": functools.partial(flip, part, len(sound) // 2),
        "cut": functools.partial(os.truncate, part, len(sound) - 1),
        "missing": part.unlink,
        "swapped": functools.partial(shutil.copyfile, twin, part),
        "older": functools.partial(shutil.copyfile, parts(older)[0], part),
    }.items():
        harm()
        yield name
        part.write_bytes(sound)
