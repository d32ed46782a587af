"""load_file with NumPy, and the checks of a safetensors header."""

import sys
from unittest import mock

from support import DTYPES, KEY, MIB, Case, flip, needs, safetensors, tensor, with_header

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

    @mock.patch("claes._load.STEP", 300000)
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

    def test_a_damaged_header_is_not_parsed(self):
        sealed = self.seal(safetensors({"weight": tensor("U8", MIB)}))
        flip(sealed, 70)
        with mock.patch("json.loads") as parser:
            self.assertRaises(claes.DamagedError, load, sealed)
        parser.assert_not_called()

    def test_bad_headers(self):
        def entry(shape=(4,), offsets=(0, 4), dtype="U8"):
            return {"dtype": dtype, "shape": shape, "data_offsets": offsets}

        def file(*entries):
            return with_header(dict(enumerate(entries)), b"data")

        for text, plaintext in [
            ("too short", b"short"),
            ("length", b"not a safetensors file"),
            ("length", with_header({})[:-1]),
            ("JSON", with_header(b"{")),
            ("JSON", with_header(b"\xff")),
            ("JSON", with_header(b"[" * 100000)),
            ("JSON", with_header([])),
            ("repeats", with_header(b'{"a": 1, "a": 1}')),
            ("no description", file(4)),
            ("dtype", file(entry(dtype="U7"))),
            ("dtype", file(entry(dtype=[]))),
            ("invalid shape", file(entry(None))),
            ("invalid shape", file(entry([-2, -2]))),
            ("invalid shape", file(entry([4.0]))),
            ("invalid shape", file(entry([4, True]))),
            ("invalid shape", file(entry([4] + [1] * 64))),
            ("too large", file(entry([0, 1 << 62, 2], [0, 0]), entry())),
            ("too large", file(entry([1 << 63, 0], [0, 0], "F4"), entry())),
            ("invalid offsets", file(entry(offsets=[0]))),
            ("invalid offsets", file(entry(offsets=[-4, 0]))),
            ("do not fit", file(entry(offsets=[4, 0]))),
            ("do not fit", file(entry(dtype="U16"))),
            ("do not fit", file(entry([7], dtype="F4"))),
            ("overlaps", file(entry(), entry())),
            ("gap", file(entry([3], [1, 4]))),
            ("end at", file(entry([3], [0, 3]))),
            ("end at", file(entry([1 << 50], [0, 1 << 50]))),
        ]:
            with self.subTest(plaintext[:99]), self.assertRaisesRegex(claes.FormatError, text):
                load(self.seal(plaintext))

    @mock.patch("claes._safetensors.MOST_HEADER_BYTES", 9)
    def test_a_long_header_is_refused(self):
        self.assertEqual(load(self.seal(with_header(b"{}".ljust(9)))), {})
        self.assertRaises(claes.FormatError, load, self.seal(with_header(b"{}".ljust(10))))
