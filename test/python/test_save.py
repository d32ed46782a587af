"""save_file: on the CPU, on a GPU, and for a PyTorch without CUDA on the mock driver."""

import ctypes
import io
import os
import random
import tracemalloc
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import pairwise
from unittest import mock

from support import CHUNK, DTYPES, KEY, MIB, Case, needs, needs_mock, noise, settings, tensor

import claes
from claes import _cuda, _plan, _sealers
from claes._library import secret
from claes._targets import Sealing, open_output

torch = AESGCM = None
with suppress(ImportError):
    import numpy
    import safetensors.torch
    import torch
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    from cryptography.hazmat.primitives.hashes import SHA512
    from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

needs_peers = needs("torch", "numpy", "safetensors", "cryptography")


def opened(sealed):
    """By `cryptography` alone. Only `Gpu` runs without it, and then the host's cipher serves."""
    if AESGCM is None:
        with mock.patch.dict(os.environ, CLAES_ROUTE="host"):
            host = _sealers.Sealer(None)  # Its work is in no counter.
        with mock.patch.object(_sealers, "get", return_value=host):
            return claes.open(io.BytesIO(sealed), KEY).read()
    info = b"c2sp.org/chunked-encryption@v1+AEAD_AES_256_GCM\0" + sealed[:24]
    derived = HKDFExpand(SHA512(), 76, info).derive(KEY)
    cipher, nonce = AESGCM(derived[:32]), int.from_bytes(derived[32:44])
    assert derived[44:] == sealed[24:56] and (len(sealed) - 56) % (CHUNK + 16) != 0
    return b"".join(
        cipher.decrypt((nonce ^ index).to_bytes(12), sealed[at : at + CHUNK + 16], None)
        for index, at in enumerate(range(56, len(sealed), CHUNK + 16))
    )


def filled(dtype, *shape):
    data = torch.frombuffer(bytearray(tensor(dtype, *shape)[2]), dtype=torch.uint8)
    return data.view(getattr(torch, DTYPES[dtype][1])).view(*shape[:-1], -1)


def plain(tensors, metadata=None):
    """What safetensors writes."""

    def dense(values):
        values = values.detach().as_subclass(torch.Tensor).cpu().resolve_conj().resolve_neg()
        bits = values.view(getattr(torch, f"int{8 * values.itemsize}"))
        return bits.clone(memory_format=torch.contiguous_format).view(values.dtype)

    return safetensors.torch.save({name: dense(each) for name, each in tensors.items()}, metadata)


class AnyDevice:
    def setUp(self):
        super().setUp()
        self.out = self.folder / "out"

    def save(self, tensors, metadata=None, **options):
        """Returns the file's text, and what each put had for a GPU."""
        with mock.patch.object(_plan, "put", wraps=_plan.put) as put:
            claes.save_file(tensors, self.out, KEY, metadata, **options)
        text = opened(self.out.read_bytes())
        self.assert_same(text, plain(tensors, metadata))
        return text, [call.args[3] and call.args[3].name for call in put.call_args_list]

    def check(self, tensors, metadata=None):
        return self.save(tensors, metadata)[1]

    def test_every_dtype(self):
        kinds = [each for each in DTYPES if not each.startswith("F6_")]
        tensors = {each: self.move(filled(each, 33, 130)) for each in kinds}
        tensors['é"\n'] = self.move(torch.tensor(1.5, requires_grad=True))
        tensors |= {"tied": tensors["F32"], "empty": self.move(torch.ones(0, 3))}
        self.assertEqual(len(self.check(tensors, {"format": "é\n"})), 1)
        self.check({name: each.t()[1::2] for name, each in tensors.items() if each.ndim == 2})

    def test_views_of_every_kind_through_a_small_scratch(self):
        base, chance = self.move(filled("F32", 7, 9, 11, 50)), random.Random(1)
        waves = self.move(torch.randn(5000, dtype=torch.complex64))
        tensors = {"conj": waves.conj(), "neg": waves.conj().imag, "odd": waves.real > 0}
        tensors["wide"] = self.move(filled("U8", 3, 1)).expand(3, 20001)
        for name in "abcde":
            cuts = [slice(chance.randrange(3), None, chance.randint(1, 2)) for _ in range(4)]
            tensors[name] = base.permute(chance.sample(range(4), 4))[tuple(cuts)]
        if "cpu" not in str(base.device):
            tensors["odd"] = self.move(filled("BOOL", 7))
        with mock.patch.object(_plan, "SCRATCH_BYTES", 2 * CHUNK + 5):
            self.assertGreater(len(self.check(tensors)), 5)

    def test_ranges_side_by_side(self):
        tensors = {name: self.move(filled("I64", 300, 301)).t() for name in "ab"}
        tensors |= {"c": filled("U8", 99999), "d": self.move(filled("U8", 200001))}
        with mock.patch.object(_plan, "SCRATCH_BYTES", MIB):
            plan = _plan.Plan(tensors, None, side_by_side=self.threads)

        def seal(ends):
            with (
                secret(KEY, None, b"") as given,
                open_output(file := io.BytesIO()) as output,
                closing(Sealing(output, given)) as sealing,
            ):
                plan.seal(sealing, *ends, threads=1)
                sealing.finish()
            return file.getvalue()

        cuts = [0, 0, 9, 1001, 1001 + 20 * CHUNK, 900003, plan.size - 3, plan.size]
        with ThreadPoolExecutor(self.threads) as pool:
            files = list(pool.map(seal, pairwise(cuts)))
        self.assert_same(b"".join(map(opened, files)), plain(tensors))
        self.assertRaises(ValueError, seal, (0, plan.size + 1))

    def test_progress_and_its_exception(self):
        tensors, seen = {"a": self.move(filled("U8", MIB))}, []
        size = len(self.save(tensors, progress=lambda *pair: seen.append(pair))[0])
        self.assertEqual((seen, seen[-1]), (sorted(seen), (size, size)))
        self.out.write_bytes(b"old")
        with self.assertRaises(ZeroDivisionError):
            claes.save_file(tensors, self.out, KEY, progress=lambda *_: 1 / 0)
        self.assertEqual((self.out.read_bytes(), os.listdir(self.folder)), (b"old", ["out"]))


@needs_peers
class Cpu(AnyDevice, Case):
    threads = 4

    def move(self, values):
        return values

    def test_no_tensors(self):
        self.check({})

    def test_a_password_and_a_context(self):
        claes.save_file({"a": torch.ones(2)}, self.out, password="pass", context="v1")
        self.assertEqual(claes.load_file(self.out, password="pass", context="v1")["a"].sum(), 2)

    @needs("ml_dtypes")
    def test_numpy(self):
        import ml_dtypes

        for code, (bits, name) in DTYPES.items():
            if bits >= 8:
                dtype = getattr(ml_dtypes, name, name)
                array = numpy.frombuffer(tensor(code, 6, 10)[2], dtype).reshape(6, 10)
                swapped = array if hasattr(ml_dtypes, name) else array.byteswap()
                if swapped is not array:
                    swapped = swapped.view(array.dtype.newbyteorder())
                arrays = {"a": array, "b": array.T, "c": swapped, "d": array[2, 3]}
                claes.save_file(arrays, file := io.BytesIO(), KEY)
                same = filled(code, 6, 10)
                wanted = plain({"a": same, "b": same.t(), "c": same, "d": same[2, 3]})
                self.assertEqual(opened(file.getvalue()), wanted, code)

    def test_the_scratch_is_bounded(self):
        huge = numpy.broadcast_to(numpy.arange(1024, dtype=numpy.int32), (2, 10000, 1024))
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        claes.save_file({"huge": huge}, "/dev/null", KEY)
        self.assertIn(tracemalloc.get_traced_memory()[1], range(MIB, 24 * MIB))

    def test_refusals_come_before_anything_is_written(self):
        class Wrapper(torch.Tensor):
            @classmethod
            def __torch_dispatch__(cls, *arguments):
                raise NotImplementedError

        one, freed, file = torch.ones(1), torch.ones(4), io.BytesIO()
        freed.untyped_storage().resize_(0)
        for kind, text, tensors, metadata in (
            (TypeError, "dict", [one], None),
            (TypeError, "name is str", {1: one}, None),
            (ValueError, "__metadata__", {"__metadata__": one}, None),
            (TypeError, "'a' is int", {"a": 1}, None),
            (ValueError, "'a' is sparse", {"a": one.to_sparse()}, None),
            (ValueError, "'a' has no data", {"a": one.to("meta")}, None),
            (ValueError, "'a' has no data", {"a": freed}, None),
            (TypeError, "Wrapper", {"a": torch.Tensor._make_wrapper_subclass(Wrapper, [1])}, None),
            (TypeError, "'a' is torch.complex128", {"a": one.to(torch.complex128)}, None),
            (TypeError, "'a' is object", {"a": numpy.array([None])}, None),
            (ValueError, "dimensions", {"a": one.view([1] * 65)}, None),
            (ValueError, "surrogate", {"\ud800": one}, None),
            (TypeError, "metadata", {"a": one}, {"step": 1}),
            (ValueError, "header has", {"a": one}, {"long": "x" * 999}),
        ):
            with self.subTest(text), mock.patch.object(_plan, "MOST_HEADER_BYTES", 999):
                self.assertRaisesRegex(kind, text, claes.save_file, tensors, file, KEY, metadata)
        self.assertEqual(file.getvalue(), b"")


class AnyGpu(AnyDevice):
    def setUp(self):
        super().setUp()
        self.enterContext(settings(log="off"))

    def check(self, tensors, metadata=None):
        before = claes.counters()
        text, puts = self.save(tensors, metadata)
        after = claes.counters()
        self.assertEqual(after.device_bytes - before.device_bytes, len(text))
        self.assertEqual(after.host_bytes, before.host_bytes)
        return puts

    def test_only_long_runs_of_the_host_s_tensors_go_by_the_host(self):
        sizes = {"a": 4 * MIB + CHUNK, "b": 70001, "c": 999, "d": 5, "e": 5 * MIB, "f": 3, "g": 9}
        tensors = {name: filled("U8", size) for name, size in sizes.items()}
        tensors |= {name: self.move(tensors[name]) for name in "bdf"}
        self.assertEqual(self.save(tensors)[1], [None, "cuda:0", None, "cuda:0"])
        self.assertIn(claes.counters().device_bytes, range(70009, 10 * CHUNK))


@needs("torch", "numpy", "safetensors")
@unittest.skipUnless(torch and torch.cuda.is_available(), "needs PyTorch and a CUDA GPU")
class Gpu(AnyGpu, Case):
    threads = 4

    def move(self, values):
        return values.to("cuda:0")

    def test_work_that_is_queued_on_the_stream_comes_first(self):
        values = torch.zeros(2048, 2048, device="cuda:0")
        for view in values, values.t():
            self.check({"a": view.add_(1)})  # Loading a kernel would synchronize.
            wanted = plain({"a": view + 1})
            with torch.cuda.stream(torch.cuda.Stream()):
                torch.cuda._sleep(500_000_000)
                claes.save_file({"a": view.add_(1)}, self.out, KEY)
            self.assert_same(opened(self.out.read_bytes()), wanted)

    def test_the_scratch_is_bounded(self):
        huge = torch.randn(2, 4000, 4001, device="cuda:0").permute(0, 2, 1)
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(0)
        before = torch.cuda.memory_reserved(0)
        claes.save_file({"huge": huge}, self.out, KEY)
        self.assertLessEqual(torch.cuda.max_memory_reserved(0) - before, 24 * MIB)
        self.assert_same(opened(self.out.read_bytes()), plain({"huge": huge}))


@needs_mock
@needs_peers
@unittest.skipUnless(torch and not torch.version.cuda, "needs a PyTorch without CUDA")
class MockGpu(AnyGpu, Case):
    threads = 1  # The mock's one stream of PyTorch's is not for several.

    def setUp(self):
        import mock_gpu

        super().setUp()
        self.mock, self.move = mock_gpu, self.enterContext(mock_gpu.tensors())
        self.enterContext(settings(chunk_size="256K", threads=2))
        self.warnings = self.enterContext(warnings.catch_warnings(record=True, action="always"))
        self.downloaded = mock_gpu.variable("downloaded", ctypes.c_long)
        self.tensors = {
            "a": self.move(torch.frombuffer(bytearray(noise(3 * MIB)), dtype=torch.int8))
        }
        self.addCleanup(mock_gpu.layer.layer_disarm)
        mock_gpu.fail("", 0)

    def tearDown(self):
        self.assertEqual(self.mock.variable("pending").value, 0)
        self.assertFalse(any(each.any() for each in self.move.made), "scratch was not wiped")

    def assert_window_wiped(self):
        words = self.mock.variable("window_bytes", ctypes.c_size_t).value // 8
        window = (ctypes.c_uint64 * words).from_address(
            self.mock.variable("window", ctypes.c_void_p).value
        )
        self.assertFalse(numpy.frombuffer(window, numpy.uint64).any())

    def check(self, tensors, metadata=None):
        self.downloaded.value = 0
        puts = super().check(tensors, metadata)
        batches = len(puts) + self.out.stat().st_size // (256 << 10)
        self.assertIn(self.downloaded.value, range(1, 16 * batches + 1))
        self.assertEqual(self.warnings, [])
        return puts

    def refused(self, text):
        self.out.write_bytes(b"old")
        self.assertRaisesRegex(
            claes.DeviceError, text, claes.save_file, self.tensors, self.out, KEY
        )
        self.assertEqual((self.out.read_bytes(), os.listdir(self.folder)), (b"old", ["out"]))

    def test_work_that_is_queued_on_the_stream_comes_first(self):
        values = self.move(torch.zeros(99999)).copy_(torch.ones(99999))
        claes.save_file({"a": values}, self.out, KEY)
        self.assert_same(opened(self.out.read_bytes()), plain({"a": torch.ones(99999)}))
        self.assert_window_wiped()

    def test_the_scratch_is_one_and_bounded(self):
        plan = _plan.Plan({"huge": self.move(torch.ones(1)).expand(2, 8 * MIB)}, None)
        with mock.patch.object(_plan, "put") as put:
            plan.seal(None, 0, plan.size)
        (scratch,) = self.move.made
        self.assertEqual((put.call_count, scratch.nbytes <= 24 * MIB), (3, True))

    def test_two_gpus_of_which_opencl_lacks_one(self):
        self.tensors |= {
            "b": self.move(filled("I8", 300, 301), 1).t(),
            "c": self.tensors["a"][:99999],
        }
        self.assertEqual(self.save(self.tensors)[1], ["cuda:0", "cuda:1", "cuda:0"])
        (warning,) = self.warnings
        self.assertRegex(str(warning.message), "cuda:1 cannot encrypt: .*downloads")

    def test_a_fault_of_the_device_gives_a_right_file_or_none(self):
        for call, effect in (
            ("clEnqueueNDRangeKernel", "refused"),
            ("clEnqueueNDRangeKernel", "dropped"),
            ("clEnqueueNDRangeKernel", "failing late"),
            ("clEnqueueReadBuffer", "dropped"),
            ("clEnqueueReadBuffer", "corrupted"),
        ):
            for policy in "fallback", "fail":
                with self.subTest((call, effect, policy)), settings(on_device_error=policy):
                    self.warnings.clear()
                    self.check({"small": self.tensors["a"][:9]})
                    self.mock.arm(call, effect, 5)
                    if policy == "fail":
                        self.refused("cuda:0 cannot encrypt: .")
                    else:
                        self.save(self.tensors)
                        self.assertGreater(claes.counters().host_bytes, 0)
                    self.assertEqual(len(self.warnings), policy == "fallback")
        self.assert_window_wiped()

    def test_text_that_never_reached_the_window_gives_no_file(self):
        self.check(self.tensors)
        losing = self.mock.variable("losing", ctypes.c_bool)
        self.addCleanup(setattr, losing, "value", False)
        losing.value = True
        self.refused("wrong batch")

    def test_a_hang_gives_a_right_file_or_none(self):
        self.addCleanup(_cuda._gpus.clear)  # The window is lost.
        with settings(device_timeout=1):
            self.check(self.tensors)
            self.mock.arm("clEnqueueNDRangeKernel", "stalled", 5)
            self.save(self.tensors)
            self.assertEqual(len(self.warnings), 1)
        with settings(on_device_error="fail"):
            self.refused("has hung")

    def test_a_failure_of_cuda_s_gives_no_file(self):
        self.check(self.tensors)
        for route, function, skip in (
            *(("device", "cuMemcpyAsync", skip) for skip in (0, 6, 8)),
            *(("device", "cuStreamSynchronize", skip) for skip in (0, 1, 2)),
            ("host", "cuMemHostAlloc", 0),
            ("host", "cuMemcpyAsync", 3),
            ("host", "cuStreamSynchronize", 3),
        ):
            self.mock.fail(function, 999, skip)
            with self.subTest((route, function, skip)), settings(route=route):
                self.refused("copy from cuda:0: mock failure")
        self.assert_window_wiped()
        self.check(self.tensors)
