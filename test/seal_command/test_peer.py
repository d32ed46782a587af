"""Both directions against another implementation: cryptography.cobblestone."""

import importlib
import os
from pathlib import Path

from harness import data
from sealing import BATCH, CHUNK, WITH_KEY, OnDevice, SealCase


class Host(SealCase):
    sizes = [0, 1, *(edge + step for edge in (CHUNK, BATCH, 2 * BATCH) for step in (-1, 0, 1))]
    sizes += [BATCH - CHUNK, BATCH + CHUNK, 9 * BATCH + 17]

    def setUp(self):
        try:
            self.peer = importlib.import_module("cryptography.cobblestone")
        except ImportError:
            if os.environ.get("CLAES_TEST_PYTHON"):
                raise
            self.skipTest("CLAES_TEST_PYTHON must name a Python with cryptography 50 or later")
        super().setUp()
        self.env["CLAES_LOG"] = "info"

    def through_peer(self, role, key, context, source):
        cipher = getattr(self.peer, f"Cobblestone{8 * len(key)}{role}")(key, context.encode())
        return cipher.update(source) + cipher.finalize()

    def through_claes(self, command, context, source, pipes):
        flags = [command, *WITH_KEY, *(["-context", context] if context else [])]
        if pipes:
            return self.claes(*flags, input=source)
        Path("in").write_bytes(source)
        self.claes(*flags, "-in", "in", "-out", "out")
        result = Path("out").read_bytes()
        os.unlink("out")
        return result

    def test_both_directions(self):
        for turn, key in enumerate((data(16), data(32))):
            Path("key").write_text(key.hex())
            for index, size in enumerate(self.sizes):
                plain, pipes = data(size), (index + turn) % 2
                context = "" if index % 3 else "caf\u00e9 2025"
                with self.subTest(bits=8 * len(key), size=size, pipes=pipes):
                    ours = self.through_claes("seal", context, plain, pipes)
                    self.assert_worked(size)
                    self.same(self.through_peer("Decryptor", key, context, ours), plain)
                    theirs = self.through_peer("Encryptor", key, context, plain)
                    self.same(self.through_claes("unseal", context, theirs, pipes), plain)
                    self.assert_worked(size)


class Device(OnDevice, Host):
    sizes = [BATCH - 1, BATCH, 2 * BATCH + CHUNK + 1]  # Few, as each run starts the device.
