"""Steps of each trainer, tuned against plain, and each method against its baseline."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from timing import Race, Work

from fewmed.datasets.echo_phantoms import apical_phantom
from fewmed.datasets.phantoms import abdominal_phantom
from fewmed.echo.network import make_segmenter
from fewmed.echo.settings import EchoSettings
from fewmed.echo.teacher import TeacherTraining
from fewmed.judge2022.constrained import ConstrainedTraining
from fewmed.judge2022.criteria import anatomy_constraint
from fewmed.judge2022.fitting import TrainingFrames
from fewmed.kim2023.settings import KimSettings
from fewmed.kim2023.trainer import SelfSupervision
from fewmed.training.devices import choose_device

DEVICE = choose_device()
ON_CPU = DEVICE.type == "cpu"
STEPS, WARM_UP, TUNED_TARGET = (6, 0, 2) if ON_CPU else (24, 24, 4)
PLAIN: dict[str, Any] = {"meta": "none", "ahd": 0}


def _steps(method: Any, count: int = STEPS) -> Work:
    numbers = itertools.count(1001)  # past the point where the teacher starts
    for _ in range(WARM_UP):
        method.step(next(numbers))
    return lambda: [method.step(next(numbers)) for _ in range(count)]


def _few_shot(profile: str, **changes: Any) -> SelfSupervision:
    settings = KimSettings.of(profile, **{"pretrained": False, "steps": 3000, **changes})
    return SelfSupervision(settings, [(abdominal_phantom(1, (4, 256, 256))[0], None)], DEVICE)


def _echo(**changes: Any) -> Work:
    s = EchoSettings.of("cpu", pretrain_steps=0, steps=3000, **changes)
    images, labels = map(np.stack, zip(*(apical_phantom(seed, s.size) for seed in range(32))))
    check, answers, hearts = (
        anatomy_constraint(s.rules),
        itertools.cycle([True, False]),
        itertools.cycle(labels),
    )
    kind = TeacherTraining if s.arm == "teacher" else ConstrainedTraining
    frames, network = (
        TrainingFrames(images, labels, images, images[:0], labels[:0]),
        make_segmenter(s, pretrained=False),
    )
    # An untrained network's maps fail at once, so each check is of a whole heart, and half pass.
    return _steps(
        kind(s, network, frames, lambda _: (check(next(hearts)), next(answers))[1], DEVICE)
    )


def races(folder: Path) -> Iterator[Race]:
    torch.manual_seed(0)
    race = partial(Race, repeats=2)
    for profile, network, count in [
        ("cpu", "ResNet-18", STEPS),
        ("paper", "ResNet-101", 1 if ON_CPU else STEPS),
    ]:
        baseline, proposed = (
            _steps(_few_shot(profile, **own), count) for own in (PLAIN, {"meta": "bm-kfo"})
        )
        about = f"{count} steps, {network}"
        for name, tuned, own in [
            ("ALPNet", baseline, PLAIN),
            ("BM-KFO with AHD", proposed, {"meta": "bm-kfo"}),
        ]:
            yield race(
                name,
                about,
                tuned,
                {"plain float32": _steps(_few_shot(profile, tuned=False, **own), count)},
                TUNED_TARGET,
            )
        yield race("BM-KFO with AHD", about, proposed, {"baseline steps": baseline}, 1 / 1.8)
        if profile == "cpu":
            episodes, numbers = _few_shot(profile, meta="bm-kfo").episodes, itertools.count()
            draw = partial(
                lambda episodes, numbers: [episodes[next(numbers)] for _ in range(64)],
                episodes,
                numbers,
            )
            yield race(
                "drawing episodes",
                "64 steps, ResNet-18",
                draw,
                {"whole steps": proposed},
                20,
                scale=64 / count,
            )
    baseline, semi, about = (
        _echo(arm="baseline"),
        _echo(arm="semi-supervised"),
        f"{STEPS} steps, ENet at 128 px",
    )
    for arm, tuned in [("baseline", baseline), ("semi-supervised", semi)]:
        yield race(
            f"echo, {arm}",
            about,
            tuned,
            {"plain float32": _echo(arm=arm, tuned=False)},
            TUNED_TARGET,
        )
    yield race("echo, semi-supervised", about, semi, {"baseline steps": baseline}, 1 / 1.25)
    yield race(
        "echo, semi-supervised",
        about,
        semi,
        {"the same with ResNet-50": _echo(arm="semi-supervised", discriminator="resnet50")},
        5,
    )
    yield race(
        "echo, the default recipe",
        f"{STEPS} steps, U-Net",
        _echo(),
        {"plain float32": _echo(tuned=False)},
        TUNED_TARGET,
    )
