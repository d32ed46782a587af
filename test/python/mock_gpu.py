"""Puts the mock in place of CUDA's driver, for the whole process.

The test layer makes OpenCL's device the mock's first GPU, and lets it import the mock's memory.
"""

import contextlib
import ctypes
import itertools
import os
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_uint8, c_uint64, c_void_p
from unittest import mock

driver = ctypes.CDLL(os.environ["CLAES_TEST_CUDA"])
layer = ctypes.CDLL(os.environ["OPENCL_LAYERS"])
driver.mock_claim.argtypes = c_int, c_void_p, c_size_t
layer.layer_fired.restype = c_bool
layer.layer_call_name.restype = layer.layer_effect_name.restype = c_char_p


class Disguise(ctypes.Structure):
    _fields_ = [
        ("looks", c_bool * 6),
        ("uuid", c_uint8),
        ("ignores_descriptors", c_bool),
        ("rest", c_uint64 * 5),
    ]


class Fault(ctypes.Structure):
    _fields_ = [("effect", c_int), ("call", c_int), ("nth", c_uint64)]


def disguise(**fields):
    layer.layer_disguise(Disguise(uuid=1, **fields))


disguise()
layer.layer_reuse_context()


def variable(name, kind=c_int):
    return kind.in_dll(driver, f"mock_{name}")


def fail(function, result, skip=0, times=1):
    """Makes a function of CUDA's fail."""
    variable("failing", ctypes.c_char * 64).value = function.encode()
    variable("failure").value, variable("skip").value, variable("times").value = result, skip, times


def arm(call, effect, nth):
    """Makes a call of OpenCL's go wrong. The names are layer.c's."""

    def number(name_of, name):
        return next(i for i in itertools.count() if name_of(i) == name.encode())

    layer.layer_arm(
        Fault(number(layer.layer_effect_name, effect), number(layer.layer_call_name, call), nth)
    )


@contextlib.contextmanager
def memory():
    """Gives a function that makes an object's bytes a GPU's, and keeps it, for the block."""
    owners = []

    def claim(owner, address, size, ordinal=0):
        owners.append(owner)
        driver.mock_claim(ordinal, address, size)

    try:
        yield claim
    finally:
        driver.mock_drop_claims()


@contextlib.contextmanager
def pytorch():
    """Has `torch.empty` answer for CUDA with tensors on the CPU, which the mock takes as its own.

    Each has work pending, which overwrites it when the stream is synchronized.
    """
    import torch

    real_empty, pending = torch.empty, []

    def empty(*shape, device=None, **options):
        if device is None or torch.device(device).type != "cuda":
            return real_empty(*shape, device=device, **options)
        made = real_empty(*shape, device="cpu", **options)
        claim(made, made.data_ptr(), made.nbytes, torch.device(device).index or 0)
        pending.append(made)
        return made

    def synchronize():
        while pending:
            made = pending.pop()
            ctypes.memset(made.data_ptr(), 0xEE, made.nbytes)

    stream = mock.Mock(synchronize=synchronize)
    cuda = {"init": int, "current_device": int, "current_stream": lambda _=None: stream}
    with (
        memory() as claim,
        mock.patch.object(torch, "empty", empty),
        mock.patch.multiple(torch.cuda, **cuda),
    ):
        yield
    assert not any(made.nbytes for made in pending), "the stream was not synchronized"


@contextlib.contextmanager
def tensors():
    """Gives a function that copies a tensor to a mock GPU. `torch.empty` can make them too.

    Copies into such a tensor wait until the stream is synchronized. The function's `made` has the
    results of `torch.empty`.
    """
    import torch

    real_empty, pending = torch.empty, []

    def kind_for(ordinal):
        class OnGpu(torch.Tensor):
            device = torch.device("cuda", ordinal)

            def copy_(self, source):
                pending.append(lambda: torch.Tensor.copy_(self, source))
                return self

        return OnGpu

    def place(values, ordinal):
        storage = values.untyped_storage()
        claim(values, storage.data_ptr(), storage.nbytes(), ordinal)
        return values.as_subclass(kinds[ordinal])

    def empty(*shape, device=None, **options):
        if device is None or torch.device(device).type != "cuda":
            return real_empty(*shape, device=device, **options)
        to_gpu.made.append(place(real_empty(*shape, **options), torch.device(device).index))
        return to_gpu.made[-1]

    def to_gpu(values, ordinal=0):
        return place(values.clone(), ordinal)

    def synchronize():
        while pending:
            pending.pop(0)()

    kinds, to_gpu.made, stream = [kind_for(0), kind_for(1)], [], mock.Mock(synchronize=synchronize)
    with (
        memory() as claim,
        mock.patch.object(torch, "empty", empty),
        mock.patch.object(torch.cuda, "current_stream", lambda _: stream),
    ):
        yield to_gpu
