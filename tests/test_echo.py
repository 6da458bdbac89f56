"""Echo from a scanner's files to the tables, with the packaged model where real frames are at hand."""

import json

import cv2
import imageio.v3 as iio
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import torch
from dicom_files import PATIENT, write_loop
from PIL import Image
from pydicom.pixels import convert_color_space

import fewmed
from fewmed.datasets.echo_phantoms import apical_phantom, write_echo_phantoms
from fewmed.echo.model import PACKAGED_MODEL, EchoModel
from fewmed.metrics import overlap
from fewmed.scans.loops import read_label_loop, read_loop

TOP, LEFT = 90, 130


def on_a_screen(frames):
    """Frames inside a larger colour picture, with text and a trace; and where those are."""
    extras = np.zeros((frames.shape[1] + 190, frames.shape[2] + 260, 3), np.uint8)
    cv2.putText(
        extras, "PATIENT NAME 31/12/1970", (12, 40), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 2
    )
    cv2.putText(
        extras, "MI 1.2", (LEFT + 4, TOP + 30), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 220, 0), 2
    )
    x = np.arange(20, extras.shape[1] - 20)
    cv2.polylines(
        extras,
        [np.column_stack([x, len(extras) - 40 - 30 * (x % 90 < 6)]).astype(np.int32)],
        False,
        (0, 255, 0),
        2,
    )
    screen = np.zeros((len(frames), *extras.shape), np.uint8)
    screen[:, TOP : TOP + frames.shape[1], LEFT : LEFT + frames.shape[2]] = frames[..., None]
    return np.maximum(screen, extras), extras.any(axis=-1)


def mean_dice(pred, truth):
    return np.mean([overlap(pred == value, truth == value).dice for value in (1, 2, 3)])


@pytest.fixture(scope="module")
def loop(shared):
    folder = shared / "data/samples/camus_nifti/patient0001"
    return folder / "patient0001_4CH_half_sequence.nii.gz", read_label_loop(
        folder / "patient0001_4CH_half_sequence_gt.nii.gz"
    ).frames


def test_every_format_gives_the_same_frames(tmp_path):
    frames = np.stack(
        [
            cv2.GaussianBlur(apical_phantom(1, 96, squeeze / 5)[0], (0, 0), 1.5)
            for squeeze in range(6)
        ]
    )
    colour = frames[..., None].repeat(3, -1)
    write_loop(tmp_path / "grey.dcm", frames, "MONOCHROME2", 0.03, FrameTime=20)
    write_loop(
        tmp_path / "inverted",
        255 - frames,
        "MONOCHROME1",
        FrameTimeVector=[0, 20, 20, 20, 20, 20],
        PixelSpacing=[1, 1],
    )
    write_loop(tmp_path / "rgb.DCM", colour, "RGB", CineRate=50)
    write_loop(
        tmp_path / "ybr.dcm",
        convert_color_space(colour, "RGB", "YBR_FULL"),
        "YBR_FULL",
        FrameTime=20,
    )
    for name, codec in [("loop.avi", "mpeg4"), ("loop.mp4", "libx264")]:
        iio.imwrite(tmp_path / name, colour, plugin="pyav", codec=codec, fps=50)
    for path in tmp_path.iterdir():
        found = read_loop(path)
        assert np.abs(found.frames - frames.astype(int)).mean() < (
            4 if path.stem == "loop" else 0.1
        ), path
        assert found.frame_ms == pytest.approx(20) and found.spacing_mm == (
            pytest.approx((0.3, 0.3)) if path.stem == "grey" else None
        )


def test_a_loop_on_a_screen_scores_as_the_clean_one(ok, loop, tmp_path):
    clean, truth = read_loop(loop[0]).frames, loop[1]
    screen, text = on_a_screen(clean)
    write_loop(tmp_path / "screen.dcm", screen, "RGB", 0.0308, FrameTime=20)
    write_loop(tmp_path / "bare.dcm", screen * ~text[..., None], "RGB", 0.0308, FrameTime=20)
    (tmp_path / "pairs.csv").write_text("Case;2CH;4CH\r\none;screen.dcm;bare\r\n")
    (tmp_path / "cases.csv").write_text("scan,case\nbare.dcm,screen\n")
    out = tmp_path / "out"
    ok(
        "echo",
        "segment",
        loop[0],
        tmp_path / "screen.dcm",
        tmp_path / "bare.dcm",
        "--pairs",
        tmp_path / "pairs.csv",
        "--out",
        out,
    )
    mask = nib.load(out / "patient0001_4CH_half_sequence_labels.nii.gz")
    assert mask.shape == nib.load(loop[0]).shape and np.array_equal(
        mask.affine, nib.load(loop[0]).affine
    )
    pasted = read_label_loop(out / "screen_labels.nii.gz").frames[
        :, TOP : TOP + clean.shape[1], LEFT : LEFT + clean.shape[2]
    ]
    plain = mean_dice(np.asarray(mask.dataobj).T, truth)
    assert plain > 0.88 and abs(mean_dice(pasted, truth) - plain) < 0.01

    ok(
        "echo",
        "segment",
        tmp_path / "bare.dcm",
        "--cases",
        tmp_path / "cases.csv",
        "--out",
        tmp_path / "bare",
    )
    assert (out / "screen.png").read_bytes() == (
        tmp_path / "bare/screen.png"
    ).read_bytes()  # so no text is in it
    everything = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert not any(value.encode() in everything for value in PATIENT.values())
    loops = pd.read_csv(out / "loops.csv").set_index("case")
    assert set(loops.method) == {"single-plane"} and np.ptp(loops.ef_percent) < 3
    assert loops.ed_frames["screen"] <= 3 and loops.es_frames["screen"] >= len(clean) - 4
    assert pd.read_csv(out / "biplane.csv").edv_ml[0] == pytest.approx(
        loops.edv_ml["screen"], abs=0.2
    )
    assert fewmed.check_anatomy(pasted).valid.all() and "frame 0: " in fewmed.browse(out).caption


def test_what_is_no_apical_view_is_failed_whichever_way_up(ok, shared, loop, tmp_path):
    frame, rng = (
        read_loop(shared / "data/camus/images/patient0001_2CH_ED.png").frames[0],
        np.random.default_rng(0),
    )
    mri = fewmed.read_scan(shared / "data/chaos/image_1.nii.gz").voxels[[8, 16, 24], ::-1] * 0.29
    pictures = {
        "noise": rng.integers(0, 255, (300, 300)),
        "blank": 0 * frame,
        "sideways": frame.T,
        **{
            f"head{i}": read_loop(path).frames[0]
            for i, path in enumerate(
                sorted((shared / "data/cohorts/fetal_head/images").iterdir())[:3]
            )
        },
        **{f"mri{i}": m for i, m in enumerate(mri)},
    }
    (tmp_path / "in").mkdir()
    for name, pixels in pictures.items():
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "in" / f"{name}.png")
    write_loop(
        tmp_path / "in" / "sideways_loop.dcm",
        read_loop(loop[0]).frames[:8].transpose(0, 2, 1).copy(),
        "MONOCHROME2",
    )
    ok("echo", "segment", tmp_path / "in", "--out", tmp_path / "out")
    assert set(pd.read_csv(tmp_path / "out/frames.csv").status) == {"failed"}
    assert (
        pd.read_csv(tmp_path / "out/loops.csv").ef_percent.isna().all()
        and not read_label_loop(tmp_path / "out/sideways_labels.png").frames.any()
    )


def by_name(result):
    rows = {row["case"]: row for row in result.loops}
    return [rows[name] for name in result.names]


def test_a_turned_loop_gets_the_same_masks_on_its_own_grid(loop):
    frames, ways = read_loop(loop[0]).frames[:, ::2, ::2], {"": (), "v": 1, "h": 2, "vh": (1, 2)}
    result = fewmed.echo_segment([np.flip(frames, axes) for axes in ways.values()])
    assert [row["flip"] for row in result.rows[:: len(frames)]] == list(ways)
    for masks, axes in zip(result.masks, ways.values()):
        assert mean_dice(np.flip(masks, axes), result.masks[0]) > 0.999
    assert np.ptp([row["ef_percent"] for row in result.loops]) < 0.5
    forced = fewmed.echo_segment(frames[0, ::-1], flip="none")
    assert forced.rows[0]["status"] == "failed"
    assert fewmed.echo_segment(frames[0, ::-1], flip="v").rows[0]["status"] != "failed"


def test_a_dark_a_flat_and_a_shallow_loop_keep_their_ejection_fraction(loop):
    frames, truth = read_loop(loop[0]).frames[:, ::2, ::2], loop[1][:, ::2, ::2]
    base = np.flatnonzero((truth == 1).any(axis=(0, 2)))[-1]
    loops = [frames, frames // 6, (70 + frames // 3) * (frames > 0), frames[:, : base + 1]]
    result = fewmed.echo_segment(loops, spacing_mm=0.616)
    usual, *_, shallow = rows = by_name(result)
    for row, masks in zip(rows, result.masks):
        assert overlap(masks == 1, truth[:, : masks.shape[1]] == 1).dice > 0.9
        assert (
            row["ef_low"] < usual["ef_percent"] < row["ef_high"] and -35 < row["gls_percent"] < -10
        )
    assert shallow["la_volume_ml"] is None
    assert "atrium is not wholly in the picture" in shallow["reason"]


def test_doubtful_loops_come_first_and_two_views_narrow_the_interval(loop, tmp_path):
    frames = read_loop(loop[0]).frames[:, ::2, ::2]
    hazy = np.stack([cv2.GaussianBlur(frame, (0, 0), 4) for frame in frames]) * (frames > 0)
    for name, own in {"a": frames, "b": hazy, "c": frames[:6]}.items():
        write_loop(tmp_path / f"{name}.dcm", own, "MONOCHROME2")
    (tmp_path / "pairs.csv").write_text("case,2ch,4ch\none,a,b\n")
    result = fewmed.echo_segment(tmp_path, pairs=tmp_path / "pairs.csv", out=tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/loops.csv")
    widths = table.ef_high - table.ef_low
    assert table.case[0] == "c" and np.isnan(widths[0]) and widths[1] > widths[2] > 0
    (both,) = result.biplane
    assert both["ef_high"] - both["ef_low"] == pytest.approx(np.hypot(*widths[1:]) / 2, abs=0.2)


def test_training_calibrates_the_interval_or_keeps_the_one_it_started_with(tmp_path):
    packaged, cpu = EchoModel(None, torch.device("cpu")).ef_spread, torch.device("cpu")
    for patients, is_own in [(5, False), (25, True)]:
        data = write_echo_phantoms(tmp_path / f"data{patients}", patients, 128)
        settings = {
            "start": "packaged",
            "steps": 1,
            "batch": 2,
            "labelled": 0.1,
            "pseudo_weight": 0,
        }
        run = fewmed.echo_train(data, tmp_path / f"run{patients}", **settings)
        spread = EchoModel(run.folder, cpu).ef_spread
        assert spread > 0 and (spread != packaged) == is_own


def test_fine_tuning_and_scoring_with_the_ventricle_alone(command, ok, tmp_path):
    data = write_echo_phantoms(tmp_path / "data", 5, 64)
    for path in (data / "masks").iterdir():
        Image.fromarray(np.asarray(Image.open(path)) == 1).convert("L").save(path)
    assert (
        "add --start packaged"
        in command("echo", "train", data, "--out", tmp_path / "run", "--profile", "smoke").err
    )
    assert (
        "ventricle alone"
        in ok(
            "echo",
            "train",
            data,
            "--out",
            tmp_path / "run",
            "--start",
            "packaged",
            "--steps",
            2,
            "--set",
            "batch=2",
        ).err
    )
    rows = json.loads(ok("echo", "benchmark", data, "--model", tmp_path / "run", "--json").out)
    assert (
        all(row["dice"] == row["dice_lv"] and row["dice_myo"] is None for row in rows)
        and PACKAGED_MODEL.stat().st_size < 8e6
    )


def test_check_and_ef_commands(command, ok, tmp_path):
    masks = write_echo_phantoms(tmp_path, 1, 256) / "masks"
    views = [
        part
        for view in "24"
        for part in (
            f"--{view}ch",
            *(masks / f"phantom001_{view}CH_{phase}.png" for phase in ("ED", "ES")),
        )
    ]
    bare, scaled = (
        json.loads(ok("echo", "ef", *views, *extra, "--json").out)
        for extra in ([], ["--spacing", 0.586, 0.586])
    )
    assert (
        bare["edv_ml"] is None
        and scaled["edv_ml"] > 50
        and bare["ef_percent"] == pytest.approx(scaled["ef_percent"], abs=0.2)
    )
    cv2.imwrite(views[1], cv2.circle(cv2.imread(views[1], 0), (128, 110), 4, 0, -1))
    (row,) = json.loads(
        ok(
            "echo",
            "check",
            views[1],
            "--rules",
            "reference",
            "--json",
            "--out",
            tmp_path / "faults",
        ).out
    )
    assert not row["valid"] and row["faults"][0]["at"] == [110, 128] and len(row["values"]) == 12
    assert (tmp_path / "faults/phantom001_2CH_ED_faults.png").exists()
    views[2].unlink()
    assert "phantom001_2CH_ES.png: no such file" in command("echo", "ef", *views).err


@pytest.mark.parametrize(
    "spoil, cause",
    [
        (
            lambda mask: Image.fromarray(np.asarray(Image.open(mask)) * 2).save(mask),
            "unknown labels [4, 6]",
        ),
        (
            lambda mask: mask.write_bytes((mask.parents[1] / "images" / mask.name).read_bytes()),
            "looks like an image",
        ),
        (lambda mask: Image.open(mask).resize((20, 32)).save(mask), "but its image"),
        (lambda mask: (mask.parents[1] / "images" / mask.name).unlink(), "no image"),
    ],
)
def test_a_bad_mask_is_named(command, tmp_path, spoil, cause):
    spoil(write_echo_phantoms(tmp_path / "data", 2, 32) / "masks/phantom002_4CH_ED.png")
    ended = command(
        "echo", "train", tmp_path / "data", "--out", tmp_path / "run", "--profile", "smoke"
    )
    assert (
        ended.code == 1
        and cause in ended.err
        and "phantom002_4CH_ED.png" in ended.err
        and not (tmp_path / "run").exists()
    )


def test_no_labels_and_bad_fractions_are_refused(command, tmp_path):
    data = write_echo_phantoms(tmp_path / "data", 2, 32)
    assert (
        "no training frame has a mask"
        in command("echo", "train", data / "images", "--out", tmp_path / "run").err
    )
    assert (
        "labelled = 5"
        in command("echo", "train", data, "--out", tmp_path / "run", "--labelled", 5).err
    )
