"""Secrets and flags as people give them, in every command that takes them."""

import os
import pty
from pathlib import Path

from harness import CTR, IV, KEY, Case, data, wait_until
from sealing import WITH_KEY, SealCase

PLAIN = data(100)
ENC = ["enc", "-aes-128-cbc", "-iter", "2"]
PEM = b"-----BEGIN PRIVATE KEY-----\nMC4CAQAwBQYDK2VwBCIEIA\n-----END PRIVATE KEY-----\n"
FLAWED_FILES = (
    ("-----BEGIN", PEM),
    ("-----BEGIN", b"\xef\xbb\xbf" + PEM.replace(b"\n", b"\r\n")),
    ("key file", PEM.replace(b"PRIVATE", b"OPENSSH PRIVATE")),
    ("key file", PEM.replace(b"PRIVATE KEY", b"PGP PRIVATE KEY BLOCK")),
    ("key file", b"Bag Attributes\n    localKeyID: 01\n" + PEM),
    ("key file", b"PuTTY-User-Key-File-3: ssh-ed25519\nEncryption: none\n"),
    ("key file", b"untrusted comment: minisign encrypted secret key\nRWRTY0Iy\n"),
    ("public key", b"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5 me@example\n"),
    ("comment", b"# created: 2025-01-01T00:00:00Z\n# public key: age1\nAGE-SECRET-KEY-1\n"),
    ("structured", b'{\n  "private_key": "secret"\n}\n'),
    ("Git LFS", b"version https://git-lfs.github.com/spec/v1\n"),
    ("blank", b"\nsecret\n"),
    ("blank", b" \t\r\n"),
    ("blank", b"\xef\xbb\xbf\n"),
    ("UTF-16", "\ufeffsecret\r\n".encode("utf-16-le")),
    ("UTF-16", "\ufeffsecret\r\n".encode("utf-16-be")),
    ("UTF-16", "secret".encode("utf-16-le")),
    ("UTF-16", "secret\n".encode("utf-16-be")),
    ("binary", b"\x93\xc1\0\x17\x80secret"),
)
# Only the rest of the file gives these away.
FLAWED_FURTHER_ON = (
    ("key file", b"subject=CN = example\n" + PEM),
    ("comment", b"#backups\nsecret\n"),
    ("UTF-16", "пароль\n".encode("utf-16-le")),
    ("binary", b"\x93\n\x17\x80secret"),
)
# "kept", under the first line of PEM.
SEALED_UNDER_PEM = (
    "636c6165732d73637279707401110801f09ea4c92da7f31bf494e708f6d2f09956ff2308e793a536"
    "96c2f2d13d4cf855d4817e5a0be2ffe73670f11e7a6b6360ca7bba48c56766fe782981500f8025c8"
    "a8e0f437a32c3c78961c672e5f37eed470b9788820b041bbbecd0190"
)


class Passwords(SealCase):
    def test_flawed_files_do_not_encrypt(self):
        Path("in").write_bytes(self.seal(PLAIN))
        files = ["-in", "in", "-out", "out"]
        for cause, content in FLAWED_FILES + FLAWED_FURTHER_ON:
            Path("word").write_bytes(content)
            with self.subTest(content), open("word") as word:
                for flags in (
                    [*ENC, "-pass", "file:word"],
                    [*ENC, "-kfile", "word"],
                    [*ENC, "-pass", f"fd:{word.fileno()}"],
                    ["seal", "-pass", "file:word"],
                    ["reseal", *WITH_KEY, "-newpass", "file:word"],
                ):
                    self.refused(1, cause, *flags, *files, pass_fds=[word.fileno()])

    def test_nor_do_they_from_a_pipe(self):
        for cause, content in FLAWED_FILES:
            with self.subTest(content):
                self.refused(1, cause, *ENC, "-pass", "stdin", "-out", "out", input=content)

    def test_what_they_encrypted_still_opens(self):
        for cause, content in FLAWED_FILES + FLAWED_FURTHER_ON:
            Path("word").write_bytes(content)
            # After a leading NUL, openssl reads nothing where claes took the empty password.
            source = "pass:" if content[0] == 0 else "file:word"
            stored = self.openssl(*ENC[1:], "-pass", source, input=PLAIN)
            with self.subTest(content):
                self.same(self.claes(*ENC, "-pass", "file:word", "-d", input=stored), PLAIN)
                self.assertIn(cause, self.log)

    def test_a_file_sealed_under_a_pem_line_opens_and_is_resealed(self):
        Path("id.pem").write_bytes(PEM)
        Path("in").write_bytes(bytes.fromhex(SEALED_UNDER_PEM))
        flags = ["-pass", "file:id.pem", "-in", "in"]
        self.refused(1, "-----BEGIN", "reseal", *flags, "-newcontext", "new")
        self.claes("reseal", *flags, "-newkey", "key")
        self.assertIn("warning", self.log)
        self.assertEqual(self.claes("unseal", *WITH_KEY, "-in", "in"), b"kept")

    def test_flawed_texts(self):
        for cause, text in (
            ("empty", ""),
            ("blank", " "),
            ("-----BEGIN", PEM.decode().split("\n")[0]),
        ):
            self.env["WORD"] = text
            for flags in (["-pass", "env:WORD"], ["-pass", f"pass:{text}"], ["-k", text]):
                self.refused(1, cause, *ENC, *flags, "-out", "out")
                stored = self.openssl(*ENC[1:], *flags, input=PLAIN)
                self.same(self.claes(*ENC, *flags, "-d", input=stored), PLAIN)
            self.refused(1, cause, "seal", "-pass", "env:WORD", "-out", "out")

    def test_empty_digits(self):
        for flags in (["-K", "", "-iv", IV], ["-K", IV, "-iv", ""], ["-k", "x", "-S", ""]):
            self.refused(2, "is empty", *ENC, *flags, "-out", "out")
            stored = self.openssl(*ENC[1:], *flags, input=PLAIN)
            self.same(self.claes(*ENC, *flags, "-d", input=stored), PLAIN)

    def test_sound_ones_pass(self):
        self.env["WORD"] = PEM.decode()
        self.claes(*ENC, "-pass", "env:WORD")
        for content in (
            b"#1 secret\n",
            b"-secret-\nuser: me\n",
            "пароль\n".encode(),
            b"\x93\x17\x80",
        ):
            Path("word").write_bytes(content)
            self.claes(*ENC, "-pass", "file:word")
            self.assertEqual(self.log, "")

    def test_enc_tells_what_is_unusual(self):
        flags = [*ENC, "-nosalt", "-k"]
        stored = self.claes(*flags, "secret", input=PLAIN)
        for unusual, text in (
            ("byte order mark", "\ufeffsecret"),
            ("space at an end", "secret "),
            ("space at an end", " secret"),
            ("CR", "secret\r"),
            ("Unicode forms", "sécret"),
        ):
            self.refused(1, unusual, *flags, text, "-d", input=stored)

    def test_unseal_tells_what_is_unusual(self):
        stored = bytearray.fromhex(SEALED_UNDER_PEM)
        stored[13] = 1  # scrypt's N is 2.
        for unusual, text in (("byte order mark", "\ufeffa"), ("space", "a "), ("Unicode", "é")):
            self.refused(1, unusual, "unseal", "-pass", f"pass:{text}", input=stored)
            self.refused(1, unusual, "unseal", *WITH_KEY, "-context", text, input=self.seal(PLAIN))
        Path("word").write_text(KEY, encoding="utf-16")
        for flags in (["-key", "word"], ["-pass", "file:word"]):
            self.refused(1, "UTF-16", "unseal", *flags, input=stored)


class Flags(SealCase):
    def test_repeated_flags(self):
        for command, flags in (
            ("seal", "key pass context in out"),
            ("unseal", "key range"),
            ("reseal", "newkey newpass newcontext"),
            ("keygen", "bits out"),
            ("enc", "in out pass k kfile md iter S saltlen K iv bufsize propquery rand writerand"),
        ):
            for flag in flags.split():
                self.refused(
                    2, f"-{flag} is given twice", command, f"-{flag}", "128", f"--{flag}=256"
                )
        self.claes("seal", *WITH_KEY, *WITH_KEY)

    def test_two_passwords(self):
        text, file, source = ["-k", "a"], ["-kfile", "key"], ["-pass", "pass:b"]
        for both in (text + file, file + text, text + source, source + file):
            self.refused(2, "one of -k, -kfile and -pass", *ENC, *both, "-out", "out")

    def test_no_cipher(self):
        for flags in ([], ["-e"], ["-d"], ["-A"], ["-a", "-k", "secret"]):
            self.refused(2, "name a cipher", "enc", *flags, "-in", "key", "-out", "out")
        self.same(self.claes("enc", "-e", "-none", input=PLAIN), PLAIN)

    def test_a_terminal_is_not_flooded(self):
        master, slave = pty.openpty()
        self.addCleanup(os.close, master)
        self.addCleanup(os.close, slave)
        sealed = self.seal(b"text")
        for flags in (["seal"], ["reseal", *WITH_KEY, "-newkey", "key"], ["enc", *CTR]):
            for out in ("-", "/dev/stdout", os.ttyname(slave)):
                self.refused(1, "is a terminal", *flags, "-out", out, input=sealed, stdout=slave)
        for flags in (
            ["unseal", *WITH_KEY],
            ["enc", *CTR, "-a"],
            ["enc", *CTR, "-d"],
            ["enc", *CTR, "-P"],
        ):
            self.claes(*flags, input=sealed, stdout=slave)
        self.assertEqual(os.read(master, 4), b"text")

    def test_secrets_are_wiped_before_anything_blocks(self):
        os.mkfifo("fifo")
        for flags in (
            [*ENC, "-pass", "pass:hunter2", "-K", KEY, "-iv", IV],
            [*ENC, "-k", "hunter2"],
            [*ENC, "--k=hunter2"],
            ["enc", "-none", "-k", "-hunter2", f"-K={KEY}"],
            ["seal", "--pass=pass:hunter2"],
            ["seal", "-key", KEY],
            ["unseal", "-pa", "pass:hunter2"],
            ["reseal", "-pass", "hunter2", "-newp=pass:hunter2"],
        ):
            child = self.start(*flags, "-in", "fifo")

            def is_wiped(pid=child.pid):
                line = Path(f"/proc/{pid}/cmdline").read_text()
                return "fifo" in line and "hunter2" not in line and KEY not in line

            wait_until(is_wiped)
            self.assertIsNone(child.poll())
            child.kill()


class Fips(SealCase):
    """No FIPS provider is needed: under fips=yes, the default provider's ciphers are ruled out."""

    def configure(self, properties):
        Path("my.cnf").write_text(
            "openssl_conf = init\n[init]\nalg_section = algorithms\n"
            f"[algorithms]\ndefault_properties = {properties}\n"
        )
        self.env |= {"OPENSSL_CONF": os.path.abspath("my.cnf"), "CLAES_LOG": "info"}

    def test_nothing_else_stands_in(self):
        sealed = self.seal(PLAIN)
        self.configure("fips=yes")
        for flags in (
            CTR,
            [*CTR, "-d"],
            [*CTR, "-propquery", "?provider=default"],
            ["-id-aes256-wrap", "-K", KEY],
        ):
            self.refused(2, "FIPS", "enc", *flags, "-out", "out", input=bytes(32))
        self.assertEqual(self.claes("enc", "-list"), b"Supported ciphers:\n")
        self.assertEqual(self.claes("enc", "-a", input=b"abc"), b"YWJj\n")
        for flags in (["seal"], ["unseal"], ["reseal", "-newkey", "key"]):
            self.refused(1, "OPENSSL_CONF", *flags, *WITH_KEY, "-out", "out", input=sealed)

    def test_the_configured_providers_do_the_work(self):
        self.configure("?fips=yes")  # A preference, so that the default provider can serve.
        self.claes_command = Case.claes_command
        self.cross(["-aes-128-ctr", "-iter", "2", "-k", "secret"], data(1 << 20), pipes=False)
        self.assertNotIn("host-bytes", self.log)
