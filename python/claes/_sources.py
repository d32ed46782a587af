"""What a sealed file can be read from, and what errors call it."""

import errno
import os
import re
from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias, TypeGuard


class SeekableFile(Protocol):
    def read(self, size: int, /) -> bytes | None: ...

    def seek(self, offset: int, whence: int = ..., /) -> object: ...

    def tell(self) -> int: ...


Source: TypeAlias = str | os.PathLike[str] | SeekableFile
StorageOptions: TypeAlias = Mapping[str, Any] | None


def is_url(source: object) -> TypeGuard[str]:
    """Only a `str` can be one. fsspec chains them with `::`."""
    return isinstance(source, str) and bool(re.match(r"(\w+::)*[A-Za-z][\w+.-]*://", source))


def is_path(source: object) -> TypeGuard[str | os.PathLike[str]]:
    named = isinstance(source, str | bytes | os.PathLike)
    # fsspec's local files have `__fspath__` too.
    return named and not is_url(source) and not hasattr(source, "seek")


def without_secrets(url: str) -> str:
    """Drops the user, the password and the query. People leave `/` and `@` in passwords."""
    url = re.sub(r"://(?:[^/?]*|[^/:?]*:(?!\d+/|/)(?:(?!://).)*)@", "://", url)
    return re.sub(r"\?.*?(?=::\w+://|$)", "", url, flags=re.DOTALL)


def name_of(source: object) -> str:
    name = source if is_path(source) or is_url(source) else getattr(source, "name", None)
    if not isinstance(name, str | bytes | os.PathLike):
        return "the file object"
    return without_secrets(name) if is_url(name) else os.fsdecode(name)


class Store(Protocol):
    """A source's bytes, by their offsets. `connections` threads may read at once."""

    size: int
    connections: int

    def read(self, offset: int, out: memoryview) -> None:
        """Fills all of `out`."""

    def version(self) -> tuple[object, ...]:
        """Returns the present size, and then whatever else changes with the contents."""

    def close(self) -> None: ...


def replaced(name: str) -> OSError:
    return OSError(errno.ESTALE, "the file was replaced or changed while it was being read", name)
