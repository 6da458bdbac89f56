"""Commands and papermill, each in a new process, against a script that does the same."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import nbformat
import numpy as np
import peers
from PIL import Image
from timing import Race, Work, command, size

from fewmed.datasets.echo_phantoms import apical_phantom, write_echo_phantoms
from fewmed.datasets.phantoms import abdominal_phantom, write_phantoms
from fewmed.scans.scan import Array, Scan
from fewmed.scans.write import nifti_bytes
from races import SCAN_SHAPES

EXPERIMENTS = Path(__file__).parents[2] / "nbs/experiments"
fewmed, script = partial(command, "-m", "fewmed"), partial(command, peers.__file__)
_numbers = itertools.count()


def _into(folder: Path, *arguments: object) -> Work:
    """A command with a new output folder each time."""
    return lambda: fewmed(*arguments, "--out", folder / f"out{next(_numbers)}")()


def _saved(voxels: Array | Scan, path: Path) -> Path:
    path.write_bytes(
        nifti_bytes(
            voxels if isinstance(voxels, Scan) else Scan.from_nifti_order(voxels.T, np.eye(4))
        )
    )
    return path


def _scan_commands(folder: Path) -> Iterator[Race]:
    for shape in SCAN_SHAPES:
        pair = [
            _saved(abdominal_phantom(seed, shape)[1].voxels, folder / f"{seed}.nii.gz")
            for seed in (1, 2)
        ]
        yield Race(
            "`score`",
            size(shape),
            fewmed("score", *pair),
            {"surface-distance": script("score", *pair)},
            repeats=2,
        )
    data = write_phantoms(folder / "scans", 11, (8, 256, 256))
    support, scans = (
        (data / "image_1.nii.gz", data / "label_1.nii.gz"),
        [data / f"image_{n}.nii.gz" for n in range(2, 12)],
    )
    for count, options in [(1, []), (1, ["--fast"]), (10, ["--fast"])]:
        peer = {"a script's ResNet-101 pass": script("pass", *scans[:count])}
        ours = _into(folder, "segment", *scans[:count], "--support", *support, *options)
        yield Race(
            f"`{' '.join(['segment', *options])}`, fitting included",
            f"{count} of 8 x 256 x 256, stable anatomy",
            ours,
            peer,
            1 / 1.5,
            1,
        )
    masks = max(folder.glob("out*"), key=lambda path: path.stat().st_mtime)
    yield Race(
        "`volumes`",
        "10 masks",
        fewmed("volumes", masks),
        {"nibabel": script("count", *masks.glob("*.nii.gz"))},
        None,
    )
    yield Race(
        "`suggest`",
        "10 of 8 x 256 x 256",
        fewmed("suggest", *scans),
        {"a ResNet-101 pass": script("pass", *scans)},
        repeats=1,
    )
    train = partial(_into, folder, "train", data, "--set", "steps=30")
    yield Race(
        "`train`", "30 steps", train(), {"plain float32": train("--set", "tuned=false")}, None, 1
    )


def _echo_commands(folder: Path) -> Iterator[Race]:
    Image.fromarray(apical_phantom(0, 256)[0]).save(picture := folder / "frame.png")
    floor = {"`import torch`": command("-c", "import torch")}
    yield Race(
        "`echo segment`", "one picture", _into(folder, "echo", "segment", picture), floor, 1 / 1.5
    )
    for count in (3, 30, 300):
        frames, maps = map(
            np.stack, zip(*(apical_phantom(seed % 30, 256) for seed in range(count)))
        )
        loop, labels, about = (
            _saved(frames, folder / "loop.nii.gz"),
            _saved(maps, folder / "maps.nii.gz"),
            size(frames.shape),
        )
        yield Race(
            "`echo check`",
            about,
            fewmed("echo", "check", labels),
            {"11 distance transforms each": script("check", labels)},
            repeats=2,
        )
        yield Race(
            "`echo segment`",
            about,
            _into(folder, "echo", "segment", loop),
            {"the reference pipeline": script("echo", loop)},
            repeats=1,
        )
    data = write_echo_phantoms(folder / "echo", 10, 256)
    views = [
        (
            f"--{view.lower()}",
            *(data / f"masks/phantom001_{view}_{phase}.png" for phase in ("ED", "ES")),
        )
        for view in ("2CH", "4CH")
    ]
    floor = {"`import skimage.measure`": command("-c", "from skimage.measure import find_contours")}
    yield Race(
        "`echo ef`",
        "4 x 256 x 256",
        fewmed("echo", "ef", *views[0], *views[1], "--spacing", 1, 1),
        floor,
        None,
    )
    train = partial(_into, folder, "echo", "train", data, "--set", "steps=30")
    yield Race(
        "`echo train`",
        "30 steps",
        train(),
        {"plain float32": train("--set", "tuned=false")},
        None,
        1,
    )


def _papermill(folder: Path) -> Iterator[Race]:
    empty, papermill = folder / "empty.ipynb", partial(command, "-m", "papermill", "-k", "python3")
    cells = [nbformat.v4.new_code_cell("import torch, matplotlib.figure")]
    nbformat.write(
        nbformat.v4.new_notebook(cells=cells, metadata={"language_info": {"name": "python"}}), empty
    )
    floor = {"a notebook that imports torch and matplotlib": papermill(empty, folder / "ran.ipynb")}
    for name in ("kim_table2", "judge_figure2"):
        ours = papermill(
            EXPERIMENTS / f"{name}.ipynb",
            folder / "ran.ipynb",
            "-p",
            "profile",
            "smoke",
            "-p",
            "out",
            folder / "results",
        )
        for state in ("training", "from stored runs"):
            yield Race(f"papermill, `{name}`", f"`smoke`, {state}", ours, floor, None, 1)


def races(folder: Path) -> Iterator[Race]:
    yield Race(
        "`fewmed --help`", "", fewmed("--help"), {"`import torch`": command("-c", "import torch")}
    )
    for part in (_scan_commands, _echo_commands, _papermill):
        yield from part(folder)
