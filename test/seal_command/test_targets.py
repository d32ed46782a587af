"""What becomes of the input and the output, in every command that writes a file."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from harness import BUILD, CTR, IV, KEY, data, succeeds, wait_until
from sealing import WITH_KEY, SealCase

PLAIN = data(3 << 20)  # More than a pipe holds.
ENC = ["enc", *CTR]
SEAL = ["seal", *WITH_KEY]
UNSEAL = ["unseal", *WITH_KEY]
RESEAL = ["reseal", *WITH_KEY, "-newcontext", "new"]
COMMANDS = (ENC, [*ENC, "-d"], SEAL, UNSEAL, RESEAL)


class TargetCase(SealCase):
    def setUp(self):
        super().setUp()
        self.sealed = self.seal(PLAIN)  # Every command takes this for its input.
        Path("in").write_bytes(self.sealed)


class Durable(TargetCase):
    def disk(self, fails=""):
        preload = (
            f"{os.environ.get('CLAES_TEST_PRELOAD', '')} {BUILD}/test/seal_command/disk_calls.so"
        )
        return self.env | {"LD_PRELOAD": preload, "DISK_FAILS": fails}

    def calls(self, *flags):
        self.claes(*flags, env=self.disk())
        return " ".join(re.findall(r"^disk: (\w+)", self.log, re.M))

    def test_data_then_name_then_folder(self):
        order = r"\Adata (name )+(data )?folder\Z"
        self.assertRegex(self.calls("keygen", "-out", "new.key"), order)
        for command in COMMANDS:
            for _ in ("new", "replaced"):
                self.assertRegex(self.calls(*command, "-in", "in", "-out", "out"), order)
            os.unlink("out")

    def test_the_write_back_starts_early(self):
        os.truncate("in", 17 << 20)
        for command in (ENC, SEAL):
            self.assertRegex(self.calls(*command, "-in", "in", "-out", "out"), r"\A(early )+data")

    def test_a_failed_sync_of_the_data_changes_nothing(self):
        env = self.disk("data")
        self.refused(1, "Input/output error", "keygen", "-out", "new", env=env)
        for command in (ENC, SEAL, UNSEAL, RESEAL):
            for out in ("new", "in"):
                self.refused(1, "Input/output error", *command, "-in", "in", "-out", out, env=env)

    def test_a_failed_sync_of_the_name_says_what_the_file_holds(self):
        self.claes(*RESEAL, "-in", "in", env=self.disk("folder"), status=1)
        self.assertIn("Input/output error. The name now holds the result", self.log)
        self.same(self.claes(*UNSEAL, "-context", "new", "-in", "in"), PLAIN)

    def test_a_group_that_cannot_be_kept_gains_nothing(self):
        env = self.disk("owner")
        Path("out").touch()
        for mode, renamed in ((0o640, 0o600), (0o604, 0o600), (0o664, 0o644)):
            os.chmod("out", mode)
            before = os.stat("out")
            self.claes(*UNSEAL, "-in", "in", "-out", "out", env=env)  # It is copied over.
            self.assertEqual(os.stat("out")[:2], (before.st_mode, before.st_ino))
            self.same(Path("out").read_bytes(), PLAIN)
            self.claes(*RESEAL, "-in", "in", "-out", "out", env=env)
            self.assertEqual(stat.S_IMODE(os.stat("out").st_mode), renamed)
        self.refused(1, "another user's or group's", *SEAL, "-in", "in", "-out", "in", env=env)

    def test_a_file_system_without_unnamed_files(self):
        without = BUILD / "test/enc/without_tmpfile"
        if not succeeds(without, "true"):
            self.skipTest("no seccomp here")
        self.claes_command = [without, *self.claes_command]
        self.refused(1, "wrong key", *UNSEAL, "-context", "other", "-in", "in", "-out", "in")
        self.claes("keygen", "-out", "new.key")
        self.claes("reseal", *WITH_KEY, "-newkey", "new.key", "-in", "in")
        self.claes("unseal", "-key", "new.key", "-in", "in", "-out", "out")
        self.same(Path("out").read_bytes(), PLAIN)
        self.assertEqual(stat.S_IMODE(os.stat("new.key").st_mode), 0o600)
        self.assertEqual(list(Path().glob(".claes*")), [])


class Outputs(TargetCase):
    def test_a_new_file_is_no_more_open_than_its_input(self):
        for command in COMMANDS:
            for mode in (0o600, 0o640, 0o644):
                os.chmod("in", mode)
                self.claes(*command, "-in", "in", "-out", "out", umask=0o022)
                self.assertEqual(stat.S_IMODE(os.stat("out").st_mode), mode)
                os.unlink("out")

    def test_a_linked_file_is_not_converted_in_place(self):
        os.link("in", "twin")
        for command in COMMANDS:
            for out in ("in", "twin"):
                self.refused(1, "hard links", *command, "-in", "in", "-out", out)

    def test_a_log_is_appended_to(self):
        for command in COMMANDS:
            Path("log").write_bytes(b"precious")
            with open("log", "ab") as log:
                self.claes(*command, "-in", "in", "-out", "/dev/stdout", stdout=log)
            self.assertRegex(Path("log").read_bytes()[:9], rb"(?s)\Aprecious.")

    def test_an_empty_pipe_replaces_nothing(self):
        for command in (ENC, SEAL):
            self.refused(1, "empty pipe", *command, "-out", "in")
            self.claes(*command, "-out", "new")
            os.unlink("new")

    def test_no_output_replaces_a_secret(self):
        Path("word").write_text("secret\n")
        os.symlink("word", "link")
        enc = ["enc", "-aes-128-ctr", "-iter", "2"]
        with open("word") as word:
            fd = word.fileno()
            for flags in (
                [*enc, "-pass", "file:word"],
                [*enc, "-pass", "file:word", "-d", "-nosalt"],
                [*enc, "-pass", f"fd:{fd}"],
                [*enc, "-pass", "stdin"],
                [*enc, "-kfile", "word"],
                [*enc, "-kfile", "-"],
                ["reseal", *WITH_KEY, "-newpass", "file:word"],
            ):
                for out in ("word", "link"):
                    flags_and_files = [*flags, "-in", "in", "-out", out]
                    self.refused(1, "password file", *flags_and_files, stdin=word, pass_fds=[fd])
        self.refused(1, "password file", *enc, "-kfile", "word", "-writerand", "word")
        Path("new.key").write_text(IV)
        for out in ("key", "new.key"):
            self.refused(
                1, "is the key file", *RESEAL, "-newkey", "new.key", "-in", "in", "-out", out
            )
        with open("key") as key:
            self.refused(
                1, "is the key file", "seal", "-key", "-", "-in", "in", "-out", "key", stdin=key
            )


class Inputs(TargetCase):
    def changed_during(self, command, change):
        """The command stalls on its output, so it has begun and cannot have finished."""
        Path("in").write_bytes(self.sealed)
        child = self.start(*command, "-in", "in", "-out", "-")
        child.stdout.read(1)
        with open("in", "r+b") as file:
            change(file)
        log = child.communicate()[1].decode()
        self.assertEqual(child.returncode, 1, log)
        return log

    def test_a_file_that_grows_or_is_saved_again(self):
        def grow(file):
            file.seek(0, os.SEEK_END)
            file.write(b"more")

        def save_again(file):
            before = os.stat("in")
            os.pwrite(file.fileno(), bytes(100), 0)
            os.utime("in", ns=(before.st_atime_ns, before.st_mtime_ns))

        for command in (ENC, SEAL):
            self.assertIn("changed while", self.changed_during(command, grow))
        for command in COMMANDS:
            self.assertIn("changed while", self.changed_during(command, save_again))

    def test_a_log_that_is_open_is_not_replaced(self):
        with open("in", "ab"):
            for command in COMMANDS:
                self.refused(1, "open for writing", *command, "-in", "in", "-out", "in")

    def test_a_change_before_the_password_is_no_fault(self):
        child = self.start("enc", "-aes-128-ctr", "-iter", "2", "-pass", "stdin", "-in", "in")

        def is_input(descriptor):
            with suppress(FileNotFoundError):  # The command closes others as it starts.
                return descriptor.samefile("in")

        wait_until(lambda: any(map(is_input, Path(f"/proc/{child.pid}/fd").iterdir())))
        Path("in").write_bytes(self.sealed + b"more")
        self.assertEqual(len(child.communicate(b"secret\n")[0]), 16 + len(self.sealed) + 4)
        self.assertEqual(child.returncode, 0)

    def test_files_that_are_not_sealed(self):
        for kind, content in (
            ("Git LFS", b"version https://git-lfs.github.com/spec/v1\noid sha256:" + KEY.encode()),
            ("safetensors", (80).to_bytes(8, "little") + b'{"a":{}}'.ljust(80)),
            ("claes enc", b"Salted__" + data(100)),
        ):
            for command in (UNSEAL, RESEAL):
                self.refused(1, kind, *command, "-out", "out", input=content)
                self.assertNotIn("wrong key", self.log)
