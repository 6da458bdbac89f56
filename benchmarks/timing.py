"""Timing several ways of doing the same work, side by side."""

import ctypes
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from threading import Event

import psutil
import torch

Work = Callable[[], object]


@dataclass(frozen=True)
class Race:
    """`ours` against the quickest of `peers`, whose times are multiplied by `scale`."""

    feature: str
    input: str
    ours: Work
    peers: Mapping[str, Work]
    target: float | None = 2  # the speed ratio aimed for
    repeats: int = 3
    scale: float = 1
    outcome: Callable[[], str] | None = None  # what the two made, once both have run


def _seconds(work: Work) -> float:
    started = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def _resident_bytes() -> int:
    total = (own := psutil.Process()).memory_info().rss
    for child in own.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += child.memory_info().rss * (child.cmdline() != own.cmdline())  # not yet started
    return int(total)


def _first_call(work: Work, device: torch.device) -> tuple[float, int]:
    """Its time, and its peak memory in bytes."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        return _seconds(work), torch.cuda.max_memory_allocated()
    ctypes.CDLL(None).malloc_trim(0)  # or memory that earlier races freed would hide this one's
    before, ended = _resident_bytes(), Event()

    def watch() -> int:
        peak, pause_s = before, 0.001
        while not ended.wait(pause_s := min(pause_s * 1.05, 0.1)):
            peak = max(peak, _resident_bytes())
        return max(peak, _resident_bytes()) - before

    with ThreadPoolExecutor(1) as thread:
        peak = thread.submit(watch)
        try:
            seconds = _seconds(work)
        finally:
            ended.set()
    return seconds, peak.result()


def run(race: Race, device: torch.device) -> dict[str, object]:
    """Median times of calls in turn. With one repeat, only the first calls are timed."""
    ours, peak = _first_call(race.ours, device)
    theirs = [_seconds(work) for work in race.peers.values()]
    if race.repeats > 1:
        rounds = [
            [_seconds(w) for w in (race.ours, *race.peers.values())] for _ in range(race.repeats)
        ]
        ours, *theirs = map(statistics.median, zip(*rounds))
    best, peer = min(zip(theirs, race.peers))
    return {
        "feature": race.feature,
        "input": race.input + (f"; {race.outcome()}" if race.outcome else ""),
        "ms": round(1000 * ours, 2),
        "against": peer,
        "its ms": round(1000 * best * race.scale, 2),
        "target": race.target,
        "peak MB": round(peak / 2**20),
    }


def command(*arguments: object) -> Work:
    """A new Python process."""
    return lambda: subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, capture_output=True
    )


def size(shape: Sequence[int]) -> str:
    return " x ".join(map(str, shape))
