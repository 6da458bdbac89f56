"""A box or a click against the encoding of its slice, and stepping through a large scan."""

import io
import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from timing import Race, size

import fewmed
from fewmed.datasets.phantoms import abdominal_phantom
from fewmed.drawing.overlays import SliceViewer, colours_of
from fewmed.jobs.scans.draft import EncodedSlices
from fewmed.scans.scan import Scan, bounding_box
from fewmed.scans.structures import Structure
from fewmed.widgets.scene import Scene
from fewmed.widgets.viewer import Viewer


def _prompts() -> Iterator[Race]:
    image, labels = abdominal_phantom(1, (9, 256, 256))
    index = int((labels.voxels == 1).sum((1, 2)).argmax())
    rows, columns = bounding_box(labels.voxels[index] == 1)
    draft, slices = fewmed.Draft(image), EncodedSlices(image, None)
    box = columns.start, rows.start, columns.stop, rows.stop
    draft.add("liver", index, box=box)
    row, column = np.argwhere(draft.voxels[index])[0].tolist()
    steps = {
        "a box": partial(draft.add, "liver", index, box=box),
        "a click": partial(draft.add, "liver", index, point=(column, row - 2)),
    }
    for name, step in steps.items():

        def and_undo(step: partial[None] = step) -> None:
            step()
            draft.undo()

        encoding = {"encoding the slice": partial(slices._encode, (0, index))}
        yield Race(f"{name} to its outline", "256 x 256", and_undo, encoding, 10, 7)


def _stepping() -> Race:
    image, labels = (
        Scan(own.voxels.repeat(20, axis=0), own.affine * [0.05, 1, 1, 1])
        for own in abdominal_phantom(1, (20, 512, 512))
    )
    colours, upcoming = colours_of([1, 2, 3, 4]), itertools.cycle(range(190, 210))
    structures = [Structure(value, colour=colour) for value, colour in colours.items()]
    viewer, plain = (
        Viewer(Scene("", image, {"masks": labels.voxels}, structures)),
        SliceViewer(image),
    )

    def drawn() -> None:
        index = next(upcoming)
        plain.panel(index, plain.plane(labels.voxels, index), colours, "").save(
            io.BytesIO(), "JPEG"
        )

    def step() -> None:
        viewer.handle({"type": "move", "cursor": [next(upcoming), 256, 256]})

    return Race(
        "the viewer's next slice", size(image.shape), step, {"drawing it at 256 px": drawn}, 1, 15
    )


def races(folder: Path) -> Iterator[Race]:
    yield from _prompts()
    yield _stepping()
