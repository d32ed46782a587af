"""The ciphers and digests of `openssl enc`, most of which claes leaves to OpenSSL's providers."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from pathlib import Path

from harness import BUILD, CTR, IV, KEY, OPENSSL, PASSWORD, Case, data, succeeds, wait_until

LEGACY = ["-provider", "legacy", "-provider", "default"]
SMALL_CHUNK = 64 << 10
CBC = ["-aes-256-cbc", "-K", KEY, "-iv", IV]


def listed(text):
    return re.findall(r"(?<!\S)-\S+", text.decode())


class Every(Case):
    def test_each_tool_opens_the_files_of_the_other(self):
        providers = LEGACY if succeeds(OPENSSL, "enc", *LEGACY) else []
        names = listed(self.openssl(*providers, "-list"))
        two_chunks = data(SMALL_CHUNK + 21)

        def through(tool, flags, source):
            return subprocess.run(
                [*tool, *providers, *PASSWORD, *flags],
                input=source,
                capture_output=True,
                env=self.env,
                check=False,
            )

        def crosses(name):
            """False if openssl cannot run that cipher."""
            openssl, flags = [OPENSSL, "enc"], [name, "-S", "0123456789abcdef"]
            plain = data(40) if re.search("wrap|cfb1$|cfb8|cts", name) else two_chunks
            theirs = through(openssl, flags, plain)
            if theirs.returncode:
                return False
            ours = through(self.claes_command, flags, plain)
            self.assertEqual(ours.returncode, 0, (name, ours.stderr))
            files = [(self.claes_command, theirs.stdout)]
            if ours.stdout != theirs.stdout:  # Triple DES wraps with a random IV.
                files.append((openssl, ours.stdout))
            for tool, file in files:
                opened = through(tool, [*flags, "-d"], file)
                self.assertTrue((opened.returncode, opened.stdout) == (0, plain), (name, tool))
            return True

        with ThreadPoolExecutor(2) as pool:
            ran = set(compress(names, pool.map(crosses, names)))
        self.assertGreater(len(ran), 80)
        self.assertEqual(ran - set(listed(self.claes(*providers, "-list"))), set())


class Split(Case):
    """Chunks that are ciphered side by side."""

    def test_ends_of_chunks(self):
        for cipher in ("-aes-256-cbc", "-des3"):
            for size in (0, SMALL_CHUNK - 1, SMALL_CHUNK, 9 * SMALL_CHUNK + 8):
                for pipes in (False, True):
                    self.cross([cipher, *PASSWORD, "-bufsize", "64k"], data(size), pipes)
        self.cross([*CBC, "-nopad"], data(2 * SMALL_CHUNK), pipes=False)

    def test_sixteen_workers(self):
        self.env["CLAES_THREADS"] = "16"
        self.cross(["-aes-128-cbc", *PASSWORD], data(5 << 20), pipes=False)

    def test_a_serial_cipher_gets_workers_once_the_input_is_slow(self):
        plain = data(3 * SMALL_CHUNK + 5)
        child = self.start(*CBC, "-out", "out")
        child.stdin.write(plain[:SMALL_CHUNK])
        child.stdin.flush()
        rest = iter(plain[SMALL_CHUNK:])

        def trickle():
            os.write(child.stdin.fileno(), bytes([next(rest)]))
            return len(os.listdir(f"/proc/{child.pid}/task")) >= 3

        wait_until(trickle)
        child.communicate(bytes(rest))
        self.same(Path("out").read_bytes(), self.openssl(*CBC, input=plain))

    def test_narrow_feedback(self):
        for cipher in ("-aes-128-cfb1", "-aes-128-cfb8", "-des-ede3-cfb8"):
            self.cross([cipher, *PASSWORD], data(SMALL_CHUNK + 3), pipes=False)

    def test_the_counter_carries_and_wraps(self):
        for iv in ("0" * 16 + "f" * 14 + "80", "f" * 29 + "001"):
            self.cross(["-camellia-256-ctr", "-K", KEY, "-iv", iv], data(200_000), pipes=False)

    def test_a_bad_end_loses_nothing(self):
        whole = self.openssl(*CBC, "-nopad", input=bytes(3 * SMALL_CHUNK))
        for message, content in (("the padding", whole), ("cut short", whole[:-1])):
            Path("in").write_bytes(content)
            self.refused(1, message, *CBC, "-d", "-in", "in", "-out", "in")


class OneMessage(Case):
    wrap = ("-aes128-wrap", "-K", "000102030405060708090a0b0c0d0e0f")

    def test_the_answer_of_rfc_3394(self):
        key = bytes.fromhex("00112233445566778899aabbccddeeff")
        wrapped = self.claes(*self.wrap, input=key)
        self.assertEqual(wrapped.hex(), "1fa68b0a8112b447aef34bd8fb5a7b829d3e862371d2cfe5")
        self.same(self.claes(*self.wrap, "-d", input=wrapped), key)

    def test_claes_is_not_started(self):
        self.env["CLAES_ROUTE"] = "sideways"
        self.assertEqual(len(self.claes(*self.wrap, input=data(16))), 24)

    def test_with_openssl(self):
        for cipher, size in (
            ("-aes256-wrap", 0),
            ("-aes256-wrap", 4088),
            ("-id-aes128-wrap-pad", 17),
            ("-des3-wrap", 24),
            ("-aes-128-cbc-cts", 4001),
        ):
            self.cross([cipher, *PASSWORD], data(size), pipes=False)

    def test_unwraps_with_either_iv_of_a_password(self):
        flags = ["-aes128-wrap", *PASSWORD, "-nosalt"]
        derived = self.claes(*flags, "-P").split(b"=")[-1].strip()
        for iv in (derived, "a6" * 8):
            wrapped = self.claes(*flags, "-iv", iv, input=data(32))
            self.same(self.claes(*flags, "-d", input=wrapped), data(32))

    def test_limits(self):
        wrapped = self.claes(*self.wrap, input=data(8192))
        self.assertIn("cannot open over 4096 bytes", self.log)
        self.same(self.claes(*self.wrap, "-d", input=wrapped), data(8192))
        for message, flags, size in (
            ("larger than the 8192 bytes", self.wrap, 8200),
            ("whole 8-byte blocks", self.wrap, 17),
            ("bad decrypt", [*self.wrap, "-d"], 24),
            ("at least one block", ["-aes-128-cbc-cts", *PASSWORD], 15),
        ):
            self.refused(1, message, *flags, "-out", "out", input=data(size))


class Names(Case):
    def test_refused_as_openssl_refuses_them(self):
        for cipher, why in (
            ("-aes-128-ccm", "AEAD"),
            ("-chacha20-poly1305", "AEAD"),
            ("-aes-128-siv", "AEAD"),
            ("-aes-256-xts", "XTS needs"),
        ):
            self.refused(2, why, cipher, *PASSWORD)
            self.assertNotIn(cipher, listed(self.claes("-ciphers")))
        self.claes("-aes-128-cbc-hmac-sha1", *PASSWORD, status=2)  # Not on every CPU.

    def test_a_cipher_beside_its_alias(self):
        self.same(self.claes(*CBC, "-AES256"), self.openssl(*CBC))
        for third in ("-z", "-aes128"):
            self.refused(2, f"and {third} are not", *CBC, "-AES256", third)

    def test_digests(self):
        for name, usual in (
            ("RSA-SHA1", "sha1"),
            ("sha256WithRSAEncryption", "sha256"),
            ("ssl3-md5", "md5"),
            ("sha2-512/256", "sha512-256"),
            ("SHA3-256", "sha3-256"),
        ):
            for derivation in (PASSWORD, ["-k", "secret"]):
                flags = ["-aes256", *derivation, "-nosalt", "-md"]
                self.same(self.claes(*flags, name), self.openssl(*flags, usual))
        self.refused(1, "-md null", "-aes256", "-k", "secret", "-md", "null")

    def test_legacy(self):
        if not succeeds(OPENSSL, "enc", *LEGACY):
            self.skipTest("this OpenSSL has no legacy provider")
        self.refused(2, "need -provider legacy", "-bf", *PASSWORD)
        self.refused(1, "need -provider legacy", "-aes256", *PASSWORD, "-md", "md4")
        self.cross(["-bf", *PASSWORD, "-md", "md4", *LEGACY], data(17))

        Path("my.cnf").write_text(
            "openssl_conf = init\n[init]\nproviders = all\n[all]\ndefault = on\nlegacy = on\n"
            "[on]\nactivate = 1\n"
        )
        self.env["OPENSSL_CONF"] = os.path.abspath("my.cnf")
        self.cross(["-bf", *PASSWORD], data(17))
        self.cross(["-aes256", *PASSWORD, "-md", "md4"], data(17))

    def test_providers(self):
        self.env["CLAES_LOG"] = "info"
        self.claes(*CTR, "-provider", "claes", "-provider", "default", input=data(64))
        self.assertIn("host-bytes=64 ", self.log)
        self.claes(*CTR, "-propquery", "provider=default", input=data(64))
        self.assertNotIn("host-bytes=64 ", self.log)
        Path("other.so").symlink_to(BUILD / "claes.so")
        self.refused(1, "cannot load -provider other", *CBC, "-provider", "other")
        self.claes(*CBC, "-provider-path", os.getcwd(), "-provider", "other")
        self.refused(2, "16 times at most", *CTR, *["-provider", "default"] * 17)
