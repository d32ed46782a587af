"""The package's exceptions."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from ._sources import is_path, name_of


class Error(Exception):
    """The base of the exceptions below. As itself: a file asks for more than claes allows."""


class WrongKeyError(Error):
    """The key, password, context or header is wrong."""


class DamagedError(Error):
    """The file is cut or damaged, at `offset` in the sealed file."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        # A DataLoader rebuilds its worker's exception from the type and the traceback's text. There
        # the last of `damage_at`'s notes is this exception's.
        found = re.findall(r"^DamagedError\.offset is ([0-9]{1,20})$", str(self), re.MULTILINE)
        self.offset = int(found[-1]) if found else 0


def damage_at(offset: int, text: str) -> DamagedError:
    damage = DamagedError(text)
    damage.offset = offset
    damage.add_note(f"DamagedError.offset is {offset}")
    return damage


class FormatError(Error):
    """The plaintext is authentic, but is not a safetensors file."""


class DeviceError(Error):
    """The GPU could not do the work, and the host could not or may not stand in."""


class FallbackWarning(RuntimeWarning):
    """The host decrypts and uploads, because the GPU cannot decrypt."""


def blame(error: OSError, path: str | os.PathLike[str]) -> None:
    """Gives a system's error its `filename`, unless it has one."""
    if error.errno is not None and error.filename is None:
        error.filename = os.fspath(path)


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Names the file that an `Error` is about, and a path that an `OSError` is about."""
    try:
        yield
    except Error as error:
        error.args = (f"{name_of(source)}: {error}",)
        raise
    except OSError as error:
        if is_path(source):
            blame(error, source)
        raise
