"""What the tests of enc and seal share. `harness.py FILE.CLASS` runs one class of test_FILE.py."""

import fcntl
import os
import pty
import random
import re
import subprocess
import sys
import tempfile
import termios
import time
import unittest
from pathlib import Path

BUILD = Path(os.environ["CLAES_TEST_BUILD"])
OPENSSL = os.environ["CLAES_TEST_OPENSSL"]
CHUNK = 8 << 20
KEY = bytes(range(32)).hex()
IV = "f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff"
CTR = ["-aes-256-ctr", "-K", KEY, "-iv", IV]
ECB = ["-aes-256-ecb", "-K", KEY]
PASSWORD = ["-iter", "2", "-pass", "pass:secret"]
PATIENCE = 120


def data(size):
    return random.Random(size).randbytes(size)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.005)


def succeeds(*command):
    try:
        return subprocess.run(command, input=b"", capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


class Case(unittest.TestCase):
    """Each test runs in an empty folder, with no terminal and no device."""

    claes_command = [BUILD / "claes", "enc"]
    parent_folder = None

    def setUp(self):
        folder = tempfile.TemporaryDirectory(dir=self.parent_folder)
        self.addCleanup(folder.cleanup)
        os.chdir(folder.name)
        self.env = {**os.environ, "CLAES_DEVICE": "none"}

    def execute(self, command, status=0, **options):
        if "stdin" not in options:
            options.setdefault("input", b"")
        options.setdefault("stdout", subprocess.PIPE)
        options.setdefault("env", self.env)
        done = subprocess.run(
            command, stderr=subprocess.PIPE, timeout=PATIENCE, start_new_session=True, **options
        )
        self.log = done.stderr.decode(errors="replace")
        self.assertEqual(done.returncode, status, f"{command}: {self.log}")
        return done.stdout

    def claes(self, *flags, **options):
        return self.execute([*self.claes_command, *flags], **options)

    def openssl(self, *flags, **options):
        return self.execute([OPENSSL, "enc", *flags], **options)

    def start(self, *flags, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        child = subprocess.Popen([*self.claes_command, *flags], env=self.env, **pipes | options)
        self.addCleanup(child.__exit__, None, None, None)
        self.addCleanup(child.kill)
        return child

    def refused(self, status, message, *flags, **options):
        """Asserts a failure that gives one reason and leaves the folder as it was."""
        before = self.snapshot()
        self.claes(*flags, status=status, **options)
        self.assertIn(message, self.log)
        self.assertEqual(len(re.findall(r"^claes \w+: (?!warning)", self.log, re.M)), 1, self.log)
        self.assertTrue(self.snapshot() == before, "the folder has changed")

    def snapshot(self):
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    def same(self, got, expected):
        self.assertTrue(got == expected, f"{len(got)} bytes differ from {len(expected)} expected")

    def cross(self, flags, plain, pipes=True, oracle=(), oracle_env=None):
        """Asserts that each tool decrypts what the other encrypted."""

        def through(tool, source, *more, **options):
            if pipes:
                return tool(*more, *flags, input=source, **options)
            Path("in").write_bytes(source)
            tool(*more, *flags, "-in", "in", "-out", "out", **options)
            result = Path("out").read_bytes()
            os.unlink("in")
            os.unlink("out")
            return result

        env = oracle_env or self.env
        with self.subTest(flags=flags, size=len(plain), pipes=pipes):
            ours = through(self.claes, plain)
            self.same(through(self.openssl, ours, *oracle, "-d", env=env), plain)
            theirs = through(self.openssl, plain, *oracle, env=env)
            self.same(through(self.claes, theirs, "-d"), plain)
            self.assertEqual(len(ours), len(theirs))


class TerminalCase(Case):
    def start_on_terminal(self, *flags, **options):
        self.master, slave = pty.openpty()
        self.addCleanup(os.close, self.master)
        os.set_blocking(self.master, False)
        self.screen = ""
        self.env["TERM"] = "xterm"
        child = self.start(
            *flags,
            stderr=slave,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(2, termios.TIOCSCTTY, 0),
            **options,
        )
        self.addCleanup(os.close, slave)
        return child

    def shows(self, text):
        try:
            self.screen += os.read(self.master, 65536).decode()
        except BlockingIOError:
            pass
        return text in self.screen

    def answer(self, prompt, line):
        wait_until(lambda: self.shows(prompt))
        wait_until(lambda: not termios.tcgetattr(self.master)[3] & termios.ECHO)
        os.write(self.master, line + b"\n")


if __name__ == "__main__":
    suite = unittest.defaultTestLoader.loadTestsFromName("test_" + sys.argv[1])
    result = unittest.TextTestRunner(verbosity=2).run(suite)
    sys.exit(1 if not result.wasSuccessful() else 77 if result.skipped else 0)
