"""The classes over libclaes's sealed folders."""

import os
import shutil
import threading
from contextlib import closing

from folders import harms, parts, served
from support import KEY, MIB, Case, descriptors, needs, noise

import claes
from claes._folder import EXECUTABLE, FOLDER, Folder, FolderWriter, read_back
from claes._folder_store import url_within
from claes._place import find_place
from claes._selection import Selection
from claes._tensor_file import TensorFile


def write(path, files, key=KEY, **secret):
    with closing(FolderWriter(path, key, **secret)) as writer:
        for name, data in files.items():
            with writer.stream() as stream:
                stream.write(data)
            writer.name(name, stream.file)
        writer.commit()
    return path


def read(source, name, key=KEY, **secret):
    with closing(Folder(source, key, **secret)) as folder:
        sealed = folder.open(name)
    with claes.SealedFile(sealed, sealed) as file:
        return file.read()


class Folders(Case):
    def test_streams_and_trees(self):
        tree, target, seen = self.folder / "tree", self.folder / "sealed", []
        (tree / "sub").mkdir(parents=True)
        (tree / "sub/a").write_bytes(noise(70000))
        before = descriptors()
        with closing(FolderWriter(target, None, "word", "here")) as writer:
            writer.add_tree(tree, lambda *pair: seen.append(pair))
            with writer.stream() as stream:
                stream.write(noise(2 * MIB))
            writer.name("run", stream.file, EXECUTABLE)
            writer.stream().close()
            writer.commit()
        self.assertEqual(seen[-1], (70000, 70000))
        with closing(Folder(target, None, "word", "here")) as folder:
            wanted = {"run": (EXECUTABLE, 2 * MIB), "sub": (FOLDER, 0), "sub/a": (0, 70000)}
            self.assertEqual(folder.entries, wanted)
            self.assertRaises(FileNotFoundError, folder.open, "other")
        self.assertLessEqual(descriptors(), before)
        with served(target) as server:
            got = read(f"{server.url}?a=b", "run", None, password="word", context="here")
        self.assert_same(got, noise(2 * MIB))

    def test_close_drops_everything(self):
        writer = FolderWriter(self.folder / "sealed", KEY)
        stream = writer.stream()
        stream.write(noise(2 * MIB))
        writer.close()
        self.assertRaises(ValueError, stream.write, b"more")
        self.assertRaises(ValueError, writer.commit)
        self.assertEqual(os.listdir(self.folder), [])

    def test_harm_is_refused(self):
        files = {"a": noise(50000), "b": noise(50000, 1)}
        older, target = (write(self.folder / name, files) for name in ("older", "sealed"))
        with served(target) as server:
            for harm in harms(target, older):
                for source in target, server.url:
                    with (
                        self.subTest(harm, source=source),
                        self.assertRaisesRegex(claes.DamagedError, "[ab], in the part"),
                    ):
                        read(source, "a"), read(source, "b")
            for source in target, server.url:
                self.assertRaises(claes.WrongKeyError, Folder, source, bytes(32))
            shutil.rmtree(target)
            self.assertRaisesRegex(claes.WrongKeyError, "missing", Folder, server.url, KEY)

    def test_urls_of_parts(self):
        for folder, wanted in {
            "s3://bucket/a?b/": "s3://bucket/a?b/manifest",
            "https://[::1]:80/a?b=c/d": "https://[::1]:80/a/manifest?b=c/d",
            "simplecache::s3://bucket/a": "simplecache::s3://bucket/a/manifest",
            "zip://a::http://host/b.zip?c": "zip://a/manifest::http://host/b.zip?c",
        }.items():
            self.assertEqual(url_within(folder, "manifest"), wanted)

    @needs("numpy")
    def test_file_of_several_parts(self):
        import numpy

        values, seen = numpy.arange(12 * MIB, dtype=numpy.uint32).reshape(-1, 1024), []
        target = self.folder / "sealed"
        with closing(FolderWriter(target, KEY)) as writer:
            file = writer.save({"a": values}, {"b": "c"}, lambda *pair: seen.append(pair))
            writer.name("model", file)
            self.assertRaisesRegex(ValueError, "with a name", writer.drop, file)
            read_back(writer, file, "model").read_into(9 * MIB, early := bytearray(30 * MIB))
            stream = writer.stream()
            self.assertRaisesRegex(ValueError, "not finished", read_back, writer, stream.file, "a")
            stream.drop()
            writer.commit()
        self.assertGreater(len(parts(target)), 2)
        self.assert_same(early, read(target, "model")[9 * MIB : 39 * MIB])
        self.assertEqual(seen[-1][0], seen[-1][1])
        with served(target) as server:
            for source in target, server.url:
                tensors = TensorFile(Folder(source, KEY).open("model"))
                for rows in range(len(values)), range(5000, 5200):
                    server.sizes.clear()
                    selection = Selection(tensors.entry("a"), (rows, range(1024)))
                    (got,) = tensors.fetch([selection], find_place("numpy", "cpu"))
                    self.assertTrue((got == values[rows.start : rows.stop]).all())
                    self.assertLess(sum(server.sizes), got.nbytes * 1.002 + 40000)
                    self.assertLess(len(server.sizes), 12)

    @needs("numpy")
    def test_parts_at_a_url_are_opened_side_by_side(self):
        import numpy

        with closing(FolderWriter(target := self.folder / "sealed", KEY)) as writer:
            writer.name("model", file := writer.save({"a": numpy.zeros(70 * MIB, numpy.uint8)}))
            writer.commit()
        self.assertGreater(file.parts, 2)
        together = threading.Barrier(file.parts - 1, timeout=60)

        def in_step(handler):
            if not handler.path.endswith("00"):
                together.wait()
            return answer(handler)

        with served(target) as server:
            folder = Folder(server.url, KEY)
            answer, server.hook = server.hook, in_step
            self.assertGreater(folder.open("model").size, 70 * MIB)
        self.assertFalse(together.broken)
