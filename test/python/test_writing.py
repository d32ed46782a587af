"""The stream of `open(..., "wb")`, file objects as targets, and progress."""

import contextlib
import errno
import gc
import io
import os
import random
import sys
import tarfile
import warnings
from unittest import mock

from support import CHUNK, KEY, MIB, Case, descriptors, flip, needs, noise, python, warns

import claes


class Writing(Case):
    def setUp(self):
        super().setUp()
        self.out = self.folder / "out"
        self.out.write_bytes(b"old")

    def writer(self, target=None):
        return claes.open(target or self.out, KEY, "wb")

    def text(self):
        with claes.open(self.out, KEY) as file:
            return file.read()

    def assert_old(self):
        self.assertEqual((self.out.read_bytes(), os.listdir(self.folder)), (b"old", ["out"]))


class Streams(Writing):
    def test_writes_of_any_size(self):
        chance, sizes = random.Random(1), (0, 1, CHUNK - 1, CHUNK, MIB - 1, MIB, MIB + 1)
        for count in 0, 1, 5, 12:
            parts = [noise(chance.choice(sizes)) for _ in range(count)]
            with self.writer() as file:
                for part in parts:
                    kind = chance.choice([bytes, bytearray, memoryview])
                    self.assertEqual(file.write(kind(part)), len(part))
                self.assertEqual(file.tell(), sum(map(len, parts)))
            self.assert_same(self.text(), b"".join(parts))
        self.assertRaisesRegex(ValueError, "closed", file.write, b"late")
        self.assertFalse(any(file._held.raw))

    def test_close_keeps_the_file(self):
        try:
            raise KeyError
        except KeyError:  # As when a handler saves a checkpoint.
            file = claes.open(self.out, mode="wb", password="pass", context="v1")
            with io.TextIOWrapper(file) as text:
                text.write("text")
        self.assertEqual(claes.open(self.out, password="pass", context="v1").read(), b"text")
        file.close()

    def test_a_block_that_raises(self):
        before = descriptors()
        with self.assertRaises(KeyError), self.writer() as file:
            file.write(bytes(2 * MIB))
            file.close()
            raise KeyError
        self.assert_old()
        self.assertLessEqual(descriptors(), before)

    def test_a_wrapper_that_closes_it_during_an_exception(self):
        with (
            warns(RuntimeWarning, "out is not kept.*exception"),
            self.assertRaises(KeyError),
            io.TextIOWrapper(self.writer()) as text,
        ):
            text.write("half")
            raise KeyError
        with (
            self.assertRaisesRegex(claes.Error, "not kept.*exception"),
            self.writer() as file,
            contextlib.suppress(KeyError),
            io.TextIOWrapper(file),
        ):
            raise KeyError
        self.assert_old()

    def test_a_file_that_is_collected(self):
        class Closer:
            def __init__(self, file):
                self.file = file

            def write(self, data):
                self.file.write(data)

            def __del__(self):
                self.file.close()

        before = descriptors()
        for wrap in lambda file: file, io.BufferedWriter, Closer:
            with warns(RuntimeWarning, "never closed"):
                wrap(self.writer()).write(b"half")
            self.assert_old()
        with warns(RuntimeWarning, "never closed"):
            io.TextIOWrapper(self.writer()).write("half")
        gc.collect()
        self.assert_old()
        self.assertLessEqual(descriptors(), before)

    def test_a_wrapper_that_is_collected_within_the_block(self):
        with self.writer() as file:
            io.TextIOWrapper(file).write("text")
        self.assertEqual(self.text(), b"text")

    def test_a_process_that_exits(self):
        start = f"import claes, io; new = lambda: claes.open({str(self.out)!r}, {KEY!r}, 'wb')"
        done = python("-c", f"{start}; a, b = new(), io.TextIOWrapper(new()); a.write(b'half')")
        self.assertEqual(done.returncode, 0)
        self.assertNotIn("Traceback", done.stderr)
        self.assert_old()

    def test_a_forked_child_neither_writes_nor_keeps(self):
        with self.writer() as file, warnings.catch_warnings(action="ignore"):
            file.write(b"text")
            if (child := os.fork()) == 0:
                try:
                    self.assertRaisesRegex(ValueError, "process", file.write, b"other")
                    file.__exit__(None, None, None)
                    os._exit(0)
                finally:
                    os._exit(1)
            self.assertEqual((os.waitpid(child, 0)[1], self.out.read_bytes()), (0, b"old"))
        self.assertEqual(self.text(), b"text")

    def test_nothing_is_kept_after_a_failed_write(self):
        for target, data, kind in (
            (self.out, "str", TypeError),
            ("/dev/full", bytes(2 * MIB), OSError),
        ):
            file = self.writer(target)
            self.assertRaises(kind, file.write, data)
            self.assertRaisesRegex(claes.Error, "write has failed", file.write, b"more")
            self.assertRaisesRegex(claes.Error, "write has failed", file.close)
            self.assertTrue(file.closed)
        with self.assertRaisesRegex(claes.Error, "write has failed"), self.writer() as file:
            self.assertRaises(BufferError, file.write, memoryview(b"text")[::2])
        self.assert_old()

    def test_tarfile(self):
        for mode in "w", "w|gz":
            with self.writer() as file, tarfile.open(fileobj=file, mode=mode) as archive:
                archive.add(__file__, "name")
            with (
                tarfile.open(fileobj=io.BytesIO(self.text())) as archive,
                open(__file__, "rb") as me,
            ):
                self.assertEqual(archive.extractfile("name").read(), me.read())

    @needs("numpy")
    def test_numpy(self):
        import numpy

        array = numpy.arange(300000).reshape(600, 500).T
        for save, pick in (numpy.save, lambda got: got), (numpy.savez, lambda got: got["arr_0"]):
            with self.writer() as file:
                save(file, array)
            self.assertTrue(numpy.array_equal(pick(numpy.load(io.BytesIO(self.text()))), array))

    @needs("torch")
    def test_torch(self):
        import torch

        values = torch.randn(700, 700)
        for zipped in True, False:
            with self.writer() as file:
                torch.save({"a": values}, file, _use_new_zipfile_serialization=zipped)
            self.assertTrue(torch.load(io.BytesIO(self.text()))["a"].equal(values))

    @needs("pyarrow")
    def test_arrow(self):
        import pyarrow.ipc
        import pyarrow.parquet

        table = pyarrow.table({"a": range(9999)})
        with self.writer() as file:
            pyarrow.parquet.write_table(table, file)
        self.assertEqual(pyarrow.parquet.read_table(pyarrow.BufferReader(self.text())), table)
        with self.writer() as file, pyarrow.ipc.new_file(file, table.schema) as batches:
            batches.write_table(table)
        self.assertEqual(pyarrow.ipc.open_file(self.text()).read_all(), table)


class Short(io.BytesIO):
    def write(self, data):
        return super().write(data[:70001])


class Targets(Writing):
    def setUp(self):
        super().setUp()
        self.data = noise(3 * MIB + 5)
        self.sealed, self.plain = self.seal(self.data), self.folder / "plain"

    def stream(self, target):
        with self.writer(target) as file:
            file.write(self.data)

    def sealers(self):
        yield self.stream
        yield lambda target: claes.seal_file(self.plain, target, KEY)
        yield lambda target: claes.seal_file(io.BytesIO(self.data), target, KEY)

    def unsealers(self):
        yield lambda target: claes.unseal_file(self.sealed, target, KEY)
        yield lambda target: claes.unseal_file(io.BytesIO(self.sealed.read_bytes()), target, KEY)

    def test_short_writes_and_writers_that_keep_their_argument(self):
        for write in self.sealers():
            write(file := Short())
            self.out.write_bytes(file.getvalue())
            self.assert_same(self.text(), self.data)
        for write in self.unsealers():
            parts = []
            write(mock.Mock(["write"], write=parts.append))
            self.assert_same(b"".join(parts), self.data)

    def test_a_file_is_written_from_its_position_and_flushed(self):
        with open(self.out, "ab") as file:
            claes.unseal_file(self.seal(b" text"), file, KEY)
            self.assertEqual(self.out.read_bytes(), b"old text")

    def test_a_file_s_own_exception_comes_out_as_it_is(self):
        class Failing(io.BytesIO):
            def write(self, data):
                if self.tell() + len(data) > MIB:
                    raise error from cause
                return super().write(data)

        for write in *self.sealers(), *self.unsealers():
            for error in OSError(errno.EDQUOT, "mine"), KeyboardInterrupt("mine"):
                cause, text = KeyError(), str(error)
                with self.assertRaises(type(error)) as caught:
                    try:
                        write(Failing())
                    except BaseException as raised:
                        self.assertIs(raised.__cause__, cause)
                        raise
                self.assertIs(caught.exception, error)
                self.assertEqual(str(error), text)

    def test_bad_targets(self):
        reading, writing = os.pipe2(os.O_NONBLOCK)
        self.addCleanup(os.close, reading)
        full = self.enterContext(open(writing, "wb", buffering=0))
        for write in *self.sealers(), *self.unsealers():
            self.assertRaisesRegex(TypeError, "binary", write, io.StringIO())
            self.assertRaisesRegex(TypeError, "not int", write, 7)
            self.assertRaisesRegex(ValueError, "fsspec", write, "memory://file")
            self.assertRaises(BlockingIOError, write, full)
            stuck = mock.Mock(["write"], write=lambda _: 0)
            self.assertRaisesRegex(OSError, "returned 0", write, stuck)
            with self.assertRaises(OSError) as caught:
                write("/dev/full")
            self.assertEqual(caught.exception.filename, "/dev/full")

    @needs("fsspec")
    def test_urls(self):
        for size in 0, 8 * MIB, 17 * MIB + 1:
            self.plain.write_bytes(data := noise(size))
            claes.seal_file(f"file://{self.plain}", self.sealed, KEY)
            claes.unseal_file(f"file://{self.sealed}", self.out, KEY)
            self.assert_same(self.out.read_bytes(), data)
        self.out.write_bytes(b"old")
        flip(self.sealed, 16 * MIB + 99999)
        with self.assertRaisesRegex(claes.DamagedError, "^file://"):
            claes.unseal_file(f"file://{self.sealed}", self.out, KEY)
        self.assertEqual(self.out.read_bytes(), b"old")
        with self.assertRaisesRegex(ValueError, "for a URL"):
            claes.seal_file(self.plain, self.out, KEY, storage_options={"a": 1})

    def test_progress(self):
        size = len(self.data)
        for convert, path in (claes.seal_file, self.plain), (claes.unseal_file, self.sealed):
            for source in path, io.BytesIO(path.read_bytes()):
                for target in self.out, io.BytesIO():
                    seen = []
                    convert(source, target, KEY, progress=lambda *pair, to=seen: to.append(pair))
                    self.assertEqual((seen, seen[-1]), (sorted(seen), (size, size)))
                    self.assertEqual(({total for _, total in seen}, len(seen) > 1), ({size}, True))
                self.out.write_bytes(b"old")
                with self.assertRaises(ZeroDivisionError):
                    convert(source, self.out, KEY, progress=lambda done, total: 1 / (total - done))
                self.assertEqual(self.out.read_bytes(), b"old")

    def test_the_progress_of_a_pipe(self):
        (reading, writing), seen = os.pipe(), []
        self.addCleanup(os.close, reading)
        os.write(writing, b"text")
        os.close(writing)
        claes.seal_file(f"/dev/fd/{reading}", self.out, KEY, progress=lambda *a: seen.append(a))
        self.assertEqual((seen[0][1], seen[-1]), (0, (4, 4)))

    @needs("tqdm")
    def test_a_bar(self):
        with contextlib.redirect_stderr(io.StringIO()) as shown:
            claes.seal_file(self.plain, self.out, KEY, progress=True)
        self.assertIn("plain: 100%", shown.getvalue())

    def test_bad_progress(self):
        with mock.patch.dict(sys.modules, {"tqdm": None, "tqdm.auto": None}):
            for progress, kind, text in (
                (True, ImportError, "needs tqdm"),
                ("yes", TypeError, "str"),
            ):
                with self.assertRaisesRegex(kind, text):
                    claes.seal_file(self.plain, self.out, KEY, progress=progress)
