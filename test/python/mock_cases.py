"""The CUDA code on the mock driver, with OpenCL's device behind the window. CTest runs it."""

import ctypes
import io
import os
import random
import signal
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest import mock

import mock_gpu
import numpy
from mock_gpu import arm, fail, layer, variable
from support import CHUNK, KEY, MIB, Case, descriptors, flip, noise, settings

import claes
from claes import _cuda
from claes._fill import Span, fill
from claes._sealed import Sealed

OUT_OF_MEMORY, UNKNOWN = 2, 999
JUNK, WINDOW_BYTES = 0xEE, 188 * MIB
TEXT = numpy.frombuffer(noise(6 * MIB + 77), numpy.uint8)
# Each is an offset, a size, rows and a stride.
PLAIN = [(0, 1, 1, 0), (1, 255, 1, 0), (300, 5 * MIB + 1, 1, 0), (6 * MIB - 9, 86, 1, 0)]


def wait_until(condition):
    while not condition():
        time.sleep(0.002)


def random_layout(chance):
    layout, offset = [], chance.randrange(3)
    while True:
        size = int(2 ** chance.uniform(0, 19))
        stride = size + chance.choice([0, 1, size, int(2 ** chance.uniform(0, 20))])
        rows = chance.choice([1, 2, 1 + chance.randrange(2 * MIB) // stride])
        end = offset + (rows - 1) * stride + size
        if end > len(TEXT):
            return chance.sample(layout, len(layout))
        layout.append((offset, size, rows, stride))
        offset = end + chance.choice([0, 1, CHUNK, 300000])


class OnMock(Case):
    def setUp(self):
        super().setUp()
        self.path = self.seal(TEXT.tobytes())
        self.enterContext(settings(log="off", route="device", chunk_size="256K", threads=4))
        self.claim = self.enterContext(mock_gpu.memory())
        self.warnings = self.enterContext(warnings.catch_warnings(record=True, action="always"))
        self.sealed = Sealed(self.path, KEY, None, b"")
        self.addCleanup(self.sealed.close)
        fail("", 0)
        for name in "uploads", "pins", "rectangles", "bursts", "panes", "held":
            variable(name).value = 0

    def tearDown(self):
        layer.layer_disarm()
        self.assertEqual(mock_gpu.driver.mock_context_depth(), 0)
        self.assertEqual(variable("pending").value, 0)

    def new_gpu(self):
        """The next load finds a GPU that has no window yet."""
        _cuda._gpus.clear()
        self.addCleanup(_cuda._gpus.clear)

    def start(self, layout, ordinal):
        arrays = [numpy.full((rows, size), JUNK, numpy.uint8) for _, size, rows, _ in layout]
        spans = []
        for array, (offset, size, rows, stride) in zip(arrays, layout, strict=True):
            if ordinal is not None:
                self.claim(array, array.ctypes.data, array.nbytes, ordinal)
            spans.append(Span(offset, size, array.ctypes.data, rows, stride))
        return arrays, spans, None if ordinal is None else _cuda.open_gpu(ordinal)

    def load(self, layout=PLAIN, ordinal=0, progress=None):
        arrays, spans, gpu = self.start(layout, ordinal)
        fill(self.sealed, spans, gpu, progress)
        for array, (offset, size, rows, stride) in zip(arrays, layout, strict=True):
            wanted = numpy.lib.stride_tricks.as_strided(TEXT[offset:], (rows, size), (stride, 1))
            self.assertTrue(numpy.array_equal(array, wanted), (offset, size, rows, stride))
        return sum(array.nbytes for array in arrays)

    def load_by_device(self, layout=PLAIN):
        before = claes.counters()
        size = self.load(layout)
        after = claes.counters()
        self.assertGreaterEqual(after.device_bytes - before.device_bytes, size)
        self.assertEqual(after.host_bytes, before.host_bytes)

    def load_by_host(self, reason, ordinal=0):
        """There is one warning, or an error if the host may not stand in."""
        self.warnings.clear()
        with settings(on_device_error="fail"):
            self.refused(claes.DeviceError, f"cuda:{ordinal} cannot decrypt: .*{reason}", ordinal)
        for _ in range(2):
            self.load(ordinal=ordinal)
        self.assertEqual(claes.counters().device_bytes, 0)
        (warning,) = self.warnings
        self.assertEqual((warning.category, warning.filename), (claes.FallbackWarning, __file__))
        self.assertRegex(str(warning.message), f"cuda:{ordinal} cannot decrypt: .*{reason}")

    def refused(self, kind, text="", ordinal=0, progress=None, layout=PLAIN):
        arrays, spans, gpu = self.start(layout, ordinal)
        self.assertRaisesRegex(kind, text, fill, self.sealed, spans, gpu, progress)
        self.assertFalse(any(array.any() for array in arrays), "the spans were not wiped")

    def assert_window_wiped(self):
        window = ctypes.c_uint64 * (variable("window_bytes", ctypes.c_size_t).value // 8)
        address = variable("window", ctypes.c_void_p).value
        self.assertFalse(numpy.frombuffer(window.from_address(address), numpy.uint64).any())


class Window(OnMock):
    def test_the_version(self):
        self.assertEqual(claes.__version__, os.environ["CLAES_TEST_VERSION"])

    def test_one_window_is_made_and_kept(self):
        # Each slot keeps a descriptor, and a lane that starts late makes no slot.
        self.enterContext(settings(threads=1))
        self.new_gpu()
        before = variable("bytes", ctypes.c_long).value
        self.load_by_device()
        objects, opened = variable("objects").value, descriptors()
        self.load_by_device()
        self.assertEqual(variable("bytes", ctypes.c_long).value - before, WINDOW_BYTES)
        self.assertEqual((variable("objects").value, descriptors()), (objects, opened))
        self.assertEqual((variable("uploads").value, variable("pins").value), (0, 0))
        self.assertEqual(self.warnings, [])
        self.assert_window_wiped()

    def test_the_counters_include_the_window(self):
        self.new_gpu()
        self.load_by_device()
        self.assertGreater(claes.counters().device_memory, WINDOW_BYTES)
        claes._sealers.forget()
        self.assertEqual(claes.counters().device_memory, WINDOW_BYTES)

    def test_more_batches_than_a_pane_has_seats(self):
        with settings(threads=1):
            self.load_by_device()
        self.assertEqual(variable("panes", ctypes.c_uint).value.bit_count(), 1)
        self.assertIn(variable("bursts").value, range(4, 8))  # For 22 batches.

    def test_the_largest_batches_have_fewer_seats(self):
        text, gpu = noise(30 * MIB), _cuda.open_gpu(0)
        sealed = self.enterContext(closing(Sealed(self.seal(text), KEY, None, b"")))
        for chunk_size, bursts in ("4M", 4), ("auto", 3):  # For 8 batches, and for 12.
            (array,), spans, _ = self.start([(0, len(text), 1, 0)], 0)
            variable("bursts").value = 0
            with settings(chunk_size=chunk_size, threads=1):
                fill(sealed, spans, gpu)
                self.assertEqual(claes.counters().device_bytes, len(text))
            self.assert_same(array.tobytes(), text)
            self.assertGreaterEqual(variable("bursts").value, bursts)
            self.assert_window_wiped()

    def lanes_of_a_load(self, linger=0):
        holding, end = variable("holding", ctypes.c_bool), time.monotonic() + 30
        variable("panes").value = variable("held").value = 0
        holding.value = True  # So the first lane leaves work for one that starts late.
        with ThreadPoolExecutor(1) as pool:
            loading = pool.submit(self.load_by_device)
            wait_until(lambda: variable("held").value > 1 or time.monotonic() > end)
            time.sleep(linger)
            holding.value = False
            loading.result()
        return variable("panes", ctypes.c_uint).value.bit_count()

    def test_several_lanes(self):
        self.assertGreater(self.lanes_of_a_load(), 1)

    def test_a_fetched_source_gets_few_lanes(self):
        source = io.BytesIO(self.path.read_bytes())
        self.sealed = self.enterContext(closing(Sealed(source, KEY, None, b"")))
        for _ in range(4):  # Busy cores may hold some lanes back.
            with settings(chunk_size="128K", threads=8):
                self.assertIn(self.lanes_of_a_load(0.2), range(2, 5))

    def test_strided_spans(self):
        layouts = [random_layout(random.Random(seed)) for seed in range(8)]
        for layout in layouts:
            self.load_by_device(layout)
        self.assertGreater(variable("rectangles").value, 12)
        self.assert_window_wiped()
        with settings(route="host"):
            for layout in layouts:
                self.load(layout)
                self.load(layout, None)

    def test_more_loads_at_once_than_panes(self):
        layouts = [[(seed * 300001, 400000 + seed, 2, 450000)] for seed in range(16)]
        self.new_gpu()
        before, counters = variable("bytes", ctypes.c_long).value, claes.counters()
        with ThreadPoolExecutor(len(layouts)) as pool:
            size = sum(pool.map(self.load, layouts))
        self.assertEqual(variable("bytes", ctypes.c_long).value - before, WINDOW_BYTES)
        self.assertGreaterEqual(claes.counters().device_bytes, size)
        self.assertEqual((claes.counters().host_bytes, self.warnings), (counters.host_bytes, []))
        self.assert_window_wiped()

    def test_route_host_makes_no_window_and_gives_no_warning(self):
        self.new_gpu()
        objects = variable("objects").value
        with settings(route="host", on_device_error="fail"):
            self.load(ordinal=1)
        self.assertEqual((variable("objects").value, variable("pins").value), (objects, 1))
        self.assertIn(variable("uploads").value, range(12, 30))  # Not one for each chunk.
        self.assertEqual(self.warnings, [])

    def test_the_host_works_while_the_device_compiles(self):
        # The sealer ends first, and with it the compiler, which reads the environment.
        with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(self.folder)), settings(route="auto"):
            arm("clBuildProgram", "blocked", 1)
            self.load()
            self.assertEqual((claes.counters().device_bytes, self.warnings), (0, []))
            wait_until(layer.layer_fired)
            layer.layer_disarm()

    def test_progress(self):
        seen = []
        for ordinal in 0, None:
            with ThreadPoolExecutor(1) as pool:
                size = pool.submit(self.load, PLAIN, ordinal, lambda *a: seen.append(a)).result()
            self.assertEqual((seen, seen[-1]), (sorted(seen), (size, size)))
            self.assertGreater(len(seen), 1)
            seen.clear()
            self.refused(ZeroDivisionError, ordinal=ordinal, progress=lambda *_: 1 / 0)

    def test_spans_that_overlap_or_pass_the_end(self):
        arrays, spans, gpu = self.start([(0, 9, 2, 20), (10, 5, 1, 0)], 0)
        self.assertRaisesRegex(ValueError, "before the end", fill, self.sealed, spans, gpu)
        self.assertTrue(all((array == JUNK).all() for array in arrays))
        self.refused(claes.Error, "past the end", layout=[(len(TEXT) - 9, 5, 2, 6)])


class Faults(OnMock):
    def test_damage(self):
        flip(self.path, 5 * MIB)
        for route, ordinal in ("device", 0), ("host", 0), ("host", None):
            with settings(route=route):
                self.refused(claes.DamagedError, ordinal=ordinal)
        self.assertEqual(self.warnings, [])
        self.assert_window_wiped()

    def test_the_host_stands_in_for_a_failed_device_if_it_may(self):
        for call, effect, nth in (
            ("clEnqueueWriteBuffer", "dropped", 9),
            ("clEnqueueNDRangeKernel", "refused", 9),
            ("clEnqueueReadBuffer", "corrupted", 9),
            ("clEnqueueNDRangeKernel", "dropped", 9),
            ("clEnqueueNDRangeKernel", "failing late", 9),
            ("clCreateBufferWithProperties", "refused", 1),
        ):
            for policy in "fallback", "fail":
                with self.subTest((call, effect, policy)), settings(on_device_error=policy):
                    self.load_by_device([(0, 9, 1, 0)])  # The other slots have yet to import.
                    self.warnings.clear()
                    arm(call, effect, nth)
                    if policy == "fail":
                        self.refused(claes.DeviceError, "cuda:0 cannot decrypt: .")
                    else:
                        self.load()
                        self.assertGreater(claes.counters().host_bytes, 0)
                    self.assertEqual(len(self.warnings), policy == "fallback")
        self.assert_window_wiped()

    def test_a_warning_that_is_an_error_wipes(self):
        warnings.simplefilter("error")
        self.refused(claes.FallbackWarning, ordinal=1)

    def test_a_hung_device_loses_the_window(self):
        self.new_gpu()
        with settings(device_timeout=1):
            self.load_by_device()
            arm("clEnqueueNDRangeKernel", "stalled", 7)
            self.load()
            self.assertGreater(variable("uploads").value, 0)
            self.assertEqual(len(self.warnings), 1)
        self.load_by_host("has hung")  # With new sealers, whose copies the late one could spoil.

    def test_a_gpu_that_opencl_lacks(self):
        self.load_by_host("not among", 1)

    def test_a_file_object_as_the_source(self):
        self.sealed = Sealed(self.enterContext(open(self.path, "rb")), KEY, None, b"")
        self.load_by_device()
        with settings(log="off", route="device"):
            self.test_opencl_cannot_import()

    def test_opencl_cannot_import(self):
        mock_gpu.disguise(ignores_descriptors=True)
        self.addCleanup(mock_gpu.disguise)
        self.load_by_host("cl_khr_external_memory")

    def test_a_gpu_without_virtual_memory_or_descriptors(self):
        self.new_gpu()
        self.enterContext(settings(route="auto"))
        for ability in variable("maps"), variable("exports"):
            self.addCleanup(setattr, ability, "value", 1)
            ability.value = 0
            self.load_by_host("cannot share memory")
            ability.value = 1

    def test_a_window_that_cannot_be_made_leaves_nothing_and_is_tried_again(self):
        self.new_gpu()
        objects = variable("objects").value
        steps = "GetAllocationGranularity AddressReserve Create Map SetAccess"
        for function in "cuMemExportToShareableHandle", *(f"cuMem{s}" for s in steps.split()):
            fail(function, OUT_OF_MEMORY, times=3)
            with settings(route="auto"):
                self.load_by_host("out of memory")
        fail("cuStreamCreate", UNKNOWN, skip=5)
        with settings(route="auto"):
            self.load()
        self.assertEqual(variable("objects").value, objects)
        self.load_by_device()

    def test_a_failure_of_cuda_s_ends_the_load(self):
        self.load_by_device()
        objects = variable("objects").value
        for route, function, skip in (
            ("device", "cuMemcpyAsync", 5),
            ("device", "cuMemcpy2DAsync_v2", 0),
            ("device", "cuStreamSynchronize", 0),
            ("host", "cuMemHostAlloc", 0),
            ("host", "cuMemcpyAsync", 2),
            ("host", "cuStreamSynchronize", 2),
            ("device", "cuMemsetD8Async", 0),
        ):
            self.assert_window_wiped()
            fail(function, UNKNOWN, skip)
            with self.subTest((route, function)), settings(route=route):
                layout = [*PLAIN, (5 * MIB + 999, 10, 10, 20)]
                self.refused(claes.DeviceError, "copy to cuda:0: mock failure", layout=layout)
        self.assertEqual((variable("objects").value, self.warnings), (objects, []))
        self.new_gpu()  # The last has left text in the window.
        self.load_by_device()

    def test_ctrl_c_stops_the_device_and_wipes(self):
        if "tsan" in os.environ.get("CLAES_TEST_PRELOAD", ""):
            self.skipTest("ThreadSanitizer holds a handler back while its thread waits")
        holding = variable("holding", ctypes.c_bool)

        def let_go():
            wait_until(lambda: variable("held").value)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.15)  # Handlers are run ten times a second.
            holding.value = False

        with settings(threads=1), ThreadPoolExecutor(1) as pool:
            holding.value = True
            pool.submit(let_go)
            self.refused(KeyboardInterrupt)
            self.assertIn(claes.counters().device_bytes, range(1, 3 * MIB))
            self.assert_window_wiped()
            self.load_by_device()
        self.assertEqual((variable("uploads").value, self.warnings), (0, []))

    def test_a_missing_gpu_is_named(self):
        self.assertRaisesRegex(claes.DeviceError, "cuda:2", _cuda.open_gpu, 2)

    def test_a_forked_child_leaves_the_drivers_alone(self):
        self.load_by_device()
        if (child := os.fork()) == 0:
            try:
                self.assertRaises(claes.DeviceError, self.load)
                os._exit(0)
            finally:
                os._exit(1)
        self.assertEqual(os.waitpid(child, 0)[1], 0)


class OldDriver(OnMock):
    def test_the_host_stands_in(self):
        self.assertFalse(hasattr(mock_gpu.driver, "cuMemCreate"))
        self.enterContext(settings(route="auto"))
        self.load_by_host("cannot share memory")
