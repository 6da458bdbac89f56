"""The whole command on real cohorts against ANTs, and a further scan of CHAOS.

It needs ANTs's programs, and the folders `$FEWMED_CHAOS` and `$FEWMED_COHORTS`.
"""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import peers
import torch
from timing import Race, command, size

import fewmed
from fewmed.datasets.folder import Dataset, open_dataset
from fewmed.metrics import dice_by_value
from fewmed.reproduce.oneshot.ants import AntsSegmenter
from fewmed.scans.scan import Array
from fewmed.scans.write import nifti_bytes

# Each cohort's folder, and on how many of its scans ANTs is timed.
COHORTS = {"brain": 1, "hippocampus": 10, "heart": 4, "fetal_head": 5, "blood_cells": 10}
TIMED_SLICES = 8


def _segment(data: Dataset, cases: list[str], out: Path, *options: object) -> None:
    support, *others = cases
    pair = data.images[support], data.labels[support]
    scans = [data.images[case] for case in others]
    command("-m", "fewmed", "segment", *scans, "--support", *pair, "--out", out, *options)()


def _against_ants(title: str, data: Dataset, timed: int, out: Path, *options: object) -> Race:
    cases, theirs = list(data.labels)[:21], dict[str, Array]()
    images = {case: data.image(case) for case in cases[: 1 + timed]}
    truths = {case: data.truth(case, image) for case, image in images.items()}

    def ants() -> None:
        segmenter = AntsSegmenter().fit([fewmed.Support(images[cases[0]], truths[cases[0]])])
        theirs.update(
            {case: segmenter.predict(images[case]).voxels for case in cases[1 : 1 + timed]}
        )

    def dice() -> str:
        masks = {
            case: next(out.glob(f"{data.images[case].name.split('.')[0]}_labels.*"))
            for case in theirs
        }
        ours = {case: fewmed.read_labels(path, images[case]).voxels for case, path in masks.items()}
        means = [
            np.mean([list(dice_by_value(own[case], truths[case].voxels).values()) for case in own])
            for own in (ours, theirs)
        ]
        return f"Dice {100 * means[0]:.1f} against {100 * means[1]:.1f}"

    count = len(cases) - 1
    ours = partial(_segment, data, cases, out, *options)
    target = 2 if title.startswith(("CHAOS", "brain")) else None
    return Race(
        f"`segment`, {title}",
        f"{count} cases",
        ours,
        {"ANTs": ants},
        target,
        1,
        count / timed,
        dice,
    )


def _further(name: str, fitted: Path, scan: fewmed.Scan, passes: float) -> Race:
    segmenter, yardstick = fewmed.load_fitted(fitted)[0], peers.resnet_pass(TIMED_SLICES)
    peer = {"a ResNet-101 pass": yardstick}
    work = partial(segmenter.predict, scan)
    return Race(
        f"a further CHAOS scan, {name}",
        size(scan.shape),
        work,
        peer,
        1 / passes,
        2,
        scan.shape[0] / TIMED_SLICES,
    )


def _one_query(data: Dataset, folder: Path) -> Race:
    """A support and a query, each thinned to eight slices that span the scan."""

    def thinned(scan: fewmed.Scan, name: str) -> Path:
        step = scan.shape[0] // TIMED_SLICES
        thin = fewmed.Scan(scan.voxels[::step][:TIMED_SLICES], scan.affine * [step, 1, 1, 1])
        (path := folder / f"{name}.nii.gz").write_bytes(nifti_bytes(thin))
        return path

    first, second, *_ = data.labels
    image, query = data.image(first), thinned(data.image(second), "query")
    pair = thinned(image, "support"), thinned(data.truth(first, image), "labels")
    ours = command("-m", "fewmed", "segment", query, "--support", *pair, "--out", folder / "one")
    peer = {"a script's ResNet-101 pass": command(peers.__file__, "pass", query)}
    return Race("`segment`, one CHAOS query", "8 x 256 x 256", ours, peer, 1 / 1.5, 1)


def races(folder: Path) -> Iterator[Race]:
    os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = str(torch.get_num_threads())
    chaos = open_dataset(os.environ["FEWMED_CHAOS"])
    cases = list(chaos.labels)
    yield _one_query(chaos, folder)
    yield _against_ants("CHAOS", chaos, 3, folder / "chaos", "--save", folder / "default")
    # Nothing of a scan is kept in a saved fit, so any scan takes the time of one that it never saw.
    further = chaos.image(cases[1])
    yield _further("default", folder / "default", further, 0.4)
    options = "--fast", "--save", folder / "fast"
    yield _against_ants("CHAOS, `--fast`", chaos, 3, folder / "fast masks", *options)
    yield _further("`--fast`", folder / "fast", further, 0.05)
    for name, timed in COHORTS.items():
        data = open_dataset(Path(os.environ["FEWMED_COHORTS"], name))
        yield _against_ants(name.replace("_", " "), data, timed, folder / name)
