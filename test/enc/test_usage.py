"""The command line, the settings and the terminal."""

import os
from pathlib import Path

from harness import BUILD, CHUNK, CTR, KEY, PASSWORD, Case, TerminalCase, data, wait_until


class Flags(Case):
    def test_help_names_every_flag(self):
        words = self.claes("--help").decode().split()
        flags = "-e -d -in -out -K -iv -pass -k -pbkdf2 -iter -md -S -nosalt -saltlen -nopad"
        for flag in (*flags.split(), "-aes-192-ecb", "-magma-ctr"):
            self.assertIn(flag, words)

    def test_other_flags_are_refused_by_name(self):
        for flag in "-z -engine -aes-257-cbc -o".split():
            self.refused(2, f"{flag} is not", *CTR, "-out", "out", flag)

    def test_mistakes(self):
        for status, message, flags in (
            (2, "name a cipher", PASSWORD),
            (2, "AES-256-GCM is not supported", [*PASSWORD, "-aes-256-gcm"]),
            (2, "one cipher", [*CTR, "-aes-128-ecb"]),
            (2, "-in needs a value", [*CTR, "-in"]),
            (2, "-d takes no value", [*CTR, "-d=1"]),
            (2, "needs -iv", ["-aes-256-ctr", "-K", KEY]),
            (2, "-K needs hexadecimal", ["-aes-256-ecb", "-K", "0x12"]),
            (2, "-iter needs a number", [*CTR, "-iter", "0"]),
            (2, "-iter needs a number", [*CTR, "-iter", "9999999999"]),
            (2, "-saltlen needs a number", [*CTR, "-saltlen", "8x"]),
            (1, "-md sha257", [*CTR, *PASSWORD, "-md", "sha257"]),
            (1, "not set", [*CTR, "-pass", "env:NO_SUCH_VARIABLE"]),
            (1, "No such file", [*CTR, "-pass", "file:absent"]),
            (1, "is empty", [*CTR, "-pass", "stdin"]),
            (1, "No such file", [*CTR, "-in", "absent"]),
            (1, "Is a directory", [*CTR, "-in", "."]),
            (1, "Is a directory", [*CTR, "-out", "."]),
            (1, "No such file", [*CTR, "-out", "absent/out"]),
            (1, "No such file", [*CTR, "-out", "absent/"]),
            (1, "No such file", [*CTR, "-out", ""]),
        ):
            with self.subTest(flags=flags):
                self.refused(status, message, *([] if "-out" in flags else ["-out", "out"]), *flags)

    def test_the_input_is_not_taken_for_the_password(self):
        Path("in").write_text("first\nsecond\n")
        self.refused(1, "open file descriptor", *CTR, "-pass", "fd:3", "-in", "in", "-out", "in")

    def test_secrets_are_not_repeated(self):
        for status, flags in (
            (1, ["-pass", "hunter2"]),
            (2, ["-k", "my", "hunter2"]),
            (2, ["-K", "hunter2"]),
            (2, ["--password=hunter2"]),
        ):
            self.claes("-aes-256-ecb", *flags, status=status)
            self.assertNotIn("hunter2", self.log)

    def test_cipher_in_capitals(self):
        self.cross(["-AES-256-CTR", *PASSWORD], data(17))


class Settings(Case):
    def configure(self, line):
        text = (BUILD / "openssl.cnf").read_text()
        Path("my.cnf").write_text(f"{text}\n[claes_sect]\n{line}\n")
        self.env["OPENSSL_CONF"] = os.path.abspath("my.cnf")

    def test_claes_does_the_work_without_a_config(self):
        self.claes(*CTR, input=data(4096), env=self.env | {"CLAES_LOG": "info"})
        self.assertIn("host-bytes=4096 ", self.log)

    def test_the_config_holds(self):
        self.configure("log = info")
        self.claes(*CTR, input=data(4096))
        self.assertIn("host-bytes=4096 ", self.log)

    def test_a_bad_setting_stops_it(self):
        self.configure("route = sideways")
        self.refused(1, "sideways", *CTR, "-out", "out")


class Terminal(TerminalCase):
    def test_prompts(self):
        flags = ["-aes-128-ecb", "-iter", "2"]
        child = self.start_on_terminal(*flags)
        self.answer("encryption password:", b"hunter2")
        self.answer("Verifying", b"hunter2")
        ours = child.communicate(data(17))[0]
        self.assertFalse(self.shows("hunter2"))
        self.same(self.openssl(*flags, "-d", "-k", "hunter2", input=ours), data(17))

        child = self.start_on_terminal(*flags, "-d")
        self.answer("decryption password:", b"hunter2")
        self.same(child.communicate(ours)[0], data(17))

    def test_a_typo_does_not_garble_the_only_copy(self):
        flags = ["-aes-128-ctr", "-iter", "2", "-in", "in", "-out", "in"]
        Path("in").write_bytes(data(17))
        self.claes(*flags, "-k", "hunter2")
        before = self.snapshot()
        child = self.start_on_terminal(*flags, "-d")
        self.answer("decryption password:", b"hunetr2")
        self.answer("Verifying", b"hunter2")
        self.assertEqual((child.wait(), self.snapshot()), (1, before))

    def test_passwords_that_differ(self):
        child = self.start_on_terminal("-aes-128-ecb", "-pbkdf2", "-out", "out")
        self.answer("encryption password:", b"one")
        self.answer("Verifying", b"another")
        self.assertEqual(child.wait(), 1)
        self.assertEqual(os.listdir(), [])

    def test_progress(self):
        Path("in").write_bytes(bytes(4 * CHUNK))
        child = self.start_on_terminal(*CTR, "-in", "in", "-out", "out")
        self.assertEqual(child.wait(), 0)
        wait_until(lambda: self.shows("\n"))
        self.assertRegex(self.screen, r"\[#+ +\]  25%  8 MiB  [\d.]+ .?B/s  .* left")
        self.assertRegex(self.screen, r"\[#+\] 100%  32 MiB")

        self.claes(*CTR, "-in", "in", "-out", "out")
        self.assertEqual(self.log, "")
