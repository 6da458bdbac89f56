"""The anatomical check, and the packaged model with check and repair."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from peers import distance_transforms, reference_echo
from timing import Race, size

import fewmed
from fewmed.datasets.echo_phantoms import apical_phantom
from fewmed.echo.model import EchoModel


def races(folder: Path) -> Iterator[Race]:
    for side in (96, 256, 800):
        maps = [apical_phantom(seed, side)[1] for seed in range(20)]
        peer = {"11 distance transforms each": partial(distance_transforms, maps, 1)}
        ours = partial(fewmed.check_anatomy, maps, "reference")
        yield Race(
            "the anatomical check",
            size([20, side, side]),
            ours,
            peer,
            11 / 0.45 if side == 256 else 2,
            5,
            11,
        )
    model = EchoModel(None, torch.device("cpu"))
    for count, side in [(2, 224), (32, 224), (320, 224), (32, 700)]:
        frames = np.stack([apical_phantom(seed % 32, side)[0] for seed in range(count)])
        ours = partial(lambda frames: list(model.segment(frames, steady=False)), frames)
        yield Race(
            "segmenting, checked and repaired",
            size(frames.shape),
            ours,
            {"the reference pipeline": reference_echo(frames)},
            repeats=1 if count > 100 else 3,
        )
