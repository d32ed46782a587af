"""`claes run --report`. The argument names the class to run."""

import os
import pty
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["CLAES_TEST_BUILD"])
SUBJECT = str(BUILD / "test/report/report_subject")
RUN = [str(BUILD / "claes"), "run", "--report", "--"]
SMALL = "update:AES-128-CTR:64:3"
SMALL_ROW = {"AES-128-CTR": ["3", "192 B", "64 B", "64 B", "64 B", "0%"]}


def run(*program, settings=None, **options):
    environment = {**os.environ, "CLAES_DEVICE": "none", **(settings or {})}
    return subprocess.run(
        [*RUN, *program], env=environment, capture_output=True, text=True, check=False, **options
    )


def processes(result):
    """Each process's heading and its rows by cipher, without the time."""
    lines = result.stderr.partition("claes report\n")[2].splitlines()
    assert lines, result.stderr
    found = []
    for line in lines[:-1]:
        if not line.startswith("  "):
            found.append((line, {}))
        elif not line.startswith(("  cipher", "  direct bytes")):
            name, *cells = re.findall(r"\S+(?: \S+)?", line)
            assert re.fullmatch(r"[\d.]*[1-9][\d.]* [num]?s", cells.pop(5)), line
            found[-1][1][name] = cells
    return found


def advice(result):
    return result.stderr.splitlines()[-1]


def pins(result):
    return re.findall(r"^  direct bytes: (.*); (.*)$", result.stderr, re.MULTILINE)


class Counts(unittest.TestCase):
    def test_each_cipher_has_a_row(self):
        result = run(SUBJECT, "id", "update:AES-256-CTR:16:2", "cipher:AES-256-CTR:1000:1",
                     "update:AES-256-CTR:8:1", "cipher:MAGMA-ECB:4096:5", "update:AES-128-CBC:16:1")
        rows = {"AES-256-CTR": ["4", "1040 B", "8 B", "260 B", "1000 B", "0%"],
                "MAGMA-ECB": ["5", "20 KiB", "4 KiB", "4 KiB", "4 KiB", "0%"]}
        heading = f"Process {int(result.stdout)}: report_subject"
        self.assertEqual(processes(result), [(heading, rows)])
        self.assertEqual(pins(result), [])
        self.assertEqual(result.returncode, 0)

    def test_aad_is_not_data(self):
        step = "message:AES-256-GCM:1400:2"
        [(_, rows)] = processes(run(SUBJECT, step, settings={"CLAES_CIPHERS": "all"}))
        self.assertEqual(rows, {"AES-256-GCM": ["2", "2800 B", "1400 B", "1400 B", "1400 B", "0%"]})
        self.assertEqual(processes(run(SUBJECT, step, settings={"CLAES_CIPHERS": "ctr"})), [])

    def test_threads_lose_no_count(self):
        [(_, rows)] = processes(run(SUBJECT, "threads:AES-128-CTR:16:16384"))
        self.assertEqual(rows["AES-128-CTR"][:2], ["65536", "1 MiB"])

    def test_children_and_new_programs_have_their_own_rows(self):
        result = run(SUBJECT, "id", SMALL, "fork:2", SMALL, "exec:next", SMALL)
        parent, first, second = result.stdout.split()
        names = [f"{pid}: report_subject" for pid in (parent, first, second)] + [f"{parent}: next"]
        self.assertEqual(processes(result), [(f"Process {name}", SMALL_ROW) for name in names])

    def test_processes_past_the_limit_are_summed(self):
        found = processes(run(SUBJECT, SMALL, "fork:1002", SMALL))
        self.assertEqual(len(found), 1001)
        self.assertEqual(found[-1][0], "Processes after the first 1000, together")
        self.assertEqual(found[-1][1]["AES-128-CTR"][:2], ["9", "576 B"])

    def test_any_ending_keeps_the_counts_and_the_status(self):
        for step, status in ("_exit:7", 7), ("signal:9", -9), ("signal:15", -15):
            result = run(SUBJECT, SMALL, step)
            self.assertEqual((processes(result)[0][1], result.returncode), (SMALL_ROW, status))

    def test_a_name_stays_text(self):
        result = run(SUBJECT, b"exec:a b%n\n\x1b[2J\\\xff" + b"x" * 100, SMALL)
        [(heading, _)] = processes(result)
        self.assertEqual(heading.split(": ")[1], r"a b%n\x0a\x1b[2J\x5c\xff" + "x" * 51)

    def test_advice(self):
        self.assertIn("no cipher of claes's: no process loaded", advice(run("true")))
        for step, words in (("update:AES-128-CBC:16:1", "no cipher of claes's, although"),
                            ("update:AES-128-CTR:4096:256", "too small for a GPU"),
                            ("update:AES-128-CTR:262144:1", "host did all the work")):
            self.assertIn(words, advice(run(SUBJECT, step)))

    def test_another_cipher_did_the_work(self):
        # As scp does: a few KiB of AES shield each process's keys, and ChaCha20 takes the data.
        data, keys = "update:ChaCha20:32768:64", "update:AES-256-CTR:2048:2"
        for steps in [data], [keys, data], [data, "fork:4", "update:AES-256-CTR:2048:200"]:
            said = advice(run(SUBJECT, *steps))
            self.assertRegex(said, "ChaCha20 and CBC, go uncounted.* -c aes128-gcm@openssh.com")
            self.assertNotIn("too small", said)

    def test_no_pins_without_a_device(self):
        result = run(SUBJECT, "update:AES-128-CTR:262144:4")
        self.assertEqual(pins(result), [("0 B", "not pinned: no device is running")])

    def test_another_file_is_left_alone(self):
        with tempfile.NamedTemporaryFile() as other:
            other.truncate(1 << 20)
            result = run("env", f"_CLAES_REPORT={other.name}", SUBJECT, SMALL)
            self.assertEqual(result.returncode, 0)
            self.assertIn("is left out of the report", result.stderr)
            self.assertFalse(any(other.read()))

    def test_the_table_cannot_be_cut_short(self):
        script = ("import os, socket, sys\n"
                  "path = os.environ['_CLAES_REPORT']\n"
                  "assert path not in open('/proc/net/unix').read()\n"
                  "peer = socket.socket(socket.AF_UNIX); peer.connect(path)\n"
                  "try: os.ftruncate(socket.recv_fds(peer, 1, 1)[1][0], 0)\n"
                  "except PermissionError: os.execv(sys.argv[1], sys.argv[1:])")
        result = run(sys.executable, "-c", script, SUBJECT, SMALL)
        self.assertEqual([rows for _, rows in processes(result)], [SMALL_ROW])


class Device(unittest.TestCase):
    def test_share(self):
        settings = {"CLAES_DEVICE": DEVICE, "CLAES_ROUTE": "device", "CLAES_READAHEAD": "off"}
        result = run(SUBJECT, "update:AES-128-CTR:262144:3", "update:AES-128-CTR:4096:64",
                     settings=settings)
        self.assertEqual(processes(result)[0][1],
                         {"AES-128-CTR": ["67", "1 MiB", "4 KiB", "15.3 KiB", "256 KiB", "75%"]})
        self.assertIn("The device did 75%", advice(result))

    def test_xts(self):
        settings = {"CLAES_DEVICE": DEVICE, "CLAES_ROUTE": "device", "CLAES_CIPHERS": "xts"}
        result = run(SUBJECT, "update:AES-128-XTS:262144:4", settings=settings)
        self.assertEqual(processes(result)[0][1],
                         {"AES-128-XTS": ["4", "1 MiB", "256 KiB", "256 KiB", "256 KiB", "100%"]})

    def test_gcm(self):
        settings = {"CLAES_DEVICE": DEVICE, "CLAES_ROUTE": "device", "CLAES_CIPHERS": "gcm"}
        result = run(SUBJECT, "message:AES-128-GCM:262144:4", settings=settings)
        self.assertEqual(processes(result)[0][1],
                         {"AES-128-GCM": ["4", "1 MiB", "256 KiB", "256 KiB", "256 KiB", "100%"]})


class Pins(unittest.TestCase):
    def offload(self, *program, **settings):
        return run(*RUN[:2], "--offload", *program, settings={"CLAES_DEVICE": DEVICE, **settings})

    def test_direct_bytes_are_the_engines(self):
        # Four threads have a buffer each, and the child has no device.
        result = self.offload(SUBJECT, "threads:AES-128-CTR:1048576:6", "fork:1",
                              "update:AES-128-CTR:1048576:1", CLAES_LOG="info")
        counted = int(re.search(r"direct-bytes=(\d+)", result.stderr)[1])
        (direct, verdict), (in_child, _) = pins(result)
        self.assertAlmostEqual(float(direct.removesuffix(" MiB")), counted / 2**20, delta=0.06)
        self.assertRegex(verdict, "^pins are kept")
        self.assertEqual(in_child, "0 B")

    def test_the_reason_is_given(self):
        result = self.offload(SUBJECT, "update:AES-128-CTR:1048576:4", CLAES_PIN_LIMIT="512K")
        self.assertEqual(pins(result), [("0 B", "not pinned: a buffer is larger than pin_limit")])

    def test_the_reason_goes_once_a_buffer_is_pinned(self):
        result = self.offload(SUBJECT, "update:AES-128-CTR:4194304:4",
                              "update:AES-128-CTR:1048576:6", CLAES_PIN_LIMIT="3M")
        [(direct, verdict)] = pins(result)
        self.assertNotEqual(direct, "0 B")
        self.assertRegex(verdict, "^pins are kept")


class OtherUser(unittest.TestCase):
    def test_before_and_after_loading(self):
        with tempfile.TemporaryDirectory() as folder:
            module, config = Path(shutil.copy(BUILD / "claes.so", folder)), Path(folder, "cnf")
            config.write_text("openssl_conf = init\n[init]\nproviders = list\n[list]\n"
                              f"claes = claes\n[claes]\nmodule = {module}\nactivate = 1\n")
            for path in Path(folder), module, config:
                path.chmod(0o755)
            for steps in ["user:65534", SMALL], ["update:AES-128-CTR:64:0", "user:65534", SMALL]:
                result = run("env", f"OPENSSL_CONF={config}", SUBJECT, *steps, "_exit:0")
                self.assertEqual([rows for _, rows in processes(result)], [SMALL_ROW])


class Transparency(unittest.TestCase):
    """The program and its parent see what they would without the flag."""

    def start(self, script, **options):
        process = subprocess.Popen(
            [*RUN, sys.executable, "-uc", f"import os, signal, sys\n{script}"], text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def test_streams_status_and_cleanup(self):
        result = run("sh", "-c", 'cat; echo "$_CLAES_REPORT"; exit 3', input="text\n")
        text, path = result.stdout.split()
        self.assertEqual((text, result.returncode), ("text", 3))
        self.assertFalse(Path(path).parent.exists())

    def test_inherited_state(self):
        def prepare():
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

        for program in ["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"]:
            plain = subprocess.run([*RUN[:2], *program], preexec_fn=prepare, capture_output=True,
                                   text=True, check=True)
            self.assertEqual(run(*program, preexec_fn=prepare).stdout, plain.stdout)

    def test_no_report_where_nothing_ran(self):
        result = run("/no/such/program")
        self.assertEqual(result.returncode, 127)
        self.assertNotIn("claes report", result.stderr)
        limit = (1 << 16, 1 << 16)
        result = run("true", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
        self.assertEqual(result.returncode, 125)
        self.assertIn("File too large", result.stderr)

    def test_signals_are_passed_on(self):
        numbers = [signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGRTMIN]
        process = self.start(f"wanted = {[int(number) for number in numbers]}\n"
                             "signal.pthread_sigmask(signal.SIG_BLOCK, wanted); print(0)\n"
                             "while True: print(signal.sigwaitinfo(wanted).si_signo)")
        process.stdout.readline()
        for number in numbers:
            process.send_signal(number)
            self.assertEqual(int(process.stdout.readline()), number)
        process.terminate()
        self.assertEqual(process.wait(), -signal.SIGTERM)
        self.assertIn("claes report", process.stderr.read())

    def test_the_terminal_interrupts_once(self):
        terminal, line = pty.openpty()
        name = os.ttyname(line)
        process = self.start("wanted = [signal.SIGINT, signal.SIGRTMIN]\n"
                             "signal.pthread_sigmask(signal.SIG_BLOCK, wanted); print(0)\n"
                             "while True: print(signal.sigwaitinfo(wanted).si_signo)",
                             start_new_session=True,
                             preexec_fn=lambda: os.close(os.open(name, os.O_RDWR)))
        process.stdout.readline()
        # While claes is stopped, a second SIGINT from it cannot merge with the terminal's.
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        os.write(terminal, b"\x03")
        self.assertEqual(int(process.stdout.readline()), signal.SIGINT)
        process.send_signal(signal.SIGCONT)
        process.send_signal(signal.SIGRTMIN)
        self.assertEqual(int(process.stdout.readline()), signal.SIGRTMIN)
        os.close(terminal)
        os.close(line)
        self.assertEqual(process.wait(), -signal.SIGHUP)

    def test_stop_and_continue(self):
        process = self.start("print(os.getpid()); sys.stdin.read()", preexec_fn=os.setpgrp)
        status = Path(f"/proc/{int(process.stdout.readline())}/status")
        process.send_signal(signal.SIGTSTP)
        self.assertEqual(os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]), signal.SIGTSTP)
        self.assertIn("(stopped)", status.read_text())
        process.send_signal(signal.SIGCONT)
        process.stdin.close()
        self.assertEqual(process.wait(), 0)

    def test_a_closed_pipe_is_seen(self):
        process = self.start("os.close(1); sys.stdin.read()")
        self.assertEqual(process.stdout.read(), "")
        process.stderr.close()
        process.stdin.close()
        self.assertEqual(process.wait(), 0)

    def test_sigkill_reaches_the_program(self):
        process = self.start("print(os.environ['_CLAES_REPORT']); sys.stdin.read()")
        path = Path(process.stdout.readline().strip())
        process.kill()
        self.assertEqual(process.stdout.read(), "")
        path.unlink()
        path.parent.rmdir()


def skip(reason):
    print(f"SKIPPED: {reason}")
    sys.exit(77)


if __name__ == "__main__":
    if "OtherUser" in sys.argv and os.geteuid() != 0:
        skip("only root can change user")
    if "Device" in sys.argv or "Pins" in sys.argv:
        DEVICE = os.environ.get("CLAES_TEST_DEVICE") or {0: "gpu", 10: "cpu", 77: None}[
            subprocess.call(BUILD / "test/support/probe")
        ]
        if DEVICE is None:
            skip("there is no OpenCL device")
    if "Pins" in sys.argv:
        [(_, verdict)] = pins(Pins().offload(SUBJECT, "update:AES-128-CTR:262144:1"))
        if re.search("userfaultfd is refused|kernel", verdict):
            skip(verdict)
    unittest.main()
