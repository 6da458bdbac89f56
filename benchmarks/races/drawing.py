"""Pictures and widgets, against matplotlib drawing the same panels."""

import io
import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from timing import Race, Work, size

import fewmed
from fewmed.datasets.echo_phantoms import apical_phantom, write_echo_phantoms
from fewmed.datasets.phantoms import abdominal_phantom, write_phantoms
from fewmed.drawing.overlays import png_bytes, scan_sheet
from fewmed.scans.scan import Array, Scan
from fewmed.widgets.explorers import LossExplorer, SuperpixelExplorer
from fewmed.widgets.hearts import EchoBrowser
from fewmed.widgets.viewer import Viewer
from races import SCAN_SHAPES


def _matplotlib(image: Array, labels: Array, rows: int, columns: int) -> dict[str, Work]:
    def redraw() -> None:
        figure = Figure((2.6 * columns, 2.8 * rows), dpi=100)
        for ax in figure.subplots(rows, columns, squeeze=False).flat:
            ax.imshow(image, cmap="gray")
            ax.imshow(np.ma.masked_equal(labels, 0), alpha=0.3)
            ax.contour(labels, [0.5, 1.5, 2.5, 3.5], linewidths=0.7)
            ax.set_axis_off()
        figure.savefig(io.BytesIO(), format="png")

    return {"matplotlib": redraw}


def _moving(slider: Any, places: Sequence[int]) -> Work:
    upcoming = itertools.cycle(places)
    return lambda: setattr(slider, "value", next(upcoming))


def _stepping(viewer: Viewer, slices: Sequence[int]) -> Work:
    upcoming = itertools.cycle(slices)
    return lambda: viewer.handle({"type": "move", "cursor": [next(upcoming), *viewer.cursor[1:]]})


def _sheet(image: Scan, labels: Scan) -> bytes:
    return png_bytes(
        scan_sheet(image, labels.voxels, dict(enumerate("abcd", start=1)), "A phantom")
    )


def races(folder: Path) -> Iterator[Race]:
    for shape in SCAN_SHAPES:
        (image, labels), middle = abdominal_phantom(1, shape), shape[0] // 2
        same = partial(_matplotlib, image.voxels[middle], labels.voxels[middle])
        rows = min(3, int(labels.voxels.any(axis=(1, 2)).sum()) // 4)
        yield Race("a scan's picture", size(shape), partial(_sheet, image, labels), same(rows, 4))
        data = write_phantoms(folder / size(shape), 2, shape)
        run, support = (
            fewmed.train(data, data / "run", profile="smoke", steps=0),
            (data / "image_1.nii.gz", data / "label_1.nii.gz"),
        )
        found = fewmed.segment(
            data / "image_2.nii.gz", [support], out=folder / f"masks {shape}", model=run
        )
        (folder / f"masks {shape}" / "image_2_labels.nii.gz").write_bytes(support[1].read_bytes())
        browser = fewmed.browse(found, truth=data)
        yield Race(
            "the prediction browser's slider",
            size(shape),
            _stepping(browser, range(middle - 1, middle + 2)),
            same(1, 3),
            10,
            9,
        )
    for side in (96, 256, 800):
        fewmed.echo_segment(
            write_echo_phantoms(folder / str(side), 1, side) / "images", out=folder / f"echo {side}"
        )
        steps = _stepping(EchoBrowser(folder / f"echo {side}"), range(4))
        yield Race(
            "the echo browser's slider",
            size([side, side]),
            steps,
            _matplotlib(*apical_phantom(1, side), 1, 1),
            repeats=9,
        )
    image, labels = abdominal_phantom(1, (3, 256, 256))
    same = partial(_matplotlib, image.voxels[1], labels.voxels[1])
    yield Race(
        "the superpixel explorer",
        "256 x 256",
        _moving(SuperpixelExplorer().min_size, [300, 500]),
        same(1, 2),
        None,
        5,
    )
    yield Race(
        "the loss explorer",
        "96 x 96",
        _moving(LossExplorer().right, [10, 20]),
        same(2, 4),
        repeats=5,
    )
