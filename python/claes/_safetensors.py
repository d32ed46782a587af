"""The header of a safetensors file: its length in 8 bytes, then JSON that places each tensor."""

import json
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from ._errors import FormatError
from ._sealed import Sealed

MOST_HEADER_BYTES = 100_000_000  # The format's own limit.
MOST_DIMENSIONS = 64

# Bits, and the name in PyTorch and in NumPy or ml_dtypes. Types under 8 bits are packed.
DTYPES = {
    "BOOL": (8, "bool"),
    "U8": (8, "uint8"),
    "I8": (8, "int8"),
    "U16": (16, "uint16"),
    "I16": (16, "int16"),
    "U32": (32, "uint32"),
    "I32": (32, "int32"),
    "U64": (64, "uint64"),
    "I64": (64, "int64"),
    "F16": (16, "float16"),
    "BF16": (16, "bfloat16"),
    "F32": (32, "float32"),
    "F64": (64, "float64"),
    "C64": (64, "complex64"),
    "F8_E4M3": (8, "float8_e4m3fn"),
    "F8_E5M2": (8, "float8_e5m2"),
    "F8_E4M3FNUZ": (8, "float8_e4m3fnuz"),
    "F8_E5M2FNUZ": (8, "float8_e5m2fnuz"),
    "F8_E8M0": (8, "float8_e8m0fnu"),
    "F6_E2M3": (6, "uint8"),
    "F6_E3M2": (6, "uint8"),
    "F4": (4, "uint8"),
}


class Entry(NamedTuple):
    offset: int  # In the plaintext.
    size: int
    name: str
    dtype: str
    shape: list[int]


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise FormatError("the safetensors header repeats a name")
    return members


def _are_counts(values: object) -> bool:
    return isinstance(values, list) and all(type(each) is int and each >= 0 for each in values)


def _entry(name: str, fields: Any, start: int) -> Entry:
    if not isinstance(fields, dict):
        raise FormatError(f"tensor {name!r} has no description")
    dtype, shape, offsets = (
        fields.get("dtype"),
        fields.get("shape", 0),
        fields.get("data_offsets", 0),
    )
    if not isinstance(dtype, str) or dtype not in DTYPES:
        raise FormatError(f"tensor {name!r} has an unknown dtype")
    if not _are_counts(shape) or len(shape) > MOST_DIMENSIONS:
        raise FormatError(f"tensor {name!r} has an invalid shape")
    if not _are_counts(offsets) or len(offsets) != 2:
        raise FormatError(f"tensor {name!r} has invalid offsets")
    bits = DTYPES[dtype][0]
    # The lengths and strides of an empty tensor must not overflow either.
    if math.prod(filter(None, shape)) * max(bits, 8) >= 8 << 63:
        raise FormatError(f"tensor {name!r} has too large a shape")
    size = offsets[1] - offsets[0]
    if size * 8 != math.prod(shape) * bits:
        raise FormatError(f"the offsets of tensor {name!r} do not fit its shape and dtype")
    return Entry(start + offsets[0], size, name, dtype, shape)


def read_header(sealed: Sealed) -> list[Entry]:
    """Returns the entries in the order of their data, which they cover exactly."""
    if sealed.size < 8:
        raise FormatError("the plaintext is too short to be a safetensors file")
    length = int.from_bytes(sealed.read(0, 8), "little")
    if length > min(MOST_HEADER_BYTES, sealed.size - 8):
        raise FormatError("the plaintext does not begin with the length of a safetensors header")
    text = sealed.read(8, length)
    try:
        header = json.loads(text.decode(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        header = None  # The parser's exception would carry plaintext.
    if not isinstance(header, dict):
        raise FormatError("the safetensors header is not a JSON object")
    header.pop("__metadata__", None)

    end = 8 + length
    entries = sorted(_entry(name, fields, end) for name, fields in header.items())
    for entry in entries:
        if entry.offset != end:
            raise FormatError(f"tensor {entry.name!r} overlaps another, or follows a gap")
        end += entry.size
    if end != sealed.size:
        raise FormatError(f"the tensors end at byte {end}, but the plaintext has {sealed.size}")
    return entries


def choose(entries: list[Entry], names: str | Iterable[str] | None) -> list[Entry]:
    if names is None:
        return entries
    wanted = {names} if isinstance(names, str) else set(names)
    if missing := wanted.difference(entry.name for entry in entries):
        raise KeyError(f"the file has no tensor named {min(missing)!r}")
    return [entry for entry in entries if entry.name in wanted]
