"""The default segmenter and `--fast`, against passes of a ResNet-101."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from peers import resnet_pass
from timing import Race, Work, size

import fewmed
from fewmed.datasets.phantoms import abdominal_phantom
from fewmed.fewshot.support import Support
from fewmed.oneshot.segmenter import OneShotSegmenter
from fewmed.scans.scan import Scan
from fewmed.training.devices import choose_device

SHAPES, COHORT_SHAPE = [(7, 100, 120), (18, 256, 256), (120, 360, 400)], (6, 256, 256)
TIMED_SLICES = 8


def _fit(segmenter: OneShotSegmenter, support: Support, pool: Sequence[Scan]) -> None:
    with segmenter.cache.keeping():
        segmenter.fit([support], pool)


def races(folder: Path) -> Iterator[Race]:
    device = choose_device()
    yardstick = resnet_pass(TIMED_SLICES, str(device))
    yardstick()

    def race(feature: str, shape: Sequence[int], work: Work, passes: float) -> Race:
        repeats = 1 if device.type == "cpu" else 2
        return Race(
            feature,
            size(shape),
            work,
            {"a ResNet-101 pass": yardstick},
            1 / passes,
            repeats,
            shape[0] / TIMED_SLICES,
        )

    for name, fast, passes in [("default", False, 2), ("`--fast`", True, 0.25)]:
        segmenter = fewmed.OneShotSegmenter(fast=fast)
        cohort = [abdominal_phantom(seed, COHORT_SHAPE)[0] for seed in range(2, 22)]
        yield race(
            f"fitting for a cohort of 20, {name}",
            COHORT_SHAPE,
            partial(_fit, segmenter, Support(*abdominal_phantom(1, COHORT_SHAPE)), cohort),
            40,
        )
        support, query = (
            Support(*abdominal_phantom(1, SHAPES[1])),
            abdominal_phantom(2, SHAPES[1])[0],
        )
        yield race(
            f"fitting for one query, {name}",
            SHAPES[1],
            partial(_fit, segmenter, support, [query]),
            4,
        )
        for shape in SHAPES:
            yield race(
                f"a further scan, {name}",
                shape,
                partial(segmenter.predict, abdominal_phantom(3, shape)[0]),
                passes,
            )
