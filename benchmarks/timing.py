"""Timing two ways of doing the same work, side by side."""

import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass

import torch

Work = Callable[[], object]


@dataclass(frozen=True)
class Race:
    """`ours` against `theirs`, which is `peer`; `target` is the speed ratio aimed for."""

    feature: str
    input: str
    ours: Work
    peer: str
    theirs: Work
    target: float | None = 2
    repeats: int = 3


def _once(work: Work) -> float:
    started = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def run(race: Race) -> dict[str, object]:
    """Median times of alternating calls. A race of one repeat is not warmed up or traced."""
    peak_mb = None
    if race.repeats > 1:
        race.ours(), race.theirs()
        tracemalloc.start()
        race.ours()
        peak_mb = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
    ours, theirs = map(
        statistics.median,
        zip(*((_once(race.ours), _once(race.theirs)) for _ in range(race.repeats))),
    )
    about = {
        "feature": race.feature,
        "input": race.input,
        "ms": 1000 * ours,
        "against": race.peer,
        "its ms": 1000 * theirs,
    }
    return {**about, "speed ratio": theirs / ours, "target": race.target, "peak array MB": peak_mb}


def command(*arguments: object) -> Work:
    return lambda: subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, capture_output=True
    )
