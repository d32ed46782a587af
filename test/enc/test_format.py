"""Either tool opens the other's files."""

import os
from hashlib import pbkdf2_hmac
from pathlib import Path

from harness import BUILD, CHUNK, CTR, ECB, IV, KEY, OPENSSL, PASSWORD, Case, data, succeeds

SMALL = (0, 1, 15, 16, 17)
AES = [f"-aes-{bits}-{mode}" for bits in (128, 192, 256) for mode in ("ecb", "ctr")]


class Sizes(Case):
    def test_small(self):
        for cipher in AES:
            for size in SMALL:
                for pipes in (False, True):
                    self.cross([cipher, *PASSWORD], data(size), pipes)

    def test_around_a_chunk(self):
        # With padding, the first of these encrypts to exactly one chunk and the second to more.
        for flags in (ECB, CTR):
            for size in (-1, 0, 1):
                for pipes in (False, True):
                    self.cross(flags, data(CHUNK + size), pipes)

    def test_every_cipher_past_a_chunk(self):
        plain = data(CHUNK + 17)
        for cipher in AES:
            self.cross([cipher, *PASSWORD], plain, pipes=False)

    def test_more_chunks_than_workers(self):
        Path("in").write_bytes(data(CHUNK + 5) * 11)
        carrying = ["-aes-128-ctr", "-K", KEY[:32], "-iv", "f" * 27 + "00000"]
        self.same(self.claes(*carrying, "-in", "in"), self.openssl(*carrying, "-in", "in"))

    def test_no_padding(self):
        for size in (0, 16, CHUNK, CHUNK + 16):
            self.cross([*ECB, "-nopad"], data(size), pipes=size < CHUNK)
        self.cross([*CTR, "-nopad"], data(17))


class Keys(Case):
    def test_key_options(self):
        self.env["WORD"] = "pässword with spaces "
        Path("word").write_text("first line\nsecond line\n")
        for flags in (
            ["-k", "secret"],
            ["-k", "secret", "-md", "md5"],
            ["-k", "secret", "-nosalt"],
            ["-k", "secret", "-S", "0011223344556677"],
            ["-k", "secret", "-pbkdf2", "-salt"],
            ["-k", "secret", "-iter", "020", "-pbkdf2"],
            ["--k=a=b", "--iter=3"],
            ["-iter", "2", "-pass", "env:WORD"],
            ["-iter", "2", "-pass", "file:word"],
            [*PASSWORD, "-md", "SHA512"],
            [*PASSWORD, "-nosalt"],
            [*PASSWORD, "-nosalt", "-S", "01"],
            [*PASSWORD, "-S", "ABc"],
            [*PASSWORD, "-S", "00112233445566778899"],
            [*PASSWORD, "-K", KEY],
            [*PASSWORD, "-iv", IV],
            ["-K", KEY, "-iv", IV],
            ["-K", "abc", "-iv", "1"],
            ["-K", KEY + "ff", "-iv", IV + "ff"],
        ):
            for cipher in ("-aes-256-ctr", "-aes-128-ecb"):
                self.cross([cipher, *flags], data(17))

    def test_password_lines(self):
        flags = ["-aes-128-ctr", "-iter", "2", "-nosalt", "-pass", "file:word"]
        for line, warning in (
            (b"no line end", ""),
            (b"windows\r\n", "CRLF"),
            (b"x" * 2000, "first 1023 bytes"),
        ):
            Path("word").write_bytes(line)
            expected = self.openssl(*flags, input=data(17))
            self.same(self.claes(*flags, input=data(17)), expected)
            self.assertRegex(self.log, warning or r"\A\Z")

    def test_password_from_descriptors(self):
        flags = ["-aes-128-ctr", "-iter", "2", "-nosalt"]
        expected = self.openssl(*flags, "-k", "word", input=data(17))
        self.same(self.claes(*flags, "-pass", "stdin", input=b"word\n" + data(17)), expected)
        self.same(self.claes(*flags, input=b"word\nword\n" + data(17)), expected)

        Path("word").write_text("word\n")
        with open("word") as word:
            fd = word.fileno()
            got = self.claes(*flags, "-pass", f"fd:{fd}", input=data(17), pass_fds=[fd])
        self.same(got, expected)

    def test_salts_differ(self):
        first, second = (self.claes("-aes-128-ctr", *PASSWORD) for _ in range(2))
        self.assertEqual((first[:8], len(first)), (b"Salted__", 16))
        self.assertNotEqual(first, second)

    def test_warnings(self):
        for flags, warning in (
            (["-aes-128-ctr", "-k", "x"], "deprecated key derivation"),
            (["-aes-128-ecb", "-K", "00"], "-K has 2 hex digits and should have 32"),
            ([*ECB, "-iv", IV], "-iv is ignored"),
            (["-aes-128-ctr", *PASSWORD], r"\A\Z"),
        ):
            self.claes(*flags)
            self.assertRegex(self.log, warning)


class SaltLength(Case):
    """The openssl command has -saltlen from 3.2, so the header is checked without it too."""

    def test_lengths(self):
        has_flag = succeeds(OPENSSL, "enc", *CTR, "-saltlen", "8")
        for asked, length in ((1, 1), (12, 12), (16, 16), (20, 16)):
            flags = ["-aes-256-ecb", *PASSWORD, "-saltlen", str(asked)]
            ours = self.claes(*flags, input=data(17))
            key = pbkdf2_hmac("sha256", b"secret", ours[8 : 8 + length], 2).hex()
            self.same(ours[8 + length :], self.openssl("-aes-256-ecb", "-K", key, input=data(17)))
            self.same(self.claes(*flags, "-d", input=ours), data(17))
            if has_flag:
                self.cross(flags, data(17))

    def test_legacy_salt_is_eight_bytes(self):
        ours = self.claes("-aes-128-ecb", "-k", "x", "-saltlen", "16", input=data(17))
        self.assertIn("the salt has 8 bytes", self.log)
        self.same(self.openssl("-aes-128-ecb", "-k", "x", "-d", input=ours), data(17))


class Magma(Case):
    def test_published_answers(self):
        key = ["-K", "ffeeddccbbaa99887766554433221100f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff"]
        plain = bytes.fromhex("92def06b3c130a59db54c704f8189d204a98fb2e67a8024c8912409b17b57e41")
        self.assertEqual(
            self.claes("-magma-ecb", *key, "-nopad", input=plain).hex(),
            "2b073f0494f372a0de70e715d3556e4811d8d9e9eacfbc1e7c68260996c67efb",
        )
        self.assertEqual(
            self.claes("-magma-ctr", *key, "-iv", "12345678", input=plain).hex(),
            "4e98110c97b7b93c3e250d93d6e85d69136d868807b2dbef568eb680ab52a12d",
        )

    def test_openssl_with_claes(self):
        env = self.env | {
            "OPENSSL_CONF": str(BUILD / "openssl.cnf"),
            "LD_PRELOAD": os.environ.get("CLAES_TEST_PRELOAD", ""),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=0",
        }
        for cipher in ("-magma-ecb", "-magma-ctr"):
            for size in (7, 8, 9, *SMALL):
                self.cross([cipher, *PASSWORD], data(size), size % 2 == 0, oracle_env=env)
        self.cross(["-magma-ecb", "-k", "x"], data(CHUNK), pipes=False, oracle_env=env)

    def test_refuses_more_than_one_iv_covers(self):
        with open("huge", "wb") as huge:
            huge.truncate((32 << 30) + 1)
        self.assertEqual(self.claes("-magma-ctr", *PASSWORD, "-in", "huge", status=1), b"")
        self.assertIn("32 GiB", self.log)


GOST = ["-provider", "gostprov", "-provider", "default"]


class Gost(Case):
    def test_cross_decryption(self):
        if not succeeds(OPENSSL, "enc", *GOST, "-magma-ctr", *PASSWORD):
            self.skipTest("this openssl has no gostprov")
        for flags in (PASSWORD, ["-k", "secret"], ["-K", KEY, "-iv", "12345678"]):
            for size in (*SMALL, 100_003):
                self.cross(["-magma-ctr", *flags], data(size), size % 2 == 0, GOST)
        self.cross(["-magma-ctr", *PASSWORD], data(CHUNK + 1), False, GOST)
