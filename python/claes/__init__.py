"""Sealed files, and safetensors decrypted straight into GPU memory."""

import importlib as _importlib
import typing as _typing

from ._errors import (
    DamagedError,
    DeviceError,
    Error,
    FallbackWarning,
    FormatError,
    WrongKeyError,
)
from ._files import seal_file, unseal_file
from ._keys import read_key
from ._library import VERSION as _VERSION
from ._load import load_file
from ._load_into import load_into
from ._open_folder import open_folder
from ._reader import SealedFile, open
from ._safe_open import safe_open
from ._save import save_file
from ._sealers import Counters, counters
from ._writer import SealedWriter

__version__ = _VERSION

__all__ = [
    "Counters",
    "DamagedError",
    "DeviceError",
    "Error",
    "FallbackWarning",
    "FormatError",
    "SealedFile",
    "SealedWriter",
    "WrongKeyError",
    "counters",
    "load_file",
    "load_into",
    "open",
    "open_folder",
    "read_key",
    "safe_open",
    "save_file",
    "seal_file",
    "unseal_file",
]

if _typing.TYPE_CHECKING:
    from . import checkpoint as checkpoint
else:

    def __getattr__(name: str) -> object:
        """`claes.checkpoint` imports PyTorch, so it waits until it is used."""
        if name != "checkpoint":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _importlib.import_module(".checkpoint", __name__)
