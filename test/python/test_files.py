"""seal_file and unseal_file."""

import errno
import os
import signal
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from support import CHUNK, HEADER, KEY, MIB, TAG, Case, ctrl_c, descriptors, flip, noise, stalled

import claes

ACL = "system.posix_acl_access"


class WholeFiles(Case):
    def setUp(self):
        super().setUp()
        self.out = self.folder / "out"

    def test_round_trips(self):
        for key in KEY, bytearray(KEY[:16]):
            for size in 0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 3 * MIB + 5:
                sealed = self.seal(noise(size), key)
                self.assertEqual(sealed.stat().st_size, HEADER + size + (size // CHUNK + 1) * TAG)
                claes.unseal_file(sealed, str(self.out), key)
                self.assert_same(self.out.read_bytes(), noise(size))

    def test_password_and_context(self):
        sealed = self.seal(b"text", None, password="pass\0wörd", context="v1")
        claes.unseal_file(sealed, self.out, password="pass\0wörd".encode(), context=b"v1")
        self.assertEqual(self.out.read_bytes(), b"text")
        self.assertRaises(claes.WrongKeyError, claes.open, sealed, password="pass", context="v1")
        self.assertRaisesRegex(ValueError, "empty", claes.open, sealed, password="")

    def test_a_failure_leaves_the_target(self):
        sealed = self.seal(noise(MIB), context="v1")
        self.out.write_bytes(b"old")
        before = descriptors()
        for key, context in (KEY, "v2"), (KEY[::-1], "v1"):
            with self.assertRaisesRegex(claes.WrongKeyError, f"^{sealed}: wrong key"):
                claes.unseal_file(sealed, self.out, key, context=context)
        chunk = HEADER + 40 * (CHUNK + TAG)
        flip(sealed, chunk + 9)
        for target in self.out, self.folder / "new":
            with self.assertRaises(claes.DamagedError) as caught:
                claes.unseal_file(sealed, target, KEY, context="v1")
            self.assertEqual(caught.exception.offset, chunk)
        os.truncate(sealed, chunk)
        self.assertRaises(
            claes.DamagedError, claes.unseal_file, sealed, self.out, KEY, context="v1"
        )
        self.assertEqual(self.out.read_bytes(), b"old")
        self.assertEqual(sorted(os.listdir(self.folder)), ["out", "plain", "sealed"])
        self.assertLessEqual(descriptors(), before)

    def test_a_file_replaces_itself_through_a_link_and_keeps_its_mode(self):
        self.out.write_bytes(b"text")
        self.out.chmod(0o640)
        link = self.folder / "link"
        link.symlink_to("out")
        claes.seal_file(link, link, KEY)
        self.assertEqual(self.out.stat().st_size, HEADER + 4 + TAG)
        claes.unseal_file(link, link, KEY)
        self.assertEqual((self.out.read_bytes(), self.out.stat().st_mode & 0o777), (b"text", 0o640))
        self.assertTrue(link.is_symlink())

    def test_nobody_gains_access(self):
        # The owner and user 4321 may read, and the group may not. The mode shows 0o640.
        entries = (1, 6, -1), (2, 4, 4321), (4, 0, -1), (16, 4, -1), (32, 0, -1)
        acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
        self.out.touch()
        try:
            os.setxattr(self.out, ACL, acl)
        except OSError as error:
            self.skipTest(f"no access control lists: {error}")
        os.setxattr(self.folder, "system.posix_acl_default", acl)
        claes.seal_file(__file__, self.out, KEY)
        self.assertEqual(os.getxattr(self.out, ACL), acl)
        self.out.unlink()
        self.out.touch()
        os.removexattr(self.out, ACL)
        claes.seal_file(__file__, self.out, KEY)
        self.assertNotIn(ACL, os.listxattr(self.out))

    def test_an_open_descriptor_is_written_directly(self):
        sealed = self.seal(b"text")
        for mode, wanted in ("ab", b"old and longer text"), ("r+b", b"text"):
            self.out.write_bytes(b"old and longer ")
            with open(self.out, mode) as file:
                name = f"/dev/fd/{file.fileno()}"
                claes.unseal_file(sealed, name, KEY)
                self.assertRaisesRegex(
                    ValueError, f"{name}.*input", claes.seal_file, name, name, KEY
                )
            self.assertEqual(self.out.read_bytes(), wanted)

    def test_standard_output_is_used_as_it_is_open(self):
        call = f"claes.unseal_file({str(self.seal(b'text'))!r}, '/dev/stdout', {KEY!r})"
        program = f"import claes, os; os.write(1, b'<'); {call}; os.write(1, b'>')"
        with open(self.out, "wb") as file:
            subprocess.run([sys.executable, "-c", program], stdout=file, check=True)
        self.assertEqual(self.out.read_bytes(), b"<text>")

    def test_bad_paths_are_named(self):
        missing = self.folder / "missing" / "file"
        for bad in missing, f"{self.out}/", "":
            for source, target in (bad, self.out), (__file__, bad):
                with self.assertRaises(FileNotFoundError) as caught:
                    claes.seal_file(source, target, KEY)
                self.assertEqual(caught.exception.filename, str(bad))
        self.assertRaises(IsADirectoryError, claes.seal_file, __file__, self.folder, KEY)

    def test_a_fifo_is_written_while_other_threads_run(self):
        sealed = self.seal(noise(MIB))
        os.mkfifo(self.out)
        with ThreadPoolExecutor() as pool:
            drained = pool.submit(self.out.read_bytes)
            claes.unseal_file(sealed, self.out, KEY)
            self.assert_same(drained.result(), noise(MIB))
        self.assertTrue(self.out.is_fifo())

    def test_ctrl_c_stops_an_endless_call(self):
        source = self.folder / "fifo"
        os.mkfifo(source)
        self.out.write_bytes(b"old")
        self.addCleanup(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def feed():
            with open(source, "wb", buffering=0) as fifo:
                fifo.write(bytes(MIB))
                os.kill(os.getpid(), signal.SIGINT)
                for _ in range(1000):
                    fifo.write(bytes(MIB))
                    time.sleep(0.005)

        with ThreadPoolExecutor() as pool:
            feeding = pool.submit(feed)
            self.assertRaises(KeyboardInterrupt, claes.seal_file, source, self.out, KEY)
            self.assertRaises(BrokenPipeError, feeding.result)
        self.assertEqual(self.out.read_bytes(), b"old")
        self.assertEqual(sorted(os.listdir(self.folder)), ["fifo", "out"])

    def fifo(self):
        os.mkfifo(path := self.folder / "fifo")
        return path

    def test_ctrl_c_stops_a_stalled_source(self):
        sealed, fifo = self.seal(noise(MIB)), self.fifo()
        with ctrl_c(stalled, rescue=lambda: fifo.write_bytes(b"")):
            self.assertRaises(KeyboardInterrupt, claes.seal_file, fifo, self.out, KEY)
        for convert in claes.seal_file, claes.unseal_file:
            for size in 0, 2 * CHUNK:
                with open(fifo, "r+b", buffering=0) as pipe, ctrl_c(stalled, rescue=pipe.close):
                    pipe.write(sealed.read_bytes()[:size])
                    self.assertRaises(KeyboardInterrupt, convert, fifo, self.out, KEY)
        self.assertEqual(sorted(os.listdir(self.folder)), ["fifo", "plain", "sealed"])

    def test_ctrl_c_stops_a_stalled_target(self):
        sealed, fifo = self.seal(noise(4 * MIB)), self.fifo()
        before = descriptors()
        for convert in claes.seal_file, claes.unseal_file:
            with ctrl_c(stalled, rescue=fifo.read_bytes):
                self.assertRaises(KeyboardInterrupt, convert, sealed, fifo, KEY)
            with open(fifo, "r+b", buffering=0) as pipe, ctrl_c(stalled, rescue=pipe.close):
                self.assertRaises(KeyboardInterrupt, convert, sealed, fifo, KEY)
        self.assertLessEqual(descriptors(), before)

    def test_a_handler_that_returns_lets_the_call_go_on(self):
        sealed, fifo, jobs = self.seal(noise(MIB)), self.fifo(), []
        with ThreadPoolExecutor() as pool:
            with ctrl_c(stalled, lambda *_: jobs.append(pool.submit(fifo.read_bytes))):
                claes.unseal_file(sealed, fifo, KEY)
            self.assert_same(jobs[0].result(), noise(MIB))

    def test_a_handler_s_own_exception_comes_out_as_it_is(self):
        fifo = self.fifo()

        def give_up(*_):
            raise TimeoutError("late")

        with ctrl_c(stalled, give_up), self.assertRaisesRegex(TimeoutError, "^late$"):
            claes.seal_file(__file__, fifo, KEY)
        with open(fifo, "r+b", buffering=0) as pipe, ctrl_c(stalled, give_up, pipe.close):
            self.assertRaisesRegex(TimeoutError, "^late$", claes.seal_file, fifo, self.out, KEY)

    def test_a_new_file_is_no_more_open_than_its_source(self):
        self.addCleanup(os.umask, os.umask(0o022))
        sealed = self.seal(b"text")
        for mode in 0o600, 0o640, 0o644:
            sealed.chmod(mode)
            claes.unseal_file(sealed, self.out, KEY)
            self.assertEqual(self.out.stat().st_mode & 0o777, mode)
            self.out.unlink()

    def test_a_source_that_changes(self):
        source, fifo = self.folder / "log", self.fifo()
        source.write_bytes(bytes(4 * MIB))
        os.utime(source, (0, 0))

        def drain():
            with open(fifo, "rb") as pipe:
                pipe.read(CHUNK)
                flip(source, 9)
                pipe.read()

        with ThreadPoolExecutor() as pool, self.assertRaisesRegex(OSError, "changed") as caught:
            pool.submit(drain)
            claes.seal_file(source, fifo, KEY)
        self.assertEqual(caught.exception.filename, str(source))

    def test_work_in_place_that_would_leave_plaintext_or_lose_lines(self):
        self.out.write_bytes(b"text")
        in_place = partial(claes.seal_file, self.out, self.out, KEY)
        with open(self.out, "ab"):
            self.assertRaisesRegex(ValueError, f"{self.out}.*writing", in_place)
        os.link(self.out, other := self.folder / "other")
        self.assertRaisesRegex(ValueError, f"{self.out}.*hard link", in_place)
        self.assertEqual(self.out.read_bytes(), b"text")
        claes.seal_file(__file__, self.out, KEY)
        self.assertEqual((other.read_bytes(), other.stat().st_nlink), (b"text", 1))

    def test_an_empty_pipe_replaces_no_file(self):
        reading, writing = os.pipe()
        os.close(writing)
        self.addCleanup(os.close, reading)
        self.out.write_bytes(b"old")
        with self.assertRaisesRegex(ValueError, f"(?=.*empty).*{self.out}"):
            claes.seal_file(f"/dev/fd/{reading}", self.out, KEY)
        self.assertEqual(self.out.read_bytes(), b"old")

    def test_a_terminal_gets_no_sealed_file(self):
        for fd in (ends := os.openpty()):
            self.addCleanup(os.close, fd)
        sealed, terminal = self.seal(b"text"), os.ttyname(ends[1])
        self.assertRaisesRegex(ValueError, "terminal", claes.seal_file, sealed, terminal, KEY)
        claes.unseal_file(sealed, terminal, KEY)
        self.assertEqual(os.read(ends[0], 99), b"text")

    def test_a_failed_read_or_write_names_its_file(self):
        for source, target, number, name in [
            (__file__, "/dev/full", errno.ENOSPC, "/dev/full"),
            ("/proc/self/mem", self.out, errno.EIO, "/proc/self/mem"),
        ]:
            with self.assertRaises(OSError) as caught:
                claes.seal_file(source, target, KEY)
            self.assertEqual((caught.exception.errno, caught.exception.filename), (number, name))
        self.assertRaisesRegex(ValueError, "null", claes.seal_file, __file__, f"{self.out}\0", KEY)
        self.assertEqual(os.listdir(self.folder), [])
