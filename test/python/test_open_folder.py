"""open_folder: where its path lives, and what it does to other libraries' functions."""

import builtins
import errno
import os
import resource
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import folders
from support import KEY, MIB, Case, descriptors, needs, noise, python, warns

import claes
from claes import _answers, _joining, _memory_folder


class FolderCase(Case):
    def setUp(self):
        super().setUp()
        self.sealed = self.folder / "sealed"

    def write(self, **files):
        with claes.open_folder(self.sealed, KEY, "w") as path:
            for name, data in files.items():
                Path(path, name).write_bytes(data)

    def read(self):
        with claes.open_folder(self.sealed, KEY) as path:
            found = (each for each in Path(path).rglob("*") if each.is_file())
            return {str(each.relative_to(path)): each.read_bytes() for each in found}


class Place(FolderCase):
    def test_files_are_sealed_as_they_lie_at_the_end(self):
        with claes.open_folder(self.sealed, password="a long phrase", mode="w") as path:
            Path(path, "old/empty").mkdir(parents=True)
            Path(path, "old/run").write_bytes(noise(2 * MIB))
            Path(path, "old/run").chmod(0o755)
            Path(path, "old").rename(Path(path, "new"))
        before = descriptors()
        with claes.open_folder(self.sealed, password="a long phrase") as path:
            self.assertEqual(sorted(os.listdir(f"{path}/new")), ["empty", "run"])
            self.assert_same(Path(path, "new/run").read_bytes(), noise(2 * MIB))
            self.assertTrue(os.stat(f"{path}/new/run").st_mode & 0o100)
            self.assertLess(os.lstat(f"{path}/new/run").st_size, 100, "it is in the tmpfs")
            self.assertEqual(os.stat(os.path.dirname(path)).st_mode & 0o077, 0)
        self.assertFalse(os.path.exists(os.path.dirname(path)))
        self.assertLessEqual(descriptors(), before)

    def test_an_exception_or_an_empty_block_keeps_the_old_folder(self):
        self.write(a=b"old")
        with self.assertRaises(KeyError), claes.open_folder(self.sealed, KEY, "w") as path:
            Path(path, "a").write_bytes(b"new")
            raise KeyError
        self.assertFalse(os.path.exists(path))
        with warns(RuntimeWarning, "nothing was written"):
            self.write()
        self.assertEqual(self.read(), {"a": b"old"})

    def test_what_cannot_be_stored_does_not_lose_the_rest(self):
        with (
            warns(RuntimeWarning, "lacks .*latest"),
            claes.open_folder(self.sealed, KEY, "w") as path,
        ):
            os.mkdir(f"{path}/step")
            Path(path, "step/a").write_bytes(b"new")
            os.symlink("step", f"{path}/latest")
            os.symlink("nowhere", f"{path}/step/lost")
            os.mkfifo(f"{path}/pipe")
        self.assertEqual(self.read(), {"step/a": b"new"})

    def test_bad_arguments(self):
        self.write(a=b"old")
        for error, *arguments in (claes.WrongKeyError, bytes(32)), (ValueError, KEY, "a"):
            with self.assertRaises(error), claes.open_folder(self.sealed, *arguments):
                pass

    def test_a_disk_is_refused(self):
        self.write(a=b"old")
        self.assertFalse(_memory_folder._in_memory("/proc"))
        with (
            mock.patch.object(_memory_folder, "_in_memory", return_value=False),
            self.assertRaisesRegex(claes.Error, "needs a writable tmpfs"),
        ):
            self.read()

    def test_a_small_tmpfs_keeps_no_large_file(self):
        self.enterContext(mock.patch("claes._memory_folder.MemoryFolder.is_cramped", lambda _: 1))
        data, real_open = noise(6 * MIB), builtins.open
        with claes.open_folder(self.sealed, KEY, "w") as path:
            # As compiled code would write them.
            closed, busy = (os.open(f"{path}/{n}", os.O_CREAT | os.O_WRONLY) for n in "ab")
            os.write(closed, data), os.write(busy, data), os.close(closed)
            Path(path, "c").write_bytes(data)
            self.assertEqual([os.path.islink(f"{path}/{n}") for n in "abc"], [True, False, True])
            os.write(busy, b"more"), os.close(busy)
        self.assertIs(builtins.open, real_open)
        self.assert_same(self.read(), {"a": data, "b": data + b"more", "c": data})

    def test_a_full_tmpfs_is_named(self):
        self.write(a=b"old")

        def full(*_):
            raise OSError(errno.ENOSPC, "full")

        for free in 0, 1:  # With room there, it is the disk that is full.
            usage = shutil.disk_usage("/")._replace(free=free)
            with (
                mock.patch.object(shutil, "disk_usage", return_value=usage),
                mock.patch.object(shutil, "copyfileobj", full),
            ):
                with self.assertRaises(OSError) as reading:
                    self.read()
                with (
                    self.assertRaises(OSError) as writing,
                    claes.open_folder(self.sealed, KEY, "w"),
                ):
                    full()
            for caught in reading, writing:
                self.assertEqual("--shm-size" in str(vars(caught.exception)), not free)

    def test_a_kill_leaves_nothing(self):
        self.write(a=b"old")
        program = f"""if 1:
            import claes, os, pathlib, sys
            with claes.open_folder(sys.argv[1], {KEY}, "w") as path:
                pathlib.Path(path, "a").write_bytes(b"new")
                if os.fork():
                    print(path, flush=True)
                os.read(0, 1)
                os._exit(0)"""
        command = [sys.executable, "-c", program, self.sealed]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            top = os.path.dirname(process.stdout.readline())
            self.assertTrue(os.path.exists(top))
            process.kill()
            deadline = time.monotonic() + 20
            while os.path.exists(top):  # Though its forked child lives on.
                self.assertLess(time.monotonic(), deadline)
                time.sleep(0.01)
        self.assertEqual(self.read(), {"a": b"old"})

    def test_a_folder_that_lost_its_watcher_is_removed_by_the_next(self):
        self.write(a=b"old")
        lost = _memory_folder.MemoryFolder()
        self.read()
        self.assertTrue(os.path.exists(lost.path))
        lost._watcher.kill(), lost._watcher.wait(), lost._let_go()
        self.read()
        self.assertFalse(os.path.exists(os.path.dirname(lost.path)))


@needs("torch", "safetensors")
class Weights(FolderCase):
    def setUp(self):
        global safetensors, torch
        import safetensors.torch
        import torch

        super().setUp()
        self.values = torch.arange(300_000.0).view(600, 500)
        with claes.open_folder(self.sealed, KEY, "w") as path:
            os.mkdir(f"{path}/draft")
            safetensors.torch.save_file(
                {"x": self.values}, f"{path}/draft/a.safetensors", {"k": "v"}
            )
            safetensors.torch.save_file({"x": self.values}, f"{path}/dropped.safetensors")
            torch.save({"x": self.values}, f"{path}/draft/b.pt")
            self.assertLess(os.path.getsize(f"{path}/draft/b.pt"), 1000)
            os.remove(f"{path}/dropped.safetensors")
            os.rename(f"{path}/draft", f"{path}/w")

    def check(self, tensors):
        self.assertIs(type(tensors["x"]), torch.Tensor)
        self.assertTrue(torch.equal(tensors["x"], self.values))

    def test_every_way_to_read(self):
        self.assertEqual(len(folders.parts(self.sealed)), 2)
        with claes.open_folder(self.sealed, KEY) as path:
            a, b = Path(path, "w/a.safetensors"), Path(path, "w/b.pt")
            self.check(safetensors.torch.load_file(a))
            self.check(safetensors.torch.load(a.read_bytes()))
            with safetensors.safe_open(filename=str(a), framework="pt") as file:
                self.assertEqual(file.metadata(), {"k": "v"})
                self.check({"x": file.get_slice("x")[...]})
            self.assertLess(b.stat().st_size, 1000)
            self.check(torch.load(b, "cpu", mmap=True))
            with b.open("rb") as file:
                self.check(torch.load(f=file))
            kept = safetensors.safe_open(a, "pt")
            with self.assertRaises(OSError) as caught:
                torch.save({}, b)
            self.assertEqual(caught.exception.errno, errno.EROFS)
        self.assertRaisesRegex(ValueError, "closed", kept.get_tensor, "x")

    def test_a_url_with_progress(self):
        seen = []
        with (
            folders.served(self.sealed) as server,
            claes.open_folder(server.url, KEY, progress=lambda *now: seen.append(now)) as path,
        ):
            self.check(safetensors.torch.load_file(f"{path}/w/a.safetensors"))
        self.assertEqual(seen[-1], (self.values.nbytes, self.values.nbytes))

    def test_unaided_loaders_refuse_a_stand_in(self):
        copy = self.folder / "copy"
        with claes.open_folder(self.sealed, KEY) as path:
            copy.write_bytes(Path(path, "w/a.safetensors").read_bytes())
        with self.assertRaisesRegex(safetensors.SafetensorError, "stands in for sealed weights"):
            safetensors.torch.load_file(copy)
        self.assertRaisesRegex(Exception, "load failed", torch.load, copy)
        with (
            self.assertRaisesRegex(claes.Error, "no longer open"),
            claes.open_folder(self.sealed, KEY, "w") as path,
        ):
            shutil.copyfile(copy, f"{path}/a.safetensors")

    def test_copies_take_their_weights_along(self):
        other = self.folder / "other"
        with claes.open_folder(self.sealed, KEY) as old, claes.open_folder(other, KEY, "w") as new:
            shutil.copytree(f"{old}/w", f"{new}/copy")
        with claes.open_folder(other, KEY) as path:
            self.check(safetensors.torch.load_file(f"{path}/copy/a.safetensors"))
            self.check(torch.load(f"{path}/copy/b.pt"))

    def test_saved_weights_can_be_read_and_copied_in_their_block(self):
        def check(folder):
            self.check(safetensors.torch.load_file(f"{folder}/a.safetensors"))
            self.check(torch.load(f"{folder}/b.pt"))

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        self.addCleanup(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        # Only a fifth as many parts stay unnamed as there may be descriptors.
        resource.setrlimit(resource.RLIMIT_NOFILE, (most := len(descriptors()) + 50, hard))
        for earlier in 0, most // 5:
            before = descriptors()
            with claes.open_folder(self.sealed, KEY, "w") as path:
                for n in range(earlier):
                    torch.save(n, f"{path}/{n}")
                os.mkdir(first := f"{path}/first")
                safetensors.torch.save_file({"x": self.values}, f"{first}/a.safetensors")
                torch.save({"x": self.values}, f"{first}/b.pt")
                self.assertEqual((self.sealed / ".claes-unfinished").exists(), bool(earlier))
                shutil.copytree(first, f"{path}/copy")
                shutil.copytree(first, f"{path}/linked", copy_function=os.link)
                check(shutil.move(first, f"{path}/moved"))
                with claes.open_folder(self.folder / "inner", KEY, "w") as inner:
                    shutil.copytree(f"{path}/copy", inner, dirs_exist_ok=True)
            with claes.open_folder(self.sealed, KEY) as path:
                for name in "copy", "linked", "moved":
                    check(f"{path}/{name}")
            with claes.open_folder(self.folder / "inner", KEY) as path:
                check(path)
            self.assertLessEqual(descriptors(), before)

    def test_deleted_weights_give_their_room_back(self):
        def stored():
            named = list(self.folder.rglob(".claes-unfinished*/*"))
            return len(named) + len(descriptors() - before)

        before = descriptors()
        for name in "unnamed", "named":
            with claes.open_folder(self.folder / name, KEY, "w") as path:
                if name == "named":
                    (writer,) = (each._writer for each in _answers.open_views())
                    with _joining._note_of(writer, _joining.lib.claes_note_invite):
                        pass  # From here on parts have names.
                torch.save({"x": self.values}, f"{path}/0")
                shutil.copy(f"{path}/0", f"{path}/best")
                counts = []
                for step in range(1, 6):
                    torch.save(step, f"{path}/{step}"), torch.save(step, f"{path}/last")
                    os.remove(f"{path}/{step - 1}")
                    counts.append(stored())
                self.assertEqual(counts[-1], counts[1])
            with claes.open_folder(self.folder / name, KEY) as path:
                self.check(torch.load(f"{path}/best"))
                self.assertEqual([torch.load(f"{path}/{n}") for n in ("5", "last")], [5, 5])

    def test_a_failed_save_or_move_loses_nothing(self):
        with claes.open_folder(self.sealed, KEY, "w") as path:
            torch.save({"x": self.values}, f"{path}/a.pt")
            for name in "a.pt", "b.pt":
                self.assertRaises(TypeError, torch.save, threading.Lock(), f"{path}/{name}")
            self.assertRaises(FileNotFoundError, torch.save, 1, f"{path}/missing/a.pt")
            with (
                mock.patch("os.rename", side_effect=OSError(errno.EXDEV, "another file system")),
                self.assertRaisesRegex(claes.Error, "a.pt of .* is sealed"),
            ):
                shutil.move(f"{path}/a.pt", self.folder)
        with claes.open_folder(self.sealed, KEY) as path:
            self.assertEqual(os.listdir(path), ["a.pt"])
            self.check(torch.load(f"{path}/a.pt"))

    def test_blocks_overlap_and_leave_other_paths_alone(self):
        def functions():
            return safetensors.safe_open, safetensors.torch.load_file, torch.save, *sys.meta_path

        before, plain = functions(), self.folder / "plain"
        first = claes.open_folder(self.sealed, KEY)
        opener = threading.Thread(target=first.__enter__)
        opener.start(), opener.join()
        with claes.open_folder(self.sealed, KEY) as path:
            first.__exit__(None, None, None)
            self.check(safetensors.torch.load_file(f"{path}/w/a.safetensors"))
            safetensors.torch.save_file({"x": self.values}, plain)
            self.assertIs(type(safetensors.safe_open(plain, "pt")), before[0])
            kept = safetensors.torch.load_file
        self.assertEqual(functions(), before)
        self.check(kept(plain))

    def test_a_library_that_is_imported_in_the_block(self):
        program = f"""if 1:
            import claes, sys
            with claes.open_folder(sys.argv[1], {KEY}) as path:
                from safetensors.numpy import load_file, safe_open
                print(load_file(path + "/w/a.safetensors")["x"][1, 1], "torch" in sys.modules)
            print(type(safe_open).__name__)"""
        result = python("-c", program, self.sealed)
        self.assertEqual(result.stdout.split(), ["501.0", "False", "type"], result.stderr)

    def test_a_lazy_tensor_is_right_under_other_uses(self):
        import copy
        import pickle

        def changed(x):
            x.mul_(2)[0, 0] = 5
            return x.to("cpu")

        uses = [
            changed,
            torch.nn.Parameter,
            copy.deepcopy,
            lambda x: pickle.loads(pickle.dumps(x)),
            lambda x: torch.from_numpy(x.numpy()),
            lambda x: torch.from_dlpack(x),
            lambda x: torch.zeros(2, 500).copy_(x),
            lambda x: torch.cat([x, x], dim=1).to(torch.bfloat16).to("cpu", torch.float64),
            lambda x: torch.stack([x, x.contiguous()]),
            lambda x: torch.tensor(x.tolist()) @ x.T,
            lambda x: x.to(torch.ones(1, dtype=torch.int32)),
        ]
        with claes.open_folder(self.sealed, KEY) as path:
            file = safetensors.safe_open(f"{path}/w/a.safetensors", "pt")
            before = claes.counters()
            lazy = file.later("x").to(torch.float16).contiguous()
            self.assertEqual((lazy.shape, lazy.dtype), ((600, 500), torch.float16))
            self.assertEqual(claes.counters(), before)
            for use in uses:
                got, wanted = use(file.later("x", slice(3, 5))), use(self.values[3:5].clone())
                torch.testing.assert_close(got, wanted, rtol=0, atol=0)
