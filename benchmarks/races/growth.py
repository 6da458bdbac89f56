"""Ten times the input, against ten times the time."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import av
import cv2
import numpy as np
import pydicom
from timing import Race, Work, command

import fewmed
from fewmed.datasets.echo_phantoms import apical_phantom
from fewmed.datasets.phantoms import abdominal_phantom
from fewmed.scans.scan import Scan
from fewmed.scans.sources import find_scans
from fewmed.scans.write import nifti_bytes
from races.scans import write_series

AT_MOST_TWELVE_TIMES = 10 / 12


def _write_exams(folder: Path, count: int, series: Path) -> Path:
    files = [pydicom.dcmread(path) for path in series.iterdir()]
    for number in range(count):
        exam = folder / f"patient {number}"
        exam.mkdir(parents=True)
        for index, file in enumerate(files):
            file.StudyInstanceUID, file.SeriesInstanceUID = f"1.2.{number}", f"1.2.{number}.1"
            file.SOPInstanceUID = f"1.2.{number}.1.{index}"
            file.save_as(exam / f"{index}.dcm")
    return folder


def _listed_anew(listing: Work) -> None:
    with TemporaryDirectory() as empty, patch.dict(os.environ, FEWMED_CACHE=empty):
        listing()


def _write_loop(path: Path, count: int) -> Path:
    squeezes = (1 - np.cos(np.linspace(0, 2 * np.pi, 25, endpoint=False))) / 2
    beat = [cv2.resize(apical_phantom(1, 256, own)[0], (640, 480)) for own in squeezes]
    with av.open(str(path), "w") as video:
        stream = video.add_stream("mpeg4", rate=25, width=640, height=480, bit_rate=8_000_000)
        for index in range(count):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(beat[index % 25], "gray")))
        video.mux(stream.encode())
    return path


def _as_ct(scan: Scan, repeats: int, path: Path) -> Path:
    """A phantom in Hounsfield units, with each slice cut into several thinner ones."""
    relative = scan.voxels / np.percentile(scan.voxels, 99.5)
    voxels = (
        np.where(relative < 0.1, -1000, 350 * relative - 130)
        .astype(np.int16)
        .repeat(repeats, axis=0)
    )
    path.write_bytes(nifti_bytes(Scan(voxels, scan.affine * [1 / repeats, 1, 1, 1])))
    return path


def _segmenting(folder: Path) -> Iterator[Race]:
    (image, labels), other = (
        abdominal_phantom(1, (12, 128, 128)),
        abdominal_phantom(2, (60, 512, 512))[0],
    )
    (folder / "labels.nii.gz").write_bytes(nifti_bytes(labels))
    support = "--support", _as_ct(image, 1, folder / "support.nii.gz"), folder / "labels.nii.gz"

    def segment(path: Path, *options: str) -> Work:
        return command(
            "-m", "fewmed", "segment", path, *support, *options, "--out", path.with_suffix(".out")
        )

    long, short = (segment(_as_ct(other, n, folder / f"ct{n}.nii.gz")) for n in (10, 1))
    yield Race(
        "`fewmed segment` of a CT",
        "600 x 512 x 512, stable anatomy",
        long,
        {"a tenth of the input": short},
        AT_MOST_TWELVE_TIMES,
        1,
        10,
    )
    frame = fewmed.read_scan(folder / "support.nii.gz")
    for count in (10, 1):
        (folder / f"cine{count}.nii.gz").write_bytes(
            nifti_bytes(*(frame.holding(frame.voxels + n) for n in range(count)))
        )
    long, short = (segment(folder / f"cine{count}.nii.gz", "--fast") for count in (10, 1))
    yield Race(
        "`fewmed segment --fast` of a time series",
        "10 of 12 x 128 x 128",
        long,
        {"a tenth of the input": short},
        AT_MOST_TWELVE_TIMES,
        1,
        10,
    )


def races(folder: Path) -> Iterator[Race]:
    os.environ["FEWMED_CACHE"] = str(folder / "cache")
    yield from _segmenting(folder)
    series = write_series(abdominal_phantom(1, (3, 16, 16))[0], folder / "series")
    many, few = (
        partial(find_scans, _write_exams(folder / str(count), count, series))
        for count in (2000, 200)
    )
    yield Race(
        "listing DICOM exams",
        "2000",
        partial(_listed_anew, many),
        {"a tenth of the input": partial(_listed_anew, few)},
        AT_MOST_TWELVE_TIMES,
        3,
        10,
    )
    many()
    yield Race(
        "listing them again", "2000", many, {"the first listing": partial(_listed_anew, many)}, 2, 1
    )
    long, short = (
        command(
            "-m",
            "fewmed",
            "echo",
            "segment",
            _write_loop(folder / f"{count}.mp4", count),
            "--out",
            folder / f"masks {count}",
        )
        for count in (3000, 300)
    )
    yield Race(
        "`fewmed echo segment`",
        "3000 x 480 x 640",
        long,
        {"a tenth of the input": short},
        AT_MOST_TWELVE_TIMES,
        1,
        10,
    )
