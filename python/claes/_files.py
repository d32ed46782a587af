"""Sealing from file to file."""

import ctypes
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from ._errors import naming
from ._input import Input
from ._library import Key, StrPath, Text, interruptible, lib, secret
from ._prefetch import BLOCK
from ._progress import Progress, Report, reporting
from ._put import CHUNK_BYTES, Piece, put
from ._sealed import TAG_BYTES, Sealed
from ._sources import Source, StorageOptions, is_path, is_url, name_of
from ._targets import Output, Sealing, Target, open_output

STEP = 16 << 20


def _text_bytes(sealed_bytes: int, given: object) -> int:
    body: int = sealed_bytes - lib.claes_size_when_sealed(given, 0)
    return max(0, body - body // (CHUNK_BYTES + TAG_BYTES) * TAG_BYTES)


def _of_total(report: Report | None, total: int) -> Callable[[int], object] | None:
    return (lambda done: report(done, total if done <= total else 0)) if report else None


@contextmanager
def _committing(output: Output) -> Iterator[Output]:
    with output:
        yield output
        output.commit()


def _convert_path(
    source: StrPath, target: Target, given: object, report: Report | None, sealing: bool
) -> None:
    with open(os.fspath(source), "rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        size = status.st_size if stat.S_ISREG(status.st_mode) else 0
        total = size if sealing else _text_bytes(size, given)
        with _committing(open_output(target, file.fileno(), sealed=sealing)) as output:
            with interruptible(_of_total(report, total)) as interrupt, naming(source):
                (output.seal if sealing else output.unseal)(given, interrupt)
            if report:
                report(interrupt.bytes, interrupt.bytes)


def _seal_input(source: Input, target: Target, given: object, report: Report | None) -> None:
    with (
        _committing(open_output(target)) as output,
        closing(Sealing(output, given)) as sealing,
    ):
        # A changed source must fail before the last chunk makes the output whole.
        whole = source.size - source.size % CHUNK_BYTES
        rest = (ctypes.c_char * (source.size - whole))()
        try:
            with source.as_plaintext(), source.blocks.expecting([(0, source.size)]):
                for start in range(0, source.size, BLOCK):
                    end = min(start + BLOCK, source.size)
                    block = source.relay.wait(source.blocks.block_at(start, end - start))
                    piece = Piece(block.address + start - block.start, min(end, whole) - start)
                    if piece.size:
                        put(sealing, [piece], False, None, _of_total(report, source.size))
                    if end > whole:
                        ctypes.memmove(rest, piece.address + piece.size, len(rest))
            put(sealing, [Piece(ctypes.addressof(rest), len(rest))], True)
        finally:
            ctypes.memset(rest, 0, len(rest))
            block = None  # type: ignore[assignment]  # Or a traceback would keep it from being wiped.
        sealing.finish()
        if report:
            report(source.size, source.size)


def _unseal_open(sealed: Sealed, target: Target, report: Report | None) -> None:
    room = (ctypes.c_char * min(STEP, sealed.size))()
    try:
        with _committing(open_output(target, sealed=False)) as output:
            for start in range(0, sealed.size, STEP):
                if report:
                    report(start, sealed.size)
                text = memoryview(room).cast("B")[: sealed.size - start]
                sealed.read_into(start, text)
                output.write(text)
            output.finish(sealed.size)
            if report:
                report(sealed.size, sealed.size)
    finally:
        ctypes.memset(room, 0, len(room))


def _check_options(source: Source, storage_options: StorageOptions) -> None:
    if storage_options and not is_url(source):
        raise ValueError(f"storage_options are for a URL, which {name_of(source)} is not")


def seal_file(
    source: Source,
    target: Target,
    key: Key | None = None,
    *,
    password: Text | None = None,
    context: Text = b"",
    storage_options: StorageOptions = None,
    progress: Progress = None,
) -> None:
    """Seals a file under a key or a password. A failure leaves a path's old file as it was."""
    _check_options(source, storage_options)
    with secret(key, password, context) as given, reporting(progress, name_of(source)) as report:
        if is_path(source):
            _convert_path(source, target, given, report, sealing=True)
        else:
            _seal_input(Input(source, storage_options), target, given, report)


def unseal_file(
    source: Source,
    target: Target,
    key: Key | None = None,
    *,
    password: Text | None = None,
    context: Text = b"",
    storage_options: StorageOptions = None,
    progress: Progress = None,
) -> None:
    """Unseals a file. A failure leaves a path's old file as it was."""
    _check_options(source, storage_options)
    with reporting(progress, name_of(source)) as report:
        if is_path(source):
            with secret(key, password, context) as given:
                _convert_path(source, target, given, report, sealing=False)
        else:
            with (
                naming(source),
                closing(Sealed(source, key, password, context, storage_options)) as sealed,
            ):
                _unseal_open(sealed, target, report)
