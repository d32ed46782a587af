"""`torch.distributed.checkpoint` on sealed folders. Ranks are forked, as PyTorch imports slowly."""

import ctypes
import dataclasses
import datetime
import importlib.util
import logging
import os
import pickle
import signal
import subprocess
import tempfile
import traceback
import unittest
import warnings
from contextlib import chdir, closing, contextmanager
from unittest import mock

from folders import harms, parts, served
from support import HERE, KEY, MIB, Case, flip, needs, needs_mock, python, settings

import claes
from claes import _joining
from claes._folder import Folder

if importlib.util.find_spec("torch"):
    import torch
    import torch.distributed as dist
    import torch.distributed.checkpoint as dcp
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor

    from claes import _shards
    from claes.checkpoint import Reader, Writer

SHAPES = {"rows": (600, 512), "columns": (9, 999), "turned": (40, 30), "few": (1, 5), "all": (7,)}


def values(shape, seed=1):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed)) * seed


def sharded(seed, turned=0):
    """With the seed 0, zeros."""
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    places = Shard(0), Shard(1), Shard(turned), Shard(0), Replicate()
    return {
        name: distribute_tensor(values(shape, seed), mesh, [place], src_data_rank=None)
        for (name, shape), place in zip(SHAPES.items(), places, strict=True)
    } | {"step": seed}


def ranks(count, work):
    """Runs `work(rank)` in a gloo group on loopback, and returns the exit codes."""
    with tempfile.TemporaryDirectory() as folder:
        children = []
        for rank in range(count):
            if (child := os.fork()) == 0:
                try:
                    signal.alarm(100)
                    torch.set_num_threads(1)
                    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
                    timeout = datetime.timedelta(seconds=60)
                    dist.init_process_group("gloo", f"file://{folder}/store", timeout, count, rank)
                    work(rank)
                    os._exit(0)
                except BaseException:
                    traceback.print_exc()
                finally:
                    os._exit(1)
            children.append(child)
        return [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]


class Checkpoints(Case):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "runs" / "step"
        self.enterContext(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "torch.distributed is|TypedStorage|.* is multi-threaded")
        warnings.filterwarnings("ignore", "Please use DTensor")
        logging.disable()
        self.addCleanup(logging.disable, logging.NOTSET)

    def save(self, state, path=None, **options):
        return dcp.save(state, storage_writer=Writer(path or self.path, KEY), **options)

    def load(self, state, source=None, **options):
        dcp.load(state, storage_reader=Reader(source or self.path, KEY), **options)
        return state

    def assert_equal(self, got, wanted):
        self.assertEqual(got.keys(), wanted.keys())
        for name, one in wanted.items():
            if isinstance(one, torch.Tensor):
                local = [getattr(each, "_local_tensor", each) for each in (got[name], one)]
                self.assertTrue(torch.equal(*local), name)
            else:
                self.assertEqual(got[name], one)

    @contextmanager
    def failing(self, kind, text):
        with self.assertRaises(dcp.CheckpointException) as caught:
            yield
        error, _ = next(iter(caught.exception.failures.values()))
        self.assertIsInstance(error, kind)
        self.assertRegex(str(error), text)


@needs("torch", "numpy")
class OneProcess(Checkpoints):
    def test_every_kind_of_item(self):
        def state(seed):
            tied = values((9, 4), seed)
            kinds = torch.bfloat16, torch.complex64, torch.complex128, torch.bool, torch.int64
            return {str(kind): (9 * values((3, 5), seed)).to(kind) for kind in kinds} | {
                "pair": torch.tensor(seed * (1 + 2j), dtype=torch.complex128),
                "turned": values((70, 90), seed).T,
                "tied": tied,
                "tied too": tied,
                "scalar": values((), seed),
                "empty": values((0, 3)),
                "weight": torch.nn.Parameter(values(8, seed)),
                "__metadata__": {"rate": seed / 2, "names": [str(seed)]},
            }

        seen = {"save": [], "load": []}
        options = {
            step: {"password": "word", "context": "run", "progress": lambda *p, s=s: s.append(p)}
            for step, s in seen.items()
        }
        dcp.save(state(3), checkpoint_id=self.path, storage_writer=Writer(**options["save"]))
        with mock.patch("claes._tensor_file.SCRATCH_BYTES", 64):
            reader = Reader(**options["load"])
            dcp.load(got := state(0), checkpoint_id=self.path, storage_reader=reader)
        self.assert_equal(got, state(3))
        for calls in seen.values():
            self.assertEqual(calls[-1][0], calls[-1][1])
            self.assertGreater(calls[-1][0], 70 * 90 * 4)
        with self.failing(claes.WrongKeyError, "step"):
            self.load(got)

    def test_the_manual(self):
        code = (HERE.parents[1] / "docs/checkpoints.md").read_text().split("```")[1]
        with chdir(self.folder):
            exec(code.removeprefix("python"), {"claes": claes, "key": KEY, "state": {"a": 1}})
        self.assertEqual(self.load({"a": 0}, self.folder / "step-100"), {"a": 1})

    def test_a_load_converts_and_a_save_replaces(self):
        for seed in 1, 2:
            self.save({"a": values((50, 7), seed)})
        self.assertEqual(len(parts(self.path)), 2)
        got = self.load({"a": torch.zeros(50, 7, dtype=torch.float16)})
        self.assert_equal(got, {"a": values((50, 7), 2).half()})

    def test_async_save_keeps_the_state_and_key_of_the_call(self):
        state, key = {"a": values(MIB), "list": [1]}, bytearray(KEY)
        for each in Writer(self.path, key), pickle.loads(pickle.dumps(Writer(self.path, key))):
            future = dcp.async_save(state, storage_writer=each)
            state["a"].zero_(), state["list"].append(2)
            key[:] = bytes(32)
            future.result()
            got = self.load({"a": torch.zeros(MIB), "list": []})
            self.assert_equal(got, state := {"a": values(MIB), "list": [1]})

    def test_a_planner_may_use_one_buffer(self):
        class Doubling(dcp.DefaultLoadPlanner):
            buffer = torch.zeros(99)

            def resolve_tensor(self, item):
                return self.buffer

            def commit_tensor(self, item, tensor):
                self.state_dict[item.dest_index.fqn].copy_(2 * tensor)

        self.save({"a": values(99), "b": values(99, 2)})
        got = self.load({"a": torch.zeros(99), "b": torch.zeros(99)}, planner=Doubling())
        self.assert_equal(got, {"a": 2 * values(99), "b": 2 * values(99, 2)})

    def test_damaged_pickles_are_never_unpickled(self):
        self.save({"item": "x" * 40000})
        for part in parts(self.path):
            flip(part, middle := part.stat().st_size // 2)
            with (
                mock.patch("torch.load") as load,
                mock.patch("claes.checkpoint.pickle", wraps=pickle) as unpickler,
                self.failing(claes.DamagedError, "in the part"),
            ):
                self.load({"item": ""})
            load.assert_not_called()
            self.assertEqual(unpickler.loads.called, middle > 20000)
            flip(part, middle)

    def test_refusals(self):
        self.save({"a": values(9)})
        with self.assertRaisesRegex(ValueError, "use_collectives"):
            self.save({"a": values(9, 2)}, use_collectives=False)
        with self.failing(claes.WrongKeyError, "stays as it is"):
            dcp.save({"a": values(9, 2)}, storage_writer=Writer(self.path, bytes(32)))
        with self.failing(ValueError, "has no data"):
            self.save({"a": torch.empty(9, device="meta")})
        self.assertRaisesRegex(ValueError, "URL", Writer, "s3://bucket/step", KEY)
        self.assertRaisesRegex(ValueError, "key or a password", Reader, self.path)
        self.assert_equal(self.load({"a": torch.zeros(9)}), {"a": values(9)})
        self.assertEqual(len(parts(self.path)), 2)

    def test_importing_claes_does_not_import_torch(self):
        done = python("-c", "import claes, sys; sys.exit('torch' in sys.modules)")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIs(claes.__getattr__("checkpoint").Writer, Writer)
        self.assertFalse(hasattr(claes, "other"))


@needs("torch", "numpy")
class Groups(Checkpoints):
    def whole(self, seed):
        return {name: values(shape, seed) for name, shape in SHAPES.items()} | {"step": seed}

    def test_two_ranks_save_and_three_load(self):
        def save(rank):
            self.save(sharded(1))
            future = dcp.async_save(state := sharded(2), storage_writer=Writer(self.path, KEY))
            state["rows"].zero_()
            future.result()

        def load(rank):
            before = claes.counters().host_bytes
            self.assert_equal(self.load(sharded(0, turned=1)), sharded(2, turned=1))
            self.assertLess(claes.counters().host_bytes - before, 600 * 512 * 4 * 0.6)
            with self.failing(claes.Error, "different checkpoints"):
                self.load(sharded(0), other if rank else self.path)

        self.save(self.whole(1), other := self.folder / "other")
        self.assertEqual(ranks(2, save), [0, 0])
        self.assertEqual(ranks(3, load), [0, 0, 0])
        with served(self.path) as server:
            self.assert_equal(self.load(self.whole(0), server.url), self.whole(2))
        with closing(Folder(self.path, KEY)) as folder:
            names = [".metadata", "rank-0.safetensors", "rank-1.safetensors"]
            self.assertEqual(list(folder.entries), names)
        with self.subTest("claes verify"):
            if not (command := os.environ.get("CLAES_TEST_COMMAND")):
                raise unittest.SkipTest("needs the command, which CTest provides")
            arguments = command, "verify", "-key", "-", "-in", self.path
            done = subprocess.run(arguments, input=KEY.hex(), capture_output=True, text=True)
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertIn(names[2], done.stdout)

    def test_sharded_tensors(self):
        from torch.distributed._shard import _shard_tensor
        from torch.distributed._shard.sharding_spec import ChunkShardingSpec

        def state(seed, dim):
            places = [f"rank:{rank}/cpu" for rank in range(dist.get_world_size())]
            return {"a": _shard_tensor(values((40, 30), seed), ChunkShardingSpec(dim, places))}

        def load(rank):
            got, wanted = self.load(state(0, 1)), state(2, 1)
            self.assertTrue(torch.equal(got["a"].local_tensor(), wanted["a"].local_tensor()))

        self.assertEqual(ranks(2, lambda _: self.save(state(2, 0))), [0, 0])
        self.assertEqual(ranks(3, load), [0, 0, 0])

    def test_async_save_in_a_process(self):
        program = f"""if 1:
            import claes, sys, torch, torch.distributed.checkpoint as dcp
            torch.distributed.init_process_group("gloo", f"file://{{sys.argv[1]}}", None, 1, 0)
            kind = dcp.state_dict_saver.AsyncCheckpointerType.PROCESS
            writer = claes.checkpoint.Writer(sys.argv[2], {KEY})
            state = dict(a=torch.arange(99))
            dcp.async_save(state, storage_writer=writer, async_checkpointer_type=kind).result()
            print(claes.counters().host_bytes)"""
        local = {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}
        done = python("-c", program, self.folder / "store", self.path, **local)
        self.assertEqual((done.returncode, done.stdout), (0, "0\n"), done.stderr)
        self.assert_equal(self.load({"a": 0 * torch.arange(99)}), {"a": torch.arange(99)})

    def test_harm_is_refused(self):
        def save(rank):
            for path in older, self.path:
                self.save({f"w{rank}": values(20000, rank + 1)}, path)

        older = self.folder / "older"
        self.assertEqual(ranks(2, save), [0, 0])
        with served(self.path) as server:
            for harm in harms(self.path, older):
                for source in self.path, server.url:
                    with (
                        self.subTest(harm, source=source),
                        self.failing(claes.DamagedError, r"rank-\d.safetensors, in the part"),
                    ):
                        self.load({f"w{rank}": torch.zeros(20000) for rank in (0, 1)}, source)

    def test_a_dying_rank_leaves_the_last_checkpoint(self):
        def dying(victim):
            class Dying(Writer):
                def write_data(self, plan, planner):
                    done = super().write_data(plan, planner)
                    if dist.get_rank() == victim:
                        os.kill(os.getpid(), signal.SIGKILL)
                    return done

            def work(rank):
                with self.assertRaises(RuntimeError):
                    dcp.save(sharded(2), storage_writer=Dying(self.path, KEY))

            return work

        self.save(self.whole(1))
        for victim in 1, 0:
            self.assertEqual(ranks(2, dying(victim)), [-9 * (rank == victim) for rank in (0, 1)])
            self.assert_equal(self.load(self.whole(0)), self.whole(1))
        self.assertTrue(os.listdir(self.path / ".claes-unfinished"))
        self.save(self.whole(3))
        self.assertEqual(len(parts(self.path)), 2)
        self.assert_equal(self.load(self.whole(0)), self.whole(3))

    def test_what_the_group_carries(self):
        notes, carried, last = [], [], {}

        class Replaying(Writer):
            replays = None

            def old(self, kind, new):
                return last[kind] if kind == self.replays else last.setdefault(kind, new) and new

            def write_data(self, plan, planner):
                plan = dataclasses.replace(plan, storage_data=self.old("plan", plan.storage_data))
                return super().write_data(plan, planner)

            def finish(self, metadata, results):
                super().finish(metadata, self.old("results", results))

        def spy(function, found, pick):
            def watched(*arguments):
                result = function(*arguments)
                found.append(pick(arguments, result))
                return result

            return watched

        def work(rank):
            c10d = dist.distributed_c10d
            sent = spy(c10d._object_to_tensor, carried, lambda _, out: bytes(out[0].tolist()))
            sealed = spy(
                _joining._seal, notes, lambda a, _: ctypes.string_at(a[0].data, a[0].bytes)
            )
            with mock.patch.object(c10d, "_object_to_tensor", sent):
                with mock.patch.object(_joining, "_seal", sealed):
                    dcp.save(sharded(1), storage_writer=Replaying(self.path, KEY))
            self.assertEqual(len(notes), 1 if rank else 2)
            self.assertGreaterEqual(len(carried), 2)
            # A note's data key is among its first bytes.
            secrets = [KEY, *(note[at : at + 16] for note in notes for at in range(17))]
            self.assertFalse(any(each in b"".join(carried) for each in secrets))

            kept = []  # As a traceback keeps a failed save's writer.
            for replays, text in ("plan", "invitation"), ("results", "report"):
                kept.append(Replaying(self.path, KEY))
                kept[-1].replays = replays
                with self.failing(claes.WrongKeyError, f"{text}.*another save's"):
                    dcp.save(sharded(2), storage_writer=kept[-1])
            with self.failing(claes.WrongKeyError, "rank 1 has another key"):
                writer = Writer(self.path, KEY, context="other" * rank)
                dcp.save(sharded(2), storage_writer=writer)
            with self.failing(ValueError, "enable_plan_caching"):
                self.save(sharded(2), planner=dcp.DefaultSavePlanner(enable_plan_caching=True))
            self.assert_equal(self.load(sharded(0)), sharded(1))
            self.save(sharded(3))

        self.assertEqual(ranks(2, work), [0, 0])
        self.assertEqual(len(parts(self.path)), 3)


class AnyGpu:
    def test_the_gpu_does_the_work(self):
        wanted = {"a": values((5120, 1024)), "b": values((512, 512), 2)}
        size = sum(each.nbytes for each in wanted.values())
        state = {name: self.move(each) for name, each in wanted.items()} | {"step": 5}
        got = {name: self.move(0 * each) for name, each in wanted.items()} | {"step": 0}
        with mock.patch.object(_shards, "_copy", side_effect=AssertionError):
            for step, argument in (self.save, state), (self.load, got):
                before = claes.counters()
                step(argument)
                self.assertGreaterEqual(claes.counters().device_bytes - before.device_bytes, size)
                self.assertLess(claes.counters().host_bytes - before.host_bytes, size // 20)
        self.assertEqual(len(parts(self.path)), 3)
        self.assert_equal(got, state)
        self.assert_equal(self.load({name: 0 * each for name, each in wanted.items()}), wanted)


@needs("torch", "numpy")
class RealGpu(AnyGpu, Checkpoints):
    def setUp(self):
        if not torch.cuda.is_available():
            self.skipTest("needs a GPU")
        super().setUp()
        self.move = torch.Tensor.cuda


@needs("torch", "numpy")
@needs_mock
class MockGpu(AnyGpu, Checkpoints):
    def setUp(self):
        import mock_gpu

        super().setUp()
        self.move = self.enterContext(mock_gpu.tensors())
        self.enterContext(mock.patch.object(torch.cuda, "init"))
        self.enterContext(settings(chunk_size="256K", threads=2))
