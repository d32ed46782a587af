"""`claes bench` from outside. No test here asserts a speed."""

import csv
import io
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

CLAES = Path(os.environ["CLAES_TEST_BUILD"]) / "claes"
SVG = "{http://www.w3.org/2000/svg}"
QUICK = ["--device", "none", "--runs", "1"]


def bench(*arguments, status=0, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("CLAES_")}
    done = subprocess.run([CLAES, "bench", *arguments], env={**environment, **variables},
                          capture_output=True, text=True, check=False)
    if status is not None and done.returncode != status:
        raise AssertionError(f"{arguments} gave {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


def parse(text):
    rows = list(csv.DictReader(io.StringIO(text), strict=True))
    assert rows and all(None not in row and None not in row.values() for row in rows), text
    return rows


def measure(*arguments, **variables):
    return parse(bench("--csv", *arguments, **variables).stdout)


def labels(root):
    return [element.text for element in root.iter(SVG + "text")]


class InFolder(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)


class Usage(InFolder):
    def test_help_names_every_group(self):
        text = bench("--help").stdout
        for group in {row["group"] for row in measure("--targets", "--sizes", "64,16K,1M,4M,1G", *QUICK)}:
            self.assertRegex(text, rf"  {group}\*? ")

    def test_mistakes_are_named(self):
        for arguments, named in [
            ("--nonsense", "--nonsense"), ("--cipher", "needs a value"), ("stray", "stray"),
            ("--cipher aes-128-cbc", "aes-128-cbc"), ("--sizes 17", "'17'"), ("--sizes 0", "'0'"),
            ("--cipher aes-128-gcm,aes-128-ctr --sizes 1400", "'1400'"), ("--cipher aes-128-gcm --sizes 15", "'15'"),
            ("--cipher aes-128-xts --sizes 32M", "16 MiB"),
            ("--sizes 2G", "2G"), ("--sizes 1M-1K", "1M-1K"), ("--sizes 16,,32", "empty"),
            ("--runs 0", "--runs"), ("--runs 100", "--runs"), ("--runs 3x", "3x"),
            ("--threads 0", "threads"), ("--memory swap", "swap"), ("--time-limit -1", "-1"),
            ("--contender cla", "host=ttable"), ("--targets=smal", "smal"),
            ("--targets small --sizes 1M", "no target"), ("--targets --svg x.svg", "--svg"),
            ("--baseline claes.so", "--targets"),
        ]:
            with self.subTest(arguments):
                done = bench(*QUICK, *arguments.split(), status=2)
                self.assertIn(named, done.stderr)
                self.assertEqual(done.stdout, "")

    def test_bad_variable(self):
        self.assertIn("CLAES_ROUTE", bench(*QUICK, status=1, CLAES_ROUTE="sideways").stderr)

    def test_unwritable_file_stops_the_run_and_spares_the_other(self):
        kept = self.folder / "kept.csv"
        kept.write_text("old")
        done = bench(*QUICK, "--csv", kept, "--svg", self.folder / "no" / "x.svg", status=1)
        self.assertIn("x.svg", done.stderr)
        self.assertEqual((done.stdout, kept.read_text()), ("", "old"))

    def test_full_disk(self):
        self.assertIn("/dev/full",
                      bench(*QUICK, "--sizes", "16", "--svg", "/dev/full", status=1).stderr)


class Sweep(InFolder):
    def test_figures_agree_with_each_other(self):
        rows = measure("--device", "none", "--runs", "3", "--sizes", "256 KiB, 16-256",
                       "--contender", "CLAES,host=ttable")
        self.assertEqual([(int(row["bytes"]), row["contender"]) for row in rows],
                         [(size, name) for size in (16, 64, 256, 262144)
                          for name in ("default", "claes", "host=ttable")])
        baseline = {row["bytes"]: float(row["seconds"]) for row in rows[::3]}
        for row in rows:
            seconds = float(row["seconds"])
            self.assertAlmostEqual(float(row["gb_per_s"]) * 1e9 * seconds / int(row["bytes"]), 1, 3)
            self.assertAlmostEqual(float(row["speedup"]) * seconds / baseline[row["bytes"]], 1, 3)
            self.assertGreaterEqual(float(row["spread"]), 0)
            self.assertGreaterEqual(float(row["cpu_s_per_gb"]), 0)
            self.assertEqual(row["runs"], "3")
            self.assertEqual(row["device_share"], "" if row["contender"] == "default" else "0")
            self.assertTrue(row["cpu"] and row["openssl"])
        self.assertGreater(float(rows[-1]["predicted_seconds"]), 0)
        self.assertEqual(rows[-1]["threads"], "1")

    def test_every_cipher_passes_its_check_both_ways(self):
        for flags, direction in ([], "encrypt"), (["--decrypt", "--in-place"], "decrypt"):
            rows = measure(*QUICK, "--cipher", "all", "--sizes", "48", *flags)
            self.assertEqual({row["direction"] for row in rows}, {direction})
            for name in "claes", "route=host", "host=ttable", "host=reference":
                self.assertEqual(sum(row["contender"] == name for row in rows), 13, name)

    def test_xts_stops_at_the_largest_data_unit(self):
        rows = measure(*QUICK, "--cipher", "aes-128-xts", "--sizes", "512,16M,32M", "--contender",
                       "claes", "--in-place", "--time-limit", "0")
        self.assertEqual([row["bytes"] for row in rows if row["contender"] == "claes" and row["seconds"]],
                         ["512", str(16 << 20)])

    def test_gcm_messages_of_any_size(self):
        for flags in [], ["--decrypt"], ["--in-place"], ["--decrypt", "--in-place"]:
            rows = measure(*QUICK, "--cipher", "aes-192-gcm", "--sizes", "17,1400,200001",
                           "--contender", "claes,libgcrypt", *flags)
            self.assertEqual([row["bytes"] for row in rows if row["contender"] == "claes"],
                             ["17", "1400", "200001"])

    def test_oracle_joins_its_slices(self):
        rows = measure(*QUICK, "--cipher", "aes-256-ctr,magma-ctr", "--sizes", "4112K",
                       "--contender", "claes", "--memory", "pinned")
        self.assertEqual([(row["memory"], row["runs"]) for row in rows[1::2]], [("pinned", "1")] * 2)

    def test_table_csv_and_chart_come_from_one_measurement(self):
        table, chart = self.folder / "a b.csv", self.folder / "a b.svg"
        done = bench(*QUICK, "--sizes", "16-1K", "--contender", "claes,route", "--csv", table,
                     "--svg", chart, CLAES_CHUNK_SIZE="1M")
        for expected in "OpenSSL", "CPU: ", "CLAES_CHUNK_SIZE", "Skipped route=device":
            self.assertIn(expected, done.stdout)
        self.assertIn("AES-128-CTR", done.stderr)

        root = ElementTree.parse(chart).getroot()
        self.assertLessEqual({"AES-128-CTR", "default", "claes", "route=host", "16 B", "1 KiB"},
                             set(labels(root)))
        lines = [line.get("points").split() for line in root.iter(SVG + "polyline")]
        heights = [float(point.split(",")[1]) for line in lines[::-1] if len(line) == 4
                   for point in line]
        rows = parse(table.read_text())
        rates = [float(row["gb_per_s"]) for first in range(3) for row in rows[first::3]]
        self.assertEqual(len(heights), 12)
        by_rate = [height for _, height in sorted(zip(rates, heights))]
        self.assertEqual(by_rate, sorted(heights, reverse=True))

    def test_variables_reach_only_what_is_not_fixed(self):
        rows = measure(*QUICK, "--sizes", "1M", "--contender", "claes,host=ttable",
                       CLAES_THREADS="2", CLAES_HOST="ttable")
        self.assertEqual([row["threads"] for row in rows], ["1", "2", "1"])

    def test_a_named_contender_without_the_cipher_is_skipped_visibly(self):
        done = bench(*QUICK, "--sizes", "16", "--contender", "gostprov")
        self.assertIn("Skipped gostprov: it has no AES-128-CTR", done.stdout)

    def test_time_limit_skips_visibly(self):
        arguments = [*QUICK, "--sizes", "1G", "--contender", "host=reference", "--time-limit", "1",
                     "--cipher", "magma-ecb", "--quiet"]
        table = self.folder / "out.csv"
        done = bench(*arguments, "--csv", table)
        self.assertRegex(done.stdout, "host=reference .* skipped from 1 GiB")
        self.assertEqual(done.stderr, "")
        row = parse(table.read_text())[-1]
        self.assertEqual((row["seconds"], row["runs"]), ("", "0"))
        self.assertIn("--time-limit", row["skipped"])

    @unittest.skipIf(os.environ.get("CLAES_TEST_PRELOAD"), "a sanitizer leaves no time for claes")
    def test_default_and_claes_come_first_when_time_is_short(self):
        rows = measure("--device", "none", "--runs", "20", "--sizes", "16-1040K", "--time-limit", "1")
        largest = {row["contender"]: row["skipped"] for row in rows if row["bytes"] == "1064960"}
        self.assertEqual([name for name, skipped in largest.items() if not skipped],
                         ["default", "claes"])
        self.assertIn("--time-limit", largest["route=host"])

    def test_summary_ends_the_table_and_shows_the_worst_size(self):
        table = self.folder / "out.csv"
        text = bench(*QUICK, "--sizes", "16-1M", "--contender", "claes", "--csv", table).stdout
        head, *lines, last = text[text.index("Summary of"):].splitlines()
        self.assertIn("AES-128-CTR: claes over default", head)
        self.assertLessEqual(len(lines), 5)
        rows = parse(table.read_text())
        speedups = [float(row["speedup"]) for row in rows[1::2]]
        for mark, expected in ("(worst)", min(speedups)), ("(best)", max(speedups)):
            [line] = [line for line in lines if line.endswith(mark)]
            self.assertAlmostEqual(float(line.split()[2].rstrip("x")), expected,
                                   delta=0.01 * expected + 1e-5)
        fastest = min(rows[-2:], key=lambda row: float(row["seconds"]))
        self.assertIn(f"Fastest at 1 MiB: {fastest['contender']},", last)


class Busy(unittest.TestCase):
    def test_processes_pauses_and_busy_cores(self):
        rows = measure(*QUICK, "--targets=busy", "--sizes", "160K,1M")
        crowds = [(f"{count} processes / {rival}", size) for count in (4, 16, 32)
                  for size in ("163840", "1048576") for rival in ("threads=1", "default")]
        self.assertEqual([(row["case"], row["bytes"]) for row in rows], [
            *crowds, ("every 2 ms / default", "1048576"), ("CPU time over default's", "1048576"),
            ("busy p99 over threads=1's", "163840")])
        for row in rows:
            figure, goal = float(row["figure"]), float(row["goal"])
            met = figure >= goal if row["relation"] == ">=" else figure <= goal
            self.assertEqual(row["verdict"], "met" if met else "MISSED")
            self.assertGreaterEqual(float(row["threads"]), 0)
            self.assertEqual(row["device_share"], "0")
        for row in rows[:13]:
            self.assertAlmostEqual(
                float(row["figure"]) * float(row["rival_gb_per_s"]) / float(row["gb_per_s"]), 1, 3)

    def test_baseline_is_loaded_from_a_relative_path(self):
        module = os.path.relpath(CLAES.with_name("claes.so"))
        [row] = measure(*QUICK, "--targets=busy", "--sizes", "4M", "--baseline", module)
        self.assertEqual((row["case"], row["skipped"]), ("one caller / baseline", ""))
        self.assertGreater(float(row["rival_gb_per_s"]), 0)

    def test_rows_without_a_baseline_are_skipped_visibly(self):
        self.assertRegex(bench(*QUICK, "--targets=busy", "--sizes", "4M").stdout,
                         "one caller / baseline +skipped: it needs --baseline")

    def test_bad_baseline_is_named(self):
        for path in "no-such.so", __file__:
            done = bench(*QUICK, "--targets=busy", "--sizes", "4M", "--baseline", path, status=1)
            self.assertRegex(done.stderr, "--baseline: cannot .*" + Path(path).name)

    def test_wrong_output_in_another_process_fails_the_run(self):
        for sound, message in ("0", "WRONG OUTPUT\n"), ("1", "WRONG OUTPUT in a timed run"):
            done = bench(*QUICK, "--targets=busy", "--sizes", "16M", "--baseline",
                         os.environ["BENCH_WRONG_MODULE"], status=1, BENCH_SOUND_UPDATES=sound)
            self.assertIn("baseline, AES-128-CTR, 16 MiB in a process of its own: " + message,
                          done.stderr)


class Targets(unittest.TestCase):
    def test_verdicts_follow_the_figures(self):
        rows = measure(*QUICK, "--targets", "small,medium,ttable", "--cipher", "aes-256-ecb")
        self.assertEqual([row["group"] for row in rows], ["small", "small", "medium", "ttable"])
        for row in rows:
            figure = float(row["figure"])
            self.assertAlmostEqual(figure * float(row["rival_gb_per_s"]) / float(row["gb_per_s"]),
                                   1, 3)
            self.assertEqual(row["verdict"], "met" if figure >= float(row["goal"]) else "MISSED")

    def test_xts_rows_in_both_directions(self):
        rows = measure(*QUICK, "--targets=xts", "--cipher", "aes-256-xts", "--sizes", "512,4K")
        self.assertEqual(len(rows), 6)
        for row in rows:
            self.assertGreater(float(row["figure"]), 0)

    def test_gcm_rows_in_both_directions(self):
        rows = measure(*QUICK, "--targets=gcm", "--cipher", "aes-256-gcm", "--sizes", "1400,16K,1G")
        self.assertEqual(len(rows), 24)
        self.assertEqual([row["case"] + ", dec." for row in rows[::2]],
                         [row["case"] for row in rows[1::2]])
        for row in rows:
            if row["case"].startswith(("auto / default", "auto / AES-NI")):
                self.assertIn(row["verdict"], ("met", "MISSED"))
                self.assertGreater(float(row["rival_gb_per_s"]), 0)
            self.assertEqual("GPU" in row["skipped"], row["bytes"] == str(1 << 30))

    def test_gpu_rows_are_skipped_visibly(self):
        text = bench(*QUICK, "--targets=kernel,callers", "--cipher", "aes-128-ctr").stdout
        self.assertIn("skipped without a GPU: kernel, callers", text)
        self.assertIn("0 met, 0 missed, 2 skipped", text)


class Escaping(unittest.TestCase):
    @staticmethod
    def report(form, name):
        return subprocess.run([os.environ["BENCH_ODD_NAMES"], form, name], capture_output=True,
                              check=True).stdout

    def test_csv(self):
        for name, field in [('a "b", c', 'a "b", c'), ("=1+1", "'=1+1"), ("+1", "'+1"),
                            ("-1", "'-1"), (" @SUM(A1)", "' @SUM(A1)"), ("a=b", "a=b")]:
            [row] = parse(self.report("csv", name).decode())
            self.assertEqual((row["device"], row["cpu"]), (field, field))

    def test_svg(self):
        for name, text in [("</text><b a='\"'>&amp;]]>", None), ("Radeon\u2122".encode(), "Radeon\u2122"),
                           (b"a\xffb\x01c\xef\xbf\xbfd\xe2", "a?b?c?d?")]:
            root = ElementTree.fromstring(self.report("svg", name))
            self.assertIn("Device 0:0: " + (text or name), labels(root))


class Device(unittest.TestCase):
    choice = None

    def test_forced_device_does_all_the_work(self):
        rows = measure("--device", self.choice, "--runs", "1", "--sizes", "64,256K",
                       "--contender", "route,kernel=ttable", "--time-limit", "0")
        shares = {(row["contender"].split("@")[0], row["memory"], row["bytes"]): row["device_share"]
                  for row in rows}
        for memory in "ordinary", "pinned":
            self.assertEqual(shares["route=device", memory, "262144"], "1")
            self.assertEqual(shares["kernel=ttable", memory, "262144"], "1")
            self.assertEqual(shares["kernel=ttable", memory, "64"], "1")
        self.assertEqual(shares["route=host", "ordinary", "262144"], "0")
        self.assertEqual(rows[-1]["calibrated"], "1")
        self.assertGreater(float(rows[-1]["predicted_seconds"]), 0)
        self.assertTrue(rows[-1]["device"])
        print("device:", rows[-1]["device"])

    def test_gcm_on_a_device(self):
        for flags in [], ["--decrypt", "--in-place"]:
            rows = measure("--device", self.choice, "--runs", "1", "--cipher", "aes-128-gcm", "--sizes",
                           "256K", "--contender", "route=device", "--time-limit", "0", *flags)
            self.assertEqual([row["device_share"] for row in rows], ["", "1", "1"])

    def test_targets_on_a_device(self):
        rows = measure("--device", self.choice, "--runs", "1", "--cipher", "aes-128-ctr",
                       "--targets=predict,callers", "--sizes", "1M,4M")
        self.assertEqual([row["group"] for row in rows], ["callers", "predict", "predict"])
        self.assertEqual(rows[0]["threads"], "16")
        self.assertEqual([row["device_share"] for row in rows[1:]], ["1", "1"])

    def test_baseline_beside_a_device(self):
        rows = measure("--device", self.choice, "--runs", "1", "--targets=busy", "--sizes", "4M",
                       "--baseline", CLAES.with_name("claes.so"), CLAES_ROUTE="device")
        self.assertEqual([row["device_share"] for row in rows], ["1"])

    def test_reused_and_fresh_buffers(self):
        rows = measure("--device", self.choice, "--runs", "1", "--cipher", "aes-128-ctr",
                       "--targets=reused", "--sizes", "128K,1M,16M", CLAES_ROUTE="device")
        self.assertEqual([row["case"] for row in rows], [
            "threads=1 / host, 1 thr", "fresh auto / route=host", "fresh threads=1 / host"])
        self.assertEqual(rows[0]["device_share"], "1")
        for row in rows[1:]:
            self.assertRegex(row["by_size"], r"^128K:\S+ 1M:\S+ 16M:\S+$")

    def test_a_started_device_misses_the_goal_for_fresh_buffers(self):
        for route, started, verdict in ("host", "0", "met"), ("device", "1", "MISSED"):
            rows = measure("--device", self.choice, "--runs", "1", "--cipher", "aes-128-ctr",
                           "--targets=reused", "--sizes", "64M", CLAES_ROUTE=route)
            self.assertEqual([(row["case"], row["figure"], row["verdict"]) for row in rows[1::2]],
                             [("devices started", started, verdict)] * 2)

    def test_summary_shows_one_thread(self):
        text = bench("--device", self.choice, "--runs", "1", "--sizes", "1M", "--contender",
                     "threads=1", CLAES_ROUTE="device").stdout
        self.assertRegex(text, r"With threads = 1.*\n +1 MiB .* 100% on the device, .* CPU s/GB")

    def test_paired_rows_agree_with_their_rates(self):
        rows = measure("--device", self.choice, "--runs", "1", "--cipher", "aes-128-ctr",
                       "--targets=auto", "--sizes", "256K")
        self.assertEqual([row["case"].split()[0] for row in rows], ["malloc", "pinned"])
        for row in rows:
            ratio = float(row["gb_per_s"]) / float(row["rival_gb_per_s"])
            self.assertAlmostEqual(float(row["figure"]) / ratio, 1, 3)


def find_device():
    if os.environ.get("CLAES_TEST_DEVICE"):
        return os.environ["CLAES_TEST_DEVICE"]
    for choice in "gpu", "cpu":
        done = bench("--device", choice, "--sizes", "16", "--contender", "default", status=None)
        if "no device matches" not in done.stderr:
            return choice
    print("skipped: there is no OpenCL device")
    sys.exit(77)


if __name__ == "__main__":
    if "Device" in sys.argv:
        Device.choice = find_device()
    unittest.main()
