"""What the package's tests share. They test whichever `claes` Python imports."""

import contextlib
import importlib.util
import json
import math
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
import unittest
import warnings
from pathlib import Path
from unittest import mock

import claes
from claes import _sealers

HERE = Path(__file__).resolve().parent
KEY = bytes(range(32))
MIB = 1 << 20
HEADER, CHUNK, TAG = 56, 16384, 16

# Each dtype's bits, and its name in PyTorch.
DTYPES = {
    "BOOL": (8, "bool"),
    **{f"U{bits}": (bits, f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"I{bits}": (bits, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"F{bits}": (bits, f"float{bits}") for bits in (16, 32, 64)},
    "BF16": (16, "bfloat16"),
    "C64": (64, "complex64"),
    "F8_E4M3": (8, "float8_e4m3fn"),
    "F8_E5M2": (8, "float8_e5m2"),
    "F8_E4M3FNUZ": (8, "float8_e4m3fnuz"),
    "F8_E5M2FNUZ": (8, "float8_e5m2fnuz"),
    "F8_E8M0": (8, "float8_e8m0fnu"),
    "F6_E2M3": (6, "uint8"),
    "F6_E3M2": (6, "uint8"),
    "F4": (4, "float4_e2m1fn_x2"),
}


def needs(*modules):
    missing = [name for name in modules if importlib.util.find_spec(name) is None]
    return unittest.skipIf(missing, f"needs {', '.join(missing)}")


needs_mock = unittest.skipUnless(
    "CLAES_TEST_CUDA" in os.environ, "needs the mock driver, which CTest provides"
)


def noise(size, seed=0):
    return random.Random(seed + size).randbytes(size)


def tensor(dtype, *shape):
    data = noise(math.prod(shape) * DTYPES[dtype][0] // 8, len(shape))
    return dtype, list(shape), bytes(byte & 1 for byte in data) if dtype == "BOOL" else data


def with_header(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def safetensors(tensors):
    """The header lists the tensors backwards, and nothing is aligned."""
    header, end = {}, 0
    for name, (dtype, shape, data) in tensors.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + len(data)]}
        end += len(data)
    header["__metadata__"] = {"format": "pt"}
    return with_header(dict(reversed(header.items())), b"".join(t[2] for t in tensors.values()))


def flip(path, offset):
    with open(path, "r+b") as file:
        byte = os.pread(file.fileno(), 1, offset)[0]
        os.pwrite(file.fileno(), bytes([byte ^ 1]), offset)


def descriptors():
    """Look only for new ones: earlier tests' connections may close at any time."""
    found = set()
    for number in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):
            status = os.stat(f"/proc/self/fd/{number}")
            found.add((number, status.st_dev, status.st_ino))
    return found


@contextlib.contextmanager
def warns(kind, pattern):
    """assertWarns asks every module for a name, at which transformers imports all its models."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    found = [str(each.message) for each in caught if issubclass(each.category, kind)]
    assert any(re.search(pattern, text) for text in found), found


@contextlib.contextmanager
def settings(**values):
    """New sealers, with these settings."""
    with mock.patch.dict(os.environ, {f"CLAES_{k.upper()}": str(v) for k, v in values.items()}):
        _sealers.forget()
        try:
            yield
        finally:
            _sealers.forget()


@contextlib.contextmanager
def ctrl_c(ready, handler=signal.default_int_handler, rescue=None):
    """Sends SIGINT once `ready()`. If the block then goes on for long, it fails after `rescue()`."""
    ended, late = threading.Event(), []

    def send():
        while not ready():
            if ended.wait(0.002):
                return
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        if not ended.wait(60) and rescue:
            late.append(rescue())

    old, sender = signal.signal(signal.SIGINT, handler), threading.Thread(target=send)
    sender.start()
    try:
        yield
    finally:
        ended.set()
        sender.join()
        signal.signal(signal.SIGINT, old)
    assert not late, "Ctrl-C did not stop the call"


def stalled():
    """Whether the main thread uses next to no processor time for a while."""
    clock = time.pthread_getcpuclockid(threading.main_thread().ident)
    before = time.clock_gettime(clock)
    time.sleep(0.05)
    state = Path(f"/proc/self/task/{os.getpid()}/stat").read_text().rpartition(") ")[2][0]
    return state == "S" and time.clock_gettime(clock) - before < 0.002


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def seal(self, plaintext, key=KEY, **secret):
        plain, sealed = self.folder / "plain", self.folder / "sealed"
        plain.write_bytes(plaintext)
        claes.seal_file(plain, sealed, key, **secret)
        return sealed

    def assert_same(self, got, wanted):
        """Without assertEqual's listing of both."""
        self.assertTrue(got == wanted, "the bytes differ")
