"""Sealed folders, as users name, fill and share them."""

import os
import re
import resource
import shutil
from pathlib import Path

from folders import HIDDEN, SOURCE, TREE, FolderCase, paths, plant, tree_of
from harness import BUILD, succeeds
from sealing import WITH_KEY


class Paths(FolderCase):
    def setUp(self):
        super().setUp()
        plant("in", TREE)
        self.claes("seal", *paths("in", "sealed"))

    def test_spellings(self):
        os.symlink("sealed", "link")
        for source, target in ("in/", "a/"), ("./in/.", "b//"), ("in", "link"), ("in", "c" * 255):
            self.claes("seal", *paths(source, target))
            self.holds(target, TREE)
        self.assertTrue(os.path.islink("link"))
        for verb, source in ("seal", "../in"), ("unseal", "../seal/"):
            os.mkdir(verb)
            inode = os.stat(verb).st_ino
            self.claes(verb, "-key", "../key", "-in", source, "-out", ".", cwd=verb)
            self.assertEqual(os.stat(verb).st_ino, inode)
        self.assertEqual(tree_of("unseal"), TREE)

    def test_wrong_paths(self):
        Path("file").write_bytes(self.seal(b"text"))
        for verb, source, target, message in [
            ("seal", "in", "file", "file is not a folder"),
            ("unseal", "sealed", "file", "file is not a folder"),
            ("unseal", "sealed", "/dev/null", "is not a folder"),
            ("seal", "file", "sealed", "sealed"),
            ("unseal", "file", "in", "in"),
            ("unseal", "file", "new/", "new/"),
            ("seal", "in", "-", "name a folder"),
            ("seal", "in", "no/such", "No such file"),
            ("seal", "in", "in/sub/new", "lies in"),
            ("seal", "sealed", "sealed", "lies in"),
            ("seal", "in/sub", "in", "stays as it is"),
            ("unseal", "in", "new", "not sealed"),
            ("unseal", "sealed", "in", "has files"),
            ("unseal", "sealed", "sealed", "has files"),
        ]:
            with self.subTest(verb=verb, source=source, target=target):
                self.refused(1, message, verb, *paths(source, target))
        self.refused(1, "stays as it is", "seal", *paths("in", "sealed"), "-context", "other")
        self.refused(1, "-range", "unseal", *paths("sealed", "new"), "-range", "0:1")

    def test_nothing_does_not_replace_files(self):
        os.mkdir("void")
        self.refused(1, "nothing to seal", "seal", *paths("void", "sealed"))
        for _ in range(2):
            self.claes("seal", *paths("void", "new"))
        self.holds("new", {})

    def test_links_and_what_cannot_be_stored(self):
        for make, message in [
            (os.mkfifo, "a FIFO"),
            (lambda name: os.symlink("gone", name), "a link that leads nowhere"),
            (lambda name: os.symlink("..", name), "a link to a folder"),
            (lambda name: os.symlink(os.devnull, name), "a device"),
        ]:
            make("in/sub/odd")
            self.claes("seal", *paths("in", "sealed"), status=1)
            self.assertIn(f"sub/odd is {message}", self.log)
            os.unlink("in/sub/odd")
        self.holds("sealed", TREE)
        os.symlink("../config.json", "in/sub/link")
        self.claes("seal", *paths("in", "sealed"))
        self.holds("sealed", TREE | {"sub/link": b"{}"})

    def test_odd_names(self):
        names = ["a\nb", "\x1b[2J", "\x9b2J", "a\\b", os.fsdecode(b"\xff"), "-x", "...", "é" * 127]
        tree = {name: b"x" for name in [*names, "manifest", "a.b", "a/b"]} | {"a": None, "e": None}
        plant("odd", tree)
        self.claes("seal", *paths("odd", "sealed"))
        self.holds("sealed", tree)
        listing = self.claes("verify", *WITH_KEY, "-in", "sealed")
        self.assertEqual(listing.count(b"\n"), len(tree) - 2)
        for shown in rb"a\x0ab", rb"\x1b[2J", rb"\xc2\x9b2J", rb"a\x5cb", b"a/b":
            self.assertIn(b" 1  " + shown + b"\n", listing)
        with open("/dev/full", "wb") as full:
            self.claes("verify", *WITH_KEY, "-in", "sealed", stdout=full, status=1)

    def test_an_odd_name_in_an_error_stays_text(self):
        plant("odd", {"a": b"x"})
        os.mkfifo("odd/\x1b[2J\x9b2J")
        self.refused(1, "odd:  [2J  2J is a FIFO", "seal", *paths("odd", "sealed"))

    def test_modes(self):
        def modes(top):
            return [os.stat(f"{top}/{name}").st_mode & 0o777 for name in ["", *TREE]]

        os.chmod("in/config.json", 0o600)
        os.chmod("in/empty", 0o755)
        self.claes("seal", *paths("in", "sealed"))
        self.claes("unseal", *paths("sealed", "open"))
        self.assertEqual(modes("open"), [0o755, 0o600, 0o755, 0o755, 0o644])
        os.chmod("in", 0o700)
        os.mkdir("existing")
        for target in "new", "existing":
            self.claes("seal", *paths("in", target))
            self.claes("unseal", *paths(target, f"{target}.out"))
            self.assertEqual(modes(f"{target}.out"), [0o700, 0o600, 0o700, 0o700, 0o600])

    def test_few_descriptors(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))

        tree = {str(number): b"%d" % number for number in range(60)}
        plant("many", tree)
        self.env["CLAES_THREADS"] = "4"
        self.claes("seal", *paths("many", "sealed"), preexec_fn=limit)
        self.claes("reseal", *paths("sealed", "new"), "-newkey", "key", preexec_fn=limit)
        self.claes("unseal", *paths("new", "out"), preexec_fn=limit)
        self.assertEqual(tree_of("out"), tree)

    def test_a_large_file_has_several_parts(self):
        with open("in/large", "wb") as file:
            for mebibyte in range(21):
                file.seek(mebibyte << 20)
                file.write(b"%d" % mebibyte)
            file.truncate(21 << 20)
        self.claes("seal", *paths("in", "sealed"))
        self.assertEqual(len(os.listdir("sealed")), 6)
        self.holds("sealed", tree_of("in"))

    def test_reseal(self):
        before = tree_of("sealed")
        self.claes("reseal", *WITH_KEY, "-in", "sealed", "-newcontext", "2")
        self.assertEqual(dict(before.items() - tree_of("sealed").items()).keys(), {"manifest"})
        self.refused(1, "manifest", "verify", *WITH_KEY, "-in", "sealed")
        self.claes("reseal", *paths("sealed", "sealed/"), "-context", "2", "-newcontext", "3")
        self.assertEqual(before.keys() & tree_of("sealed").keys(), {"manifest"})
        self.holds("sealed", TREE, "-context", "3")

    def test_stored_folders(self):
        stored = SOURCE / "test/seal/stored"
        shutil.copy(stored / "256.key", "key")
        tree = {"config.json": b"{}\n", "empty": b"", "sub": None}
        tree["sub/weights"] = bytes(range(256)) * 65
        self.holds(stored / "folder", tree, "-context", "stored")


class Mounts(FolderCase):
    def test_a_mount_point_that_fills_up(self):
        plant("in", TREE | {"lost+found": None})
        plant("large", {"file": bytes(2 << 20)})
        mount = "mkdir -p a b && mount -t tmpfs -o size=1m a a && mount -t tmpfs b b"
        if not succeeds("unshare", "-rm", "sh", "-c", mount):
            self.skipTest("cannot mount a file system here")
        script = f"""{mount} && mkdir a/lost+found b/lost+found &&
            "$0" seal -key key -in in -out a && ls -A a >before &&
            ! "$0" seal -key key -in large -out a && ls -A a | cmp - before &&
            "$0" unseal -key key -in a -out b && diff -r in b"""
        self.execute(["unshare", "-rm", "sh", "-c", script, BUILD / "claes"], env=self.plain_env())
        self.assertIn("No space left", self.log)

    def plain_env(self):
        return self.env | {"LD_PRELOAD": ""}


class Shipping(FolderCase):
    def test_the_recipe(self):
        if not shutil.which("age"):
            self.skipTest("age is missing")
        self.env |= {"PATH": f"{BUILD}:{os.environ['PATH']}", "LD_PRELOAD": ""}
        page = (SOURCE / "docs/folders.md").read_text().split("## Shipping")[1]
        send, receive, rotate = re.findall(r"```sh\n(.*?)```", page, re.S)
        plant("model", TREE)

        def run(script, status=0):
            return self.execute(["bash", "-eo", "pipefail", "-c", script], status)

        def receives(who, can):
            shutil.copy(who, "identity.txt")
            run(receive, 0 if can else 1)
            self.assertEqual(tree_of("received"), TREE if can else {})
            shutil.rmtree("received", ignore_errors=True)

        run("for who in one two; do age-keygen -o $who; age-keygen -y $who; done >recipients.txt")
        run(send)
        receives("one", True)
        receives("two", True)
        before = set(os.listdir("model.sealed"))
        run("cp model.key kept.key; age-keygen -y one >recipients.txt")
        run(rotate)
        receives("one", True)
        receives("two", False)
        run("claes verify -key kept.key -in model.sealed", 1)
        self.assertEqual(before & set(os.listdir("model.sealed")), {"manifest"})
        self.assertFalse(list(Path().rglob(f"{HIDDEN}*")))
