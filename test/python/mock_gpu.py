"""Puts the mock in place of CUDA's driver, for the whole process."""

import contextlib
import ctypes
import mmap
import os
import tempfile

from support import build_mock_cuda

from claes._library import Status, lib

# No real OpenCL driver may meet the mock.
os.environ["OCL_ICD_VENDORS"] = os.devnull
os.environ.pop("OCL_ICD_FILENAMES", None)
with tempfile.TemporaryDirectory() as folder:
    driver = ctypes.CDLL(str(build_mock_cuda(folder)))

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def variable(name, kind=ctypes.c_int):
    return kind.in_dll(driver, f"mock_{name}")


def fail(function, result, skip=0, times=1):
    variable("failing", ctypes.c_char * 64).value = function.encode()
    variable("failure").value, variable("skip").value, variable("times").value = result, skip, times


def move_to_cpu(capsule):
    """Relabels a DLPack tensor, as the mock's memory is the host's. Returns its old device."""
    device = (ctypes.c_int32 * 2).from_address(capsule_pointer(capsule, b"dltensor") + 8)
    old = tuple(device)
    device[:] = 1, 0
    return old


def to_shared(file, spans, span_count, buffers, buffer_count, progress, error, then=Status.OK):
    """Does the OpenCL device's part: it writes through the exported descriptors."""
    assert len(spans) == span_count and len(buffers) == buffer_count
    assert all(span.place + span.bytes <= buffers[span.buffer].bytes for span in spans)
    assert all(os.fstat(buffer.fd).st_size == buffer.bytes for buffer in buffers)
    assert not any(os.get_inheritable(buffer.fd) for buffer in buffers)
    with contextlib.ExitStack() as stack:
        maps = [stack.enter_context(mmap.mmap(buffer.fd, buffer.bytes)) for buffer in buffers]
        addresses = [ctypes.addressof(ctypes.c_char.from_buffer(each)) for each in maps]
        pointers = (ctypes.c_void_p * buffer_count)(*addresses)
        for span in spans:  # One by one, so that a failure leaves the earlier ones to be wiped.
            one = ctypes.byref(span)
            if status := lib.claes_sealed_scatter(file, one, 1, pointers, buffer_count, error):
                return status
    if then != Status.OK:
        error._obj.status, error._obj.text = then, b"the mock's reason"
    return then
