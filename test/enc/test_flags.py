"""Base64, the smaller flags of `openssl enc`, and files that the flags do not fit."""

import base64
from pathlib import Path

from harness import CTR, IV, KEY, PASSWORD, Case, data

CBC = ["-aes-256-cbc", *PASSWORD]
SALT = "0123456789abcdef"
TEXT_PIECE = 64 << 10  # How much base64 is read at a time.


class Base64(Case):
    def test_the_text_is_that_of_openssl(self):
        for size in (0, 1, 47, 48, 49, 200_001):
            for flags in (["-base64"], ["-a", "-A", "-none"], [*CTR, "-a"]):
                text = self.claes(*flags, input=data(size))
                self.same(text, self.openssl(*flags, input=data(size)))
                self.same(self.claes(*flags, "-d", input=text), data(size))

    def test_with_a_header(self):
        for flags in (["-a"], ["-a", "-A"]):
            for pipes in (False, True):
                self.cross([*CBC, *flags], data(300_000), pipes)

    def test_any_lines(self):
        text = base64.b64encode(self.openssl(*CBC, input=data(100_001)))
        for width, end in ((64, b"\r\n"), (76, b"\r"), (3, b" \n"), (len(text), b"")):
            lines = end.join(text[at : at + width] for at in range(0, len(text), width))
            for flags in (["-a"], ["-a", "-A"]):
                self.same(self.claes(*CBC, *flags, "-d", input=end + lines + end), data(100_001))

    def test_padding_at_the_end_of_a_read(self):
        for blanks in range(TEXT_PIECE - 4, TEXT_PIECE):
            Path("in").write_bytes(b"\n" * blanks + b"aA==\r\n")
            self.assertEqual(self.claes("-a", "-d", "-in", "in"), b"h")

    def test_damage(self):
        for message, text in (
            ("leave out -a", self.openssl(*CBC)),
            ("not base64", b"aGk*"),
            ("not base64", b"aGkh-aGkh"),
            ("not base64", b"aGk=\naGk=\n"),
            ("not base64", b"aGk=".ljust(TEXT_PIECE) + b"aGk="),
            ("cut short", b"aGkhaG\n"),
        ):
            Path("in").write_bytes(text)
            self.refused(1, message, "-a", "-d", "-in", "in", "-out", "in")


class Others(Case):
    def test_kfile(self):
        flags = ["-aes256", "-iter", "2", "-nosalt"]
        for line in (b"word", b"word\r\nmore\n", b" two words \n", b"x" * 200):
            Path("word").write_bytes(line)
            self.same(self.openssl(*flags, "-kfile", "word"), self.claes(*flags, "-kfile", "word"))
        self.assertIn("first 127 bytes", self.log)
        Path("word").write_bytes(b"\r\n")
        self.refused(1, "no password", *flags, "-kfile", "word")
        self.refused(1, "No such file", *flags, "-kfile", "absent")

    def test_printing_keys(self):
        Path("in").write_bytes(self.openssl(*CBC, input=data(17)))
        for flags in (
            [*CBC, "-S", SALT],
            [*CBC, "-d", "-in", "in"],
            ["-aes-128-ecb", "-k", "x", "-nosalt"],
            [*CTR, "-nosalt"],
        ):
            expected = self.openssl(*flags, "-P")
            self.assertEqual(self.claes(*flags, "-P", "-out", "out"), expected)
            self.assertFalse(Path("out").exists())
            self.assertEqual(self.claes(*flags, "-p", "-out", "out"), expected)
            self.same(Path("out").read_bytes(), self.openssl(*flags))
            Path("out").unlink()
        self.assertEqual(self.claes(*CTR, "-P").decode(), f"key={KEY.upper()}\niv ={IV.upper()}\n")

    def test_verbose(self):
        Path("in").write_bytes(self.claes(*CBC, "-v", "-bufsize", "128k", input=data(300_000)))
        self.assertEqual(
            self.log, "bufsize=131072\nbytes read   :   300000\nbytes written:   300032\n"
        )
        self.claes(*CBC, "-d", "-v", "-bufsize", "1", "-in", "in")
        self.assertEqual(
            self.log, "bufsize=65536\nbytes read   :   300032\nbytes written:   300000\n"
        )
        for size in ("-1", "k", "1M", "", "4000000k"):
            self.refused(2, "-bufsize needs a number", *CBC, "-bufsize", size)

    def test_seed_files(self):
        self.claes(*CBC, "-writerand", "seed")
        self.assertEqual(Path("seed").stat().st_size, 1024)
        self.claes(*CBC, "-rand", "seed:seed")
        self.refused(1, "-rand absent", *CBC, "-rand", "seed:absent")

    def test_a_mistyped_flag_is_named_before_its_value(self):
        self.refused(2, "-o is not", *CBC, "-o", "out")
        self.refused(2, "argument 6 is not a flag", *CBC, "out")


class AwkwardFiles(Case):
    def test_base64_without_the_flag(self):
        text = self.openssl(*CBC, "-a", input=data(17))
        for flags in (CBC, [*CBC, "-nosalt"], [*CBC, "-S", SALT], CTR):
            self.refused(1, "is base64; add -a", *flags, "-d", "-out", "out", input=text)
        self.refused(1, "twice", *CBC, "-d", "-a", input=base64.b64encode(text))

    def test_a_file_of_openssl_1_1_1(self):
        flags = ["-aes-256-ctr", *PASSWORD]
        old = b"Salted__" + bytes.fromhex(SALT) + self.openssl(*flags, "-S", SALT, input=data(17))
        Path("in").write_bytes(old)
        flags.append("-d")
        self.refused(1, "OpenSSL 1.1.1", *flags, "-S", SALT, "-in", "in", "-out", "in")
        self.refused(1, "leave out -S", *flags, "-S", SALT, "-a", input=base64.b64encode(old))
        self.same(self.claes(*flags, input=old), data(17))

        other = [*flags, "-S", "00" * 8]
        expected = self.openssl(*other, input=old)
        self.same(self.claes(*other, input=old), expected)
        self.assertIn("a header is taken for ciphertext", self.log)
