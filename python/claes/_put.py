"""Text in the host's memory or a GPU's, into a sealing."""

import ctypes
from collections.abc import Callable, Iterable
from typing import NamedTuple

from . import _cuda
from ._fill import call_gpu
from ._library import PutRecord, SpanRecord, call, interruptible, lib

CHUNK_BYTES = 16384


class Piece(NamedTuple):
    address: int
    size: int


def put(
    sealing: object,
    pieces: Iterable[Piece],
    last: bool,
    gpu: _cuda.Gpu | None = None,
    progress: Callable[[int], object] | None = None,
    threads: int = 0,
) -> None:
    """Seals the pieces, one after another. Unless they are the last, they add up to whole chunks.

    With `gpu` the addresses are CUDA's, and no work that writes there may be pending. Some may be
    the host's or another GPU's, which is slow. `progress` gets the bytes that the sealing has done
    in all. Sealings that run side by side take one of the `threads` each.
    """
    filled = [piece for piece in pieces if piece.size]
    spans, offset = (SpanRecord * len(filled))(), 0
    for buffer, piece in enumerate(filled):
        spans[buffer] = SpanRecord(offset, piece.size, buffer, 0, 1, 0)
        offset += piece.size
    kind = ctypes.c_uint64 if gpu else ctypes.c_void_p
    buffers = (kind * len(filled))(*(piece.address for piece in filled))
    with interruptible(progress) as interrupt:
        addresses = ctypes.addressof(spans), len(filled), ctypes.addressof(buffers)
        record = ctypes.byref(PutRecord(*addresses, last, threads))
        if gpu:
            call_gpu(lib.claes_put_gpu, gpu, "encrypt", sealing, record, interrupt.progress())
        else:
            call(lib.claes_put_host, sealing, record, interrupt.progress())
