"""Times 'update_into' on NumPy arrays that are used again. scripts/bench-files runs it.

It is started with claes configured. It uses the cryptography package where that is linked with
claes's libcrypto, and otherwise makes the same EVP calls through ctypes. The counters and
the default provider, which gives the expected output, are always reached through ctypes.
"""

import argparse
import ctypes
import importlib.util
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.uint8]
Encrypt = Callable[[Array, Array], None]

IV = b"\xa5" * 16
RUNS = 3
RUN_SECONDS = 0.3
START_SECONDS = 5  # How long the device may take to join in.
PINNING_UPDATES = 4
OSSL_PARAM_UNSIGNED_INTEGER = 2


class Param(ctypes.Structure):
    _fields_ = (
        ("key", ctypes.c_char_p),
        ("data_type", ctypes.c_uint),
        ("data", ctypes.c_void_p),
        ("data_size", ctypes.c_size_t),
        ("return_size", ctypes.c_size_t),
    )


def key_for(cipher: str) -> bytes:
    return bytes(range(int(cipher.split("-")[1]) // 8))


class Libcrypto:
    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)
        if not self.library.OSSL_PROVIDER_available(None, b"claes"):
            sys.exit("update_into: the configuration does not load claes")
        self.claes = self.new("OSSL_PROVIDER_load", None, b"claes")

    def new(self, name: str, *arguments: bytes | None) -> ctypes.c_void_p:
        function = self.library[name]
        function.restype = ctypes.c_void_p
        address = function(*arguments)
        if not address:
            sys.exit(f"update_into: {name} failed")
        return ctypes.c_void_p(address)

    def call(self, name: str, *arguments: object) -> None:
        if getattr(self.library, name)(*arguments) != 1:
            sys.exit(f"update_into: {name} failed")

    def counter(self, name: bytes) -> int:
        value = ctypes.c_uint64()
        query = Param(name, OSSL_PARAM_UNSIGNED_INTEGER, ctypes.addressof(value), 8, 0)
        self.call("OSSL_PROVIDER_get_params", self.claes, (Param * 2)(query))
        return value.value

    def encryptor(self, cipher: str, properties: bytes | None = None) -> Encrypt:
        fetched = self.new("EVP_CIPHER_fetch", None, cipher.encode(), properties)
        context = self.new("EVP_CIPHER_CTX_new")

        def encrypt(source: Array, target: Array) -> None:
            into, of = (ctypes.c_void_p(array.ctypes.data) for array in (target, source))
            written = ctypes.byref(ctypes.c_int())
            self.call("EVP_EncryptInit_ex2", context, fetched, key_for(cipher), IV, None)
            self.call("EVP_EncryptUpdate", context, into, written, of, source.size)

        return encrypt


def cryptography_uses_libcrypto(path: str) -> bool:
    """Does not import it: a wheel's own copy of OpenSSL would load claes a second time."""
    spec = importlib.util.find_spec("cryptography")
    if not spec or not spec.origin:
        return False
    modules = Path(spec.origin).parent.rglob("*.so")
    listing = subprocess.run(["ldd", *modules], capture_output=True, text=True, check=False)
    return f" => {path} (" in listing.stdout


def cryptography_encryptor(cipher: str) -> Encrypt:
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    mode = modes.CTR(IV) if cipher.endswith("ctr") else modes.ECB()
    keyed = Cipher(algorithms.AES(key_for(cipher)), mode)

    def encrypt(source: Array, target: Array) -> None:
        keyed.encryptor().update_into(source.data, target.data)

    return encrypt


@dataclass
class Run:
    gb_per_second: float
    cpu_per_gb: float
    device_share: float


def time_run(crypto: Libcrypto, encrypt: Encrypt, source: Array, target: Array) -> Run:
    on_device, done = crypto.counter(b"device-bytes"), 0
    started, cpu_started = time.perf_counter(), time.process_time()
    while time.perf_counter() < started + RUN_SECONDS:
        encrypt(source, target)
        done += source.size
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    share = (crypto.counter(b"device-bytes") - on_device) / done
    return Run(done / seconds / 1e9, cpu_seconds / done * 1e9, share)


def measure(crypto: Libcrypto, cipher: str, encrypt: Encrypt, source: Array) -> str:
    # update_into wants a block to spare.
    target, expected = (np.zeros(source.size + 16, np.uint8) for _ in range(2))
    default = crypto.encryptor(cipher, b"provider=default")
    default(source, expected)

    before, deadline = crypto.counter(b"device-bytes"), time.monotonic() + START_SECONDS
    while crypto.counter(b"device-bytes") == before and time.monotonic() < deadline:
        encrypt(source, target)
    for _ in range(PINNING_UPDATES):
        encrypt(source, target)

    runs, bases = [], []
    for _ in range(RUNS):
        bases.append(time_run(crypto, default, source, expected))
        target.fill(0)
        runs.append(time_run(crypto, encrypt, source, target))
        if not np.array_equal(target, expected):
            sys.exit(f"update_into: {cipher} differs from the default provider's")
    base = statistics.median(run.gb_per_second for run in bases)
    rate = statistics.median(run.gb_per_second for run in runs)
    cpu = statistics.median(run.cpu_per_gb for run in runs)
    share = statistics.median(run.device_share for run in runs)
    return (
        f"  {cipher}  default {base:.2f} GB/s  claes {rate:.2f} GB/s"
        f" {cpu:6.3f} CPU s/GB {rate / base:6.2f}x  device {share:.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libcrypto", help="the path of the one that claes is linked with")
    parser.add_argument("bytes", type=int)
    parser.add_argument("ciphers", nargs="+")
    options = parser.parse_args()

    crypto = Libcrypto(options.libcrypto)
    source = np.random.default_rng(1).integers(256, size=options.bytes, dtype=np.uint8)
    packaged = cryptography_uses_libcrypto(options.libcrypto)
    print(
        "  through",
        "cryptography" if packaged else "ctypes, as no cryptography uses this libcrypto",
    )
    for cipher in options.ciphers:
        encrypt = cryptography_encryptor(cipher) if packaged else crypto.encryptor(cipher)
        print(measure(crypto, cipher, encrypt, source))


if __name__ == "__main__":
    main()
