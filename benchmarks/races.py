"""Each feature against the quickest peer that installs, or a stated plain way of doing it."""

import io
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from monai import losses, metrics, transforms
from scipy import ndimage
from skimage.segmentation import felzenszwalb
from timing import Race, Work, command

import fewmed
from fewmed.datasets.chaos import preprocess_image
from fewmed.datasets.echo_phantoms import apical_phantom
from fewmed.datasets.phantoms import abdominal_phantom, write_phantoms
from fewmed.echo.constrained import ConstrainedTraining
from fewmed.echo.criteria import anatomy_constraint
from fewmed.echo.fitting import TrainingFrames
from fewmed.echo.model import EchoModel
from fewmed.echo.networks import ENet
from fewmed.echo.settings import EchoSettings
from fewmed.fewshot.settings import FewShotSettings
from fewmed.fewshot.superpixels import pseudo_labels, square_slices
from fewmed.fewshot.trainer import SelfSupervision
from fewmed.meta.learners import META_LEARNERS
from fewmed.scans.scan import Array, Scan
from fewmed.scans.write import nifti_bytes
from fewmed.training.devices import choose_device

SHAPES = [(9, 100, 120), (36, 256, 256), (90, 480, 540)]
CPU = torch.device("cpu")


def size(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))


def phantom(shape: tuple[int, int, int], seed: int = 1) -> tuple[Scan, Scan]:
    return abdominal_phantom(seed, shape)


def start_up(folder: Path) -> Iterator[Race]:
    yield Race(
        "`fewmed --help`",
        "",
        command("-m", "fewmed", "--help"),
        "`import torch`",
        command("-c", "import torch"),
    )


def _monai_distances(pred: Scan, truth: Scan) -> None:
    for value in range(1, 5):
        pair = [torch.from_numpy(scan.voxels == value)[None, None] for scan in (pred, truth)]
        options = {"include_background": True, "spacing": truth.spacing_mm.tolist()}
        metrics.compute_hausdorff_distance(*pair, **options)
        metrics.compute_hausdorff_distance(*pair, percentile=95, **options)
        metrics.compute_average_surface_distance(*pair, symmetric=True, **options)


def _monai_prepared(image: Scan) -> object:
    from monai.data import MetaTensor

    volume = MetaTensor(
        np.minimum(image.voxels, np.percentile(image.voxels, 99.5)).T[None],
        affine=image.nifti_affine,
    )
    steps = [
        transforms.Orientation("LAS"),
        transforms.Spacing((1.25, 1.25, 7.7)),
        transforms.ResizeWithPadOrCrop((256, 256, -1)),
    ]
    return transforms.Compose(steps)(volume)


def _plain_superpixels(images: Array) -> object:
    return [
        felzenszwalb(image.astype(float), 1, 1, 400) * ndimage.binary_fill_holes(image > 60)
        for image in images
    ]


def scans(folder: Path) -> Iterator[Race]:
    for shape in SHAPES:
        (image, truth), path = phantom(shape), folder / "scan.nii.gz"
        path.write_bytes(nifti_bytes(image))
        yield Race(
            "reading NIfTI",
            size(shape),
            partial(fewmed.read_scan, path),
            "MONAI",
            partial(transforms.LoadImage(), path),
            None,
        )
        yield Race(
            "`prepare`",
            size(shape),
            partial(preprocess_image, image),
            "MONAI",
            partial(_monai_prepared, image),
        )
        pred = truth.holding(np.roll(truth.voxels, (1, 4, -3), (0, 1, 2)))
        yield Race(
            "`score`",
            size(shape),
            partial(fewmed.score, pred, truth),
            "MONAI",
            partial(_monai_distances, pred, truth),
            3,
            2,
        )
    slices = square_slices(phantom(SHAPES[0])[0], 256)
    yield Race(
        "superpixels",
        size(slices.images.shape),
        partial(pseudo_labels, slices),
        "scikit-image",
        partial(_plain_superpixels, slices.images),
        None,
    )


def _both_ways(loss: Callable[..., Any], probs: torch.Tensor, truth: torch.Tensor) -> Work:
    return lambda: torch.autograd.grad(loss(probs, truth), probs)


def _plain_boundary(probs: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    edt = ndimage.distance_transform_edt
    maps = np.stack([edt(~m) * ~m - (edt(m) - 1) * m for m in truth[:, 0].bool().numpy()])
    return (probs[:, 0] * torch.from_numpy(maps)).mean()


def loss_functions(folder: Path) -> Iterator[Race]:
    for shape in [(2, 70, 90), (8, 256, 256), (20, 480, 540)]:
        liver = torch.from_numpy(
            phantom((3 * shape[0], *shape[1:]))[1].voxels[-3 * shape[0] // 2 :][: shape[0], None]
            == 1
        ).float()
        probs = (0.8 * liver.roll((5, -7), (2, 3)) + 0.2 * torch.rand(liver.shape)).requires_grad_()
        race, peer = partial(_both_ways, probs=probs, truth=liver), losses.HausdorffDTLoss()
        for name, target in [("chebyshev", 10), ("euclidean", 4.5)]:
            yield Race(
                f"AHD loss, {name}",
                size(shape),
                race(partial(fewmed.average_hausdorff_loss, distance=name)),
                "MONAI's `HausdorffDTLoss`",
                race(peer),
                target,
                5,
            )
        for name, loss in [("HD", fewmed.hausdorff_loss), ("`hd_dt`", fewmed.hausdorff_dt_loss)]:
            yield Race(
                f"{name} loss", size(shape), race(loss), "MONAI's `HausdorffDTLoss`", race(peer)
            )
        yield Race(
            "boundary loss",
            size(shape),
            race(fewmed.boundary_loss),
            "SciPy's distance maps",
            race(_plain_boundary),
        )
        yield Race(
            "Dice loss",
            size(shape),
            race(fewmed.dice_loss),
            "MONAI",
            race(losses.DiceLoss(batch=True)),
            None,
            9,
        )


def _outer_gradient(learner: Any, params: dict[str, torch.Tensor], x: torch.Tensor) -> object:
    def loss(own: dict[str, torch.Tensor]) -> torch.Tensor:
        return (x @ own["w"].T).tanh().square().mean()

    if learner is None:
        adapted = {
            "w": params["w"]
            - 0.01 * torch.autograd.grad(loss(params), params["w"], create_graph=True)[0]
        }
    else:
        adapted = learner.adapt(params, loss)
    return torch.autograd.grad(
        loss(adapted), [params["w"], *(learner.parameters() if learner else [])]
    )


def meta_learners(folder: Path) -> Iterator[Race]:
    params, x = {"w": torch.randn(256, 256, requires_grad=True)}, torch.randn(2048, 256)
    for name, kind in META_LEARNERS.items():
        yield Race(
            f"{name}, second order",
            "256 x 256 weights",
            partial(_outer_gradient, kind(params), params, x),
            "MAML in plain autograd",
            partial(_outer_gradient, None, params, x),
            None,
            9,
        )


def steps_of(method: Any, count: int, warm_up: int = 0) -> Work:
    numbers = itertools.count(1)
    for _ in range(warm_up):
        method.step(next(numbers))
    return lambda: [method.step(next(numbers)) for _ in range(count)]


def training(folder: Path) -> Iterator[Race]:
    device = choose_device()
    count, warm_up = (6, 0) if device.type == "cpu" else (120, 30)
    repeats, steps = (
        2 if device.type == "cpu" else 3,
        partial(steps_of, count=count, warm_up=warm_up),
    )

    tuned_target = 2 if device.type == "cpu" else 4

    def few_shot(**changes: Any) -> SelfSupervision:
        return SelfSupervision(
            FewShotSettings.of("cpu", **changes), [(phantom((4, 256, 256))[0], None)], device
        )

    plain, about = {"meta": "none", "ahd": 0}, f"{count} steps, ResNet-18"
    yield Race(
        "ALPNet training",
        about,
        steps(few_shot(**plain)),
        "plain float32",
        steps(few_shot(tuned=False, **plain)),
        tuned_target,
        repeats,
    )
    yield Race(
        "BM-KFO with AHD training",
        about,
        steps(few_shot()),
        "plain float32",
        steps(few_shot(tuned=False)),
        tuned_target,
        repeats,
    )
    yield Race(
        "BM-KFO with AHD training",
        about,
        steps(few_shot()),
        "baseline steps",
        steps(few_shot(**plain)),
        1 / 1.8,
        repeats,
    )
    ours, theirs = (
        steps_of(
            few_shot(tasks=1, backbone="resnet101-coco", pretrained=False, **own),
            count // 6,
            warm_up,
        )
        for own in ({}, plain)
    )
    yield Race(
        "BM-KFO with AHD training",
        f"{count // 6} of the paper's steps",
        ours,
        "baseline steps",
        theirs,
        1 / 1.8,
        repeats,
    )
    episodes, numbers = few_shot().episodes, itertools.count()
    yield Race(
        "drawing episodes",
        about,
        lambda: [episodes[next(numbers)] for _ in range(count)],
        "whole steps",
        steps(few_shot()),
        20,
        repeats,
    )

    images, labels = map(np.stack, zip(*(apical_phantom(seed) for seed in range(64))))
    check, answers, given = (
        anatomy_constraint("reference"),
        itertools.cycle([True, False]),
        itertools.cycle(labels),
    )

    def echo(**changes: Any) -> ConstrainedTraining:
        frames = TrainingFrames(images, labels, images, images[:0], labels[:0])
        # An untrained network's maps fail at once, so each check is of a whole heart, and half pass.
        return ConstrainedTraining(
            EchoSettings.of("cpu", pretrain_steps=0, **changes),
            ENet(),
            frames,
            lambda _: (check(next(given)), next(answers))[1],
            device,
        )

    semi, about = steps(echo(arm="semi-supervised")), f"{count} steps, ENet at 128 px"
    yield Race(
        "echo baseline training",
        about,
        steps(echo(arm="baseline")),
        "plain float32",
        steps(echo(arm="baseline", tuned=False)),
        tuned_target,
        repeats,
    )
    yield Race(
        "semi-supervised training",
        about,
        semi,
        "baseline steps",
        steps(echo(arm="baseline")),
        1 / 1.25,
        repeats,
    )
    yield Race(
        "semi-supervised training",
        about,
        semi,
        "the same with ResNet-50",
        steps(echo(arm="semi-supervised", discriminator="resnet50")),
        5,
        repeats,
    )


def _resnet_pass(slices: int) -> Work:
    network = (
        timm.create_model("resnet101", output_stride=8, num_classes=0).eval().requires_grad_(False)
    )
    network(torch.zeros(1, 3, 256, 256))
    return lambda: [network(batch) for batch in torch.rand(slices, 3, 256, 256).split(4)]


def segmenting(folder: Path) -> Iterator[Race]:
    shape = (18, 256, 256)
    support, query, yardstick = (
        fewmed.Support(*phantom(shape)),
        phantom(shape, 2)[0],
        _resnet_pass(shape[0]),
    )
    for name, fast, target in [("default", False, 0.5), ("`--fast`", True, 4)]:
        segmenter = fewmed.OneShotSegmenter(fast=fast, device="cpu")

        def fit(segmenter: Any = segmenter) -> None:
            with segmenter.cache.keeping():
                segmenter.fit([support], [query])

        yield Race(
            f"fitting for one query, {name}",
            size(shape),
            fit,
            "a ResNet-101 pass",
            yardstick,
            0.25,
            1,
        )
        yield Race(
            f"a further scan, {name}",
            size(shape),
            partial(segmenter.predict, query),
            "a ResNet-101 pass",
            yardstick,
            target,
            1,
        )


def _reference_echo(frames: Array, labels: Array) -> Work:
    network, batch = (
        ENet().eval().requires_grad_(False),
        F.interpolate(torch.from_numpy(frames)[:, None] / 255, 256),
    )
    return lambda: (
        network(batch),
        [ndimage.distance_transform_edt(labels == 2) for _ in range(11 * len(frames))],
    )


def echo_tools(folder: Path) -> Iterator[Race]:
    for side in (96, 256, 800):
        maps = [apical_phantom(seed, side)[1] for seed in range(20)]

        yield Race(
            "the anatomical check",
            f"20 x {side} x {side}",
            partial(fewmed.check_anatomy, maps, "reference"),
            "a distance transform each",
            partial(lambda maps: [ndimage.distance_transform_edt(m == 2) for m in maps], maps),
            1 / 0.45,
            5,
        )
    frames, model = (
        np.stack([apical_phantom(seed, 224)[0] for seed in range(32)]),
        EchoModel(None, CPU),
    )
    peer = _reference_echo(frames, apical_phantom(0, 256)[1])
    yield Race(
        "echo segmenting, checked and repaired",
        size(frames.shape),
        lambda: list(model.segment(frames, steady=False)),
        "the reference pipeline",
        peer,
    )


def _matplotlib_redraw(planes: list[tuple[Array, Array]]) -> None:
    figure = Figure((7.8, 2.8), dpi=100)
    for ax, (image, labels) in zip(figure.subplots(1, len(planes)), planes):
        ax.imshow(image, cmap="gray")
        ax.imshow(np.ma.masked_equal(labels, 0), alpha=0.3)
        ax.contour(labels, [0.5, 1.5, 2.5, 3.5], linewidths=0.7)
        ax.set_axis_off()
    figure.savefig(io.BytesIO(), format="png")


def widgets(folder: Path) -> Iterator[Race]:
    for shape in [(9, 100, 120), (12, 256, 256), (12, 480, 540)]:
        data = write_phantoms(folder / size(shape), 2, shape)
        run = fewmed.train(data, data / "run", profile="smoke", steps=0)
        found = fewmed.segment(
            data / "image_2.nii.gz",
            [(data / "image_1.nii.gz", data / "label_1.nii.gz")],
            out=folder / f"masks {shape}",
            model=run,
        )
        (found.folder / "image_2_labels.nii.gz").write_bytes((data / "label_1.nii.gz").read_bytes())
        browser, indices, (image, labels) = (
            fewmed.browse(found, truth=data),
            itertools.cycle([4, 5, 6]),
            phantom(shape),
        )
        move = partial(
            lambda slider, indices: setattr(slider, "value", next(indices)), browser.slice, indices
        )
        yield Race(
            "moving the slice slider",
            size(shape),
            move,
            "redrawing in matplotlib",
            partial(_matplotlib_redraw, [(image.voxels[5], labels.voxels[5])] * 3),
            10,
            9,
        )


GROUPS = [start_up, scans, loss_functions, meta_learners, training, segmenting, echo_tools, widgets]
