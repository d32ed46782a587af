"""load_file with PyTorch: on the CPU, on a GPU, and for a PyTorch without CUDA on the mock driver."""

import ctypes
import gc
import unittest
import warnings
from unittest import mock

from support import (
    CHUNK,
    DTYPES,
    HEADER,
    KEY,
    MIB,
    TAG,
    Case,
    descriptors,
    flip,
    needs,
    needs_mock,
    safetensors,
    settings,
    tensor,
)

import claes
from claes import _cuda
from claes._fill import Span, fill
from claes._sealed import Sealed

try:
    import torch
except ImportError:
    torch = None


def raw(values):
    flat = values.reshape(-1).view(torch.uint8).cpu()
    return ctypes.string_at(flat.data_ptr(), flat.numel())


class AnyDevice:
    def load(self, path, **options):
        return claes.load_file(path, KEY, self.device, **options)

    def check(self, got, tensors):
        self.assertEqual(got.keys(), tensors.keys())
        for name, (dtype, shape, data) in tensors.items():
            if dtype == "F4":
                shape = [*shape[:-1], shape[-1] // 2]
            elif dtype.startswith("F6_"):
                shape = [len(data)]
            form = getattr(torch, DTYPES[dtype][1]), shape, torch.device(self.found_on)
            self.assertEqual((got[name].dtype, list(got[name].shape), got[name].device), form)
            if data:
                self.assert_same(raw(got[name]), data)
                self.assertEqual(got[name].data_ptr() % self.alignment, 0)

    def test_every_dtype_and_empty_tensors(self):
        tensors = {
            f"{dtype} {shape}": tensor(dtype, *shape)
            for dtype in DTYPES
            for shape in ((3, 4), (0, 4), (), (7, 1, 1004))
            if shape or DTYPES[dtype][0] >= 8
        }
        self.check(self.load(self.seal(safetensors(tensors))), tensors)

    def test_names(self):
        tensors = {str(size): tensor("I16", size) for size in (MIB, 0, 3, MIB + 1, CHUNK, 99999)}
        sealed = self.seal(safetensors(tensors))
        for names in ["3", "99999"], ["0"], [str(MIB), str(CHUNK)], []:
            self.check(self.load(sealed, names=names), {name: tensors[name] for name in names})

    def test_damaged_files_are_refused(self):
        plaintext = safetensors({"first": tensor("U8", 9 * MIB), "second": tensor("U8", MIB)})
        sealed, stride = self.seal(plaintext), CHUNK + TAG
        good, at = sealed.read_bytes(), HEADER + 600 * stride
        before, one, two = good[:at], good[at : at + stride], good[at + stride : at + 2 * stride]
        for bad in before, good[:-1], good + b"\0", before + two + one + good[at + 2 * stride :]:
            sealed.write_bytes(bad)
            self.assertRaises(claes.DamagedError, self.load, sealed)
        for place in 0, CHUNK - 1, stride - 1:
            sealed.write_bytes(good)
            flip(sealed, at + place)
            with self.assertRaises(claes.DamagedError) as caught:
                self.load(sealed)
            self.assertEqual(caught.exception.offset, at)

    @needs("safetensors")
    def test_it_agrees_with_safetensors(self):
        from safetensors.torch import load, save

        kinds = torch.bool, torch.int64, torch.bfloat16, torch.float8_e4m3fn, torch.float64
        plaintext = save({str(kind): torch.arange(30).view(5, 6).to(kind) for kind in kinds})
        got, wanted = self.load(self.seal(plaintext)), load(plaintext)
        for one in got, load(save(got)):
            self.assertEqual(
                {name: (t.dtype, t.shape, raw(t)) for name, t in one.items()},
                {name: (t.dtype, t.shape, raw(t)) for name, t in wanted.items()},
            )

    def check_model(self, build, **options):
        import transformers

        sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
        config = transformers.LlamaConfig(vocab_size=256, num_hidden_layers=2, **sizes, **options)
        transformers.LlamaForCausalLM(config).save_pretrained(self.folder)
        plain = transformers.LlamaForCausalLM.from_pretrained(self.folder).to(self.found_on)
        sealed = self.folder / "model.sealed"
        claes.seal_file(self.folder / "model.safetensors", sealed, KEY)
        (self.folder / "model.safetensors").unlink()
        model = build(transformers, transformers.AutoConfig.from_pretrained(self.folder), sealed)
        tokens = torch.arange(32, device=self.found_on).view(2, 16)
        with torch.no_grad():
            self.assertTrue(torch.equal(model(tokens).logits, plain(tokens).logits))

    @needs("transformers", "accelerate")
    def test_from_pretrained_with_tied_weights(self):
        def build(transformers, config, sealed):
            return transformers.LlamaForCausalLM.from_pretrained(
                None, config=config, state_dict=self.load(sealed), device_map=self.found_on
            )

        self.check_model(build, tie_word_embeddings=True)


class AnyGpu(AnyDevice):
    device = "cuda:0"

    def setUp(self):
        super().setUp()
        self.enterContext(settings(route="device"))

    def check_share(self, before, after, size):
        self.assertGreaterEqual(after.device_bytes - before.device_bytes, size)
        self.assertLessEqual(after.host_bytes - before.host_bytes, 4 * CHUNK)
        self.assertEqual(after.device_errors, before.device_errors)

    def load(self, path, **options):
        """Asserts that the host deciphered no more than the header and the last chunk."""
        before = claes.counters()
        with warnings.catch_warnings(action="error", category=claes.FallbackWarning):
            got = super().load(path, **options)
        self.check_share(before, claes.counters(), sum(each.nbytes for each in got.values()))
        return got

    def test_columns_at_odd_pitches(self):
        plaintext = tensor("U8", 6 * MIB)[2]
        whole = torch.frombuffer(bytearray(plaintext), dtype=torch.uint8)
        sealed = Sealed(self.seal(plaintext), KEY, None, b"")
        self.addCleanup(sealed.close)
        for size, stride in (1, 3), (7, 1001), (4096, 8192), (70001, 99999):
            rows, before = 5 * MIB // stride, claes.counters()
            got = torch.empty((rows, size), dtype=torch.uint8, device=self.device)
            torch.cuda.current_stream(got.device).synchronize()
            fill(sealed, [Span(5, size, got.data_ptr(), rows, stride)], _cuda.open_gpu(0))
            self.assertTrue(torch.equal(got.cpu(), whole.as_strided((rows, size), (stride, 1), 5)))
            self.check_share(before, claes.counters(), rows * size)

    def test_a_short_key_and_other_names_for_the_device(self):
        tensors = {"weight": tensor("F32", 99999)}
        sealed = self.seal(safetensors(tensors), KEY[:16])
        for device in "cuda", 0, torch.device("cuda:0"):
            before = claes.counters()
            self.check(claes.load_file(sealed, KEY[:16], device), tensors)
            self.check_share(before, claes.counters(), 4 * 99999)

    def uploads(self, tensors, sealed):
        """Loads twice by the host, and returns the warnings."""
        with warnings.catch_warnings(record=True, action="always") as caught:
            for _ in range(2):
                self.check(claes.load_file(sealed, KEY, self.device), tensors)
        self.assertEqual(claes.counters().device_bytes, 0)
        return [(each.category, each.filename) for each in caught]

    def test_route_host_and_the_fallback(self):
        tensors = {str(size): tensor("U8", size) for size in (5, 9 * MIB + 1, 70001)}
        sealed = self.seal(safetensors(tensors))
        with settings(route="host"):
            self.assertEqual(self.uploads(tensors, sealed), [])
        stranger = _cuda.open_gpu(0)._replace(uuid=b"no OpenCL device")
        with mock.patch.object(_cuda, "open_gpu", return_value=stranger):
            with settings(log="off"):
                self.assertEqual(self.uploads(tensors, sealed), [(claes.FallbackWarning, __file__)])
            with settings(log="off", on_device_error="fail"):
                self.assertRaises(claes.DeviceError, claes.load_file, sealed, KEY, self.device)


@needs("torch")
class Cpu(AnyDevice, Case):
    device, found_on, alignment = "cpu", "cpu", 16


@needs("torch")
class Workers(Case):
    def test_the_offset_of_damage_leaves_a_data_loader_s_worker(self):
        sealed, chunk = self.seal(bytes(MIB)), HEADER + 3 * (CHUNK + TAG)
        flip(sealed, chunk)
        file = self.enterContext(claes.open(sealed, KEY))
        loader = torch.utils.data.DataLoader(
            [0], num_workers=1, multiprocessing_context="fork", collate_fn=lambda _: file.read()
        )
        with self.assertRaisesRegex(claes.DamagedError, f"(?s)worker.*{sealed}") as caught:
            list(loader)
        self.assertEqual(caught.exception.offset, chunk)


@unittest.skipUnless(torch and torch.cuda.is_available(), "needs PyTorch and a CUDA GPU")
class Gpu(AnyGpu, Case):
    found_on, alignment = "cuda:0", 256

    def test_pytorch_counts_the_tensors(self):
        tensors = {name: ("U8", [32 * MIB], b"x" * (32 * MIB)) for name in "abc"}
        with settings(route="host"):  # Or the slots that sealed it would count too.
            sealed = self.seal(safetensors(tensors))
        self.enterContext(settings(threads=1))  # Each further slot would keep a descriptor.
        self.load(sealed)
        gc.collect()
        before, opened = torch.cuda.memory_allocated(0), descriptors()
        got = self.load(sealed)
        self.assertEqual(torch.cuda.memory_allocated(0) - before, 96 * MIB)
        del got["a"]
        self.assertEqual(torch.cuda.memory_allocated(0) - before, 64 * MIB)
        del got
        flip(sealed, 90 * MIB)
        self.assertRaises(claes.DamagedError, self.load, sealed)
        gc.collect()
        self.assertEqual((torch.cuda.memory_allocated(0), descriptors() - opened), (before, set()))
        self.assertIn(claes.counters().device_memory, range(188 * MIB, 320 * MIB + 1))

    def test_memory_that_the_stream_still_writes_to(self):
        tensors = {"ones": ("U8", [16 * MIB], b"\1" * (16 * MIB))}
        sealed = self.seal(safetensors(tensors))
        self.load(sealed)["ones"].fill_(2)  # Loading a kernel would synchronize.
        with torch.cuda.stream(torch.cuda.Stream()):
            old = torch.empty(16 * MIB, dtype=torch.uint8, device=self.device)
            address = old.data_ptr()
            torch.cuda._sleep(500_000_000)
            old.fill_(2)
            del old
            got = self.load(sealed)
            self.assertEqual(got["ones"].data_ptr(), address)
            self.check(got, tensors)


@needs_mock
@unittest.skipUnless(torch and not torch.version.cuda, "needs a PyTorch without CUDA")
class MockGpu(AnyGpu, Case):
    found_on, alignment = "cpu", 16

    def setUp(self):
        import mock_gpu

        super().setUp()
        self.enterContext(mock_gpu.pytorch())
