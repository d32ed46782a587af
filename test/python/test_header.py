"""The checks of a safetensors header."""

import json
import random
import tracemalloc
from unittest import mock

from support import KEY, MIB, Case, flip, needs, safetensors, tensor, with_header

import claes
from claes._library import lib

MUTANTS = 300
EMPTY = b'{"dtype": "U8", "shape": [0], "data_offsets": [0, 0]}'


def with_extra(value):
    return b'{"a": %s, "extra": %s}}' % (EMPTY[:-1], value)


def load(path):
    return claes.load_file(path, KEY, framework="numpy")


@needs("numpy")
class Headers(Case):
    def names(self, header):
        """None for a refusal."""
        try:
            return set(load(self.seal(with_header(header))))
        except claes.FormatError:
            return None

    def test_a_damaged_header_is_not_parsed(self):
        sealed = self.seal(safetensors({"weight": tensor("U8", MIB)}))
        flip(sealed, 70)
        with mock.patch.object(lib, "claes_scan_all") as parser:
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
            ("repeats", with_header(b'{"a": %s, "\\u0061": %s}' % (EMPTY, EMPTY))),
            ("repeats a field", with_header(b'{"a": %s, "shape": [0]}}' % EMPTY[:-1])),
            ("__metadata__", with_header({"__metadata__": {"epoch": 3}})),
            ("__metadata__", with_header({"__metadata__": []})),
            ("__metadata__", with_header(b'{"__metadata__": {}, "__metadata__": {}}')),
            ("nested", with_header(with_extra(b"[" * 126 + b"]" * 126))),
            ("nested", with_header(with_extra(b'{"":' * 999999))),
            ("JSON", with_header(with_extra(b"NaN"))),
            ("JSON", with_header(with_extra(b"1e999"))),
            ("JSON", with_header(with_extra(b'"\\ud800"'))),
            ("JSON", with_header(b"{}\0")),
            ("invalid shape", file(entry([4 + (1 << 64)]))),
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

    def test_unusual_headers_that_are_valid(self):
        name = 'é\0"\\/😀__metadata__'
        for escaped in False, True:
            text = json.dumps({name: json.loads(EMPTY)}, ensure_ascii=escaped, indent="\t")
            self.assertEqual(self.names(f" {text}\r\n".encode()), {name})
        for header in [
            with_extra(b"[" * 125 + b"]" * 125),
            with_extra(b'[-0, 1.5E+308, true, false, null, {"shape": "\\n"}]'),
            with_extra(b'"%s"' % ("€" * 99999).encode()),
            b'{"__metadata__": null, "a": %s}' % EMPTY.replace(b"dtype", b"\\u0064type"),
            b'{"a": %s, "_\\u005fmetadata__": {"b": "", "b": "c"}}' % EMPTY,
        ]:
            with self.subTest(header[:99]):
                self.assertEqual(self.names(header), {"a"})

    def test_bulk_takes_no_memory_but_its_own(self):
        objects = b"[%s{}]" % (b"{}," * (MIB // 3))
        pairs = b",".join(b'"%x":""' % i for i in range(MIB // 10))
        self.names(with_extra(b"0"))  # Imports.
        for names, header in [
            (None, b'{"__metadata__": {"a": %s}}' % objects),
            (None, b'{"a": %s}' % objects),
            (None, b'{"a": {"dtype": %s}}' % objects),
            (None, b'{"a": {"shape": [%s1]}}' % (b"1," * (MIB // 2))),
            (None, b"{%s}" % pairs),
            (None, b"{%s" % b"".join(b'"%x": %s,' % (i, EMPTY) for i in range(MIB // 60))),
            (None, objects),
            (None, b'{"%s": 0}' % "😀".ljust(MIB).encode()),
            (set(), b'{"__metadata__": {%s}}' % pairs),
            (set(), b'{"__metadata__": {"": "%s"}}' % "😀".ljust(MIB).encode()),
            ({"a"}, with_extra(objects)),
        ]:
            sealed = self.seal(with_header(header))
            with self.subTest(header[:99]):
                tracemalloc.start()
                self.addCleanup(tracemalloc.stop)
                if names is None:
                    self.assertRaises(claes.FormatError, load, sealed)
                else:
                    self.assertEqual(set(load(sealed)), names)
                self.assertLess(tracemalloc.get_traced_memory()[1], 1.5 * len(header))
            tracemalloc.stop()

    def mutants(self):
        chance = random.Random(1)
        extra = with_extra(b'[-1.5e30, {"k": [true, null]}, "\\ud83d\\ude00\\t", 0]')
        valid = b'{"__metadata__": {"\\u00e9": "\xc3\xa9"}, "b": %s, %s' % (EMPTY, extra[1:])
        for _ in range(MUTANTS):
            header, at = bytearray(valid), chance.randrange(len(valid))
            new = chance.choices(b'{}[]",:\\ \n\0-+.019eEud\xff', k=chance.randrange(3))
            header[at : at + chance.randrange(3)] = new
            yield bytes(header)

    def test_what_is_accepted_is_json(self):
        accepted = [(header, got) for header in self.mutants() if (got := self.names(header))]
        self.assertGreater(len(accepted), MUTANTS // 20)
        for header, names in accepted:
            self.assertEqual(json.loads(header).keys() - {"__metadata__"}, names)

    @needs("safetensors")
    def test_it_agrees_with_safetensors(self):
        from safetensors import SafetensorError, deserialize

        nested = [with_extra(b"[" * levels + b"]" * levels) for levels in (125, 126)]
        for header in *nested, *self.mutants():
            try:
                names = {name for name, _ in deserialize(with_header(header))}
            except SafetensorError:
                names = None
            self.assertEqual(self.names(header), names, header)
