"""Every table follows from the masks and the calibration as they now are."""

import gzip
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from dicom_files import write_loop, write_series
from label_files import save
from PIL import Image

import fewmed
from fewmed.datasets.echo_phantoms import apical_phantom
from fewmed.datasets.phantoms import abdominal_phantom
from fewmed.scans.axes import Turn
from fewmed.scans.read import read_frames

SHAPE = (5, 32, 32)
SUPPORT = abdominal_phantom(1, SHAPE)


def tables(folder):
    return {
        name: (folder / name).read_text()
        for name in ("volumes.csv", "frames.csv", "loops.csv", "biplane.csv")
        if (folder / name).exists()
    }


def as_fresh(out):
    """The tables of a copy of the folder, after they were deleted there and rebuilt."""
    copy = shutil.copytree(out, out.with_name("copy"))
    for name in tables(copy):
        (copy / name).unlink()
    fewmed.volumes(copy)
    found = tables(copy)
    shutil.rmtree(copy)
    return found


@pytest.mark.parametrize("seed", range(5))
def test_any_order_of_runs_edits_and_deletions(quick, tmp_path, seed):
    rng, out = np.random.default_rng(seed), tmp_path / "out"
    scans = {f"p{n}": abdominal_phantom(n, SHAPE)[0] for n in (2, 3, 4)}
    for name, scan in scans.items():
        save(tmp_path / "in" / f"{name}.nii.gz", scan)
    edits, use_edits = {}, False
    for action in [
        "run",
        *rng.choice(["run", "overwrite", "learn", "edit", "resave", "delete"], 12),
    ]:
        name = rng.choice(list(scans))
        mask = out / f"{name}_labels.nii.gz"
        if action == "edit":
            edits[name] = scans[name].holding(
                rng.integers(1, 7, dtype=np.uint8) * (rng.random(SHAPE) < 0.2)
            )
            save(mask, Turn((1, 2, 0), (0,)).apply(edits[name]))
        elif action == "resave" and mask.exists():
            save(
                mask,
                Turn((2, 1, 0), (1,)).apply(
                    scans[name].holding(fewmed.read_labels(mask, scans[name]).voxels * 1.0)
                ),
            )
        elif action == "delete":
            mask.unlink(missing_ok=True)
            edits.pop(name, None)
        if action in ("run", "overwrite", "learn"):
            overwrite = action == "overwrite" or (use_edits and not edits)
            use_edits = bool(edits) and (use_edits or action == "learn")
            result = fewmed.segment(
                tmp_path / "in",
                [SUPPORT],
                out=out,
                method=quick[1],
                overwrite=overwrite,
                use_edits=use_edits,
            )
        else:
            result = fewmed.volumes(out)
        assert not result.failures and tables(out) == as_fresh(out)
        for row in result.rows:
            scan = scans[row["scan"]]
            labels = fewmed.read_labels(out / f"{row['scan']}_labels.nii.gz", scan).voxels
            own = labels == row["label"]
            assert row["volume_ml"] == pytest.approx(own.sum() * scan.voxel_ml, abs=0.01)
            assert not own.any() or row["intensity_median"] == np.median(scan.voxels[own])
            assert row["source"] == ("edited" if row["scan"] in edits else "automatic")
            assert row["scan"] not in edits or np.array_equal(labels, edits[row["scan"]].voxels)
        assert edits.keys() <= {row["scan"] for row in result.rows}


def test_an_edit_that_has_left_its_grid_or_its_image_gives_no_number(
    command, ok, support, quick, tmp_path
):
    scans = [save(tmp_path / f"in/p{n}.nii.gz", abdominal_phantom(n, SHAPE)[0]) for n in (2, 3)]
    job = "segment", tmp_path / "in", *support, *quick, "--out", tmp_path
    ok(*job)
    labels, mask = abdominal_phantom(2, SHAPE)[1], tmp_path / "p2_labels.nii.gz"
    nib.save(nib.Nifti1Image(labels.voxels.T, np.eye(4)), mask)
    ended = command("volumes", tmp_path)
    assert ended.code == 1 and "p2_labels.nii.gz lies up to" in ended.err
    assert set(pd.read_csv(tmp_path / "volumes.csv").scan) == {"p3"}
    save(mask, labels)
    save(scans[0], abdominal_phantom(7, SHAPE)[0])
    other = (tmp_path / "p3_labels.nii.gz").stat().st_mtime_ns
    assert "mask of a different image" in command(*job, "--use-edits").err
    assert (tmp_path / "p3_labels.nii.gz").stat().st_mtime_ns == other


@pytest.mark.parametrize("form", ["nifti", "dicom"])
def test_a_time_series_gets_a_mask_and_a_volume_for_each_frame(quick, tmp_path, form):
    frames, truths = zip(*(abdominal_phantom(seed, SHAPE) for seed in (2, 3, 4)))
    if form == "nifti":
        source = save(tmp_path / "cine.nii.gz", *frames)
    else:
        for time, frame in enumerate(frames):
            write_series(
                source := tmp_path / "cine",
                frame,
                f"t{time}",
                TriggerTime=time,
                SeriesInstanceUID="1.2",
                StudyInstanceUID="1",
            )
    one_frame = save(
        tmp_path / "drawn.nii.gz", *(t.holding(t.voxels * (t is truths[1])) for t in truths)
    )
    result = fewmed.segment(source, [(source, one_frame)], out=tmp_path / "out", method=quick[1])
    apart = fewmed.segment(list(frames), [(frames[1], truths[1])], method=quick[1])
    mask = tmp_path / "out/cine_labels.nii.gz"
    assert nib.load(mask).shape == (32, 32, 5, 3)
    for time, stored in enumerate(read_frames(mask)):
        np.testing.assert_array_equal(
            fewmed.read_labels(stored, frames[0]).voxels, apart.masks[time]
        )
        volumes = apart.table[apart.table.scan == apart.names[time]].volume_ml
        np.testing.assert_allclose(
            result.table[result.table.frame == time].volume_ml, volumes, atol=0.01
        )
    assert result.masks[0].shape == (3, *SHAPE) and {
        row["frame"] for row in fewmed.score(mask, one_frame).rows
    } == {1}
    browser = fewmed.browse(result)
    first = browser.plane_0["image"]
    browser.handle({"type": "choose", "name": "Frame", "index": 2})
    assert browser.plane_0["image"] != first and not browser.message


def test_pictures_of_any_size_and_depth_get_png_masks_and_areas(ok, quick, tmp_path):
    image, labels = (scan.voxels[2] for scan in abdominal_phantom(1, (5, 64, 64)))
    grey = (image / image.max() * 255).astype(np.uint8)
    (tmp_path / "in").mkdir()
    Image.fromarray(grey).save(tmp_path / "frame.png")
    Image.fromarray(labels).save(tmp_path / "in/frame_mask.png")
    Image.fromarray(grey[:50]).save(tmp_path / "in/short.jpg")
    Image.fromarray(grey.astype(np.uint16)).save(tmp_path / "in/deep.tif")
    Image.fromarray(np.stack([grey, grey, grey // 2], -1)).save(tmp_path / "in/colour.png")
    write_loop(tmp_path / "in/xray", 255 - grey, "MONOCHROME1", PixelSpacing=[0.5, 0.2])
    ok(
        "segment",
        tmp_path / "in",
        "--support",
        tmp_path / "frame.png",
        tmp_path / "in/frame_mask.png",
        *quick,
        "--out",
        tmp_path / "out",
    )
    masks = {
        name: np.asarray(Image.open(tmp_path / f"out/{name}_labels.png"))
        for name in ("short", "deep", "colour", "xray")
    }
    assert masks["short"].shape == (50, 64) and np.array_equal(masks["deep"], masks["xray"])
    table = pd.read_csv(tmp_path / "out/volumes.csv").set_index(["scan", "label"])
    assert table.volume_ml.isna().all() and table.area_mm2["deep"].isna().all()
    assert (
        table.area_px["xray", 1]
        == (masks["xray"] == 1).sum()
        == pytest.approx(table.area_mm2["xray", 1] / 0.1)
    )
    assert {
        row["dice"]
        for row in fewmed.score(
            tmp_path / "out/deep_labels.png", tmp_path / "out/xray_labels.png"
        ).rows
    } == {1}


def beat(seed):
    squeezes = (1 - np.cos(np.linspace(-0.3, 1.35, 12) * np.pi)) / 2
    return map(np.stack, zip(*(apical_phantom(seed, 112, squeeze) for squeeze in squeezes)))


@pytest.mark.parametrize("seed", range(2))
def test_any_order_of_echo_runs_edits_and_recalibrations(tmp_path, seed):
    rng, out = np.random.default_rng(seed), tmp_path / "out"
    (tmp_path / "in").mkdir()
    (pairs := tmp_path / "pairs.csv").write_text("case,2ch,4ch\n001,a,b\n")
    loops = {name: tuple(beat(number)) for number, name in enumerate("ab", start=1)}
    spacings_cm, edits = dict.fromkeys(loops, 0.13), set()
    for action in [
        "run",
        *rng.permutation(
            ["edit", "recalibrate", "overwrite", "delete", "edit", "recalibrate", "resave"]
        ),
    ]:
        name = rng.choice(list(loops))
        mask = out / f"{name}_labels.nii.gz"
        if action == "recalibrate":
            spacings_cm[name] = round(rng.uniform(0.08, 0.2), 3)
        elif action == "edit":
            save(mask, fewmed.read_scan(mask).holding(loops[name][1]))
            edits.add(name)
        elif action == "resave":
            mask.write_bytes(gzip.compress(gzip.decompress(mask.read_bytes())))
        elif action == "delete":
            mask.unlink()
            edits.discard(name)
        for own, (frames, _) in loops.items():
            write_loop(tmp_path / "in" / f"{own}.dcm", frames, "MONOCHROME2", spacings_cm[own])
        result = fewmed.echo_segment(
            tmp_path / "in", out=out, pairs=pairs, overwrite=action == "overwrite"
        )
        assert not result.failures and tables(out) == as_fresh(out)
        frames = result.table.set_index(["case", "frame"])
        for own, labels in zip(result.names, result.masks):
            assert frames.lv_area_cm2[own, 3] == pytest.approx(
                (labels[3] == 1).sum() * spacings_cm[own] ** 2, abs=0.01
            )
            assert (frames.status[own, 3] == "edited") == (own in edits)
        for row in result.loops:
            if row["case"] in edits:
                assert np.array_equal(
                    result.masks[result.names.index(row["case"])], loops[row["case"]][1]
                )
                assert row["ef_percent"] == pytest.approx(100 * (1 - 0.86 * 0.76**2), abs=3)
    fewmed.echo_segment(tmp_path / "in", out=out, spacing_mm=0.5, overwrite=True)
    assert "biplane.csv" not in tables(out) and len(pd.read_csv(out / "loops.csv")) == 2
