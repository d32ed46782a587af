"""The small file that lies in the place of sealed weights.

It is a safetensors header that is a string instead of an object, so every parser refuses it, and
safetensors' own quotes it. Its first byte is zero, with which no pickle or zip file begins.
"""

import os
import secrets

SIZE = 8 + 256
_START = (256).to_bytes(8, "little") + (
    b'"This file stands in for sealed weights. Only safetensors and torch.load can read them, in '
    b"the process and the with block of claes.open_folder. "
)


def new() -> bytes:
    """Returns contents that no other stand-in has."""
    return (_START + secrets.token_hex(16).encode() + b'"').ljust(SIZE)


def read(path: str) -> bytes | None:
    """Returns a stand-in's contents, with a byte more if it has grown, or else None."""
    if not os.path.isfile(path):
        return None
    with open(path, "rb", buffering=0) as file:
        contents = file.read(SIZE + 1)
    return contents if contents.startswith(_START) else None
