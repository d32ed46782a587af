"""Keys, passwords and contexts."""

import ctypes
import io
import os
import traceback
from unittest import mock

from support import KEY, Case, ctrl_c, python, safetensors, stalled, tensor

import claes
from claes import _library


class Keys(Case):
    def test_key_files_as_people_save_them(self):
        path = self.folder / "key"
        for key in KEY, KEY[:16]:
            for text in key.hex(), key.hex().upper() + "\r\n", f" {key.hex(' ')}\n":
                path.write_text(text)
                self.assertEqual(claes.read_key(path), key)

    def test_bad_key_files(self):
        path = self.folder / "key"
        self.assertRaises(FileNotFoundError, claes.read_key, path)
        path.write_text(KEY.hex()[:-2])
        self.assertRaises(ValueError, claes.read_key, path)
        path.write_text(KEY.hex())
        self.assertRaises(ValueError, claes.read_key, f"{path}\0.old")

    def test_bad_secrets(self):
        for error, text, secret in [
            (ValueError, "either", {}),
            (ValueError, "either", {"key": KEY, "password": "word"}),
            (ValueError, "not 24", {"key": KEY[:24]}),
            (ValueError, "not 0", {"key": b""}),
            (TypeError, "read_key", {"key": KEY.hex()}),
            (TypeError, "context", {"key": KEY, "context": 7}),
        ]:
            with self.subTest(text), self.assertRaisesRegex(error, text):
                claes.seal_file(__file__, self.folder / "sealed", **secret)
        self.assertEqual(os.listdir(self.folder), [])

    def test_copies_of_secrets_are_wiped(self):
        with mock.patch("ctypes.memset", wraps=ctypes.memset) as wipe:
            for key, password in (KEY, None), (None, bytearray(b"word")):
                with _library.secret(key, password, None):
                    wipe.reset_mock()
                self.assertEqual(wipe.call_args.args[0].raw, bytes(len(key or password)))

    def test_a_key_from_a_file_object(self):
        text = f"\ufeff{KEY.hex()}\r\n"
        trickle = mock.Mock(spec=["read"])
        trickle.read.side_effect = [text[:33], text[33:], ""]
        for file in io.StringIO(text), io.BytesIO(text.encode()), trickle:
            self.assertEqual(claes.read_key(file), KEY)
        for file in io.StringIO("é" * 9999), io.BytesIO(text.ljust(4097).encode()):
            self.assertRaisesRegex(ValueError, "file object.*4096", claes.read_key, file)
            self.assertFalse(file.closed)
        self.assertRaisesRegex(TypeError, "file object", claes.read_key, 0)

    def test_half_a_key_from_a_pipe_that_does_not_block(self):
        reading, writing = os.pipe2(os.O_NONBLOCK)
        self.addCleanup(os.close, writing)
        os.write(writing, KEY.hex()[:32].encode())
        with open(reading, "rb") as file:
            self.assertRaises(BlockingIOError, claes.read_key, file)

    def test_a_key_file_in_utf_16(self):
        path = self.folder / "key"
        for encoding in "utf-16", "utf-16-le", "utf-16-be":
            path.write_text(KEY.hex(), encoding)
            with open(path, "rb") as binary, open(path, encoding="utf-8") as text:
                for given in path, binary, text:
                    self.assertRaisesRegex(ValueError, f"{path}.*UTF-16", claes.read_key, given)

    def test_a_key_in_place_of_its_file_is_not_shown(self):
        try:
            claes.read_key(KEY.hex())
        except FileNotFoundError as error:
            shown = "".join(traceback.format_exception(error))
        self.assertIn("looks like a key", shown)
        self.assertNotIn(KEY.hex(), shown)

    def test_ctrl_c_stops_the_wait_for_a_key(self):
        fifo = self.folder / "fifo"
        os.mkfifo(fifo)
        with ctrl_c(stalled, rescue=lambda: fifo.write_text(KEY.hex())):
            self.assertRaises(KeyboardInterrupt, claes.read_key, fifo)
        with open(fifo, "r+b", buffering=0) as silent, ctrl_c(stalled, rescue=silent.close):
            self.assertRaises(KeyboardInterrupt, claes.read_key, fifo)


class Refusals(Case):
    def test_a_pem_line_seals_nothing(self):
        with self.assertRaisesRegex(ValueError, "PEM"):
            self.seal(b"text", None, password="-----BEGIN PRIVATE KEY-----")
        self.assertEqual(os.listdir(self.folder), ["plain"])

    def test_what_is_unusual_about_a_wrong_secret_is_said(self):
        sealed = self.seal(b"text", None, password="word")
        with self.assertRaisesRegex(claes.WrongKeyError, f"^{sealed}: .*password.*space"):
            claes.open(sealed, password="word ")
        self.seal(b"text", context="v1")
        for context, text in ("\ufeffv1", "byte order mark"), ("v1 ", "space"), ("vé", "ASCII"):
            with self.assertRaisesRegex(claes.WrongKeyError, f"^{sealed}: .*context.*{text}"):
                claes.unseal_file(sealed, os.devnull, KEY, context=context)

    def test_a_file_that_is_plainly_not_sealed(self):
        path = self.folder / "model"
        pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\n" % (b"0" * 64)
        for data, text in (pointer, "LFS"), (safetensors({"a": tensor("U8", 99)}), "safetensors"):
            path.write_bytes(data)
            with self.assertRaisesRegex(claes.WrongKeyError, f"^{path}: .*not sealed.*{text}"):
                claes.open(path, KEY)

    def test_a_fips_policy_is_not_ignored(self):
        config, sealed = self.folder / "openssl.cnf", self.seal(b"text")
        config.write_text(
            "openssl_conf = a\n[a]\nalg_section = b\n[b]\ndefault_properties = fips=yes"
        )
        for call in "seal_file(path, path, key)", "open(path, key)":
            program = f"import claes; path, key = {str(sealed)!r}, {KEY!r}; claes.{call}"
            result = python("-c", program, OPENSSL_CONF=str(config))
            self.assertRegex(result.stderr, "\nValueError: .*(?i:fips)")
