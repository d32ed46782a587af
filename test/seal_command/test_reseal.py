"""`claes reseal`."""

import os
import resource
from pathlib import Path

from harness import IV, KEY, TerminalCase, data
from sealing import BATCH, CHUNK, WITH_KEY, SealCase

PLAIN = data(2 * BATCH + 99)
NEW_KEY = ["-newkey", "new.key"]


class ResealCase(SealCase):
    def setUp(self):
        super().setUp()
        Path("new.key").write_text(IV)
        Path("file").write_bytes(self.seal(PLAIN, "-context", "old"))
        self.reseal = ["reseal", *WITH_KEY, "-context", "old", "-in", "file"]

    def opens(self, *flags, name="file"):
        self.same(self.claes("unseal", *flags, "-in", name), PLAIN)


class Reseal(ResealCase):
    def test_what_is_not_given_anew_stays(self):
        os.chmod("file", 0o640)
        self.assertEqual(self.claes(*self.reseal, *NEW_KEY), b"")
        self.opens("-key", "new.key", "-context", "old")
        self.refused(1, "wrong key", "unseal", *WITH_KEY, "-context", "old", "-in", "file")
        for old, new in (("old", "new"), ("new", "")):
            self.claes(
                "reseal", "-key", "new.key", "-context", old, "-newcontext", new, "-in", "file"
            )
        self.opens("-key", "new.key")
        self.assertEqual(os.stat("file").st_mode & 0o777, 0o640)

    def test_to_a_password_and_back(self):
        self.claes(*self.reseal, "-newpass", "stdin", "-newcontext", "", input=b"two words\r\n")
        self.claes(
            "reseal", "-pass", "pass:two words", "-newkey", "-", "-in", "file", input=KEY.encode()
        )
        self.opens(*WITH_KEY)

    def test_to_another_file(self):
        before = Path("file").read_bytes()
        Path("out").write_text("old")
        os.link("out", "twin")
        self.claes(*self.reseal, *NEW_KEY, "-out", "out")
        self.opens("-key", "new.key", "-context", "old", name="out")
        self.same(Path("file").read_bytes(), before)
        self.assertEqual(Path("twin").read_text(), "old")  # No copy, which could stop halfway.

    def test_sizes_through_pipes(self):
        for size in (0, 1, CHUNK, BATCH):
            sealed = self.seal(data(size))
            resealed = self.claes("reseal", *WITH_KEY, "-newkey", "key", "-out", "-", input=sealed)
            self.assertNotEqual(resealed, sealed)
            self.same(self.unseal(resealed), data(size))

    def test_a_failure_changes_nothing(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (BATCH, BATCH))

        self.refused(1, "wrong key", "reseal", "-key", "new.key", "-newkey", "key", "-in", "file")
        self.refused(1, "No such file", *self.reseal, "-newkey", "absent")
        self.refused(1, "-newpass pass: gives an empty", *self.reseal, "-newpass", "pass:")
        self.refused(1, "give -newkey or -newpass", *self.reseal)
        self.refused(1, "File too large", *self.reseal, *NEW_KEY, preexec_fn=limit)
        os.truncate("file", os.stat("file").st_size - 1)
        self.refused(1, "damaged", *self.reseal, *NEW_KEY)

    def test_a_redirection_is_not_left_empty(self):
        with open("out", "wb") as out:
            self.refused(2, "would stay empty", *self.reseal, *NEW_KEY, stdout=out)
            self.claes(*self.reseal, *NEW_KEY, "-out", "-", stdout=out)
        self.opens("-key", "new.key", "-context", "old", name="out")
        for log in (">>log", ">log 2>&1"):
            flags = [*self.claes_command, *self.reseal, "-newkey", "key"]
            self.execute(["sh", "-c", f'"$@" {log}', "sh", *flags])

    def test_wrong_command_lines(self):
        self.refused(2, "not both", *self.reseal, *NEW_KEY, "-newpass", "pass:x")
        self.refused(2, "with -in", "reseal", *WITH_KEY, *NEW_KEY)
        self.refused(2, "is for `claes unseal`", *self.reseal, *NEW_KEY, "-range", "0:1")
        self.refused(2, "are for `claes reseal`", "seal", *WITH_KEY, *NEW_KEY)
        for new in (["-newkey", "-"], ["-newkey", "/dev/stdin"], ["-newpass", "stdin"]):
            flags = ["reseal", "-key", "-", *new, "-in", "file"]
            self.refused(1, "cannot both come from", *flags, input=KEY.encode())


class Terminal(ResealCase, TerminalCase):
    def test_prompts(self):
        child = self.start_on_terminal(*self.reseal)
        self.answer("new password:", b"hunter2")
        self.answer("Verifying", b"hunter2")
        self.assertEqual(child.wait(), 0)

        child = self.start_on_terminal("reseal", "-context", "old", *NEW_KEY, "-in", "file")
        self.answer("old password:", b"hunter2")
        self.assertEqual(child.wait(), 0)
        self.opens("-key", "new.key", "-context", "old")
