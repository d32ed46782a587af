"""What bench-load and bench-model share: contenders in processes of their own, and their figures."""

import importlib
import multiprocessing
import os
import re
import sys
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import torch
from bench_rows import MIB, Figures, Turn

KEY, FORK = os.urandom(32), multiprocessing.get_context("fork")
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # Or asking for CUDA would spoil it for forks.


def package() -> Any:
    return importlib.import_module("claes")


def anonymous_memory() -> int:
    return 1024 * int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0])


@cache
def idle_memory() -> int:
    """What the process held before its first timed call."""
    warnings.simplefilter("error", package().FallbackWarning)
    return anonymous_memory()


def watch(call: Callable[[], Any], size: int, device: str) -> tuple[Figures, Any]:
    idle, counters = idle_memory(), package().counters
    seen, threads, memory, ended = [counters()], [1], [idle], threading.Event()

    def sample() -> None:
        while not ended.wait(0.02):
            seen.append(counters())
            threads.append(len(os.listdir("/proc/self/task")))
            memory.append(anonymous_memory())

    def finish() -> None:
        if device != "cpu":
            torch.cuda.synchronize(device)

    sampler = threading.Thread(target=sample, daemon=True)
    sampler.start()
    finish()
    cpu, start = time.process_time(), time.perf_counter()
    result = call()
    finish()
    got = {"s": time.perf_counter() - start, "cpu": time.process_time() - cpu, "bytes": size}
    ended.set()
    sampler.join()
    seen.append(counters())
    by_device, by_host = (seen[-1][index] - seen[0][index] for index in (0, 1))
    got |= {"threads": max(threads), "peak MiB": (max(memory) - idle) / MIB}
    if by_device + by_host:
        got["device %"] = 100 * by_device / (by_device + by_host)
        got["bytes read for each"] = (by_device + by_host) / size
        got["GPU MiB beside the tensors"] = max(each.device_memory for each in seen) / MIB
    return got, result


def drop_from_cache(path: str | Path) -> None:
    with open(path, "rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def begin(settings: str, folder: Path | None) -> None:
    os.environ.update(word.partition("=")[::2] for word in settings.split())
    sys.path[:0] = [str(folder)] if folder else []
    if folder and not str(package().__file__).startswith(str(folder)):
        sys.exit(f"the installed claes hides the one in {folder}")


def contender(
    work: Callable[[], Figures],
    settings: str = "",
    folder: Path | None = None,
    warm_up: bool | None = True,
) -> Turn:
    """This process never starts CUDA or imports claes, so that a fork can choose its package.

    With None for `warm_up`, each turn has a new process.
    """

    @cache
    def process() -> ProcessPoolExecutor:
        pool = ProcessPoolExecutor(1, FORK, begin, (settings, folder))
        if warm_up:
            pool.submit(work).result()
        return pool

    def turn() -> Figures:
        got = process().submit(work).result()
        process().submit(torch.cuda.empty_cache).result()
        if warm_up is None:
            process().shutdown()
            process.cache_clear()
        return got

    return turn


def apart(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, FORK) as pool:
        return pool.submit(function, *arguments).result()


def device_name(device: str) -> str:
    return "none" if device == "cpu" else str(torch.cuda.get_device_name(device))
