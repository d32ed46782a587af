"""Pipes, files and ranges."""

import os
import signal
from pathlib import Path

from harness import data, succeeds
from sealing import BATCH, CHUNK, HEADER, SEALED_CHUNK, WITH_KEY, SealCase

PLAIN = data(3 * BATCH + 1234)
LARGE = data(24 * BATCH + 77)


class Streams(SealCase):
    def test_each_sealing_differs(self):
        self.assertNotEqual(self.seal(b"same"), self.seal(b"same"))

    def test_a_file_over_itself(self):
        Path("file").write_bytes(PLAIN)
        os.chmod("file", 0o640)
        self.claes("seal", *WITH_KEY, "-in", "file", "-out", "file")
        self.same(self.unseal(Path("file").read_bytes()), PLAIN)
        self.claes("unseal", *WITH_KEY, "-in", "file", "-out", "file")
        self.same(Path("file").read_bytes(), PLAIN)
        self.assertEqual((os.stat("file").st_mode & 0o777, self.log), (0o640, ""))

    def test_descriptors_keep_their_positions(self):
        Path("in").write_bytes(b"skip" + PLAIN)
        Path("out").write_bytes(b"kept")
        with open("in", "rb", buffering=0) as source, open("out", "ab") as out:
            source.seek(4)
            self.claes("seal", *WITH_KEY, stdin=source, stdout=out)
        with open("out", "rb", buffering=0) as source:
            self.assertEqual(source.read(4), b"kept")
            self.same(self.claes("unseal", *WITH_KEY, stdin=source), PLAIN)

    def test_a_pipe_that_does_not_block(self):
        Path("in").write_bytes(PLAIN)
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        child = self.start("seal", *WITH_KEY, "-in", "in", stdout=writer)
        os.close(writer)
        with open(reader, "rb") as pipe:
            self.same(self.unseal(pipe.read()), PLAIN)
        self.assertEqual(child.wait(), 0)

    def test_a_reader_that_leaves(self):
        Path("in").write_bytes(LARGE)
        self.env["CLAES_THREADS"] = "8"
        for batches in range(1, 5):  # So that different threads meet the closed pipe.
            child = self.start("seal", *WITH_KEY, "-in", "in")
            child.stdout.read(batches * BATCH + CHUNK)
            child.stdout.close()
            self.assertEqual((child.wait(), child.stderr.read()), (-signal.SIGPIPE, b""))

    def test_an_input_that_shrinks(self):
        Path("in").write_bytes(LARGE)
        self.env["CLAES_THREADS"] = "1"
        child = self.start("seal", *WITH_KEY, "-in", "in")
        child.stdout.read(CHUNK)
        os.truncate("in", len(LARGE) - 1)
        log = child.communicate()[1]
        self.assertEqual(child.returncode, 1, log)
        self.assertIn(b"while it was being read", log)

    def test_a_signal_leaves_the_output(self):
        Path("out").write_text("precious")
        before = self.snapshot()
        child = self.start("seal", *WITH_KEY, "-out", "out")
        child.stdin.write(PLAIN)  # More than the pipe holds.
        child.stdin.flush()
        child.terminate()
        self.assertEqual((child.wait(), self.snapshot()), (-signal.SIGTERM, before))

    def test_failures_to_read_and_write(self):
        self.refused(1, "cannot read absent", "seal", *WITH_KEY, "-in", "absent", "-out", "out")
        self.refused(1, "No space left", "seal", *WITH_KEY, "-out", "/dev/full", input=PLAIN)


class Ranges(SealCase):
    def setUp(self):
        super().setUp()
        self.sealed = self.seal(PLAIN)
        Path("in").write_bytes(self.sealed)

    def test_as_people_type_them(self):
        for text, start, length in (
            ("0:0", 0, 0),
            ("16383:2", CHUNK - 1, 2),
            ("16k:16K", CHUNK, CHUNK),
            (" 1 MiB : 100 ", 1 << 20, 100),
            ("5:1mb", 5, 1 << 20),
            (f"{len(PLAIN) - 1}:1", len(PLAIN) - 1, 1),
            (f"0:{len(PLAIN)}", 0, len(PLAIN)),
        ):
            with self.subTest(text):
                self.claes("unseal", *WITH_KEY, "-range", text, "-in", "in", "-out", "out")
                self.same(Path("out").read_bytes(), PLAIN[start : start + length])
                self.same(self.unseal(self.sealed, "-range", text), PLAIN[start : start + length])

    def test_wrong_ones(self):
        flags = [*WITH_KEY, "-in", "in", "-out", "out", "-range"]
        for text in ("5", "5:", ":5", "-1:5", "1:2:3", "1.5M:1", "1x:1", "9" * 99 + ":1"):
            self.refused(2, "START:LENGTH", "unseal", *flags, text)
        self.refused(2, "is for `claes unseal`", "seal", *flags, "0:1")
        for text in (f"{len(PLAIN)}:1", f"1:{len(PLAIN)}", "1G:1"):
            self.refused(1, "past the end", "unseal", *flags, text)
        in_place = ["unseal", *WITH_KEY, "-in", "in", "-out", "./in", "-range", "0:1"]
        self.refused(1, "by a part of it", *in_place)

    def test_only_the_chunks_read_are_checked(self):
        damaged = bytearray(self.sealed)
        damaged[HEADER + 2 * SEALED_CHUNK] ^= 1
        Path("in").write_bytes(damaged[:-9])
        flags = ["unseal", *WITH_KEY, "-in", "in", "-range"]
        self.same(self.claes(*flags, "0:32K"), PLAIN[: 2 * CHUNK])
        self.same(self.claes(*flags, "48K:1M"), PLAIN[3 * CHUNK :][: 1 << 20])
        self.refused(1, "damaged", *flags, "40K:1", "-out", "out")


class FullDisk(SealCase):
    """On a small tmpfs that only the test's own processes can see."""

    def test_full_disk(self):
        os.mkdir("disk")
        mount = "mount -t tmpfs -o size=48m small disk && cd disk"
        if not succeeds("unshare", "-rm", "sh", "-c", mount):
            self.skipTest("cannot mount a file system here")
        self.env["CLAES_THREADS"] = "16"
        with open("in", "wb") as sparse:
            sparse.truncate(96 << 20)
        script = f'{mount} && echo precious >out && {{ "$@"; echo $?; ls -A; cat out; }}'
        seal = [*self.claes_command, "seal", "-key", "../key", "-in", "../in", "-out", "out"]
        shown = self.execute(["unshare", "-rm", "sh", "-c", script, "sh", *seal])
        self.assertEqual(shown, b"1\nout\nprecious\n")
        self.assertEqual(self.log.count("No space left"), 1, self.log)
