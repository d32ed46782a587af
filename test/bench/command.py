"""`claes bench` from outside. No test here asserts a speed."""

import csv
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

BUILD = Path(os.environ["CLAES_TEST_BUILD"]).resolve()
SVG = "{http://www.w3.org/2000/svg}"
DEVICE = "none"


def bench(arguments, status=0, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("CLAES_")} | variables
    command = [BUILD / "claes", "bench", "--device", DEVICE, "--runs", "1", *arguments.split()]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert status in (None, done.returncode), done
    return done


def measure(arguments, **variables):
    """The CSV by column, with the table as "text". Every row must agree with itself."""
    text = bench(arguments + " --csv=out.csv", **variables).stdout
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines(), strict=True))
    for row in rows:
        assert None not in row and None not in row.values() and row["cpu"] and row["openssl"], row
        if row.get("seconds"):
            assert near(float(row["gb_per_s"]) * 1e9 * float(row["seconds"]), row["bytes"]), row
        if row.get("figure") and " / " in row["case"]:
            assert near(float(row["figure"]) * float(row["rival_gb_per_s"]), row["gb_per_s"]), row
        if row.get("figure") and row["goal"]:
            over = (float(row["figure"]) - float(row["goal"])) * (-1) ** (row["relation"] == "<=")
            assert row["verdict"] == ("met" if over >= 0 else "MISSED"), row
    return {name: [row[name] for row in rows] for name in rows[0]} | {"text": text}


def near(one, other):
    return abs(float(one) / float(other) - 1) < 0.01


class Host(unittest.TestCase):
    def test_mistakes_are_named(self):
        for arguments, named in [
            ("--nonsense", "--nonsense"), ("--cipher", "needs a value"), ("stray", "stray"),
            ("--cipher aes-128-cbc", "aes-128-cbc"), ("--sizes 17", "'17'"), ("--sizes 0", "'0'"),
            ("--cipher aes-128-gcm,aes-128-ctr --sizes 1400", "'1400'"), ("--sizes 2G", "2G"),
            ("--cipher aes-128-gcm --sizes 15", "'15'"), ("--sizes 1M-1K", "1M-1K"),
            ("--cipher aes-128-xts --sizes 32M", "16 MiB"), ("--sizes 16,,32", "empty"),
            ("--runs 0", "--runs"), ("--runs 100", "--runs"), ("--runs 3x", "3x"),
            ("--threads 0", "threads"), ("--memory swap", "swap"), ("--time-limit -1", "-1"),
            ("--contender cla", "host=ttable"), ("--targets=smal", "smal"),
            ("--targets small --sizes 1M", "no target"), ("--targets --svg x.svg", "--svg"),
            ("--baseline claes.so", "--targets"),
        ]:
            done = bench(arguments, status=2)
            self.assertTrue(named in done.stderr and not done.stdout, done)
        self.assertIn("CLAES_ROUTE", bench("", status=1, CLAES_ROUTE="sideways").stderr)

    def test_unwritable_files_stop_the_run_and_spare_the_other(self):
        Path("kept.csv").write_text("old")
        done = bench("--csv kept.csv --svg no/x.svg", status=1)
        self.assertIn("x.svg", done.stderr)
        self.assertEqual((done.stdout, Path("kept.csv").read_text()), ("", "old"))
        self.assertIn("/dev/full", bench("--sizes 16 --svg /dev/full", status=1).stderr)

    def test_table_csv_chart_and_summary_come_from_one_measurement(self):
        got = measure("--runs 3 --sizes 1M,16-256 --contender CLAES,host=ttable,route=device,gostprov"
                      " --svg out.svg", CLAES_THREADS="2", CLAES_HOST="ttable")
        self.assertEqual(got["contender"], ["default", "claes", "host=ttable"] * 4)
        self.assertEqual(got["bytes"][::3], ["16", "64", "256", "1048576"])
        self.assertEqual((got["runs"], got["device_share"]), (["3"] * 12, ["", "0", "0"] * 4))
        self.assertEqual(got["threads"][-3:], ["1", "2", "1"])
        self.assertGreater(float(got["predicted_seconds"][-1]), 0)
        self.assertTrue(near(float(got["speedup"][1]) * float(got["seconds"][1]), got["seconds"][0]))
        for part in "CPU: ", "CLAES_HOST", "Skipped route=device", "Skipped gostprov: it has no":
            self.assertIn(part, got["text"])
        for mark, pick in ("(worst)", min), ("(best)", max):
            [line] = [line for line in got["text"].splitlines() if line.endswith(mark)]
            self.assertTrue(near(line.split()[2][:-1], pick(map(float, got["speedup"][1::3]))))
        fastest = min(zip(map(float, got["seconds"][-3:]), got["contender"][-3:], strict=True))[1]
        self.assertRegex(got["text"], f"Fastest at 1 MiB: {fastest},.*\n$")
        root = ElementTree.parse("out.svg").getroot()
        self.assertLess({"AES-128-CTR", "claes", "16 B"}, {e.text for e in root.iter(SVG + "text")})
        lines = [line.get("points").split() for line in root.iter(SVG + "polyline")][::-1]
        heights = [-float(point.split(",")[1]) for size in zip(*lines, strict=True) for point in size]
        by_rate = [y for _, y in sorted(zip(map(float, got["gb_per_s"]), heights, strict=True))]
        self.assertEqual(by_rate, sorted(heights))

    def test_every_cipher_passes_its_check(self):
        for flags in "", "--decrypt --in-place":
            got = measure(f"--cipher all --sizes 48 {flags}")
            self.assertEqual(set(got["direction"]), {"decrypt" if flags else "encrypt"})
            for name in "claes", "route=host", "host=ttable", "host=reference":
                self.assertEqual(got["contender"].count(name), 13, name)
            got = measure(f"--cipher aes-192-gcm --sizes 17,200001 --contender claes,libgcrypt,ipsec-mb {flags}")
            self.assertEqual(set(got["runs"]), {"1"})
        got = measure("--cipher aes-256-ctr,magma-ctr --sizes 4112K --contender claes --memory pinned")
        self.assertEqual((got["memory"], got["runs"]), (["ordinary", "pinned"] * 2, ["1"] * 4))

    def test_limits_skip_visibly(self):
        got = measure("--cipher aes-128-xts --sizes 16M,32M --contender claes --time-limit 0")
        self.assertEqual(got["runs"], ["1", "1", "0", "0"])
        got = measure("--sizes 1G --contender host=reference --time-limit 2 --cipher magma-ecb")
        self.assertRegex(got["text"], "host=reference.* it would pass --time-limit")

    def test_targets(self):
        got = measure("--targets small,medium,ttable,kernel --cipher aes-256-ecb")
        self.assertEqual(got["group"], ["kernel", "kernel", "small", "small", "medium", "ttable"])
        self.assertRegex(got["text"], r"(?s)kernel alone +skipped: it needs a GPU.* 2 skipped")
        got = measure("--targets=xts,gcm --cipher aes-256-xts,aes-256-gcm --sizes 512,1400,1G")
        self.assertEqual(sum(case.endswith(", dec.") for case in got["case"]), len(got["case"]) / 2)
        self.assertEqual(["GPU" in why for why in got["skipped"]], [n == str(2**30) for n in got["bytes"]])
        for group in set(measure("--targets --sizes 1G --memory pinned")["group"] + got["group"]):
            self.assertRegex(bench("--help").stdout, rf"  {group}\*? ")

    def test_peer_and_floor(self):
        got = measure("--targets=peer --verbose")
        if any(got["skipped"]):
            self.skipTest("ipsec-mb: " + got["skipped"][0])
        self.assertEqual(got["bytes"], ["16384"] * 4 + (["64"] * 2 + ["1400"] * 2 + ["16384"] * 2) * 2)
        self.assertEqual(got["text"].count(" B floor "), got["relation"].count("<="))


class Busy(unittest.TestCase):
    def test_processes_and_busy_cores(self):
        got = measure("--targets=busy --sizes 160K")
        crowds = [f"{n} processes / {who}" for n in (4, 16, 32) for who in ("threads=1", "default")]
        self.assertEqual(got["case"], [*crowds, "busy p99 over threads=1's"])
        self.assertEqual(set(got["device_share"]), {"0"})

    def test_baseline(self):
        flags = "--targets=busy --sizes 4M"
        self.assertEqual(measure(f"{flags} --baseline module.so")["skipped"], [""])
        self.assertRegex(bench(flags).stdout, "one caller / baseline +skipped: it needs --baseline")
        for path in "no-such.so", "out.csv":
            self.assertRegex(bench(f"{flags} --baseline {path}", 1).stderr, "--baseline: cannot .*" + path)


class Device(unittest.TestCase):
    def test_forced_device_does_all_the_work(self):
        got = measure("--sizes 256K --contender threads=1,route,kernel=ttable", CLAES_ROUTE="device")
        self.assertEqual(got["device_share"], ["", "1", "1", "0", "1", "1", "1", "1"])
        self.assertTrue(got["device"][-1] and float(got["predicted_seconds"][-1]) > 0)
        self.assertRegex(got["text"], r"With threads = 1.*\n +256 KiB .* 100% on the device")
        got = measure("--cipher aes-128-gcm --sizes 256K --contender route=device --decrypt --in-place")
        self.assertEqual(got["device_share"], ["", "1", "1"])

    def test_targets(self):
        flags = "--cipher aes-128-ctr --baseline module.so --targets="
        got = measure(flags + "auto,callers --sizes 1M")
        self.assertEqual((got["group"], got["threads"][2]), (["auto", "auto", "callers"], "16"))
        got = measure(flags + "predict,reused,busy --sizes 4M", CLAES_ROUTE="device")
        self.assertEqual(got["device_share"], ["1"] * 7)
        for rows, verdict in (got, "MISSED"), (measure(flags + "reused --sizes 4M", CLAES_ROUTE="host"), "met"):
            self.assertEqual(rows["verdict"][rows["case"].index("devices started")], verdict)


if __name__ == "__main__":
    if "Device" in sys.argv:
        for choice in filter(None, [os.environ.get("CLAES_TEST_DEVICE"), "gpu", "cpu"]):
            DEVICE = choice
            if "no device matches" not in bench("--sizes 16 --contender default", None).stderr:
                break
        else:
            print("skipped: there is no OpenCL device")
            sys.exit(77)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.symlink(BUILD / "claes.so", "module.so")
        unittest.main()
