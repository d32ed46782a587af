"""Keys, passwords, contexts and the terminal."""

import os
import resource
import stat
from pathlib import Path

from harness import KEY, TerminalCase, data, wait_until
from sealing import WITH_KEY, SealCase

PLAIN = data(20000)


class Keygen(SealCase):
    def test_keys_are_new_and_work(self):
        self.assertNotEqual(self.claes("keygen"), self.claes("keygen"))
        for flags, digits in (([], 64), (["-bits", "128"], 32), (["--bits=256"], 64)):
            os.unlink("key")
            self.assertEqual(self.claes("keygen", *flags, "-out", "key", umask=0), b"")
            self.assertRegex(Path("key").read_text(), rf"\A[0-9A-F]{{{digits}}}\n\Z")
            self.assertEqual(stat.S_IMODE(os.stat("key").st_mode), 0o600)
            self.same(self.unseal(self.seal(PLAIN)), PLAIN)

    def test_nothing_is_overwritten(self):
        os.symlink("absent", "link")
        for name in ("key", "link"):
            self.refused(1, f"{name}: File exists", "keygen", "-out", name)
            self.assertIn("choose another name", self.log)

    def test_failures_leave_nothing(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

        self.refused(1, "cannot write new", "keygen", "-out", "new", preexec_fn=limit)
        self.refused(1, "No such file", "keygen", "-out", "no/key")
        self.refused(2, "128 or 256", "keygen", "-bits", "192", "-out", "new")
        self.refused(2, "with -out", "keygen", "new")

    def test_the_shell_s_file_is_made_private(self):
        with open("new", "wb") as out:
            os.chmod("new", 0o664)
            self.claes("keygen", stdout=out)
        self.assertEqual((stat.S_IMODE(os.stat("new").st_mode), self.log), (0o600, ""))


class Keys(SealCase):
    def test_key_files_as_people_save_them(self):
        sealed = self.seal(PLAIN)
        spaced = bytes.fromhex(KEY).hex(" ")
        for text in (KEY, KEY.upper() + "\r\n", f" \t{spaced} \n\n", f"{KEY[:32]}\r\n{KEY[32:]}"):
            Path("key").write_bytes(text.encode())
            self.same(self.unseal(sealed), PLAIN)

    def test_bad_key_files_are_named_but_not_shown(self):
        for text in ("", KEY[:-1], KEY[:48], KEY + "00", KEY[:-1] + "g"):
            Path("bad.key").write_text(text)
            self.refused(1, "bad.key", "seal", "-key", "bad.key", "-out", "out")
            self.assertNotIn(KEY[:16], self.log)
        self.refused(1, "No such file", "seal", "-key", "absent", "-out", "out")

    def test_wrong_key_or_context(self):
        sealed = self.seal(PLAIN, "-context", "a b")
        self.same(self.unseal(sealed, "-context=a b"), PLAIN)
        unseal = ["unseal", *WITH_KEY, "-out", "out"]
        self.refused(1, "context", *unseal, input=sealed)
        self.refused(1, "context", *unseal, "-context", "a B", input=sealed)
        for other in (KEY[:32], KEY[::-1]):
            Path("key").write_text(other)
            self.refused(1, "key", *unseal, "-context", "a b", input=sealed)

    def test_the_key_file_is_not_written(self):
        sealed = self.seal(PLAIN)
        os.symlink("key", "link")
        os.link("key", "twin")
        for command in ("seal", "unseal"):
            for name in ("key", "./link", "twin"):
                self.refused(1, "is the key file", command, *WITH_KEY, "-out", name, input=sealed)
        with open("key", "ab") as out:
            self.refused(1, "is the key file", "seal", *WITH_KEY, stdout=out)
            self.refused(1, "is the key file", "seal", *WITH_KEY, "-out", "/dev/stdout", stdout=out)
        self.refused(1, "is the password file", "seal", "-pass", "file:key", "-out", "key")
        with open("key") as source:
            for way in ("stdin", "fd:0"):
                flags = ["-pass", way, "-in", os.devnull, "-out", "key"]
                self.refused(1, "is the password file", "seal", *flags, stdin=source)

    def test_a_key_from_a_pipe(self):
        Path("in").write_bytes(PLAIN)
        for name in ("-", "/dev/stdin"):
            flags = ["seal", "-key", name]
            self.same(self.unseal(self.claes(*flags, "-in", "in", input=KEY.encode())), PLAIN)
            self.refused(1, "cannot both come from", *flags, "-out", "out", input=KEY.encode())
            with open("key") as source:
                self.refused(1, "cannot both come from", *flags, "-out", "out", stdin=source)

    def test_wrong_command_lines(self):
        self.refused(2, "not both", "seal", *WITH_KEY, "-pass", "pass:x")
        self.refused(2, "-key needs a value", "unseal", "-key")

    def test_a_misplaced_secret_is_not_shown(self):
        for start in ("-k ", "-K ", "-pass pass:my ", "--password=", "-pass:"):
            self.refused(2, "claes seal --help", "seal", *(start + KEY[:32]).split())
            self.assertNotIn(KEY[:32], self.log)
        self.refused(1, "give the file that holds the key", "seal", "-key", KEY)
        self.assertNotIn(KEY[:32], self.log)
        os.rename("key", KEY)
        self.claes("seal", "-key", KEY)

    def test_a_wrong_setting(self):
        self.env["CLAES_ROUTE"] = "sideways"
        self.refused(1, "sideways", "seal", *WITH_KEY, "-out", "out")


class Passwords(SealCase):
    def test_sources(self):
        sealed = self.claes("seal", "-pass", "stdin", input=b"two words\n" + PLAIN)
        Path("password").write_bytes(b"\xef\xbb\xbftwo words\r\nmore\r\n")
        self.same(self.claes("unseal", "-pass", "file:password", input=sealed), PLAIN)
        self.assertEqual(self.log, "")
        self.refused(1, "password", "unseal", *WITH_KEY, "-out", "out", input=sealed)
        self.env["WORDS"] = "two words"
        quick = sealed[:13] + b"\1" + sealed[14:]  # scrypt's N is 2.
        self.refused(1, "wrong password", "unseal", "-pass", "env:WORDS", input=quick)

    def test_the_data_does_not_answer_the_prompt(self):
        self.refused(1, "no terminal", "seal", "-out", "out", input=b"row\nrow\nmore\n")

    def test_lines_that_would_be_weak_or_cut(self):
        self.refused(1, "empty password", "seal", "-pass", "pass:", "-out", "out")
        for line, message in (
            (b"\r\n", "no password"),
            (b"ab\0c\n", "must be text"),
            (b"a" * 1024, "at most 1023"),
            (b"a" * 1023 + b"\rb", "at most 1023"),
        ):
            self.refused(1, message, "seal", "-pass", "stdin", "-out", "out", input=line)


class Terminal(SealCase, TerminalCase):
    def test_prompts(self):
        longest = b"hunter2".ljust(512, b".")
        child = self.start_on_terminal("seal")
        self.answer("sealing password:", longest)
        self.answer("Verifying", longest)
        sealed = child.communicate(PLAIN)[0]
        self.assertFalse(self.shows("hunter2"))

        child = self.start_on_terminal("unseal")
        self.answer("unsealing password:", longest)
        self.same(child.communicate(sealed)[0], PLAIN)

    def test_progress(self):
        Path("file").write_bytes(bytes(20 << 20))
        for command in ("seal", "unseal"):
            child = self.start_on_terminal(command, *WITH_KEY, "-in", "file", "-out", "file")
            self.assertEqual(child.wait(), 0)
            wait_until(lambda: self.shows("\n"))
            self.assertRegex(self.screen, r"\[#* *\] +\d+%.* left")
            self.assertRegex(self.screen, r"\[#+\] 100%  20 MiB")
