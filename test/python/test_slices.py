"""safe_open and load_into: with NumPy, and with PyTorch on the CPU, a GPU and the mock driver."""

import ctypes
import itertools
import math
import os
import random
import threading
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from support import (
    CHUNK,
    DTYPES,
    HEADER,
    KEY,
    TAG,
    Case,
    ctrl_c,
    flip,
    needs,
    needs_mock,
    safetensors,
    settings,
    stalled,
    tensor,
    with_header,
)

import claes
from claes import _ahead, _load_into, _place, _tensor_file

try:
    import numpy
except ImportError:
    numpy = None
try:
    import torch
except ImportError:
    torch = None


def raw(values):
    if isinstance(values, numpy.ndarray | numpy.generic):
        return values.tobytes()
    flat = values.cpu().clone(memory_format=torch.contiguous_format).reshape(-1)
    return ctypes.string_at(flat.data_ptr(), flat.nbytes)


def form(values):
    return values.dtype, tuple(values.shape), raw(values)


def deciphered():
    return sum(claes.counters()[:2])


def random_index(chance, shape):
    def item(length):
        start, stop = sorted(chance.randint(0, length) for _ in range(2))
        some = [chance.randrange(-length, length) for _ in range(3)]
        cuts = slice(start, stop + 2), slice(start - length, None, chance.randint(1, 5))
        return chance.choice([slice(None), some[0], some, *cuts, *cuts])

    items = [item(length) for length in shape]
    start, stop = sorted(chance.randint(0, len(shape)) for _ in range(2))
    items[start:stop] = chance.choice([[...], items[start:stop], [None, *items[start:stop]]])
    return tuple(items)


class AnyPlace:
    framework, device, rounds = "pt", "cpu", 60

    def open(self, path, **options):
        return self.enterContext(claes.safe_open(path, KEY, self.framework, self.device, **options))

    def layers(self, count=24):
        """By offset, by name and by number they are in three different orders."""
        numbers = random.Random(0).sample(range(count), count)
        tensors = {f"layer.{n}.w": tensor("U8", 64, 4096 + 8 * (n % 3)) for n in numbers}
        tensors = {n: (*t[:2], random.Random(n).randbytes(len(t[2]))) for n, t in tensors.items()}
        return self.seal(safetensors(tensors)), {name: t[2] for name, t in tensors.items()}

    def test_every_dtype_loads_as_by_load_file(self):
        kinds = [kind for kind in DTYPES if self.framework == "pt" or "F8" not in kind]
        kinds = [kind for kind in kinds if self.framework == "pt" or kind != "BF16"]
        tensors = {kind: tensor(kind, 6, 8) for kind in kinds}
        path = self.seal(safetensors(tensors | {"0": tensor("F32"), "none": tensor("I8", 0, 2)}))
        file, wanted = self.open(path), claes.load_file(path, KEY, framework=self.framework)
        for name, got in file.get_tensors().items():
            self.assertEqual(form(got), form(wanted[name]))
            self.assertEqual(form(file.get_tensor(name)), form(got))
        for kind, (_, _, data) in tensors.items():
            half, part = len(data) // 12, file.get_slice(kind)
            self.assertEqual((part.get_dtype(), part.get_shape()), (kind, [6, 8]))
            self.assertEqual(
                raw(part[1:3, 4:]), data[3 * half : 4 * half] + data[5 * half : 6 * half]
            )
        self.assertRaisesRegex(ValueError, "whole bytes", lambda: file.get_slice("F4")[:, 1:3])

    def test_random_slices(self):
        shapes = [(70001,), (90, 301), (150, 5, 7), (3, 4, 5, 600), (40, 9, 6, 5)]
        path = self.seal(safetensors({str(shape): tensor("I32", *shape) for shape in shapes}))
        file, chance = self.open(path), random.Random(1)
        whole = claes.load_file(path, KEY, framework=self.framework)
        self.enterContext(mock.patch.object(_tensor_file, "SCRATCH_BYTES", 200000))
        for shape in itertools.islice(itertools.cycle(shapes), self.rounds):
            index, values = random_index(chance, shape), whole[str(shape)]
            got = file.get_slice(str(shape))[index]
            self.assertTrue(form(got) == form(values[index]), (shape, index))
        values = whole["(150, 5, 7)"]
        for index in values[:, :, 0] > 0, (..., values[0, 0] > 0), [], True, numpy.int64(3), ():
            self.assertTrue(form(file.get_slice("(150, 5, 7)")[index]) == form(values[index]))

    def test_damage_is_refused_in_just_the_chunks_that_a_slice_touches(self):
        shape = 3, 5, 5000
        plaintext = safetensors({"w": tensor("U8", *shape), "end": tensor("U8", CHUNK)})
        path, start = self.seal(plaintext), len(plaintext) - CHUNK - math.prod(shape)
        good, offsets = path.read_bytes(), start + numpy.arange(math.prod(shape)).reshape(shape)
        for chunk in range(1, 5):
            path.write_bytes(good)
            flip(path, HEADER + chunk * (CHUNK + TAG))
            part = self.open(path).get_slice("w")
            for index in numpy.s_[1, :, ::3], numpy.s_[::2, 0], numpy.s_[[2, 0], :1, 1::2], 2:
                if chunk in offsets[index] // CHUNK:
                    self.assertRaisesRegex(claes.DamagedError, str(path), part.__getitem__, index)
                else:
                    part[index]

    def test_runs_are_read_ahead_in_groups_and_only_once(self):
        path, data = self.layers()
        natural = sorted(data, key=lambda name: int(name.split(".")[1]))
        for names, rows in (sorted(data), 64), (list(data), 32), (natural, 32):
            file, before = self.open(path), deciphered()
            with (
                mock.patch.object(_tensor_file, "fill", wraps=_tensor_file.fill) as alone,
                mock.patch.object(_ahead, "fill", wraps=_ahead.fill) as ahead,
            ):
                for name in names:
                    got = raw(file.get_slice(name)[:rows])
                    self.assert_same(got, data[name][: len(data[name]) * rows // 64])
            file.close()
            self.assertLessEqual(alone.call_count, 4)
            calls = alone.call_args_list + ahead.call_args_list
            asked = sum(span.size for call in calls for span in call.args[1])
            self.assertEqual(asked, sum(map(len, data.values())) * rows // 64)
            if self.device == "cpu":  # A GPU's batches run on across gaps as short as these.
                self.assertLessEqual(deciphered() - before, asked + len(data) * 2 * CHUNK)

    def test_threads(self):
        path, data = self.layers()
        file = self.open(path)
        with ThreadPoolExecutor(4) as pool:
            got = pool.map(lambda name: raw(file.get_tensor(name)), file.keys() * 2)
            self.assert_same(list(got), [data[name] for name in file.keys() * 2])

    def test_a_miss_starts_only_one_group(self):
        file = self.open(self.layers()[0])
        start = self.enterContext(
            mock.patch.object(file._ahead, "_start_group", wraps=file._ahead._start_group)
        )
        for name in file.keys()[:3]:
            file.get_tensor(name)
        self.assertEqual((start.call_count, len(file._ahead._groups)), (1, 1))

    def test_the_budget_holds_and_what_is_left_is_wiped(self):
        path, data = self.layers()
        file, made, empty = self.open(path), [], _place.Place.empty
        budget = "GPU_BUDGET_BYTES" if file._place.gpu else "BUDGET_BYTES"
        self.enterContext(mock.patch.object(_ahead, budget, 1_700_000))

        def spy(*arguments):
            made.append(empty(*arguments))
            return made[-1]

        self.enterContext(mock.patch.object(_place.Place, "empty", spy))
        taken = []
        for name in file.keys()[:10]:
            taken.append(file.get_tensor(name))
            self.assertLessEqual(len(made) - len(taken), 6)
        for group in file._ahead._groups:
            group.done.wait()
        left = [each for each in made if not any(each is one for one in taken)]
        self.assertTrue(left and all(each.any() for each in left))
        file.close()
        self.assertFalse(any(each.any() for each in left))
        self.assert_same(list(map(raw, taken)), [data[name] for name in sorted(data)[:10]])

    def test_damage_ahead_fails_only_the_call_that_asks_for_it(self):
        path, data = self.layers(12)
        flip(path, path.stat().st_size * 13 // 24)
        file = self.open(path)
        for at, name in enumerate(data):
            if at == 6:
                self.assertRaises(claes.DamagedError, file.get_tensor, name)
            else:
                self.assert_same(raw(file.get_tensor(name)), data[name])


@needs("numpy")
class Numpy(AnyPlace, Case):
    framework, rounds = "np", 400

    def test_names_metadata_and_bad_requests(self):
        file = self.open(self.seal(safetensors({"b": tensor("U8", 2, 3), "a": tensor("U8", 1)})))
        self.assertEqual((file.keys(), file.offset_keys()), (["a", "b"], ["b", "a"]))
        self.assertEqual(file.metadata(), {"format": "pt"})
        self.assertRaises(KeyError, file.get_slice, "c")
        part = file.get_slice("b")
        for index in 2, -3, [0, 2], (0, 0, 0), (..., ...), 1.0, "a", [0.5], [True]:
            self.assertRaises(IndexError, part.__getitem__, index)
        self.assertRaises(ValueError, lambda: part[::-1])
        file.close()
        self.assertRaisesRegex(ValueError, "closed", lambda: part[0])
        one = b'"t:":{"dtype":"U8","shape":[0],"data_offsets":[0,0]}'
        for text, wanted in (
            (b"{%s}" % one, None),
            (b'{"__metadata__":null}', None),
            (b'{%s, "\\u005f_metadata__" : {"a:":"\\u00e9}"} } ' % one, {"a:": "\u00e9}"}),
        ):
            self.assertEqual(self.open(self.seal(with_header(text))).metadata(), wanted)

    def test_scattered_requests_read_nothing_more(self):
        path, data = self.layers()
        file, before = self.open(path), deciphered()
        for number in 3, 4, 20, 11, 17, 8:
            file.get_tensor(f"layer.{number}.w")
        file.close()
        self.assertLessEqual(deciphered() - before, 6 * (max(map(len, data.values())) + 2 * CHUNK))

    def test_a_fork_and_ctrl_c_while_a_group_is_under_way(self):
        path, data = self.layers()
        file, names, go, fill = self.open(path), sorted(data), threading.Event(), _ahead.fill
        self.addCleanup(go.set)
        self.enterContext(mock.patch.object(_ahead, "fill", lambda *a: go.wait() and fill(*a)))
        for name in names[:3]:
            file.get_tensor(name)
        with warnings.catch_warnings(action="ignore"):
            child = os.fork()
        if child == 0:
            try:
                os._exit(raw(file.get_tensor(names[3])) != data[names[3]])
            finally:
                os._exit(2)
        self.assertEqual(os.waitpid(child, 0)[1], 0)

        def waiting():
            return names[3] not in file._ahead._guesses and stalled()

        with self.assertRaises(KeyboardInterrupt), ctrl_c(waiting, rescue=go.set):
            file.get_tensor(names[3])
        go.set()
        self.assert_same([raw(file.get_tensor(name)) for name in names], [data[n] for n in names])

    def test_progress(self):
        path, data = self.layers(6)
        arrays, total = claes.load_file(path, KEY, framework="np"), sum(map(len, data.values()))
        arrays["layer.0.w"] = arrays["layer.0.w"].astype(">f4")
        for run in (
            lambda **how: claes.load_file(path, KEY, framework="np", **how),
            lambda **how: claes.load_into(arrays, path, KEY, **how),
            lambda **how: list(map(self.open(path, **how).get_tensor, data)),
        ):
            run(progress=(calls := mock.Mock()))
            seen = [call.args for call in calls.call_args_list]
            self.assertEqual((seen, seen[-1]), (sorted(seen), (total, total)))


class AnyTorch(AnyPlace):
    def zeros(self, *shape, dtype=None):
        return torch.zeros(shape, dtype=dtype, device=self.device)

    @needs("safetensors")
    def test_it_agrees_with_safetensors(self):
        from safetensors import safe_open
        from safetensors.torch import save

        kinds = [name for bits, name in DTYPES.values() if bits >= 8]
        values, chance = torch.arange(1, 211).view(5, 6, 7), random.Random(2)
        path = self.seal(save({k: values.to(getattr(torch, k)) for k in kinds}, {"a": "b"}))
        ours, theirs = self.open(path), safe_open(self.folder / "plain", "pt")
        for method in "keys", "offset_keys", "metadata":
            self.assertEqual(getattr(ours, method)(), getattr(theirs, method)())
        for kind in kinds:
            some = [random_index(chance, values.shape) for _ in range(20 * (kind == "int32"))]
            for index in ..., numpy.s_[1:, ::2, -1], *some:
                got, wanted = (file.get_slice(kind)[index] for file in (ours, theirs))
                self.assertEqual(form(got), form(wanted), (kind, index))

    def test_load_into_converts_and_follows_strides_and_ties(self):
        tensors = {name: tensor("I16", 30, 500 + at) for at, name in enumerate("abcde")}
        path = self.seal(safetensors(tensors | {"scalar": tensor("I8"), "none": tensor("I8", 0)}))
        wanted, wide = claes.load_file(path, KEY), self.zeros(30, 1006, dtype=torch.int16)
        targets = {
            "a": self.zeros(30, 500, dtype=torch.int16),
            "b": torch.nn.Parameter(self.zeros(30, 501)),
            "c": self.zeros(502, 30, dtype=torch.int16).T,
            "d": wide[:, ::2],
            "e": numpy.zeros((30, 504), numpy.float64)[::-1],
            "scalar": self.zeros(),
            "none": self.zeros(0),
        }
        tied = {"head": targets["c"].detach(), "row": targets["a"][3]}
        with mock.patch.object(_tensor_file, "SCRATCH_BYTES", 20000):
            with mock.patch.object(_tensor_file, "fill", wraps=_tensor_file.fill) as fill:
                self.assertEqual(claes.load_into(targets | tied, path, KEY), ([], []))
        self.assertLessEqual(
            max(sum(s.size for s in c.args[1]) for c in fill.call_args_list), 20000
        )
        for name, got in targets.items():
            self.assertEqual(got.tolist(), wanted[name].tolist(), name)
        self.assertFalse(wide[:, 1::2].any())
        self.assertGreater(targets["a"]._version, 0)


@needs("torch", "numpy")
class Cpu(AnyTorch, Case):
    def test_meta_reads_only_the_header(self):
        path, data = self.layers()
        with claes.safe_open(path, KEY, device="meta") as file:
            before = deciphered()
            got = [file.get_slice(name)[::2, :7] for name in data]
        self.assertEqual({(t.shape, t.is_meta) for t in got}, {((32, 7), True)})
        self.assertEqual(deciphered(), before)

    def test_load_into_checks_before_it_writes(self):
        path = self.seal(safetensors({"a": tensor("F32", 4), "b": tensor("C64", 2)}))
        a, b = torch.zeros(4), torch.zeros(2, dtype=torch.complex64)
        for error, text, rest in (
            (KeyError, "also has 'b'", {}),
            (KeyError, "lacks 'c'", {"b": b, "c": torch.zeros(1)}),
            (ValueError, r"shape \[2\]", {"b": b[None]}),
            (TypeError, "does not convert", {"b": torch.zeros(2)}),
            (ValueError, "meta", {"b": b.to("meta")}),
            (ValueError, "expanded", {"b": b[:1].expand(2)}),
            (ValueError, "read-only", {"b": numpy.frombuffer(bytes(16), numpy.complex64)}),
            (TypeError, "dense", {"b": b.to_sparse()}),
            (TypeError, "not a tensor", {"b": [0, 0]}),
        ):
            self.assertRaisesRegex(error, text, claes.load_into, {"a": a} | rest, path, KEY)
            self.assertFalse(a.any())
        got = claes.load_into({"a": a, "c": b}, path, KEY, strict=False)
        self.assertEqual((got, raw(a)), ((["c"], ["b"]), tensor("F32", 4)[2]))

    def test_load_into_overlapping_and_inference_tensors(self):
        path = self.seal(safetensors({"a": ("U8", [3], b"aaa"), "b": ("U8", [3], b"bbb")}))
        with torch.inference_mode():
            both = torch.zeros(5, dtype=torch.uint8)
        claes.load_into({"b": both[2:], "a": both[:3]}, path, KEY)
        self.assertEqual(raw(both), b"aaabb")


class AnyGpu(AnyTorch):
    device, rounds = "cuda:0", 25

    def setUp(self):
        super().setUp()
        self.enterContext(settings(route="device"))
        self.enterContext(warnings.catch_warnings(action="error", category=claes.FallbackWarning))

    def tearDown(self):
        self.assertGreater(claes.counters().device_bytes, 0)
        self.assertEqual(claes.counters().device_errors, 0)


@unittest.skipUnless(torch and torch.cuda.is_available(), "needs PyTorch and a CUDA GPU")
class Gpu(AnyGpu, Case):
    def test_streams_take_turns_and_closing_frees_the_rest(self):
        path, data = self.layers()
        before, file = torch.cuda.memory_allocated(), self.open(path)
        for name in file.keys()[:12]:
            with torch.cuda.stream(torch.cuda.Stream()):
                self.assert_same(raw(file.get_tensor(name)), data[name])
        self.assertGreater(torch.cuda.memory_allocated(), before)
        file.close()
        self.assertEqual(torch.cuda.memory_allocated(), before)


@needs_mock
@unittest.skipUnless(torch and not torch.version.cuda, "needs a PyTorch without CUDA")
class MockGpu(AnyGpu, Case):
    def setUp(self):
        import mock_gpu

        super().setUp()
        self.enterContext(mock_gpu.pytorch())
        stream, lock = torch.cuda.current_stream(), threading.Lock()
        finish = stream.synchronize

        def synchronize():
            with lock:
                finish()

        stream.synchronize = synchronize

    def zeros(self, *shape, dtype=None):
        made = torch.empty(shape, dtype=dtype, device=self.device)
        torch.cuda.current_stream().synchronize()
        gpu = _place.find_place("pt", self.device)
        self.enterContext(mock.patch.object(_load_into, "find_place", return_value=gpu))
        made.numpy()[...] = 0
        return made
