"""Kills, failures and rivals at each call that changes the disk, by nth_call.c."""

import errno
import os
import random
import shutil
import signal
import subprocess
from pathlib import Path

from folders import HIDDEN, FolderCase, paths, plant, tree_of
from sealing import WITH_KEY

OLD, NEW = {"a": b"old"}, {"a": b"newer", "b": None, "b/c": b"text"}
SEAL, UNSEAL = ["seal", *paths("new", "w/out")], ["unseal", *paths("new.sealed", "w/out")]
RESEAL = ["reseal", *WITH_KEY, "-in", "w/out", "-newcontext", "2"]


class Faults(FolderCase):
    parent_folder = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None

    def setUp(self):
        super().setUp()
        self.env["CLAES_THREADS"] = "1"
        self.listings = {}
        os.mkdir("void")
        self.version("old", OLD)
        self.version("new", NEW)

    def version(self, name, tree):
        plant(name, tree)
        self.claes("seal", *paths(name, f"{name}.sealed"))
        self.listings[self.claes("verify", *WITH_KEY, "-in", f"{name}.sealed")] = name

    def reset(self, start):
        shutil.rmtree("w", ignore_errors=True)
        os.mkdir("w")
        if start:
            shutil.copytree(start, "w/out")

    def trace(self, command, start):
        self.reset(start)
        self.claes(*command)
        return self.calls()

    def at(self, number, **fault):
        return self.env | {k: str(int(v)) for k, v in (fault | {"NTH_CALL": number}).items()}

    def sealed_version(self, *flags):
        if not os.path.exists("w/out/manifest"):
            return None
        command = [*self.claes_command, "verify", *WITH_KEY, "-in", "w/out", *flags]
        done = subprocess.run(command, env=self.env, capture_output=True)
        return self.listings[done.stdout] if done.returncode == 0 else done.stderr

    def kills(self, command, start, moments=lambda numbers: numbers):
        """After each kill, gives whether the call that publishes has been made."""
        calls = self.trace(command, start)
        last = max(n for n, call in enumerate(calls, 1) if call in ("rename", "manifest"))
        for number in moments(range(1, len(calls) + 1)):
            self.reset(start)
            self.claes(*command, env=self.at(number, NTH_SIGNAL=9), status=-9)
            yield number > last

    def is_tidy(self, parts):
        self.assertEqual(os.listdir("w"), ["out"])
        self.assertEqual(len(os.listdir("w/out")), parts + 1)

    def test_killed_sealing(self):
        for start, before in (None, None), ("void", None), ("old.sealed", "old"):
            for done in self.kills(SEAL, start):
                self.assertEqual(self.sealed_version(), "new" if done else before)
                self.assertEqual(os.path.exists("w/out"), bool(start or done))
                self.claes(*SEAL)
                self.is_tidy(2)

    def test_threads_killed_at_random(self):
        self.env["CLAES_THREADS"] = "4"
        self.version("many", {str(number): b"%d" % number for number in range(270)})
        command, chance = ["seal", *paths("many", "w/out")], random.Random(20)
        for start, before in (None, None), ("old.sealed", "old"):
            calls = self.trace(command, start)
            self.assertRegex(" ".join(calls), r"write data all rename")
            for done in self.kills(command, start, lambda numbers: chance.sample(numbers, 6)):
                self.assertEqual(self.sealed_version(), "many" if done else before)
                self.claes(*SEAL)
                self.is_tidy(2)

    def test_killed_resealing(self):
        for command in RESEAL, [*RESEAL, "-out", "w/out"]:
            for done in self.kills(command, "old.sealed"):
                context = ["-context", "2"] if done else []
                self.assertEqual(self.sealed_version(*context), "old")
                self.claes(*command, *context)
                self.is_tidy(1)

    def test_killed_unsealing(self):
        for start in None, "void":
            for done in self.kills(UNSEAL, start):
                found = {k: v for k, v in tree_of("w/out").items() if not k.startswith(HIDDEN)}
                if found and not done:  # An existing folder gets its names one by one.
                    self.assertTrue(start and found.items() < NEW.items())
                    self.refused(1, "has not finished", *UNSEAL)
                elif done:
                    self.assertEqual(found, NEW)
                else:
                    self.claes(*UNSEAL)
                    self.assertEqual((os.listdir("w"), tree_of("w/out")), (["out"], NEW))

    def test_a_failure_after_a_kill_blocks_no_later_run(self):
        number = self.trace(SEAL, "void").index("manifest") + 1
        self.reset("void")
        self.claes(*SEAL, env=self.at(number, NTH_SIGNAL=9), status=-9)
        shutil.copytree("w/out", "killed")
        number = self.trace(SEAL, "killed").index("link") + 1
        self.reset("killed")
        self.claes(*SEAL, env=self.at(number, NTH_ERROR=errno.ENOSPC), status=1)
        self.claes(*SEAL)
        self.is_tidy(2)

    def test_full_disk_and_failed_sync(self):
        cases = [(SEAL, None), (SEAL, "old.sealed"), (UNSEAL, None), (UNSEAL, "void")]
        for command, start in [*cases, (RESEAL, "old.sealed")]:
            calls = self.trace(command, start)
            last_sync = len(calls) - calls[::-1].index("folder")
            for number in range(1, last_sync):
                failure = errno.EIO if calls[number - 1] in ("data", "folder") else errno.ENOSPC
                self.reset(start)
                env = self.at(number, NTH_ERROR=failure)
                self.refused(1, os.strerror(failure), *command, env=env)
            self.reset(start)
            self.claes(*command, env=self.at(last_sync, NTH_ERROR=errno.EIO), status=1)
            self.assertIn("may not be on the disk", self.log)
            if start:  # Either manifest may be the one that lasts.
                self.assertLessEqual(set(os.listdir(start)), set(os.listdir("w/out")))

    def test_order_of_syncs_and_renames(self):
        parts, manifest = "data data mkdir link link data folder", "folder manifest folder"
        for command, start, order in [
            (SEAL, None, f"{parts} rename folder"),
            (SEAL, "old.sealed", f"{parts} rename rename {manifest} remove remove"),
            (RESEAL, "old.sealed", f"mkdir data folder {manifest} remove"),
            (UNSEAL, None, "mkdir mkdir data data folder folder rename folder"),
        ]:
            calls = " ".join(self.trace(command, start))
            self.assertNotRegex(calls, "write (?!write|data)")
            self.assertEqual(calls.replace("write ", ""), order)

    def test_an_interrupt_leaves_nothing(self):
        for command in SEAL, UNSEAL:
            self.reset(None)
            env = self.at(1, NTH_SIGNAL=signal.SIGTERM)
            self.claes(*command, env=env, status=-signal.SIGTERM)
            self.assertEqual(os.listdir("w"), [])

    def meanwhile(self, command, start, call, act):
        """Acts while the command stands at its first such call. Gives its status and log."""
        number = self.trace(command, start).index(call) + 1
        self.reset(start)
        calm, self.env = self.env, self.at(number, NTH_SIGNAL=signal.SIGSTOP)
        child, self.env = self.start(*command), calm
        os.waitpid(child.pid, os.WUNTRACED)
        act()
        child.send_signal(signal.SIGCONT)
        log = child.communicate()[1].decode()
        return child.returncode, log

    def test_two_sealings_at_once(self):
        rival = ["seal", *paths("old", "w/out")]
        for start in None, "void", "old.sealed":
            status, log = self.meanwhile(
                SEAL, start, "folder", lambda: self.refused(1, "another program", *rival)
            )
            self.assertEqual((status, self.sealed_version()), (0, "new"))
            status, log = self.meanwhile(SEAL, start, "mkdir", lambda: self.claes(*rival))
            self.assertEqual((status, self.sealed_version()), (1, "old"))
            self.assertIn("another program", log)
            self.is_tidy(1)

    def test_changes_meanwhile(self):
        status, log = self.meanwhile(UNSEAL, "void", "data", Path("w/out/mine").touch)
        self.assertEqual((status, os.listdir("w/out")), (1, ["mine"]))
        status, log = self.meanwhile(
            SEAL, "old.sealed", "data", lambda: Path("new/a").write_text("x")
        )
        self.assertEqual((status, self.sealed_version()), (1, "old"))
        self.assertIn("a changed", log)
