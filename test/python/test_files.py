"""Keys, whole files, the file object, and the life of the process."""

import ctypes
import errno
import io
import os
import pickle
import random
import signal
import struct
import tempfile
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

from support import (
    CHUNK,
    HEADER,
    KEY,
    MIB,
    TAG,
    Case,
    descriptors,
    flip,
    needs,
    noise,
    python,
    settings,
)

import claes
from claes import _library, _output


class Keys(Case):
    def test_key_files_as_people_save_them(self):
        path = self.folder / "key"
        for key in KEY, KEY[:16]:
            for text in key.hex(), key.hex().upper() + "\r\n", f" {key.hex(' ')}\n":
                path.write_text(text)
                self.assertEqual(claes.read_key(path), key)

    def test_bad_key_files(self):
        path = self.folder / "key"
        self.assertRaises(FileNotFoundError, claes.read_key, path)
        path.write_text(KEY.hex()[:-2])
        self.assertRaises(ValueError, claes.read_key, path)
        path.write_text(KEY.hex())
        self.assertRaises(ValueError, claes.read_key, f"{path}\0.old")

    def test_bad_secrets(self):
        for error, text, secret in [
            (ValueError, "either", {}),
            (ValueError, "either", {"key": KEY, "password": "word"}),
            (ValueError, "not 24", {"key": KEY[:24]}),
            (ValueError, "not 0", {"key": b""}),
            (TypeError, "read_key", {"key": KEY.hex()}),
            (TypeError, "context", {"key": KEY, "context": 7}),
        ]:
            with self.subTest(text), self.assertRaisesRegex(error, text):
                claes.seal_file(__file__, self.folder / "sealed", **secret)
        self.assertEqual(os.listdir(self.folder), [])

    def test_copies_of_secrets_are_wiped(self):
        with mock.patch("ctypes.memset", wraps=ctypes.memset) as wipe:
            for key, password in (KEY, None), (None, bytearray(b"word")):
                with _library.secret(key, password, None):
                    wipe.reset_mock()
                self.assertEqual(wipe.call_args.args[0].raw, bytes(len(key or password)))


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
        self.assertEqual(descriptors(), before)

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

    def test_a_file_system_without_unnamed_files(self):
        with mock.patch.object(_output, "_open_unnamed", return_value=None):
            self.test_a_failure_leaves_the_target()
            self.test_a_file_replaces_itself_through_a_link_and_keeps_its_mode()

    def test_a_killed_process_would_leave_nothing(self):
        try:
            os.close(os.open(self.folder, os.O_TMPFILE | os.O_WRONLY))
        except (AttributeError, OSError) as error:
            self.skipTest(f"no unnamed files: {error}")
        with _output.writing(str(self.out), os.stat(__file__)):
            self.assertEqual(os.listdir(self.folder), [])

    def test_old_contents_stay_until_the_new_are_on_the_disk(self):
        self.out.write_bytes(b"old")
        with mock.patch("os.fsync", side_effect=OSError(errno.ENOSPC, "full")):
            self.assertRaisesRegex(OSError, "full: .*out", claes.seal_file, __file__, self.out, KEY)
        self.assertEqual((os.listdir(self.folder), self.out.read_bytes()), (["out"], b"old"))

    def test_nobody_gains_access(self):
        # The owner and user 4321 may read, and the group may not. The mode shows 0o640.
        entries = (1, 6, -1), (2, 4, 4321), (4, 0, -1), (16, 4, -1), (32, 0, -1)
        acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
        self.out.touch()
        try:
            os.setxattr(self.out, _output.ACL, acl)
        except OSError as error:
            self.skipTest(f"no access control lists: {error}")
        os.setxattr(self.folder, "system.posix_acl_default", acl)
        claes.seal_file(__file__, self.out, KEY)
        self.assertEqual(os.getxattr(self.out, _output.ACL), acl)
        with mock.patch("os.fchown", side_effect=PermissionError):
            claes.seal_file(__file__, self.out, KEY)
        self.assertNotIn(_output.ACL, os.listxattr(self.out))
        self.assertEqual(self.out.stat().st_mode & 0o777, 0o600)

    def test_an_open_descriptor_is_written_directly(self):
        sealed = self.seal(b"text")
        with tempfile.TemporaryFile(dir=self.folder, buffering=0) as file:
            os.pwrite(file.fileno(), b"old and longer", 0)
            self.out.symlink_to(f"/dev/fd/{file.fileno()}")
            claes.unseal_file(sealed, self.out, KEY)
            self.assertRaisesRegex(ValueError, "source", claes.seal_file, self.out, self.out, KEY)
            self.assertEqual(file.read(), b"text")
        self.assertEqual(sorted(os.listdir(self.folder)), ["out", "plain", "sealed"])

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


class FileObject(Case):
    @mock.patch("claes._sealed.STEP", 50000)
    def test_it_acts_as_any_binary_file(self):
        data, chance = noise(MIB + 3), random.Random(1)
        model = io.BytesIO(data)
        with claes.open(self.seal(data), KEY) as file:
            self.assertEqual(file.size, len(data))
            for _ in range(300):
                size = chance.choice([0, 1, 100, CHUNK, 200000, 1 << 60, -1, None])
                method, *arguments = chance.choice(
                    [
                        ("read", size),
                        ("readline", size),
                        ("seek", chance.randrange(len(data) + 9999)),
                        ("seek", chance.randrange(999), os.SEEK_CUR),
                        ("seek", -chance.randrange(len(data)), os.SEEK_END),
                    ]
                )
                self.assert_same(*(getattr(f, method)(*arguments) for f in (file, model)))
                mine, theirs = bytearray(70000), bytearray(70000)
                self.assertEqual(file.readinto(mine), model.readinto(theirs))
                self.assert_same(mine, theirs)
                self.assertEqual(file.tell(), model.tell())
            self.assertRaises(ValueError, file.seek, -1)
            self.assertRaises(io.UnsupportedOperation, file.fileno)
            self.assertRaises(io.UnsupportedOperation, file.write, b"x")
        self.assertRaises(ValueError, file.read, 1)

    def test_damage_stops_only_the_reads_that_meet_it(self):
        sealed = self.seal(noise(MIB))
        flip(sealed, HEADER + 3 * (CHUNK + TAG))
        with claes.open(sealed, KEY) as file:
            for start in 3 * CHUNK - 1, 0, 5, CHUNK + 9:
                file.seek(start)
                self.assert_same(file.read(3 * CHUNK - start), noise(MIB)[start : 3 * CHUNK])
                self.assertRaisesRegex(claes.DamagedError, f"^{sealed}: the file", file.read, 1)
            file.seek(4 * CHUNK)
            self.assert_same(file.read(), noise(MIB)[4 * CHUNK :])

    def test_small_reads_decrypt_each_chunk_once(self):
        with claes.open(self.seal(noise(3 * CHUNK)), KEY) as file:
            for read in file.read, file.read1, file.readline:
                file.seek(0)
                before = claes.counters().host_bytes
                self.assert_same(b"".join(iter(partial(read, 5000), b"")), noise(3 * CHUNK))
                self.assertEqual(claes.counters().host_bytes - before, 3 * CHUNK)

    def test_descriptors_are_closed(self):
        sealed = self.seal(noise(MIB))
        before = descriptors()
        claes.open(sealed, KEY).close()
        claes.open(sealed, KEY)
        self.assertRaisesRegex(claes.WrongKeyError, f"^{sealed}: ", claes.open, sealed, KEY[:16])
        os.truncate(sealed, MIB)
        self.assertRaises(claes.DamagedError, claes.open, sealed, KEY)
        self.assertEqual(descriptors(), before)

    def test_the_offset_of_damage_survives_pickling(self):
        sealed, chunk = self.seal(noise(MIB)), HEADER + 3 * (CHUNK + TAG)
        flip(sealed, chunk)
        with claes.open(sealed, KEY) as file, self.assertRaises(claes.DamagedError) as caught:
            file.read()
        copy = pickle.loads(pickle.dumps(caught.exception))
        self.assertEqual((copy.offset, str(copy)), (chunk, str(caught.exception)))

    def test_text_and_archives(self):
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as writer:
            writer.writestr("name", b"content")
        with claes.open(self.seal(archive.getvalue()), KEY) as file:
            self.assertEqual(zipfile.ZipFile(file).read("name"), b"content")
        with io.TextIOWrapper(claes.open(self.seal(b"one\r\ntwo"), KEY), "utf-8") as text:
            self.assertEqual(list(text), ["one\n", "two"])

    @needs("numpy")
    def test_numpy_load(self):
        import numpy

        array = numpy.arange(300000.0).reshape(-1, 3)
        for save, pick in (numpy.save, lambda got: got), (numpy.savez, lambda got: got["arr_0"]):
            save(plain := io.BytesIO(), array)
            with claes.open(self.seal(plain.getvalue()), KEY) as file:
                numpy.testing.assert_array_equal(pick(numpy.load(file)), array)


class Process(Case):
    def run_with_file(self, program, **environment):
        start = f"import claes, os, sys, threading; path, key = sys.argv[1], {KEY!r}\n"
        result = python("-c", start + program, self.seal(noise(4 * MIB)), **environment)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result

    def test_counters(self):
        with settings(route="host"):
            self.assertEqual(claes.counters(), (0, 0, 0, 0, 0))
            self.seal(noise(MIB))
            self.assertEqual(claes.counters(), claes.Counters(host_bytes=MIB))

    def test_a_bad_setting_is_named(self):
        with settings(threads="many"), self.assertRaisesRegex(ValueError, "(?i)threads"):
            self.seal(b"")

    def test_counters_are_logged_at_exit(self):
        for program in "claes.unseal_file(path, os.devnull, key)", "f = claes.open(path, key)":
            result = self.run_with_file(program, CLAES_LOG="info", CLAES_ROUTE="host")
            self.assertRegex(result.stderr, r"claes: device-bytes=0 host-bytes=\d+ device-errors=0")

    def test_exit_during_calls(self):
        result = self.run_with_file("""
busy = threading.Semaphore(0)
def work():
    while True:
        claes.unseal_file(path, os.devnull, key)
        claes.open(path, key).read()
        busy.release()
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
busy.acquire()
""")
        self.assertEqual(result.stderr, "")

    def test_closing_a_file_that_other_threads_read(self):
        self.run_with_file("""
from concurrent.futures import ThreadPoolExecutor
data = claes.open(path, key).read()
def work(file, size):
    while True:
        file.seek(0)
        assert file.read(size) in data
        busy.set()
before = os.listdir("/proc/self/fd")
with ThreadPoolExecutor(3) as pool:
    for size in [9, 99999, -1] * 10:
        file, busy = claes.open(path, key), threading.Event()
        jobs = [pool.submit(work, file, size) for _ in range(3)]
        busy.wait()
        file.close()
        assert {type(job.exception()) for job in jobs} == {ValueError}
assert os.listdir("/proc/self/fd") == before
""")

    def test_a_file_that_is_closed_under_a_call_outlives_it(self):
        self.run_with_file("""
from claes._library import lib
file, read = claes.open(path, key), lib.claes_sealed_read
data, sealed = file.read(), file._reader.raw._sealed
lib.claes_sealed_read = lambda *arguments: sealed.close() or read(*arguments)
file.seek(0)
assert file.read(1 << 20) == data[: 1 << 20]
""")

    def test_a_forked_child_uses_old_files_and_new(self):
        self.run_with_file("""
file = claes.open(path, key)
data = file.read()
child = os.fork()
file.seek(0)
assert file.read() == data == claes.open(path, key).read()
sys.exit(child and os.waitstatus_to_exitcode(os.wait()[1]))
""")

    def test_threads_share_a_sealer(self):
        sealed = self.seal(noise(2 * MIB))
        together = threading.Barrier(4)

        def read(_):
            with claes.open(sealed, KEY) as file:
                together.wait()
                return file.read()

        with ThreadPoolExecutor(4) as pool:
            self.assert_same(set(pool.map(read, range(4))), {noise(2 * MIB)})
