"""The default segmenter and `--fast`, against passes of a ResNet-101."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from unittest.mock import patch

from peers import resnet_pass
from timing import Race, Work, size

import fewmed
from fewmed.datasets.phantoms import abdominal_phantom
from fewmed.fewshot.support import Support
from fewmed.oneshot.segmenter import OneShotSegmenter
from fewmed.scans.scan import Scan
from fewmed.training.devices import choose_device

SHAPES, COHORT_SHAPE = [(7, 100, 120), (18, 256, 256), (120, 360, 400)], (28, 256, 256)
TIMED_SLICES = 8


def _fit(segmenter: OneShotSegmenter, support: Support, pool: Sequence[Scan]) -> None:
    with segmenter.cache.keeping():
        segmenter.fit([support], pool)


def races(folder: Path) -> Iterator[Race]:
    device = choose_device()
    yardstick = resnet_pass(TIMED_SLICES, str(device))
    yardstick()

    def race(feature: str, shape: Sequence[int], work: Work, passes: float) -> Race:
        repeats = 1 if device.type == "cpu" or feature.startswith("fitting") else 3
        return Race(
            feature,
            size(shape),
            work,
            {"a ResNet-101 pass": yardstick},
            1 / passes,
            repeats,
            shape[0] / TIMED_SLICES,
        )

    # Teaching a student takes a CPU minutes, so there the group `cohorts` times it, on real scans.
    count = 0 if device.type == "cpu" else 12
    pool = [abdominal_phantom(seed, COHORT_SHAPE)[0] for seed in range(2, 2 + count)]
    support = Support(*abdominal_phantom(1, COHORT_SHAPE))
    # Phantoms are so alike that registration alone would be chosen, so the other road is forced.
    for name, fast, stable, passes in [
        ("default" if pool else "with no student", False, 2, 0.4 if pool else 2),
        ("`--fast`", True, 2, 0.05),
        ("stable anatomy", False, 0, 0.4),
    ]:
        segmenter = fewmed.OneShotSegmenter(fast=fast)
        with patch("fewmed.oneshot.segmenter.STABLE", stable):
            fit = partial(_fit, segmenter, support, pool)
            yield race(
                f"fitting for a cohort of {count or 1}, {name}",
                COHORT_SHAPE,
                fit,
                40 if pool else 4,
            )
            for shape in SHAPES:
                query = abdominal_phantom(30, shape)[0]
                yield race(
                    f"a further scan, {name}", shape, partial(segmenter.predict, query), passes
                )
