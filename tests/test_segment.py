"""`fewmed segment` with its real method, from files to the table."""

import json
import os
import subprocess
import sys
from collections import Counter

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from dicom_files import PATIENT, write_series
from label_files import save

import fewmed
from fewmed.scans.axes import Turn, on_grid
from fewmed.scans.read import read_frames


def dice(prediction, truth):
    return [row["dice"] for row in fewmed.score(prediction, truth).rows]


def test_demo(ok, tmp_path):
    assert "Mean Dice 0.9" in ok("demo", "--out", tmp_path, "--count", 1).out
    assert (tmp_path / "demo.png").stat().st_size > 50_000


def test_one_scan_in_any_form_gets_one_mask(ok, phantoms, tmp_path):
    image, query = (fewmed.read_scan(phantoms / f"image_{n}.nii.gz") for n in (1, 2))
    values = np.array([0, 200, 500, 600, 7], np.float32)
    labels = image.holding(values[fewmed.read_labels(phantoms / "label_1.nii.gz").voxels])
    support = (
        save(tmp_path / "s.nii.gz", Turn((1, 0, 2), (0, 1)).apply(image)),
        save(tmp_path / "l.NII.GZ", labels),
    )
    with_nan = query.voxels.astype(np.float32)
    with_nan[0, 0, :3] = np.nan
    save(tmp_path / "in" / "plain.nii.gz", query)
    save(tmp_path / "in" / "turned.nii.gz", Turn((2, 0, 1), (1, 2)).apply(query.holding(with_nan)))
    write_series(tmp_path / "in" / "dicom", Turn((0, 1, 2), (0,)).apply(query))
    out, fitted = tmp_path / "out", tmp_path / "fitted.safetensors"
    ended = ok(
        "segment", tmp_path / "in", "--support", *support, "--out", out, "--fast", "--save", fitted
    )
    assert "fully labelled (labels 7, 200, 500, 600)" in ended.err

    truth = query.holding(values[fewmed.read_labels(phantoms / "label_2.nii.gz").voxels])
    assert np.mean(dice(out / "plain_labels.nii.gz", truth)) > 0.75
    for name in ("turned", "dicom"):
        assert min(dice(out / f"{name}_labels.nii.gz", out / "plain_labels.nii.gz")) >= 0.99
    mask, source = (
        nib.load(out / "turned_labels.nii.gz"),
        nib.load(tmp_path / "in" / "turned.nii.gz"),
    )
    assert mask.shape == source.shape and np.array_equal(mask.affine, source.affine)
    table = pd.read_csv(out / "volumes.csv").set_index(["scan", "label"])
    expected_ml = (mask.get_fdata() == 200).sum() * np.prod(mask.header.get_zooms()) / 1000
    assert (
        table.volume_ml["turned", 200] == pytest.approx(expected_ml, abs=0.01) and len(table) == 12
    )
    record = json.loads((out / "run.json").read_text())
    assert (record["seed"], record["version"], record["supports"][0]["image"]) == (
        0,
        fewmed.__version__,
        str(support[0]),
    )
    everything = (
        b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
        + (ended.out + ended.err).encode()
    )
    assert not any(value.encode() in everything for value in PATIENT.values())

    ok("segment", tmp_path / "in" / "plain.nii.gz", "--fitted", fitted, "--out", tmp_path / "later")
    assert (tmp_path / "later" / "plain_labels.nii.gz").read_bytes() == (
        out / "plain_labels.nii.gz"
    ).read_bytes()


def test_blank_slices_between_sparse_labels_are_not_background(ok, phantoms, tmp_path):
    labels = fewmed.read_labels(phantoms / "label_1.nii.gz")
    sparse = save(
        tmp_path / "sparse.nii.gz",
        labels.holding(
            labels.voxels * np.isin(np.arange(8), [2, 5])[:, None, None].astype(np.uint8)
        ),
    )
    common = (
        "segment",
        phantoms / "image_2.nii.gz",
        "--support",
        phantoms / "image_1.nii.gz",
        sparse,
        "--fast",
        "--out",
    )
    assert "labelled on axial slices 2,5 only" in ok(*common, tmp_path / "read").err
    assert "fully labelled" in ok(*common, tmp_path / "told", "--labelled-slices", "all").err
    read, told = (
        np.mean(dice(tmp_path / name / "image_2_labels.nii.gz", phantoms / "label_2.nii.gz"))
        for name in ("read", "told")
    )
    assert read > 0.9 and read > told


def test_a_rerun_with_edits_encodes_nothing_again(ok, phantoms, support, tmp_path, monkeypatch):
    common = (
        "segment",
        phantoms / "image_2.nii.gz",
        phantoms / "image_3.nii.gz",
        *support,
        "--fast",
        "--out",
        tmp_path,
    )
    ok(*common)
    corrected, other = tmp_path / "image_2_labels.nii.gz", tmp_path / "image_3_labels.nii.gz"
    corrected.write_bytes(edit := (phantoms / "label_2.nii.gz").read_bytes())
    before = other.read_bytes()
    monkeypatch.setattr("fewmed.oneshot.encoders.PatchEncoder._encode", None)
    ok(*common, "--use-edits")
    assert corrected.read_bytes() == edit and other.read_bytes() != before
    assert len(json.loads((tmp_path / "run.json").read_text())["supports"]) == 2


def test_one_bad_scan_loses_no_other_and_twins_get_two_outputs(
    command, phantoms, support, quick, tmp_path
):
    scan = fewmed.read_scan(phantoms / "image_2.nii.gz")
    paths = [
        save(tmp_path / name, scan)
        for name in ("a/t2.nii.gz", "b/t2.nii.gz", "=1+1.nii.gz", "é, b.nii.gz", "cut.nii.gz")
    ]
    paths[-1].write_bytes(paths[-1].read_bytes()[:999])
    ended = command("segment", *paths[::-1], *support, *quick, "--out", tmp_path / "out")
    assert ended.code == 1 and "cut.nii.gz: truncated" in ended.err
    assert set(pd.read_csv(tmp_path / "out" / "volumes.csv").scan) == {
        "a_t2",
        "b_t2",
        "'=1+1",
        "é, b",
    }
    assert not list((tmp_path / "out").glob("cut*"))


@pytest.mark.parametrize("saved, fitted_on", [(False, 2), (True, 1)])
def test_a_larger_cohort_is_fitted_again_unless_the_fit_was_saved(
    ok, phantoms, support, quick, tmp_path, saved, fitted_on
):
    options = *support, *quick, "--out", tmp_path / "out", *["--save", tmp_path / "fitted"] * saved
    ok("segment", phantoms / "image_2.nii.gz", *options)
    ok("segment", phantoms / "image_2.nii.gz", phantoms / "image_3.nii.gz", *options)
    assert json.loads((tmp_path / "out/run.json").read_text())["pool_size"] == fitted_on


def test_nothing_is_overwritten_unasked(command, ok, phantoms, support, quick, tmp_path):
    scan = save(tmp_path / "in" / "q.nii.gz", fewmed.read_scan(phantoms / "image_2.nii.gz"))
    mask, common = (
        tmp_path / "out" / "q_labels.nii.gz",
        ("segment", scan, *quick, "--out", tmp_path / "out"),
    )
    ok(*common, *support)
    first = mask.stat().st_mtime_ns, mask.read_bytes()
    ok(*common, phantoms / "image_3.nii.gz", *support)
    assert set(pd.read_csv(tmp_path / "out" / "volumes.csv").scan) == {"q", "image_3"}
    other = "--support", phantoms / "image_4.nii.gz", phantoms / "label_4.nii.gz"
    assert "other settings (supports)" in command(*common, *other).err
    save(scan, fewmed.read_scan(phantoms / "image_5.nii.gz"))
    assert "mask of a different image" in command(*common, *support).err
    assert (mask.stat().st_mtime_ns, mask.read_bytes()) == first
    assert (
        "not in volumes.csv: image_3" in ok(*common, *other, "--overwrite").err
        and mask.read_bytes() != first[1]
    )

    own = save(tmp_path / "in" / "q_labels.nii.gz", fewmed.read_labels(phantoms / "label_5.nii.gz"))
    content = own.read_bytes()
    ended = command(
        "segment", scan, "--support", scan, own, *quick, "--out", tmp_path / "in", "--overwrite"
    )
    assert "is an input" in ended.err and own.read_bytes() == content


@pytest.mark.parametrize(
    "fault", ["no such file", "not the grid", "mm off the grid", "is empty", "looks like an image"]
)
def test_bad_labels_get_a_message_and_no_output(command, phantoms, tmp_path, fault):
    image, labels = (
        fewmed.read_scan(phantoms / "image_1.nii.gz"),
        fewmed.read_labels(phantoms / "label_1.nii.gz"),
    )
    spoilt = {
        "not the grid": fewmed.Scan(labels.voxels[1:], labels.affine),
        "mm off the grid": fewmed.Scan(labels.voxels, labels.affine * [1, 1.1, 1, 1]),
        "is empty": labels.holding(0 * labels.voxels),
        "looks like an image": image,
    }
    path = (
        save(tmp_path / "mine.nii.gz", spoilt[fault])
        if fault in spoilt
        else tmp_path / "mine.nii.gz"
    )
    ended = command("segment", image.name, "--support", image.name, path, "--out", tmp_path / "out")
    assert (
        ended.code == 1
        and fault in ended.err
        and "mine.nii.gz" in ended.err
        and not (tmp_path / "out").exists()
    )


def test_an_encoder_that_cannot_be_had(phantoms, support, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    arguments = [
        sys.executable,
        "-m",
        "fewmed",
        "segment",
        support[1],
        *support,
        "--out",
        tmp_path / "out",
    ]
    ended = subprocess.run(arguments, env=offline, capture_output=True, text=True)
    assert (
        ended.returncode == 1
        and "FEWMED_MODELS" in ended.stderr
        and "Traceback" not in ended.stderr
    )
    assert not (tmp_path / "out").exists()


def test_labels_in_another_orientation_are_the_same_support(phantoms):
    image, labels = (
        fewmed.read_scan(phantoms / "image_1.nii.gz"),
        fewmed.read_labels(phantoms / "label_1.nii.gz"),
    )
    turned = fewmed.read_labels(Turn((2, 1, 0), (0, 2)).apply(labels), image)
    np.testing.assert_array_equal(on_grid(turned, image), labels.voxels)


@pytest.mark.parametrize("held_bytes", [2**30, 0])
def test_each_scan_is_read_once(phantoms, support, quick, tmp_path, monkeypatch, held_bytes):
    from fewmed.scans import sources

    reads = Counter()
    monkeypatch.setattr("fewmed.jobs.scans.reading.HELD_BYTES", held_bytes)
    monkeypatch.setattr(
        sources, "read_frames", lambda path: reads.update([path.name]) or read_frames(path)
    )
    monkeypatch.setattr(
        "my_method.NearestIntensity.fit",
        lambda self, supports, pool: fewmed.Segmenter.fit(self, supports, list(pool)),
    )
    for options in ({}, {}, {"use_edits": True}):  # new, continued, and again with a correction
        reads.clear()
        fewmed.segment(phantoms, [support[1:]], out=tmp_path, method=quick[1], **options)
        assert [reads[f"image_{number}.nii.gz"] for number in range(1, 6)] == [1] * 5
        (tmp_path / "image_2_labels.nii.gz").write_bytes((phantoms / "label_2.nii.gz").read_bytes())
