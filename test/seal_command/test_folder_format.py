"""A reader and a writer that follow docs/sealed-format.md, and folders that must be refused."""

import importlib
import io
import os
import struct
from pathlib import Path

from folders import HIDDEN, TREE, FolderCase, paths, plant, tree_of
from harness import KEY, data
from sealing import CHUNK, HEADER, WITH_KEY, OnDevice


def entry(name, size=None, part_size=CHUNK, number=0, flags=0):
    start = struct.pack(">BH", flags | (size is None), len(name)) + name
    return start if size is None else start + struct.pack(">QQQ", size, part_size, number)


def manifest(entries, key=bytes(16), sealing=1, version=1):
    start = b"claes-folder" + bytes([version, len(key)]) + key
    return start + struct.pack(">QI", sealing, len(entries)) + b"".join(entries)


def parts(sealing, number, size, part_size):
    starts = range(0, max(size, 1), part_size)
    return {f"{sealing:016x}{number:016x}{n:02x}": start for n, start in enumerate(starts)}


class PeerCase(FolderCase):
    def setUp(self):
        try:
            self.peer = importlib.import_module("cryptography.cobblestone")
        except ImportError:
            if os.environ.get("CLAES_TEST_PYTHON"):
                raise
            self.skipTest("CLAES_TEST_PYTHON must name a Python with cryptography 50 or later")
        super().setUp()

    def cipher(self, role, key, context, source):
        cipher = getattr(self.peer, f"Cobblestone{8 * len(key)}{role}")(key, context.encode())
        return cipher.update(source) + cipher.finalize()

    def read(self, top, user_key):
        def opened(name, key, context):
            return self.cipher("Decryptor", key, context, Path(top, name).read_bytes())

        def take(form):
            return struct.unpack(form, text.read(struct.calcsize(form)))

        text, tree = io.BytesIO(opened("manifest", user_key, "")), {}
        magic, version, key_size = take(">12sBB")
        self.assertEqual((magic, version, key_size), (b"claes-folder", 1, len(user_key)))
        key, sealing, count = take(f">{key_size}sQI")
        for _ in range(count):
            flags, length = take(">BH")
            name = os.fsdecode(text.read(length))
            tree[name] = None
            if not flags & 1:
                size, part_size, number = take(">QQQ")
                names = parts(sealing, number, size, part_size)
                tree[name] = b"".join(opened(part, key, part) for part in names)
                self.assertEqual(len(tree[name]), size)
        self.assertEqual(text.read(), b"")
        return tree

    def write_manifest(self, top, text):
        Path(top).mkdir(exist_ok=True)
        Path(top, "manifest").write_bytes(self.cipher("Encryptor", bytes.fromhex(KEY), "", text))

    def write(self, top, tree, part_size, key=bytes(16)):
        """Gives each file's parts."""
        os.mkdir(top)
        entries, places = [], {}
        for number, (name, text) in enumerate(sorted(tree.items())):
            entries.append(
                entry(name.encode(), None if text is None else len(text), part_size, number)
            )
            if text is None:
                continue
            for part, start in parts(1, number, len(text), part_size).items():
                sealed = self.cipher("Encryptor", key, part, text[start : start + part_size])
                Path(top, part).write_bytes(sealed)
                places.setdefault(name, []).append(Path(top, part))
        self.write_manifest(top, manifest(entries, key))
        return places


class Host(PeerCase):
    tree = TREE | {"even": data(6 * CHUNK), "shard": data(7 * CHUNK + 1)}
    victims = [("config.json", 0), ("empty", 0), ("even", 1), ("shard", 0), ("shard", 2)]

    def setUp(self):
        super().setUp()
        self.env |= {"CLAES_LOG": "info", "CLAES_OFFLOAD_THRESHOLD": "0"}

    def refused(self, *arguments):
        super().refused(*arguments)
        if self.worker == "device":
            self.assertGreater(self.counter("device-bytes"), 0)

    def test_both_directions(self):
        self.write("theirs", self.tree, 3 * CHUNK)
        plant("in", self.tree)
        for verb, source, flags in ("seal", "in", []), ("reseal", "theirs", ["-newkey", "key"]):
            self.claes(verb, *paths(source, verb), *flags)
            self.assertGreaterEqual(self.counter(f"{self.worker}-bytes"), 15 * CHUNK)
            self.assertTrue(self.read(verb, bytes.fromhex(KEY)) == self.tree)
        self.claes("unseal", *paths("theirs", "out"))
        self.assertGreaterEqual(self.counter(f"{self.worker}-bytes"), 15 * CHUNK)
        self.assertTrue(tree_of("out") == self.tree)

    def faults(self, sound, swapped, older):
        def flipped(at):
            return sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]

        changed = map(flipped, (0, HEADER, len(sound) - 1))
        return [*changed, sound[:-16], sound + b"\0", None, swapped, older]

    def test_damage_is_refused_by_name(self):
        places = self.write("sealed", self.tree, 3 * CHUNK)
        older = self.write("older", self.tree, 3 * CHUNK, key=b"an older datakey")
        for name, index in self.victims:
            part = places[name][index]
            sound, swapped = part.read_bytes(), places["even"][0].read_bytes()
            for kind, text in enumerate(
                self.faults(sound, swapped, older[name][index].read_bytes())
            ):
                part.unlink() if text is None else part.write_bytes(text)
                message = f"{name}, in the part {part.name}"
                with self.subTest(name=name, index=index, kind=kind):
                    self.refused(1, message, "verify", *WITH_KEY, "-in", "sealed")
                    self.refused(1, message, "unseal", *paths("sealed", "out"))
                    self.refused(1, message, "reseal", *paths("sealed", "out"), "-newkey", "key")
            part.write_bytes(sound)


class Device(OnDevice, Host):
    victims = [("shard", 1)]

    def faults(self, *versions):
        """Only this reaches the device, and each run starts that."""
        return super().faults(*versions)[1:2]


class Manifests(PeerCase):
    def test_hostile_manifests(self):
        outside = os.fsencode(Path("outside").resolve())
        names = [
            b"",
            b".",
            b"..",
            b"../outside",
            outside,
            b"a/",
            b"a//b",
            b"a/./b",
            b"a/../../outside",
        ]
        cases = [(manifest([entry(b"a"), entry(name, 0)]), "not relative") for name in names]
        cases += [
            (manifest([entry(b"..")]), "not relative"),
            (manifest([entry(b"a\0b")]), "NUL"),
            (manifest([entry(b"a" * 256)]), "255 bytes"),
            (manifest([entry(b"a/" * 2048)]), "4,095 bytes"),
            (manifest([entry(b"a"), entry(b"a", 0)]), "repeated"),
            (manifest([entry(b"b"), entry(b"a")]), "out of order"),
            (manifest([entry(b"a/b", 0)]), "no folder"),
            (manifest([entry(b"a", 0), entry(b"a/b", 0)]), "no folder"),
            (manifest([entry(b"a", flags=8)]), "unknown flags"),
            (manifest([entry(b"a", 1, 0)]), "does not fit"),
            (manifest([entry(b"a", 1, CHUNK + 1)]), "does not fit"),
            (manifest([entry(b"a", 64 * CHUNK + 1)]), "does not fit"),
            (manifest([entry(b"a", 1 << 52, 1 << 52)]), "does not fit"),
            (manifest([entry(b"a", 1 << 51, 1 << 52)]), "missing"),
            (manifest([], key=bytes(24)), "no data key"),
            (manifest([], version=2), "later claes"),
            (manifest([]) + b"\0", "length"),
            (manifest([])[:-4] + b"\xff" * 4, "too soon"),
            (b"text", "other sealed file"),
        ]
        for index, (text, message) in enumerate(cases):
            self.write_manifest("sealed", text)
            with self.subTest(index=index):
                self.refused(1, message, "unseal", *paths("sealed", "out"))

    def test_a_failure_leaves_none_of_the_longest_names(self):
        names = [b"/".join([b"a" * 255] * depth) for depth in range(1, 17)]
        self.write_manifest("sealed", manifest([*map(entry, names), entry(b"z", 0)]))
        self.claes("unseal", *paths("sealed", "out"), status=1)
        self.assertEqual(sorted(os.listdir()), ["key", "sealed"])

    def test_a_name_that_claes_uses_leaves_no_half(self):
        self.write("sealed", {name: b"" for name in [HIDDEN, *"abcdefghijklmnop"]}, CHUNK)
        os.mkdir("out")
        self.refused(1, "exists", "unseal", *paths("sealed", "out"))

    def test_an_older_or_damaged_manifest(self):
        plant("in", TREE)
        self.claes("seal", *paths("in", "sealed"))
        older = Path("sealed/manifest").read_bytes()
        self.claes("seal", *paths("in", "sealed"))
        for text, message in (older, "the part is missing"), (older[:-1], "manifest"):
            Path("sealed/manifest").write_bytes(text)
            self.refused(1, message, "verify", *WITH_KEY, "-in", "sealed")

    def test_a_key_of_128_bits(self):
        plant("in", TREE)
        Path("key").write_text(KEY[:32])
        self.claes("seal", *paths("in", "sealed"))
        self.assertEqual(self.read("sealed", bytes.fromhex(KEY[:32])), TREE)
