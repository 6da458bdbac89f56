"""Ten times the input, against ten times the time."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
import pydicom
from timing import Race, command

from fewmed.datasets.echo_phantoms import apical_phantom
from fewmed.datasets.phantoms import abdominal_phantom
from fewmed.scans.sources import find_scans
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


def _write_loop(path: Path, count: int) -> Path:
    squeezes = (1 - np.cos(np.linspace(0, 2 * np.pi, 25, endpoint=False))) / 2
    beat = [cv2.resize(apical_phantom(1, 256, own)[0], (640, 480)) for own in squeezes]
    with av.open(str(path), "w") as video:
        stream = video.add_stream("mpeg4", rate=25, width=640, height=480, bit_rate=8_000_000)
        for index in range(count):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(beat[index % 25], "gray")))
        video.mux(stream.encode())
    return path


def races(folder: Path) -> Iterator[Race]:
    series = write_series(abdominal_phantom(1, (3, 16, 16))[0], folder / "series")
    many, few = (
        partial(find_scans, _write_exams(folder / str(count), count, series))
        for count in (2000, 200)
    )
    yield Race(
        "listing DICOM exams",
        "2000",
        many,
        {"a tenth of the input": few},
        AT_MOST_TWELVE_TIMES,
        2,
        10,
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
