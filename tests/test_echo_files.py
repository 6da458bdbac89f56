"""Loops as scanners and recorders really save them."""

import io
import os

import av
import cv2
import numpy as np
import pytest
from dicom_files import new_file, write_loop
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

import fewmed
from fewmed.datasets.echo_phantoms import apical_phantom, write_echo_phantoms
from fewmed.drawing.hearts import without_text
from fewmed.jobs.echo.measuring import measure_loop
from fewmed.scans.loops import read_loop

FRAMES = np.repeat(np.arange(25, dtype=np.uint8) * 10, 64 * 64).reshape(25, 64, 64)


def write_video(file, form, codec="libx264", times=range(25), options=None):
    with av.open(file, "w", form, options=options or {}) as container:
        stream = container.add_stream(codec, rate=25, width=64, height=64, options={"g": "10"})
        for pixels, time in zip(FRAMES, times):
            frame = av.VideoFrame.from_ndarray(pixels, "gray")
            frame.pts = time
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


@pytest.mark.parametrize(
    "name, how, first",
    [
        ("fragmented.mp4", {"options": {"movflags": "frag_keyframe"}}, 0),
        ("trimmed.mp4", {"times": range(-7, 18)}, 7),  # frames before time 0 make an edit list
        ("dropped.avi", {"codec": "mpeg4", "times": [*range(10), *range(18, 33)]}, 0),
        (os.fsdecode(b"gr\xfcn.mp4"), {}, 0),
    ],
)
def test_a_video_has_the_frames_that_a_player_shows(tmp_path, name, how, first):
    with (tmp_path / name).open("wb") as file:
        write_video(file, name[-3:], **how)
    np.testing.assert_allclose(read_loop(tmp_path / name).frames, FRAMES[first:], atol=3)


@pytest.mark.parametrize(
    "form, how",
    [("avi", {"codec": "mjpeg"}), ("mp4", {}), ("mp4", {"options": {"movflags": "faststart"}})],
)
def test_a_cut_video_is_refused(tmp_path, form, how):
    write_video(
        str(path := tmp_path / f"cut.{form}"),
        form,
        **how | ({"codec": "mpeg4"} if form == "avi" else {}),
    )
    path.write_bytes(path.read_bytes()[: -900 if form == "avi" else -200])
    with pytest.raises(ValueError, match="truncated, damaged"):
        read_loop(path)


def test_h264_inside_dicom(tmp_path):
    write_video(video := io.BytesIO(), "mp4")
    about = {
        "Rows": 64,
        "Columns": 64,
        "NumberOfFrames": 25,
        "SamplesPerPixel": 3,
        "BitsAllocated": 8,
        "FrameTime": 40,
    }
    file = new_file(
        uid.UltrasoundMultiFrameImageStorage, PhotometricInterpretation="YBR_PARTIAL_420", **about
    )
    file.file_meta.TransferSyntaxUID, file.PixelData = (
        uid.MPEG4HP41,
        encapsulate([video.getvalue()], has_bot=False),
    )
    file.save_as(tmp_path / "loop.dcm", enforce_file_format=True)
    np.testing.assert_allclose(read_loop(tmp_path / "loop.dcm").frames, FRAMES, atol=3)


@pytest.fixture(scope="module")
def real(shared):
    return read_loop(
        shared / "data/samples/camus_nifti/patient0001/patient0001_4CH_half_sequence.nii.gz"
    )


def test_a_cut_loop_gets_the_whole_loops_ejection_fraction_or_none(real):
    result = fewmed.echo_segment(
        [real.frames[:count] for count in range(20, 2, -1)], spacing_mm=real.spacing_mm
    )
    by_case = {row["case"]: row for row in result.loops}
    whole, *prefixes = (by_case[name] for name in result.names)
    suffixes = [
        measure_loop(result.masks[0][start:], real.spacing_mm, None).row for start in range(1, 18)
    ]
    assert whole["ef_percent"] == pytest.approx(66, abs=5)
    for row in [*prefixes, *suffixes]:
        assert (
            row["reason"]
            if row["ef_percent"] is None
            else abs(row["ef_percent"] - whole["ef_percent"]) < 5
        )


def test_a_loop_that_outgrew_its_region_gets_no_volume(real, tmp_path):
    frames = np.pad(real.frames[::2, ::2, ::2], [(0, 0), (40, 90), (60, 120)])
    region = 60, 40, frames.shape[2] - 121, frames.shape[1] - 91
    larger = np.stack([cv2.resize(frame, None, fx=1.25, fy=1.25) for frame in frames])
    paths = [
        write_loop(tmp_path / f"{n}.dcm", own, "MONOCHROME2", 0.0616, region)
        for n, own in enumerate((frames, larger))
    ]
    fitting, outgrown = (fewmed.echo_segment(path).rows[0]["lv_area_cm2"] for path in paths)
    assert fitting == pytest.approx(29, abs=3) and outgrown is None


def test_a_second_run_into_the_input_folder_has_the_same_cases(command, tmp_path):
    (folder := tmp_path / "site GT").mkdir()
    Image.fromarray(apical_phantom(1, 112)[0]).save(folder / "GT_1957_a4c.jpg")
    for _ in range(2):
        assert fewmed.echo_segment(folder, out=folder).names == ["GT_1957_a4c"]
    run = fewmed.echo_train(
        write_echo_phantoms(tmp_path / "data", 2, 32), tmp_path / "run", profile="smoke"
    )
    ended = command(
        "echo", "segment", folder, "--model", run.folder, "--out", run.folder, "--overwrite"
    )
    assert "results of `fewmed echo train`" in ended.err


@pytest.mark.parametrize(
    "level, scale, thickness", [(255, 0.5, 1), (255, 0.8, 2), (70, 0.6, 1), (0, 0.6, 2)]
)
def test_no_stroke_of_burnt_in_text_reaches_a_picture(level, scale, thickness):
    frame, labels = apical_phantom(1, 448)
    pictures = []
    for name in ("SURNAME GIVEN", "1970-12-31 MRN"):
        written = frame.copy()
        for row in range(25, 448, 60):
            cv2.putText(
                written, name, (140, row), cv2.FONT_HERSHEY_SIMPLEX, scale, level, thickness
            )
        pictures.append((written.astype(float), without_text(written, labels).astype(float)))
    # What tells one name from the other, at the scale of a letter's strokes.
    before, after = (
        np.abs(cv2.Laplacian(cv2.GaussianBlur(a - b, (0, 0), 1), -1)).sum()
        for a, b in zip(*pictures)
    )
    assert (
        after < 0.1 * before
        and pictures[0][1][labels == 2].mean() > 2 * pictures[0][1][labels == 1].mean()
    )


def test_a_screen_with_no_sector_is_not_drawn(tmp_path):
    for name in ("first", "other"):
        screen = np.full((480, 640), 60, np.uint8)
        cv2.putText(screen, f"NAME: {name}", (40, 200), cv2.FONT_HERSHEY_SIMPLEX, 2, 255, 12)
        fewmed.echo_segment(screen, out=tmp_path / name)
    first, other = (
        np.asarray(Image.open(tmp_path / name / "images_0.png")) for name in ("first", "other")
    )
    assert not first[100:].any() and not other[100:].any()


def test_each_view_has_its_own_pixel_size(shared):
    camus = shared / "data/camus"
    views = [
        [camus / f"masks/patient0183_{view}_{phase}.png" for phase in ("ED", "ES")]
        for view in ("2CH", "4CH")
    ]
    found = fewmed.echo_ef(*views, frames=camus / "frames.csv")
    assert found.edv_ml == pytest.approx(68.5, abs=0.1)
