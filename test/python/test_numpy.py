"""load_file with NumPy."""

import sys
from unittest import mock

from support import DTYPES, KEY, MIB, Case, flip, needs, safetensors, tensor

import claes

EXTRA = [name for name in DTYPES if name.startswith(("BF", "F8"))]


def load(path, **options):
    return claes.load_file(path, KEY, framework="numpy", **options)


@needs("numpy")
class Arrays(Case):
    def check_dtypes(self, dtypes):
        shapes = (3, 4), (0, 4), ()
        tensors = {
            f"{dtype} {shape}": tensor(dtype, *shape)
            for dtype in dtypes
            for shape in shapes
            if shape or DTYPES[dtype][0] >= 8
        }
        arrays = load(self.seal(safetensors(tensors)))
        self.assertEqual(arrays.keys(), tensors.keys())
        for name, (dtype, shape, data) in tensors.items():
            bits, kind = DTYPES[dtype]
            form = (kind, shape) if bits >= 8 else ("uint8", [len(data)])
            array = arrays[name]
            self.assertEqual((array.dtype.name, list(array.shape), array.tobytes()), (*form, data))
            self.assertTrue(array.flags.writeable and array.flags.aligned and array.flags.owndata)

    def test_numpy_dtypes(self):
        self.check_dtypes(DTYPES.keys() - EXTRA)

    @needs("ml_dtypes")
    def test_other_dtypes(self):
        self.check_dtypes(EXTRA)

    def test_the_lack_of_ml_dtypes_is_named(self):
        sealed = self.seal(safetensors({"weight": tensor("BF16", 2)}))
        with mock.patch.dict(sys.modules, ml_dtypes=None):
            self.assertRaisesRegex(ImportError, "ml_dtypes for 'weight'", load, sealed)

    def test_no_tensors(self):
        self.assertEqual(load(self.seal(safetensors({}))), {})

    def test_names_choose_what_is_read(self):
        tensors = {"first": tensor("U8", MIB), "mid": tensor("U8", MIB), "lást": tensor("I16", 9)}
        sealed = self.seal(safetensors(tensors))
        flip(sealed, MIB + MIB // 2)
        arrays = load(sealed, names=iter(["lást", "first"]))
        wanted = {name: tensors[name][2] for name in ("first", "lást")}
        self.assert_same({name: array.tobytes() for name, array in arrays.items()}, wanted)
        self.assertEqual(list(load(sealed, names="lást")), ["lást"])
        self.assertEqual(load(sealed, names=[]), {})
        self.assertRaisesRegex(KeyError, "other", load, sealed, names=["first", "other"])
        self.assertRaises(claes.DamagedError, load, sealed)

    def test_bad_arguments(self):
        sealed = self.seal(safetensors({}))
        self.assertRaisesRegex(ValueError, "CPU", load, sealed, device="cuda:0")
        self.assertRaisesRegex(ValueError, "jax", claes.load_file, sealed, KEY, framework="jax")
        self.assertRaisesRegex(claes.WrongKeyError, f"^{sealed}: ", load, sealed, context="other")

    def test_the_lack_of_pytorch_points_to_numpy(self):
        with mock.patch.dict(sys.modules, torch=None), self.assertRaises(ImportError) as caught:
            claes.load_file("any", KEY)
        self.assertIn("framework='numpy'", caught.exception.__notes__[0])
