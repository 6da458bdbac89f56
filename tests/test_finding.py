"""Every file under a path ends up segmented, failed, or passed over with a reason."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import new_file, write_enhanced, write_series
from label_files import save
from PIL import Image
from pydicom import uid

import fewmed
from fewmed.datasets.phantoms import abdominal_phantom
from fewmed.scans.axes import Turn

IMAGE, LABELS = abdominal_phantom(1, (4, 32, 32))
AWKWARD = [
    "site GT",
    "mask fitting",
    "open-label arm",
    "segmentation_study",
    "GT_1957",
    "é, b",
    "=1+1",
    "a b.c",
    "x" * 230,
    os.fsdecode(b"gr\xfcn"),
]


def without_preamble(paths):
    for path in paths:
        file = pydicom.dcmread(path)
        file.preamble, file.file_meta = None, pydicom.FileMetaDataset()
        pydicom.dcmwrite(
            path.with_suffix(""), file, implicit_vr=True, little_endian=True, force_encoding=True
        )
        path.unlink()


def write_other_object(path, sop_class):
    new_file(sop_class).save_as(path, enforce_file_format=True)


def put_one(folder, name, kind, seed):
    """Writes something of this kind, and returns what must become of each of its files."""
    image, labels = abdominal_phantom(seed, (4, 32, 32))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}.nii.gz"
    if kind in ("scan", "labels", "cut"):
        save(path, labels if kind == "labels" else image)
        if kind == "cut":
            path.write_bytes(path.read_bytes()[:700])
        return {path: {"scan": "segmented", "labels": "passed over", "cut": "failed"}[kind]}
    if kind in ("text", "picture", "hidden"):
        path = (
            folder
            / {"text": f"{name}.txt", "picture": f"{name}.png", "hidden": f"._{name}.nii.gz"}[kind]
        )
        path.write_text("something else")
        return {path: "passed over"}
    exam = folder / name
    slices = write_series(exam, image)
    if kind == "bare exam":
        without_preamble(slices)
    elif kind == "cut exam":
        slices[0].write_bytes(slices[0].read_bytes()[:-100])
    fates = dict.fromkeys(exam.iterdir(), "failed" if kind == "cut exam" else "segmented")
    write_other_object(exam / "DIRFILE", uid.MediaStorageDirectoryStorage)
    write_other_object(exam / "report.dcm", uid.BasicTextSRStorage)
    return fates | dict.fromkeys([exam / "DIRFILE", exam / "report.dcm"], "passed over")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(6))
def test_each_file_of_a_random_tree_is_accounted_for_once(quick, tmp_path, seed):
    rng, root = np.random.default_rng(seed), tmp_path / "in"
    kinds = ["scan", "labels", "cut", "text", "picture", "hidden", "exam", "bare exam", "cut exam"]
    fates = {}
    for number, kind in enumerate([*kinds, *rng.choice(kinds, 6)]):
        folder = root.joinpath(*rng.choice(AWKWARD, rng.integers(3)))
        fates |= put_one(folder, f"{rng.choice(AWKWARD)}_{number}", kind, 2 + number)
    result = fewmed.segment(root, [(IMAGE, LABELS)], out=tmp_path / "out", method=quick[1])
    assert sorted((Path(row["file"]), row["status"]) for row in result.files) == sorted(
        fates.items()
    )
    assert all(row["reason"] for row in result.files if row["status"] != "segmented")
    assert set(result.scans) == {
        row["case"] for row in result.files if row["status"] == "segmented"
    }
    counts = pd.read_csv(tmp_path / "out/files.csv").status.value_counts()
    assert (
        f"Files: {counts['segmented']} segmented, {counts['failed']} failed, "
        f"{counts['passed over']} passed over" in repr(result)
    )


def test_an_unreadable_folder_and_an_undecodable_path_are_named(
    command, support, quick, tmp_path, monkeypatch
):
    save(tmp_path / "in/good.nii.gz", IMAGE)
    (tmp_path / "in/locked").mkdir()
    sitk.WriteImage(sitk.GetImageFromArray(IMAGE.voxels), tmp_path / "a.mha")
    shutil.copy(tmp_path / "a.mha", tmp_path / "in" / os.fsdecode(b"gr\xfcn.mha"))
    iterdir = Path.iterdir

    def refusing(path):  # root, who runs some tests, is never refused
        if path.name == "locked":
            raise PermissionError(13, "Permission denied")
        return iterdir(path)

    monkeypatch.setattr(Path, "iterdir", refusing)
    ended = command("segment", tmp_path / "in", *support, *quick, "--out", tmp_path / "out")
    assert ended.code == 1 and "locked: cannot be read" in ended.err and "not UTF-8" in ended.err
    assert (tmp_path / "out/good_labels.nii.gz").exists()


def write_dixon(exam, seed, one_series):
    image = abdominal_phantom(seed, (4, 32, 32))[0]
    for number, part in enumerate(["F", "W", "opp", "in"]):
        about = {"SeriesNumber": 5 + number, "SeriesDescription": f"t1_vibe_dixon_tra_{part}"}
        if one_series:
            about = {
                "SeriesInstanceUID": f"1.5.{seed}",
                "ImageType": ["DERIVED", "PRIMARY", part.upper()],
            }
        write_series(
            exam / part,
            image.holding(image.voxels + number),
            StudyInstanceUID=f"1.2.{seed}",
            **about,
        )
    return image


@pytest.mark.parametrize("one_series", [False, True])
def test_the_dixon_series_like_the_supports_is_chosen(quick, tmp_path, one_series):
    write_dixon(tmp_path / "first", 1, one_series)
    write_dixon(tmp_path / "second", 2, one_series)
    result = fewmed.segment(tmp_path / "second", [(tmp_path / "first/W", LABELS)], method=quick[1])
    assert {
        Path(row["file"]).parent.name for row in result.files if row["status"] == "segmented"
    } == {"W"}


def test_a_localiser_inside_a_series_is_passed_over(quick, tmp_path):
    same = {"SeriesInstanceUID": "1.2.3", "StudyInstanceUID": "1.2"}
    write_series(tmp_path, IMAGE, **same)
    across = Turn((1, 0, 2), ()).apply(IMAGE)
    write_series(tmp_path, fewmed.Scan(across.voxels[:1], across.affine), "loc", **same)
    result = fewmed.segment(tmp_path, [(tmp_path, LABELS)], method=quick[1])
    assert [row["reason"] for row in result.files if row["reason"]] == ["is a localiser"]


def test_two_enhanced_files_of_one_study_are_two_cases(quick, tmp_path):
    paths = [
        write_enhanced(
            tmp_path / f"{n}.dcm", [abdominal_phantom(n, (4, 32, 32))[0]], StudyInstanceUID="1.2"
        )
        for n in (2, 3)
    ]
    assert fewmed.segment(paths, [(IMAGE, LABELS)], method=quick[1]).names == ["2", "3"]


def test_a_second_patient_with_the_same_file_name_is_a_second_case(ok, support, quick, tmp_path):
    for seed, folder in enumerate("ac", start=2):
        save(tmp_path / folder / "scan.nii.gz", abdominal_phantom(seed, (4, 32, 32))[0])
        ok("segment", tmp_path / folder, *support, *quick, "--out", tmp_path / "o", "--overwrite")
    (tmp_path / "a").rename(tmp_path / "moved")
    ok("segment", tmp_path / "moved", *support, *quick, "--out", tmp_path / "o")
    assert set(pd.read_csv(tmp_path / "o/volumes.csv").scan) == {"scan", "scan_2"}


def test_a_run_into_its_own_input_folder_passes_over_its_outputs(quick, tmp_path):
    Image.fromarray(IMAGE.voxels[2].astype(np.uint16)).save(tmp_path / "a.tif")
    pair = IMAGE.voxels[1], LABELS.voxels[1]
    for _ in range(2):
        assert fewmed.segment(tmp_path, [pair], out=tmp_path, method=quick[1]).scans == ["a"]


def test_train_and_suggest_find_what_segment_finds(command, tmp_path):
    fates = {}
    for number, kind in enumerate(["scan", "exam", "bare exam", "cut", "text"]):
        fates |= put_one(tmp_path / "in/site GT", f"p{number}", kind, number)
    ended = command(
        "train", tmp_path / "in", "--out", tmp_path / "run", "--profile", "smoke", "--steps", 1
    )
    assert (
        ended.code == 1
        and "p3.nii.gz: truncated" in ended.err
        and (tmp_path / "run/model.safetensors").exists()
    )
    listed = pd.read_csv(tmp_path / "run/files.csv").replace("learnt from", "segmented")
    assert dict(zip(map(Path, listed.file), listed.status)) == fates
    suggested = fewmed.suggest(tmp_path / "in", 9)
    assert len(suggested.rows) == 3 and len(suggested.failures) == 1


def test_no_option_erases_a_trained_run(command, ok, phantoms, support, quick, tmp_path):
    train = "train", phantoms, "--out", tmp_path, "--profile", "smoke", "--steps", 1
    ok(*train)
    model = (tmp_path / "model.safetensors").read_bytes()
    segment = "segment", support[1], *support, *quick, "--overwrite", "--out"
    assert "results of `fewmed train`" in command(*segment, tmp_path).err
    assert (
        "no fitted segmenter"
        in command(*segment, tmp_path / "o", "--save", tmp_path / "model.safetensors").err
    )
    ok(*train, "--seed", 1, "--overwrite")
    assert [path.read_bytes() for path in tmp_path.glob("model_replaced*")] == [model]
