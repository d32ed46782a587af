"""Cut, extended, reordered and changed files."""

from pathlib import Path

from harness import data
from sealing import CHUNK, HEADER, SEALED_CHUNK, WITH_KEY, OnDevice, SealCase

CHUNKS = 70  # Whole ones: two batches and a bit.


def start_of(chunk):
    return HEADER + chunk * SEALED_CHUNK


def flipped(sealed, at):
    return sealed[:at] + bytes([sealed[at] ^ 4]) + sealed[at + 1 :]


class Damage(SealCase):
    def setUp(self):
        super().setUp()
        self.plain = data(CHUNKS * CHUNK + 100)
        self.sealed = self.seal(self.plain)
        self.env["CLAES_LOG"] = "info"
        Path("out").write_text("precious")

    def is_refused(self, sealed, message, good_chunks):
        """A file stays as it was, and a pipe gets nothing from the first bad chunk on."""
        with self.subTest(message=message, size=len(sealed)):
            Path("in").write_bytes(sealed)
            self.refused(1, message, "unseal", *WITH_KEY, "-in", "in", "-out", "out")
            self.assertIn("claes unseal: in: ", self.log)
            if good_chunks:
                self.assertGreater(self.counter(f"{self.worker}-bytes"), 0, self.log)
            if self.worker == "device":
                self.assertLess(self.counter("host-bytes"), CHUNK, self.log)
            self.assertEqual(self.counter("device-errors"), 0)
            if self.worker == "host":
                piped = self.unseal(sealed, status=1)
                self.assertIn(message, self.log)
                self.same(piped, self.plain[: min(len(piped), good_chunks * CHUNK)])

    def is_damaged(self, sealed, chunk):
        self.is_refused(sealed, f"offset {start_of(chunk)}", chunk)
        self.assertIn("damaged", self.log)


class Host(Damage):
    def test_cut(self):
        self.is_refused(b"", "empty", 0)
        self.is_refused(self.sealed[: HEADER - 1], "header", 0)
        for chunk in (0, 32, CHUNKS):
            self.is_refused(self.sealed[: start_of(chunk)], "boundary", chunk)
        self.is_damaged(self.sealed[: start_of(33) + 5], 33)
        self.is_damaged(self.sealed[:-1], CHUNKS)

    def test_extended(self):
        self.is_damaged(self.sealed + b"\n", CHUNKS)
        self.is_damaged(self.sealed + self.sealed, CHUNKS)

    def test_reordered(self):
        first, second, third = (start_of(chunk) for chunk in (40, 41, 42))
        sealed = self.sealed
        swapped = sealed[second:third] + sealed[first:second]
        self.is_damaged(sealed[:first] + swapped + sealed[third:], 40)
        self.is_damaged(sealed[:first] + sealed[second:], 40)

    def test_flipped_bits(self):
        for at in (0, HEADER - 1):
            self.is_refused(flipped(self.sealed, at), "key", 0)
        self.is_damaged(flipped(self.sealed, HEADER), 0)
        self.is_damaged(flipped(self.sealed, start_of(64) - 1), 63)
        self.is_damaged(flipped(self.sealed, len(self.sealed) - 1), CHUNKS)


class Device(OnDevice, Damage):
    def test_one_of_each_kind(self):
        self.is_refused(self.sealed[: start_of(64)], "boundary", 64)
        self.is_damaged(self.sealed + bytes(SEALED_CHUNK), CHUNKS)
        self.is_damaged(self.sealed[: start_of(40)] + self.sealed[start_of(41) :], 40)
        self.is_damaged(flipped(self.sealed, start_of(64) - 1), 63)
