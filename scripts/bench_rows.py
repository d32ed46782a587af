"""The harness of bench-files, bench-load and bench-nginx: turns, medians, goals and the table."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path

MIB = 1 << 20
SOURCE = Path(__file__).resolve().parent.parent
Command = Sequence[str | Path]
Figures = dict[str, float]
Turn = Callable[[], Figures]  # One checked run. Gives "bytes", "s", "cpu" and any other figures.
Goal = tuple[str, str, str, float]  # A contender, a figure, ">=" or "<=", and a bound.
COLUMNS = ["ms", "GB/s", "speed-up", "CPU s/GB", "CPU ratio", "threads", "device %", "peak MiB"]


@dataclass
class Row:
    """Ratios are over the first contender."""

    title: str
    contenders: dict[str, Turn]
    goals: Sequence[Goal] = field(default_factory=list)
    runs: int = 0  # In place of --runs.


def measure(row: Row, runs: int) -> dict[str, Figures]:
    """Prints and returns each contender's median run."""
    print(f"\n{row.title:<34}", *(f"{name:>9}" for name in COLUMNS), flush=True)
    rounds = [[turn() for turn in row.contenders.values()] for _ in range(row.runs or runs)]
    medians: dict[str, Figures] = {}
    for index, name in enumerate(row.contenders):
        series = sorted((each[index] for each in rounds), key=lambda one: one["s"] / one["bytes"])
        got = medians[name] = dict(series[len(series) // 2])
        base = next(iter(medians.values()))
        got |= {"ms": got["s"] * 1e3, "GB/s": got["bytes"] / got["s"] / 1e9}
        got |= {"CPU s/GB": got["cpu"] / got["bytes"] * 1e9}
        got["speed-up"] = got["GB/s"] / base["GB/s"]
        if base["CPU s/GB"]:
            got["CPU ratio"] = got["CPU s/GB"] / base["CPU s/GB"]
        if "peak MiB" in got:
            got["peak MiB"] = max(one["peak MiB"] for one in series)
        print(f"  {name:<32}", *(f"{got[k]:9.4g}" if k in got else f"{'-':>9}" for k in COLUMNS))
    for name, figure, relation, bound in row.goals:
        value = medians[name][figure]
        met = value >= bound if relation == ">=" else value <= bound
        print(f"  {name}, {figure}: {value:.5g} {relation} {bound:g}", "met" if met else "MISSED")
    return medians


def run(command: Command, size: float = 1, /, **variables: str) -> tuple[Figures, str]:
    """Times a command that must succeed. Gives its figures, and all that it printed."""
    started, threads = time.perf_counter(), 1
    with (
        subprocess.Popen(
            command, env=os.environ | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as child,
        ThreadPoolExecutor() as pool,
    ):
        assert child.stdout
        reading = pool.submit(child.stdout.read)
        while wait([reading], 0.01).not_done:
            threads = max(threads, len(os.listdir(f"/proc/{child.pid}/task")))
        _, child.returncode, usage = os.wait4(child.pid, 0)
        got = {"s": time.perf_counter() - started, "cpu": usage.ru_utime + usage.ru_stime}
    log = reading.result().decode(errors="replace")
    if child.returncode:
        sys.exit(f"{command[0]} failed:\n{log}")
    return got | {"bytes": size, "threads": threads, "peak MiB": usage.ru_maxrss / 1024}, log


def counter(log: str, name: str) -> int:
    return sum(map(int, re.findall(rf"\b{name}=(\d+)", log)))


def share(log: str) -> Figures:
    device, host = counter(log, "device-bytes"), counter(log, "host-bytes")
    if counter(log, "device-errors") or not device + host:
        sys.exit(f"the device failed, or claes did no work:\n{log}")
    return {"device %": 100 * device / (device + host)}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def some_of(allowed: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = [name.strip() for name in text.lower().split(",")]
        if not set(names) <= set(allowed):
            raise ArgumentTypeError(f"choose from {','.join(allowed)}")
        return names

    return parse


def parser_for(description: str | None) -> ArgumentParser:
    parser = ArgumentParser(description=description, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=positive, default=3, help="for each median (default: 3)")
    return parser


def scratch(parent: Path | None) -> tempfile.TemporaryDirectory[str]:
    """A folder that is also removed when the process is told to end."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    return tempfile.TemporaryDirectory(prefix="claes-bench-", dir=parent)


def in_memory(folder: Path) -> bool:
    return run(["stat", "-fc%T", folder])[1].strip() in ("tmpfs", "ramfs")


def describe(device: str) -> None:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    print(f"CPU: {model[1] if model else os.uname().machine}, {len(os.sched_getaffinity(0))} cores")
    print(f"Device: {device}\n{run(['openssl', 'version'])[1].strip()}", flush=True)
