"""Other ways of doing fewmed's work. `python benchmarks/peers.py NAME PATH...` runs one on files.

Each imports only what it needs, as a script of its own would.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Array = np.typing.NDArray[Any]


def monai_scores(pred: Array, truth: Array, spacing: Sequence[float]) -> None:
    import torch
    from monai import metrics

    for value in range(1, 5):
        pair = [torch.from_numpy(labels == value)[None, None] for labels in (pred, truth)]
        options = {"include_background": True, "spacing": list(spacing)}
        metrics.compute_hausdorff_distance(*pair, **options)
        metrics.compute_hausdorff_distance(*pair, percentile=95, **options)
        metrics.compute_average_surface_distance(*pair, symmetric=True, **options)


def surface_distance_scores(pred: Array, truth: Array, spacing: Sequence[float]) -> None:
    import surface_distance as peer

    for value in range(1, 5):
        pair = truth == value, pred == value
        found = peer.compute_surface_distances(*pair, spacing)
        peer.compute_dice_coefficient(*pair), peer.compute_average_surface_distance(found)
        peer.compute_robust_hausdorff(found, 95), peer.compute_robust_hausdorff(found, 100)


def resnet_pass(slices: int, device: str = "cpu") -> Callable[[], object]:
    import timm
    import torch

    network = (
        timm.create_model("resnet101", output_stride=8, num_classes=0)
        .to(device)
        .eval()
        .requires_grad_(False)
    )
    return lambda: [
        network(batch) for batch in torch.rand(slices, 3, 256, 256, device=device).split(4)
    ]


def distance_transforms(maps: Sequence[Array], each: int) -> None:
    from scipy import ndimage

    for labels in list(maps) * each:
        ndimage.distance_transform_edt(labels == 2)


def reference_echo(frames: Array) -> Callable[[], object]:
    import torch

    from fewmed.datasets.echo_phantoms import apical_phantom
    from fewmed.judge2022.enet import ENet

    network, labels = ENet().eval().requires_grad_(False), apical_phantom(0, 256)[1]

    def work() -> None:
        for batch in torch.from_numpy(frames)[:, None].split(32):
            network(torch.nn.functional.interpolate(batch / 255, 256))
        distance_transforms([labels] * len(frames), 11)

    return work


def main(name: str, *paths: str) -> None:
    import nibabel as nib

    files: list[Any] = [nib.load(path) for path in paths]
    arrays = [np.asarray(file.dataobj).T for file in files]
    scripts: dict[str, Callable[[], object]] = {
        "score": lambda: surface_distance_scores(
            arrays[0], arrays[1], files[0].header.get_zooms()[::-1]
        ),
        "pass": lambda: resnet_pass(sum(map(len, arrays)))(),
        "check": lambda: distance_transforms(list(arrays[0]), 11),
        "echo": lambda: reference_echo(arrays[0])(),
        "count": lambda: [np.bincount(labels.ravel()) for labels in arrays],
    }
    scripts[name]()


if __name__ == "__main__":
    main(*sys.argv[1:])
