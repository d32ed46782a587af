"""What the tests of sealed folders share. A tree maps names to contents, or a folder's to None."""

import os
import re
from pathlib import Path

from harness import BUILD, data
from sealing import CHUNK, WITH_KEY, SealCase

SOURCE = Path(__file__).resolve().parents[2]
TREE = {"config.json": b"{}", "empty": b"", "sub": None, "sub/weights": data(2 * CHUNK + 5)}
HIDDEN = ".claes-unfinished"


def plant(top, tree):
    os.mkdir(top)
    for name, text in sorted(tree.items()):
        Path(top, name).mkdir() if text is None else Path(top, name).write_bytes(text)


def tree_of(top):
    paths = Path(top).rglob("*")
    return {str(p.relative_to(top)): None if p.is_dir() else p.read_bytes() for p in paths}


def paths(source, target):
    return [*WITH_KEY, "-in", source, "-out", target]


class FolderCase(SealCase):
    def setUp(self):
        super().setUp()
        os.umask(0o022)
        preload = os.environ.get("CLAES_TEST_PRELOAD", "")
        self.env["LD_PRELOAD"] = f"{preload} {BUILD}/test/seal_command/nth_call.so"

    def calls(self):
        return re.findall(r"^call: (\w+)", self.log, re.M)

    def holds(self, sealed, tree, *flags):
        self.claes("unseal", *paths(sealed, "check"), *flags)
        self.assertTrue(tree_of("check") == tree, f"{sealed} holds another tree")
        self.execute(["rm", "-r", "check"], env=os.environ)
