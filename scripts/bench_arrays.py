"""MODULE BYTES CIPHER PROVIDER: one turn of bench-files' row python, which prints its figures.

It makes the calls of cryptography's update_into through ctypes, as a wheel has its own OpenSSL.
"""

import ctypes
import json
import sys
import time

import numpy as np

module, size, cipher, provider = sys.argv[1:]
crypto = ctypes.CDLL(module)  # Its handle also finds the libcrypto that it is linked with.
for name in "EVP_CIPHER_fetch", "EVP_CIPHER_CTX_new", "OSSL_PROVIDER_load":
    getattr(crypto, name).restype = type("Pointer", (ctypes.c_void_p,), {})
context, claes = crypto.EVP_CIPHER_CTX_new(), crypto.OSSL_PROVIDER_load(None, b"claes")
source = np.random.default_rng(1).integers(256, size=int(size), dtype=np.uint8)
target, expected = np.zeros_like(source), np.zeros_like(source)


def device_bytes() -> int:
    value, name = ctypes.c_uint64(), ctypes.create_string_buffer(b"device-bytes")
    unsigned_param = ctypes.addressof(name), 2, ctypes.addressof(value), 8
    crypto.OSSL_PROVIDER_get_params(claes, (ctypes.c_size_t * 10)(*unsigned_param))
    return value.value


def update(by: str, into: object) -> int:
    fetched = crypto.EVP_CIPHER_fetch(None, cipher.encode(), f"provider={by}".encode())
    written = ctypes.c_int()
    crypto.EVP_EncryptInit_ex2(context, fetched, bytes(range(32)), bytes(16), None)
    crypto.EVP_EncryptUpdate(context, into, ctypes.byref(written), source.ctypes, source.size)
    return written.value


update("default", expected.ctypes)
deadline = time.monotonic() + 5  # How long the device may take to join in.
while provider == "claes" and not device_bytes() and time.monotonic() < deadline:
    update(provider, target.ctypes)
for _ in range(4):  # claes pins a buffer during its third update.
    update(provider, target.ctypes)
target.fill(0)
done, before, cpu, start = 0, device_bytes(), time.process_time(), time.perf_counter()
while time.perf_counter() < start + 0.3:
    done += update(provider, target.ctypes)
got = {"s": time.perf_counter() - start, "cpu": time.process_time() - cpu, "bytes": done}
if not np.array_equal(target, expected):
    sys.exit(f"WRONG OUTPUT from {cipher}")
print("figures", json.dumps(got | {"device %": 100 * (device_bytes() - before) / done}))
