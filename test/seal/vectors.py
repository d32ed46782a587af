"""vectors.py LIBRARY FILE...: unseals each of Wycheproof's vectors in memory."""

import ctypes
import hashlib
import json
import sys
import zlib
from pathlib import Path


class Secret(ctypes.Structure):
    _fields_ = (
        ("key", ctypes.c_char_p),
        ("key_bytes", ctypes.c_size_t),
        ("password", ctypes.c_char_p),
        ("password_bytes", ctypes.c_size_t),
        ("context", ctypes.c_char_p),
        ("context_bytes", ctypes.c_size_t),
    )


def unseal(library, sealer, vector):
    key, context = bytes.fromhex(vector["key"]), bytes.fromhex(vector["ctx"])
    sealed = zlib.decompress(bytes.fromhex(vector["ct"]))
    secret = Secret(key, len(key), None, 0, context, len(context))
    out = ctypes.create_string_buffer(len(sealed))
    size, got = ctypes.c_size_t(len(sealed)), ctypes.c_size_t()
    status = library.claes_unseal_memory(
        sealer, ctypes.byref(secret), sealed, size, out, size, ctypes.byref(got), None
    )
    return out.raw[: got.value] if status == 0 else None


def main():
    library, sealer = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p()
    assert library.claes_sealer_new(ctypes.byref(sealer), None) == 0
    for name in sys.argv[2:]:
        groups = json.loads(Path(name).read_bytes())["testGroups"]
        vectors = [vector for group in groups for vector in group["tests"]]
        assert vectors, name
        for vector in vectors:
            plain = unseal(library, sealer, vector)
            got = None if plain is None else hashlib.sha512(plain).hexdigest()
            want = vector["msgSha512"] if vector["result"] == "valid" else None
            assert got == want, (name, vector["tcId"])
        print(f"{name}: {len(vectors)} vectors")
    library.claes_sealer_free(sealer)


main()
