"""Each loss, forwards and backwards."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from monai.losses import DiceLoss, HausdorffDTLoss
from scipy.ndimage import distance_transform_edt as edt
from timing import Race, Work, size
from torch import Tensor

import fewmed
from fewmed.datasets.phantoms import abdominal_phantom


def _both_ways(loss: Callable[..., Tensor], probs: Tensor, truth: Tensor) -> Work:
    return lambda: torch.autograd.grad(loss(probs, truth), probs)


def _plain_boundary(probs: Tensor, truth: Tensor) -> Tensor:
    maps = np.stack([edt(~m) * ~m - (edt(m) - 1) * m for m in truth[:, 0].bool().numpy()])
    return (probs[:, 0] * torch.from_numpy(maps)).mean()


def races(folder: Path) -> Iterator[Race]:
    for count, *plane in [(2, 70, 90), (8, 256, 256), (20, 480, 540)]:
        labels = abdominal_phantom(1, (3 * count, plane[0], plane[1]))[1].voxels
        liver = torch.from_numpy(labels[-3 * count // 2 :][:count, None] == 1).float()
        probs = (0.8 * liver.roll((5, -7), (2, 3)) + 0.2 * torch.rand(liver.shape)).requires_grad_()
        work, about = partial(_both_ways, probs=probs, truth=liver), size([count, *plane])
        monai = {"MONAI's `HausdorffDTLoss`": work(HausdorffDTLoss())}
        for name, target in [("chebyshev", 10), ("euclidean", 4.5)]:
            yield Race(
                f"AHD, {name}",
                about,
                work(partial(fewmed.average_hausdorff_loss, distance=name)),
                monai,
                target,
                5,
            )
        for name, loss in [("HD", fewmed.hausdorff_loss), ("`hd_dt`", fewmed.hausdorff_dt_loss)]:
            yield Race(name, about, work(loss), monai, repeats=5)
        yield Race(
            "boundary",
            about,
            work(fewmed.boundary_loss),
            {"SciPy's distance maps": work(_plain_boundary)},
            repeats=5,
        )
        yield Race(
            "Dice", about, work(fewmed.dice_loss), {"MONAI": work(DiceLoss(batch=True))}, None, 9
        )
