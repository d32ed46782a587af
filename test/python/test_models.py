"""transformers, PEFT and diffusers, unchanged, on sealed folders."""

import contextlib
import importlib
import os
import shutil
import sys
import threading
import warnings
from pathlib import Path
from unittest import mock

import folders
from support import HERE, KEY, Case, needs, needs_mock, python, settings

import claes

SIZES = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "vocab_size": 256}


def load_libraries():
    global AutoModel, torch, transformers
    import torch
    import transformers
    from transformers import AutoModelForCausalLM as AutoModel

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def llama(**options):
    config = transformers.LlamaConfig(**{"num_hidden_layers": 2, **SIZES, **options})
    return transformers.LlamaForCausalLM(config).eval()


def mixtral():
    options = {"num_hidden_layers": 2, "num_local_experts": 4, "num_key_value_heads": 2}
    return transformers.MixtralForCausalLM(transformers.MixtralConfig(**SIZES, **options)).eval()


def tokenizer():
    import tokenizers

    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({f"w{n}": n for n in range(256)}, "w0")
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words)


def unet():
    import diffusers

    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"]}
    return diffusers.UNet2DModel(8, block_out_channels=[32], layers_per_block=1, **blocks).eval()


def logits(model):
    with torch.no_grad():
        return model(torch.arange(32).view(2, 16)).logits


def decrypted():
    counters = claes.counters()
    return counters.host_bytes + counters.device_bytes


class ModelCase(Case):
    def setUp(self):
        super().setUp()
        load_libraries()
        torch.manual_seed(0)
        self.sealed = self.folder / "model.sealed"
        self.enterContext(mock.patch("tempfile.tempdir", str(self.folder)))

    def save(self, model, *others, **options):
        with claes.open_folder(self.sealed, KEY, "w") as path:
            model.save_pretrained(path, **options)
            for other in others:
                other.save_pretrained(path)
            self.assert_not_stored(model, path)
        return model

    def open(self):
        return claes.open_folder(self.sealed, KEY)

    def assert_not_stored(self, model, *more):
        """Temporary files go to the test's folder too."""
        paths = [path for top in (self.folder, *more) for path in Path(top).rglob("*")]
        stored = b"".join(path.read_bytes() for path in paths if path.is_file())
        samples = [each.detach().flatten()[:8] for each in model.parameters() if each.ndim > 1]
        self.assertFalse([x for x in samples if x.any() and x.numpy().tobytes() in stored])
        self.assertTrue(more or b"_version" not in stored, "a configuration is on the disk")

    def assert_alike(self, got, wanted):
        self.assertTrue(torch.equal(logits(got), logits(wanted)))


@needs("torch", "transformers", "accelerate")
class Transformers(ModelCase):
    def test_llama_in_shards_with_all_that_belongs_to_it(self):
        model = llama(tie_word_embeddings=True)
        model.generation_config.max_new_tokens = 3
        self.save(model, tokenizer(), max_shard_size="100KB")
        with self.open() as path:
            self.assertGreater(len(list(Path(path).glob("*.safetensors"))), 2)
            loaded = AutoModel.from_pretrained(path)
            self.assert_alike(AutoModel.from_pretrained(path, disable_mmap=True), model)
            halved = AutoModel.from_pretrained(path, dtype=torch.bfloat16, device_map="cpu")
            words = transformers.AutoTokenizer.from_pretrained(path)
            pipeline = transformers.pipeline("text-generation", path, device="cpu")
            self.assert_not_stored(model, path)
        self.assert_alike(loaded, model)
        self.assertIs(loaded.lm_head.weight, loaded.model.embed_tokens.weight)
        self.assertEqual({type(each) for each in loaded.parameters()}, {torch.nn.Parameter})
        self.assertEqual(loaded.generation_config.max_new_tokens, 3)
        self.assertTrue(torch.equal(halved.lm_head.weight, model.lm_head.weight.bfloat16()))
        self.assertEqual(words("w5 w7").input_ids, [5, 7])
        self.assert_alike(pipeline.model, model)
        self.assertRegex(pipeline("w5 w7", max_new_tokens=3)[0]["generated_text"], r"w5 w7 ?w")
        self.assert_not_stored(model)

    def test_weights_are_read_ahead_and_only_once(self):
        from claes import _ahead, _tensor_file

        model, fills = self.save(llama(num_hidden_layers=24)), []
        for module in _ahead, _tensor_file:
            fills.append(self.enterContext(mock.patch.object(module, "fill", wraps=module.fill)))
        with self.open() as path, mock.patch.dict(os.environ, HF_DEACTIVATE_ASYNC_LOAD="1"):
            AutoModel.from_pretrained(path)
        counts = [len(call.args[1]) for fill in fills for call in fill.call_args_list]
        self.assertEqual(sum(counts), len(model.state_dict()))
        self.assertLess(len(counts), len(model.state_dict()) // 4)

    def test_mixtral(self):
        model = self.save(mixtral())
        with self.open() as path:
            self.assert_alike(AutoModel.from_pretrained(path), model)
        self.assert_not_stored(model)

    def test_a_harmed_part_is_refused(self):
        self.save(llama(vocab_size=2048), max_shard_size="100KB")
        older = shutil.copytree(self.sealed, self.folder / "older")
        self.save(llama(vocab_size=2048), max_shard_size="100KB")
        for path in folders.parts(self.sealed)[:1]:
            sound = path.read_bytes()
            changed = sound[:99_999] + bytes([sound[99_999] ^ 1]) + sound[100_000:]
            for harmed in changed, folders.parts(older)[0].read_bytes(), None:
                path.write_bytes(harmed) if harmed else path.unlink()
                with self.assertRaisesRegex(claes.DamagedError, "safetensors"), self.open() as at:
                    AutoModel.from_pretrained(at)

    def offloaded(self, path):
        places = dict.fromkeys(["lm_head", "model.embed_tokens", "model.norm"], "cpu")
        places |= {"model.rotary_emb": "cpu", "model.layers.0": "cpu", "model.layers.1": "disk"}
        return AutoModel.from_pretrained(path, device_map=places, offload_folder=self.folder / "o")

    def test_offload_is_served_while_the_block_lasts(self):
        model = self.save(llama())
        with self.open() as path:
            loaded = self.offloaded(path)
            self.assertTrue(loaded.model.layers[1].mlp.up_proj.weight.is_meta)
            self.assert_alike(loaded, model)
        self.assert_not_stored(model)
        self.assertRaisesRegex(FileNotFoundError, "only-inside-its-with-block", logits, loaded)

    def test_offload_that_would_write_is_refused(self):
        import accelerate

        model = self.save(mixtral())
        with self.open() as path:
            self.assertRaisesRegex(claes.Error, "unencrypted", self.offloaded, path)
            loaded, folder = AutoModel.from_pretrained(path), self.folder / "o"
            self.assertRaises(claes.Error, accelerate.disk_offload, loaded, folder)
            plain = folder, {"plain": torch.ones(2)}
            other = threading.Thread(target=accelerate.utils.offload_state_dict, args=plain)
            other.start(), other.join()
            self.assertTrue((folder / "plain.dat").exists())
        self.assert_not_stored(model)

    def test_two_tensor_parallel_ranks(self):
        model = self.save(llama(hidden_size=256, intermediate_size=2048))
        torch.save(logits(model), self.folder / "logits")
        result = python(__file__, self.folder, CLAES_ROUTE="host", GLOO_SOCKET_IFNAME="lo")
        self.assertEqual(result.returncode, 0, result.stderr)
        # A chunk holds whole rows, so what is split by columns is decrypted by both ranks.
        split = "q_proj", "k_proj", "v_proj", "gate_proj", "up_proj"
        needed = sum(
            each.nbytes // (2 if name.split(".")[-2] in split else 1)
            for name, each in model.named_parameters()
        )
        for rank in range(2):
            self.assertLess(int((self.folder / f"bytes{rank}").read_text()), needed * 1.1)

    def test_trainer_loads_its_best_checkpoint(self):
        rows, states = [dict.fromkeys(["input_ids", "labels"], torch.arange(8))] * 4, []

        def score(_):
            states.append(logits(trainer.model))
            return {"score": -abs(len(states) - 2)}

        with claes.open_folder(self.sealed, KEY, "w") as path:
            options = transformers.TrainingArguments(
                path,
                num_train_epochs=4,
                learning_rate=0.01,
                eval_strategy="epoch",
                save_strategy="epoch",
                save_total_limit=2,
                load_best_model_at_end=True,
                metric_for_best_model="score",
                disable_tqdm=True,
                use_cpu=True,
            )
            data = {"train_dataset": rows, "eval_dataset": rows}
            trainer = transformers.Trainer(llama(), options, compute_metrics=score, **data)
            trainer.remove_callback(transformers.PrinterCallback)
            trainer.train()
            trainer.save_model()
            self.assert_not_stored(trainer.model, path)
            self.assertTrue(torch.equal(logits(AutoModel.from_pretrained(path)), states[1]))
        self.assertFalse(torch.equal(states[1], states[3]))
        with self.open() as path:
            for folder, wanted in {"": 1, "checkpoint-2": 1, "checkpoint-4": 3}.items():
                loaded = AutoModel.from_pretrained(Path(path, folder))
                self.assertTrue(torch.equal(logits(loaded), states[wanted]))

    def test_an_automatic_map_starts_the_gpus_that_it_may_use(self):
        from claes import _folder_views

        self.save(llama())
        self.enterContext(mock.patch("torch.cuda.device_count", return_value=3))
        self.enterContext(
            mock.patch("transformers.modeling_utils._get_device_map")
        ).return_value = {"": "cpu"}
        for name, most, wanted in (
            ("auto", None, {0, 1, 2}),
            ("auto", {0: 0, 2: "1GB", "cpu": "1GB"}, {2}),
            ("sequential", None, {0}),
            ("cpu", None, set()),
        ):
            with mock.patch.object(_folder_views.View, "start_gpu") as start, self.open() as path:
                AutoModel.from_pretrained(path, device_map=name, max_memory=most)
            self.assertEqual({call.args[0] for call in start.call_args_list}, wanted)

    def test_the_readme(self):
        blocks = (HERE.parents[1] / "README.md").read_text().split("```")
        (lines,) = (each for each in blocks if each.startswith("python") and "open_folder" in each)
        self.sealed = self.folder / "llama.sealed"
        model = self.save(llama(), tokenizer())
        (self.folder / "model.key").write_text(KEY.hex())
        with contextlib.chdir(self.folder):
            exec(lines.removeprefix("python").replace('"cuda"', '"cpu"'), {})
        with claes.open_folder(self.folder / "tuned.sealed", KEY) as path:
            self.assert_alike(AutoModel.from_pretrained(path), model)
            self.assertEqual(len(transformers.AutoTokenizer.from_pretrained(path)), 256)

    @needs("peft")
    def test_lora(self):
        import peft
        from packaging.version import Version

        base = self.save(llama())
        config = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
        model = peft.get_peft_model(base, config).eval()
        with claes.open_folder(self.folder / "lora", KEY, "w") as path:
            model.save_pretrained(path)
        with self.open() as path, claes.open_folder(self.folder / "lora", KEY) as adapter:
            loaded = AutoModel.from_pretrained(path)
            self.assertFalse(torch.equal(logits(loaded), logits(model)))
            self.assert_alike(peft.PeftModel.from_pretrained(loaded, adapter), model)
            with self.subTest("load_adapter"):
                least = importlib.import_module("transformers.integrations.peft").MIN_PEFT_VERSION
                if Version(peft.__version__) < Version(least):
                    self.skipTest(f"needs peft {least}")
                (loaded := AutoModel.from_pretrained(path)).load_adapter(adapter)
                self.assert_alike(loaded, model)
        self.assert_not_stored(model)

    @needs("peft")
    def test_peft_does_not_rewrite_offloaded_weights(self):
        import peft

        model = self.save(llama(tie_word_embeddings=True).model)
        config = peft.LoraConfig(target_modules=["q_proj"])
        peft.get_peft_model(llama(), config).save_pretrained(self.folder / "lora")
        before = set(self.folder.iterdir())
        self.enterContext(warnings.catch_warnings(action="ignore"))
        with contextlib.chdir(self.folder), self.open() as path:
            with self.assertRaisesRegex(claes.Error, "unencrypted"):
                peft.PeftModel.from_pretrained(self.offloaded(path), "lora")
        self.assert_not_stored(model, self.folder / "lora")
        self.assertLessEqual(set(self.folder.iterdir()) - before, {self.folder / "o"})

    @needs("diffusers")
    def test_diffusers(self):
        import diffusers

        model, noise = unet(), torch.randn(1, 3, 8, 8)
        with claes.open_folder(self.sealed, KEY, "w") as path:
            diffusers.DDPMPipeline(model, diffusers.DDPMScheduler()).save_pretrained(path)
            model.save_pretrained(f"{path}/bin", safe_serialization=False)
        with self.open() as path:

            def load(folder="unet", **options):
                return diffusers.UNet2DModel.from_pretrained(path, subfolder=folder, **options)

            for loaded in (
                diffusers.DiffusionPipeline.from_pretrained(path).unet,
                load(device_map={"": "cpu"}),
                load(disable_mmap=True),
                load("bin", use_safetensors=False),
            ):
                self.assertEqual({type(x) for x in loaded.parameters()}, {torch.nn.Parameter})
                self.assertTrue(torch.equal(loaded(noise, 1).sample, model(noise, 1).sample))
            with self.assertRaisesRegex(claes.Error, "unencrypted"):
                load(device_map={"": "cpu"}, offload_state_dict=True)
            with self.assertRaisesRegex(claes.Error, "unencrypted"):
                cpu, folder = torch.device("cpu"), str(self.folder / "o")
                loaded.enable_group_offload(cpu, cpu, "leaf_level", offload_to_disk_path=folder)
        self.assert_not_stored(model)


@needs_mock
@needs("torch", "transformers", "accelerate")
class MockGpu(ModelCase):
    def setUp(self):
        super().setUp()
        if torch.version.cuda:
            self.skipTest("needs a PyTorch without CUDA")
        self.gpu = importlib.import_module("mock_gpu")
        self.enterContext(settings(route="device"))

    @contextlib.contextmanager
    def device_decrypts(self, model):
        """The mock's tensors claim to be on the CPU, so moving them to CUDA must do nothing."""
        real_to, real_like, lock = torch.Tensor.to, torch.empty_like, threading.Lock()

        def to(tensor, *args, **kwargs):
            device, dtype, _, _ = torch._C._nn._parse_to(*args, **kwargs)
            on_gpu = device is not None and device.type == "cuda"
            return real_to(tensor, dtype=dtype) if on_gpu else real_to(tensor, *args, **kwargs)

        def synchronize():
            with lock:
                finish()

        with (
            self.gpu.pytorch(),
            mock.patch.object(torch.Tensor, "to", to),
            mock.patch.object(torch, "empty_like", lambda x, **_: real_like(x, device="cpu")),
            mock.patch("transformers.modeling_utils.caching_allocator_warmup"),
        ):
            stream = torch.cuda.current_stream()
            finish, stream.synchronize = stream.synchronize, synchronize
            before, size = claes.counters(), sum(each.nbytes for each in model.parameters())
            yield
            after = claes.counters()
        self.assertGreaterEqual(after.device_bytes - before.device_bytes, size)
        self.assertLess(after.host_bytes - before.host_bytes, size // 4)

    def test_the_device_decrypts_for_transformers(self):
        from claes import _folder_views

        model, view = self.save(llama(num_hidden_layers=4)), _folder_views.ReadView
        start = self.enterContext(mock.patch.object(view, "start_gpu", autospec=True))
        start.side_effect = lambda *arguments: view._start(*arguments)
        with self.device_decrypts(model), self.open() as path:
            loaded = AutoModel.from_pretrained(path, device_map="cuda")
        start.assert_called_once_with(mock.ANY, 0)
        self.assert_alike(loaded, model)

    @needs("diffusers")
    def test_the_device_decrypts_for_diffusers(self):
        model = self.save(unet())
        self.enterContext(mock.patch("diffusers.models.modeling_utils._caching_allocator_warmup"))
        with self.device_decrypts(model), self.open() as path:
            loaded = type(model).from_pretrained(path, device_map="cuda", torch_dtype=torch.double)
        torch.testing.assert_close(loaded.state_dict(), model.double().state_dict(), rtol=0, atol=0)

    def test_the_device_encrypts(self):
        model = llama()
        with self.gpu.tensors() as to_gpu, claes.open_folder(self.sealed, KEY, "w") as path:
            state = {name: to_gpu(each) for name, each in model.state_dict().items()}
            before, size = claes.counters(), sum(each.nbytes for each in state.values())
            model.save_pretrained(path, state_dict=state)
            self.assertGreater(claes.counters().device_bytes - before.device_bytes, 0.9 * size)
        with self.open() as path:
            self.assert_alike(AutoModel.from_pretrained(path), model)


def run_rank(folder, rank):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2")
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    with claes.open_folder(folder / "model.sealed", KEY) as path:
        model = AutoModel.from_pretrained(path, tp_plan="auto")
    (folder / f"bytes{rank}").write_text(str(decrypted()))
    torch.testing.assert_close(logits(model), torch.load(folder / "logits"))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    load_libraries()
    importlib.import_module("transformers.models.llama.modeling_llama")  # Imported once for both.
    torch.multiprocessing.start_processes(
        lambda rank: run_rank(Path(sys.argv[1]), rank), nprocs=2, start_method="fork"
    )
