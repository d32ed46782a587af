"""The CUDA code on the mock driver, with NumPy as DLPack's consumer. test_mock.py runs it."""

import ctypes
import functools
import os
import random
import unittest
import warnings
from contextlib import closing
from unittest import mock

import mock_gpu
import numpy
from mock_gpu import fail, variable
from support import KEY, MIB, Case, ctrl_c, descriptors, flip, safetensors, settings, tensor

import claes
from claes import _cuda, _sealers
from claes._library import Status, lib
from claes._safetensors import Entry, read_header
from claes._sealed import Sealed

OUT_OF_MEMORY, UNKNOWN = 2, 999
SIZES = 1, 255, 5 * MIB + 1, 257, MIB - 1, 3, 70001
TENSORS = {str(size): tensor("U8", size) for size in SIZES}
real_to_shared = lib.claes_sealed_to_shared_watched


class Capsule:
    def __init__(self, capsule):
        self.capsule = capsule

    def __dlpack__(self, **_):
        return self.capsule

    def __dlpack_device__(self):
        return 1, 0


class OnMock(Case):
    def setUp(self):
        super().setUp()
        self.enterContext(settings(log="off"))
        self.enterContext(mock.patch.multiple(_cuda, LEAST_SLAB_BYTES=MIB, PIECE_BYTES=2 * MIB))
        self.device = self.enterContext(mock.patch.object(lib, "claes_sealed_to_shared_watched"))
        self.device.side_effect = mock_gpu.to_shared
        self.warnings = self.enterContext(warnings.catch_warnings(record=True))
        warnings.simplefilter("always")
        self.make_room = mock.Mock()
        self.path = self.seal(safetensors(TENSORS))
        fail("", 0)
        variable("dirty_releases").value = variable("uploads").value = 0
        self.objects, self.descriptors = variable("objects").value, descriptors()

    def tearDown(self):
        self.assertEqual(mock_gpu.driver.mock_context_depth(), 0)
        self.assertEqual(variable("objects").value, self.objects)
        self.device.reset_mock()  # Its record of calls keeps the files open.
        self.assertEqual(descriptors(), self.descriptors)

    def load(self, ordinal=0, consume=numpy.from_dlpack):
        def from_dlpack(capsule):
            self.assertEqual(mock_gpu.move_to_cpu(capsule), (2, ordinal))
            return consume(Capsule(capsule))

        gpu = _cuda.open_gpu(ordinal)
        with closing(Sealed(_sealers.get(gpu.uuid), self.path, KEY, None, b"")) as sealed:
            return _cuda.load(gpu, sealed, read_header(sealed), from_dlpack, self.make_room)

    def check_load(self, ordinal=0):
        arrays = self.load(ordinal)
        self.assert_same([each.tobytes() for each in arrays], [t[2] for t in TENSORS.values()])
        self.assertEqual({each.ctypes.data % 256 for each in arrays}, {0})

    def device_ends_with(self, status):
        self.device.side_effect = functools.partial(mock_gpu.to_shared, then=status)

    def test_the_device_fills_all_slabs_in_one_call(self):
        for ordinal in 0, 1:
            self.check_load(ordinal)
        self.assertEqual([call.args[4] for call in self.device.call_args_list], [5, 5])
        self.assertEqual((variable("uploads").value, self.warnings), (0, []))

    def test_a_slab_goes_with_its_last_tensor_after_the_kernels(self):
        arrays = dict(zip(SIZES, self.load(), strict=True))
        held = variable("bytes", ctypes.c_long)
        for size, freed in (5 * MIB + 1, 6), (1, 0), (255, 0), (257, 0), (MIB - 1, 2), (3, 0):
            before, variable("kernel_running").value = held.value, 1
            del arrays[size]
            self.assertEqual(before - held.value, freed * MIB)
        self.assert_same(arrays[70001].tobytes(), TENSORS["70001"][2])

    def test_layouts(self):
        chance = random.Random(1)
        for _ in range(50):
            sizes = [int(2 ** chance.uniform(0, 31)) for _ in range(chance.randrange(1, 400))]
            spans, slabs = _cuda.lay_out([Entry(0, size, "", "U8", [size]) for size in sizes])
            self.assertLessEqual(len(slabs), _cuda.SLABS + 1)
            ends = [0] * len(slabs)
            for _, size, slab, place in spans:
                self.assertTrue(place % 256 == 0 and 0 <= place - ends[slab] < 256)
                ends[slab] = place + size
                self.assertLessEqual(ends[slab], slabs[slab])

    def test_route_host_uploads_without_a_warning(self):
        self.device.side_effect = real_to_shared
        with settings(route="host", on_device_error="fail"):
            self.check_load(1)
        self.assertEqual(self.warnings, [])
        self.assertIn(variable("uploads").value, range(12, 30))  # Not one for each chunk.

    def test_one_warning_where_opencl_lacks_the_gpu(self):
        self.device.side_effect = real_to_shared
        self.check_load()
        self.check_load()
        self.assertEqual([each.category for each in self.warnings], [claes.FallbackWarning])

    def test_the_host_stands_in_for_a_failed_device_if_it_may(self):
        self.device_ends_with(Status.DEVICE)
        with settings(on_device_error="fail"):
            self.assertRaisesRegex(claes.DeviceError, "the mock's reason", self.load)
        self.assertEqual((variable("uploads").value, variable("dirty_releases").value), (0, 0))
        self.check_load()
        self.assertGreater(variable("uploads").value, 0)
        self.assertRegex(str(self.warnings[0].message), "cuda:0.*the mock's reason")

    def test_a_hung_device_keeps_its_memory_and_gets_no_more(self):
        self.device_ends_with(Status.HUNG)
        self.check_load()
        self.check_load()
        self.assertEqual((self.device.call_count, len(self.warnings)), (1, 1))
        self.objects += 3 + 2 * 5
        self.descriptors += 5  # The mock's own.

    def test_memory_that_cannot_be_exported(self):
        fail("cuMemExportToShareableHandle", UNKNOWN, skip=2)
        self.check_load()
        _cuda.open_gpu.cache_clear()
        self.addCleanup(_cuda.open_gpu.cache_clear)
        self.addCleanup(setattr, variable("exports"), "value", 1)
        variable("exports").value = 0
        self.check_load()
        self.assertEqual((self.device.call_count, len(self.warnings)), (0, 1))

    def test_damage_wipes_and_frees(self):
        flip(self.path, 6 * MIB - 99999)
        self.assertRaises(claes.DamagedError, self.load)
        self.assertEqual(variable("uploads").value, 0)
        self.device.side_effect = real_to_shared
        with settings(route="host"):
            self.assertRaises(claes.DamagedError, self.load)
        self.assertEqual((variable("dirty_releases").value, self.warnings), (0, []))

    def test_out_of_memory_is_tried_once_more(self):
        fail("cuMemCreate", OUT_OF_MEMORY, skip=2)
        self.check_load()
        self.assertEqual(self.make_room.call_count, 1)
        fail("cuMemCreate", OUT_OF_MEMORY, skip=2, times=2)
        self.assertRaisesRegex(_cuda.OutOfMemory, "out of memory", self.load)

    def test_any_failed_call_wipes_and_frees(self):
        self.device.side_effect = real_to_shared
        functions = "AddressReserve", "Create", "Map", "SetAccess", "cpyHtoDAsync_v2"
        cases = [(f"cuMem{name}", 2) for name in functions]
        with settings(route="host"):
            for function, skip in *cases, ("cuMemHostAlloc", 0), ("cuStreamSynchronize", 2):
                fail(function, UNKNOWN, skip)
                with self.subTest(function):
                    self.assertRaisesRegex(claes.DeviceError, "mock failure", self.load)
        self.assertEqual(variable("dirty_releases").value, 0)

    def test_a_consumer_that_fails(self):
        def take_and_fail(capsule):
            numpy.from_dlpack(capsule)
            raise KeyboardInterrupt

        for consume in mock.Mock(side_effect=KeyboardInterrupt), take_and_fail:
            self.assertRaises(KeyboardInterrupt, self.load, consume=consume)
        self.assertEqual(variable("dirty_releases").value, 0)

    def test_ctrl_c_stops_the_device_and_wipes(self):
        def slow_device(*arguments):
            *_, progress, error = arguments
            mock_gpu.to_shared(*arguments)
            mock_gpu.driver.mock_work_until_cancelled(progress)
            error._obj.status = Status.CANCELLED
            return Status.CANCELLED

        self.device.side_effect = slow_device
        with ctrl_c(lambda: variable("working").value):
            self.assertRaises(KeyboardInterrupt, self.load)
        self.assertEqual(variable("cancellations").value, 1)
        self.assertEqual((variable("uploads").value, variable("dirty_releases").value), (0, 0))
        self.assertEqual(self.warnings, [])
        self.device.side_effect = mock_gpu.to_shared
        self.check_load()

    def test_a_missing_gpu_is_named(self):
        self.assertRaisesRegex(claes.DeviceError, "cuda:2", self.load, 2)

    def test_a_forked_child_leaves_the_driver_alone(self):
        arrays = self.load()
        if os.fork() == 0:
            try:
                del arrays
                self.assertRaises(claes.DeviceError, self.load)
                os._exit(0)
            finally:
                os._exit(1)
        self.assertEqual(os.wait()[1], 0)


if __name__ == "__main__":
    unittest.main()
