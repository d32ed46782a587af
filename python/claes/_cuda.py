"""Unsealing into CUDA's memory: by the GPU through OpenCL, or else by the host."""

import ctypes
import functools
import os
import warnings
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_void_p, py_object
from typing import NamedTuple, TypeVar

from ._errors import DeviceError, FallbackWarning
from ._library import (
    DEVICE_FAILURES,
    Failure,
    SharedMemory,
    Span,
    Status,
    cut,
    interruptible,
    lib,
    span_array,
)
from ._safetensors import Entry
from ._sealed import Sealed

T = TypeVar("T")

ALIGNMENT = 256
# An allocation takes up to a millisecond, and is rounded up to 2 MiB, so tensors share slabs.
SLABS = 32
LEAST_SLAB_BYTES = 8 << 20
PIECE_BYTES = 1 << 30
MOST_UPLOAD_THREADS = 64
CUDA_OUT_OF_MEMORY = 2

CAPSULE_NAME = b"dltensor"  # A capsule keeps the pointer.
_new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_capsule_has_name = ctypes.PYFUNCTYPE(c_int, py_object, c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)


class OutOfMemory(DeviceError):
    pass


class Gpu(NamedTuple):
    handle: c_void_p
    uuid: bytes
    name: str


def _check(result: int, action: str) -> None:
    if result != 0:
        kind = OutOfMemory if result == CUDA_OUT_OF_MEMORY else DeviceError
        raise kind(f"cannot {action}: {lib.claes_cuda_text(result).decode()}")


@functools.cache
def open_gpu(ordinal: int) -> Gpu:
    handle, uuid = c_void_p(), ctypes.create_string_buffer(16)
    _check(lib.claes_gpu_open(ordinal, byref(handle), uuid), f"open cuda:{ordinal}")
    return Gpu(handle, uuid.raw, f"cuda:{ordinal}")


def lay_out(entries: list[Entry]) -> tuple[list[Span], list[int]]:
    """Returns a span for each entry, and the slabs' sizes. A large tensor has its own slab."""
    full = max(LEAST_SLAB_BYTES, sum(entry.size for entry in entries) // SLABS)
    spans: list[Span] = []
    sizes: list[int] = []
    filling = None
    for entry in entries:
        if entry.size >= full or filling is None or sizes[filling] >= full:
            slab = len(sizes)
            sizes.append(0)
            if entry.size < full:
                filling = slab
        else:
            slab = filling
        spans.append((entry.offset, entry.size, slab, sizes[slab]))
        sizes[slab] += entry.size + -entry.size % ALIGNMENT
    return spans, sizes


class Load:
    """The slabs of one file while they are filled and handed over."""

    def __init__(self, gpu: Gpu, sealed: Sealed, entries: list[Entry]) -> None:
        self.gpu, self.sealed = gpu, sealed
        self.spans, self.sizes = lay_out(entries)
        self.slabs: list[c_void_p] = []

    def allocate(self, make_room: Callable[[], None]) -> None:
        action = f"allocate {sum(self.sizes)} bytes on {self.gpu.name}"
        for size in self.sizes:
            self.slabs.append(slab := c_void_p())
            result = lib.claes_slab_new(self.gpu.handle, size, PIECE_BYTES, byref(slab))
            if result == CUDA_OUT_OF_MEMORY:
                make_room()
                result = lib.claes_slab_new(self.gpu.handle, size, PIECE_BYTES, byref(slab))
            _check(result, action)

    def unseal(self) -> tuple[int, str]:
        """Has the GPU decrypt. Returns OK, HOST_ONLY or a device's failure, and the reason."""
        pieces: list[tuple[c_void_p, int]] = []
        firsts = []
        for slab, size in zip(self.slabs, self.sizes, strict=True):
            firsts.append(len(pieces))
            pieces += [(slab, piece) for piece in range(-(-size // PIECE_BYTES))]
        spans = span_array(
            [
                (offset, size, firsts[slab] + place // PIECE_BYTES, place % PIECE_BYTES)
                for offset, size, slab, place in cut(self.spans, PIECE_BYTES)
            ]
        )
        shared = (SharedMemory * len(pieces))(*[SharedMemory(fd=-1)] * len(pieces))
        failure = Failure()
        try:
            for (slab, piece), memory in zip(pieces, shared, strict=True):
                if result := lib.claes_slab_share(slab, piece, byref(memory)):
                    reason = lib.claes_cuda_text(result).decode()
                    return Status.NO_DEVICE, f"CUDA cannot export its memory: {reason}"
            with interruptible() as interrupt:
                arguments = spans, len(spans), shared, len(shared), interrupt.progress()
                status = lib.claes_sealed_to_shared_watched(
                    self.sealed.handle, *arguments, byref(failure)
                )
        finally:
            if failure.status == Status.HUNG:
                # The device may yet write to the slabs, so they are never used or freed.
                self.slabs = []
                self.sealed.sealer.hang = os.fsdecode(failure.text)
            for memory in shared:
                if memory.fd >= 0:
                    os.close(memory.fd)
        if status not in (Status.OK, Status.HOST_ONLY, *DEVICE_FAILURES):
            raise failure.exception()
        return status, os.fsdecode(failure.text)

    def upload(self) -> None:
        """Has the host decrypt."""
        spans, slabs = span_array(self.spans), (c_void_p * len(self.slabs))(*self.slabs)
        threads = min(len(os.sched_getaffinity(0)), MOST_UPLOAD_THREADS)
        cuda, failure = c_int(), Failure()
        with interruptible() as interrupt:
            arguments = spans, len(spans), slabs, threads, byref(interrupt), byref(cuda)
            status = lib.claes_slabs_upload(self.sealed.handle, *arguments, byref(failure))
        _check(cuda.value, f"upload to {self.gpu.name}")
        if status != Status.OK:
            raise failure.exception()

    def fill(self, make_room: Callable[[], None]) -> None:
        sealer = self.sealed.sealer
        if sealer.hang is None:
            self.allocate(make_room)
            status, reason = self.unseal()
        else:
            status, reason = Status.HUNG, sealer.hang
        if status == Status.OK:
            return
        if status != Status.HOST_ONLY:
            text = f"{self.gpu.name} cannot decrypt: {reason}"
            if not lib.claes_sealer_falls_back(sealer.handle):
                raise DeviceError(text)
            if not sealer.has_warned:
                # The level of the call of load_file.
                warnings.warn(f"{text}; the host decrypts and uploads", FallbackWarning, 5)
                sealer.has_warned = True
        if not self.slabs:
            self.allocate(make_room)
        self.upload()

    def wrap(self, from_dlpack: Callable[[object], T]) -> list[T]:
        tensors = []
        for _, size, slab, place in self.spans:
            managed = lib.claes_dlpack_new(self.slabs[slab], place, size)
            if not managed:
                raise MemoryError
            capsule = _new_capsule(managed, CAPSULE_NAME, None)
            try:
                tensors.append(from_dlpack(capsule))
            except BaseException:
                if _capsule_has_name(capsule, CAPSULE_NAME):  # A new owner renames it.
                    lib.claes_dlpack_delete(managed)
                raise
        return tensors


def load(
    gpu: Gpu,
    sealed: Sealed,
    entries: list[Entry],
    from_dlpack: Callable[[object], T],
    make_room: Callable[[], None],
) -> list[T]:
    """Returns a tensor of bytes for each entry. None may be empty."""
    if not entries:
        return []
    job = Load(gpu, sealed, entries)
    try:
        job.fill(make_room)
        return job.wrap(from_dlpack)
    except BaseException:
        for slab in filter(None, job.slabs):
            lib.claes_slab_wipe(slab)
        raise
    finally:
        for slab in filter(None, job.slabs):
            lib.claes_slab_drop(slab)
