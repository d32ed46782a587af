"""Spans of a sealed file's plaintext, into the host's memory or a GPU's."""

import ctypes
import inspect
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from ctypes import byref
from typing import Any, NamedTuple

from . import _cuda, _sealers
from ._errors import DeviceError, FallbackWarning
from ._input import Report
from ._library import (
    DEVICE_FAILURES,
    Failure,
    GpuOutcome,
    SpanRecord,
    Status,
    call,
    interruptible,
    lib,
)
from ._prefetch import GAP
from ._sealed import Sealed


class Span(NamedTuple):
    """`rows` ranges of `size` bytes, `stride` apart, which go side by side to `address`."""

    offset: int
    size: int
    address: int
    rows: int = 1
    stride: int = 0


def _record(buffer: int, span: Span) -> SpanRecord:
    if span.stride == span.size:
        return SpanRecord(span.offset, span.rows * span.size, buffer, 0, 1, 0)
    return SpanRecord(span.offset, span.size, buffer, 0, span.rows, span.stride)


def _ranges(spans: list[Span]) -> Iterator[tuple[int, int]]:
    for span in spans:
        if span.stride - span.size <= GAP:
            yield span.offset, (span.rows - 1) * span.stride + span.size
        else:
            yield from ((span.offset + row * span.stride, span.size) for row in range(span.rows))


def _warn(text: str) -> None:
    """Blames the nearest caller outside the package."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(text, FallbackWarning, level)


def call_gpu(
    function: Any,
    gpu: _cuda.Gpu,
    verb: str,
    *arguments: object,
    warn: Callable[[str], None] = _warn,
) -> None:
    """Calls a function that ends with a GPU, its sealer, an outcome and an error."""
    sealer, outcome, failure = _sealers.get(gpu.uuid), GpuOutcome(), Failure()
    try:
        function(*arguments, gpu.handle, sealer.handle, byref(outcome), byref(failure))
    finally:
        del arguments  # Or a traceback would keep a closed file's handle.
    _cuda.check(outcome.copies, f"copy {'to' if verb == 'decrypt' else 'from'} {gpu.name}")
    refusal = f"{gpu.name} cannot {verb}: {os.fsdecode(outcome.refusal or failure.text)}"
    if failure.status in DEVICE_FAILURES:
        raise DeviceError(refusal)
    if failure.status != Status.OK:
        raise failure.exception()
    if outcome.refusal and not sealer.has_warned:
        stand_in = "decrypts and uploads" if verb == "decrypt" else "downloads and encrypts"
        warn(f"{refusal}; the host {stand_in}")
        sealer.has_warned = True


def fill(
    sealed: Sealed,
    spans: Iterable[Span],
    gpu: _cuda.Gpu | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> None:
    """Fills the spans, or else wipes them and raises. Several threads may call it at once.

    The spans may come in any order, but none may begin within another. With `gpu` their addresses
    are CUDA's: no work that uses them may be pending, and none is afterwards. `progress` gets the
    bytes that are done and their total, on this thread.
    """
    wanted = sorted(span for span in spans if span.size and span.rows)
    if not wanted:
        return
    count, total = len(wanted), sum(span.rows * span.size for span in wanted)
    records = (SpanRecord * count)(*map(_record, range(count), wanted))
    addresses = (ctypes.c_uint64 * count)(*(span.address for span in wanted))
    call(lib.claes_fill_check, records, count)
    # The library counts whole chunks, with what lies between the rows.
    extent = sum((span.rows - 1) * span.stride + span.size for span in wanted)

    def report(done: int) -> None:
        if progress:
            progress(total * min(done, extent) // extent, total)

    # The work may run on another thread, where a warning would not find the caller.
    refusals: list[str] = []
    keep = refusals.append

    def work(report: Report) -> None:
        with interruptible(report) as interrupt:
            arguments: tuple[object, ...] = records, count, addresses, interrupt.progress()
            if gpu:
                arguments = *arguments, sealed.is_fetched
                call_gpu(lib.claes_fill_gpu, gpu, "decrypt", sealed.handle, *arguments, warn=keep)
            else:
                call(lib.claes_fill_host, sealed.handle, *arguments)

    try:
        with sealed.expecting(_ranges(wanted)):
            sealed.run(work, report if progress else None)
        for text in refusals:
            _warn(text)
        report(extent)
    except BaseException as error:
        if not gpu:
            for span in wanted:
                ctypes.memset(span.address, 0, span.rows * span.size)
        elif lib.claes_wipe_gpu(gpu.handle, records, count, addresses) != 0:
            error.add_note(f"The memory on {gpu.name} could not be wiped.")
        raise
