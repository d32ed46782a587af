"""A failure leaves the input and an existing output as they were, and nothing else behind."""

import os
import resource
import signal
from pathlib import Path

from harness import BUILD, CHUNK, CTR, ECB, PASSWORD, Case, data, succeeds


class Failures(Case):
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL)

    def setUp(self):
        super().setUp()
        Path("out").write_bytes(b"precious")

    def spares_every_output(self, message, *flags, **options):
        for out in ("out", "new", "in"):
            self.refused(1, message, *flags, "-in", "in", "-out", out, **options)

    def test_bad_padding(self):
        Path("in").write_bytes(self.openssl(*ECB, "-nopad", input=bytes(CHUNK + 32)))
        self.spares_every_output("bad decrypt: the padding", *ECB, "-d")

    def test_partial_blocks(self):
        Path("in").write_bytes(data(17))
        self.spares_every_output("cut short", *ECB, "-d")
        self.spares_every_output("leave out -nopad", *ECB, "-nopad")
        self.refused(1, "cut short", *ECB, "-d", "-out", "out")

    def test_bad_header(self):
        for start in (b"", b"Salted__123", data(100)):
            self.refused(1, "bad magic", "-aes-128-ctr", *PASSWORD, "-d", "-out", "out", input=start)

    def test_file_size_limit(self):
        Path("in").write_bytes(bytes(2 * CHUNK))
        limit = (CHUNK + 1, CHUNK + 1)
        self.spares_every_output(
            "File too large",
            *CTR,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
        )

    def test_a_write_error_does_not_wait_for_input(self):
        child = self.start(*CTR, restore_signals=False)  # SIGPIPE stays ignored.
        child.stdout.close()
        child.stdin.write(bytes(100))
        child.stdin.flush()
        self.assertEqual(child.wait(), 1)
        self.assertIn(b"Broken pipe", child.stderr.read())

    def test_truncated_input(self):
        for left in (0, 14 * CHUNK + 5):
            with open("in", "wb") as source:
                source.truncate(14 * CHUNK + 100)
            child = self.start(*CTR, "-in", "in")
            child.stdout.read(1)
            os.truncate("in", left)
            log = child.communicate()[1]
            self.assertEqual((child.returncode, log.count(b"while it was being read")), (1, 1), log)

    def start_writing(self, out, number, handler):
        def set_handler():
            if number != signal.SIGKILL:
                signal.signal(number, handler)

        child = self.start(*CTR, "-out", out, preexec_fn=set_handler)
        child.stdin.write(bytes(2 * CHUNK))  # More than a pipe holds, so the work has begun.
        child.stdin.flush()
        return child

    def test_signals(self):
        before = self.snapshot()
        for number in self.signals:
            for out in ("out", "new"):
                child = self.start_writing(out, number, signal.SIG_DFL)
                child.send_signal(number)
                self.assertEqual(child.wait(), -number)
                self.assertEqual(self.snapshot(), before)

    def test_nohup(self):
        child = self.start_writing("out", signal.SIGHUP, signal.SIG_IGN)
        child.send_signal(signal.SIGHUP)
        child.communicate()
        self.assertEqual((child.returncode, os.listdir()), (0, ["out"]))
        self.same(Path("out").read_bytes(), self.openssl(*CTR, input=bytes(2 * CHUNK)))


class NamedTemporary(Failures):
    """The same on a file system that has no unnamed files."""

    claes_command = [BUILD / "test/enc/without_tmpfile", *Failures.claes_command]
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def setUp(self):
        if not succeeds(self.claes_command[0], "true"):
            self.skipTest("no seccomp here")
        super().setUp()

    def test_signals(self):
        if "tsan" in os.environ.get("CLAES_TEST_PRELOAD", ""):
            self.skipTest("ThreadSanitizer holds a handler back while its thread waits for a mutex")
        super().test_signals()

    def test_the_temporary_file_is_as_private_as_the_old_one(self):
        os.chmod("out", 0o600)
        self.start_writing("out", signal.SIGINT, signal.SIG_DFL)
        self.assertEqual([path.stat().st_mode & 0o777 for path in Path().glob(".claes*")], [0o600])


class FullDisk(Case):
    """On a 1 MiB file system that only the test's own processes can see."""

    def on_small_disk(self, script, *command):
        mount = "mount -t tmpfs -o size=1m small disk && cd disk"
        return ["unshare", "-rm", "sh", "-c", f"{mount} && {{ {script}; }}", "sh", *command]

    def test_full_disk(self):
        os.mkdir("disk")
        if not succeeds(*self.on_small_disk("true")):
            self.skipTest("cannot mount a file system here")
        # The smaller input fits once, and fails only when it is copied over the linked file.
        for size in (3 * CHUNK, 600 << 10):
            Path("in").write_bytes(bytes(size))
            script = 'echo precious >out; ln out twin; "$@" -out out; echo $?; ls -A; cat out'
            command = self.on_small_disk(script, *self.claes_command, *CTR, "-in", "../in")
            self.assertEqual(self.execute(command), b"1\nout\ntwin\nprecious\n")
            self.assertEqual(self.log.count("No space left"), 1, self.log)


class FullExt4(Case):
    """Unlike tmpfs, ext4 keeps what a failed fallocate had reserved."""

    def on_small_disk(self, script, *command):
        mount = "mount -o loop image disk && cd disk"
        return ["unshare", "-m", "sh", "-c", f"{mount} && {{ {script}; }}", "sh", *command]

    def test_the_reserved_room_is_given_back(self):
        os.mkdir("disk")
        made = succeeds("mkfs.ext4", "-q", "-b4096", "-O^has_journal", "image", "8M")
        if not made or not succeeds(*self.on_small_disk("true")):
            self.skipTest("cannot mount an ext4 image here")
        Path("in").write_bytes(bytes(5 << 20))  # Fits once.
        sparse = "truncate -s 1M out; echo precious >>out; truncate -s 2M out"
        for make in (": >out", "echo precious >out", sparse):
            script = f"""rm -f out twin; {make}; ln out twin; sync out
                stat -c '%b %s %y' out; ls -A; cp out ../before
                "$@" -out out; echo status $?
                stat -c '%b %s %y' out; ls -A; cmp out ../before"""
            command = self.on_small_disk(script, *self.claes_command, *CTR, "-in", "../in")
            before, after = self.execute(command).split(b"status 1\n")
            self.assertIn("No space left", self.log)
            (old_sectors, *old), (sectors, *new) = before.split(), after.split()
            # ext4 may keep a block of its extent tree.
            self.assertLessEqual(int(sectors), int(old_sectors) + 8)
            self.assertEqual(new, old)
