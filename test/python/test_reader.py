"""The file object, and the life of the process."""

import io
import os
import pickle
import random
import threading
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
        self.assertLessEqual(descriptors(), before)

    def test_a_pipe_is_named(self):
        for fd in (ends := os.pipe()):
            self.addCleanup(os.close, fd)
        name = f"/dev/fd/{ends[0]}"
        self.assertRaisesRegex(OSError, f"cannot seek.*{name}", claes.open, name, KEY)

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
data, sealed = file.read(), file._sealed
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

    def test_a_fork_while_another_thread_reads(self):
        self.run_with_file("""
import signal
from claes._library import lib
busy, idle, read = claes.open(path, key), claes.open(path, key), lib.claes_sealed_read
data, inside = claes.open(path, key).read(), threading.Event()
idle.read(5)
lib.claes_sealed_read = lambda *_: inside.set() or threading.Event().wait()
threading.Thread(target=busy.read, daemon=True).start()
inside.wait()
lib.claes_sealed_read = read
if os.fork():
    os._exit(os.wait()[1] != 0)
signal.alarm(10)
with busy:
    assert busy.read() == data and idle.read() == data[5:]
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
