"""The header of a safetensors file: its length in 8 bytes, then JSON that places each tensor."""

import codecs
import ctypes
import json
import math
from typing import NamedTuple

from ._errors import FormatError
from ._library import Scan, lib
from ._sealed import Sealed

MOST_HEADER_BYTES = 100_000_000  # The format's own limit.
BLOCK_BYTES = 1 << 16
MOST_NAME_SHOWN = 200

# The values of `enum claes_scan_result`.
TENSOR, END = 0, 1
HEADER_FAULTS = {
    2: "the safetensors header is not a JSON object, or is nested too deeply",
    3: "the safetensors header's __metadata__ is not one object of strings",
}
TENSOR_FAULTS = {
    4: "has no description",
    5: "repeats a field",
    6: "has an unknown dtype",
    7: "has an invalid shape",
    8: "has invalid offsets",
}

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
DTYPE_NAMES = {name.encode(): name for name in DTYPES}


class Entry(NamedTuple):
    offset: int  # In the plaintext.
    size: int
    name: str
    dtype: str
    shape: list[int]


class Header(NamedTuple):
    entries: list[Entry]  # In the order of their data, which they cover exactly.
    metadata_range: range  # From before the name `__metadata__` to after its value, or empty.

    def metadata(self, sealed: Sealed) -> dict[str, str] | None:
        """It can be most of the header, so it is not kept."""
        sealed.read_into(self.metadata_range.start, text := bytearray(len(self.metadata_range)))
        value = text.partition(b":")[2].decode().lstrip() or "null"
        found: dict[str, str] | None = json.JSONDecoder().raw_decode(value)[0]
        return found


def _fault(name: str, text: str) -> FormatError:
    return FormatError(f"tensor {name[:MOST_NAME_SHOWN]!r} {text}")


def _is_utf8(text: memoryview) -> bool:
    """In blocks, as a `str` can take four times the room. The exception would carry plaintext."""
    blocks = (text[start : start + BLOCK_BYTES] for start in range(0, len(text), BLOCK_BYTES))
    try:
        for _ in codecs.iterdecode(map(bytes, blocks), "utf-8"):
            pass
    except UnicodeDecodeError:
        return False
    return True


def _fault_at(text: memoryview, scan: Scan, fault: str) -> FormatError:
    """Decodes no more of the name than is shown."""
    start = text[scan.name_start + 1 : scan.name_end - 1][:MOST_NAME_SHOWN]
    return _fault(str(start, "utf-8", "ignore"), fault)


def _entry(text: memoryview, scan: Scan) -> Entry:
    dtype = DTYPE_NAMES.get(scan.dtype)
    if dtype is None:
        raise _fault_at(text, scan, "has an unknown dtype")
    bits, shape, (begin, end) = DTYPES[dtype][0], scan.shape[: scan.dimensions], scan.offsets[:]
    # The lengths and strides of an empty tensor must not overflow either.
    if math.prod(filter(None, shape)) * max(bits, 8) >= 8 << 63:
        raise _fault_at(text, scan, "has too large a shape")
    if (end - begin) * 8 != math.prod(shape) * bits:
        raise _fault_at(text, scan, "has offsets that do not fit its shape and dtype")
    quoted = str(text[scan.name_start : scan.name_end], "utf-8")
    name = json.loads(quoted) if "\\" in quoted else quoted[1:-1]
    return Entry(8 + len(text) + begin, end - begin, name, dtype, shape)


def _parse(sealed: Sealed, length: int) -> Header:
    terminated = ctypes.create_string_buffer(length + 1)
    text = memoryview(terminated).cast("B")[:length]
    sealed.read_into(8, text)
    if not _is_utf8(text):
        raise FormatError("the safetensors header is not JSON in UTF-8")
    # A first pass finds most faults before anything is built.
    result = lib.claes_scan_all(scan := Scan(), terminated, length)
    if result in TENSOR_FAULTS:
        raise _fault_at(text, scan, TENSOR_FAULTS[result])
    if result != END:
        raise FormatError(HEADER_FAULTS[result])
    scan, entries, metadata = Scan(), dict[str, Entry](), range(0)
    while True:
        start = scan.position
        ended = lib.claes_scan_next(scan, terminated, length) != TENSOR
        if scan.has_metadata and not metadata:
            metadata = range(8 + start, 8 + (length if ended else scan.name_start))
        if ended:
            return Header(sorted(entries.values()), metadata)
        entry = _entry(text, scan)
        if entries.setdefault(entry.name, entry) is not entry:
            raise _fault(entry.name, "repeats another's name")


def read_header(sealed: Sealed) -> Header:
    if sealed.size < 8:
        raise FormatError("the plaintext is too short to be a safetensors file")
    sealed.read_into(0, prefix := bytearray(8))
    length = int.from_bytes(prefix, "little")
    if length > min(MOST_HEADER_BYTES, sealed.size - 8):
        raise FormatError("the plaintext does not begin with the length of a safetensors header")
    end = 8 + length
    header = _parse(sealed, length)
    for entry in header.entries:
        if entry.offset != end:
            raise _fault(entry.name, "overlaps another, or follows a gap")
        end += entry.size
    if end != sealed.size:
        raise FormatError(f"the tensors end at byte {end}, but the plaintext has {sealed.size}")
    return header
