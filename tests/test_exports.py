"""Exams from a scanner, one labelled in a viewer, through corrections to the table."""

import shutil

import highdicom as hd
import numpy as np
import pandas as pd
import pytest
from dicom_files import write_series
from label_files import NAMES, write_slicer

import fewmed
from fewmed.scans.write import nifti_bytes


@pytest.fixture
def exams(phantoms, tmp_path):
    for number, patient in enumerate(["Surname A", "Surname B", "Surname C", "Surname D"], start=1):
        scan, exam = (
            fewmed.read_scan(phantoms / f"image_{number}.nii.gz"),
            tmp_path / "export" / patient / "MR abdomen",
        )
        study = {"StudyInstanceUID": f"1.2.{number}"}
        for echo in (2.3, 4.6):
            dual = {
                "SeriesInstanceUID": f"1.3.{number}",
                "SeriesNumber": 3,
                "SeriesDescription": "T1 dual",
                "RepetitionTime": 150,
            }
            write_series(
                exam / "s3",
                scan.holding(999 - scan.voxels),
                f"e{echo}_",
                EchoTime=echo,
                **dual,
                **study,
            )
        if patient != "Surname D":
            write_series(
                exam / "s4",
                scan,
                SeriesDescription="ax t2 fs" if number == 3 else "T2 SPIR",
                **study,
            )
    return tmp_path / "export"


def test_from_an_export_to_the_table(command, ok, exams, phantoms, quick, tmp_path):
    labels = fewmed.read_labels(phantoms / "label_1.nii.gz")
    drawn = write_slicer(
        tmp_path / "drawn.seg.nrrd", labels, {1: (0, 1), 2: (0, 2), 3: (0, 3), 4: (1, 1)}
    )
    (cases := tmp_path / "cases.csv").write_text(
        "\ufeffScan;Case\nSurname A;001\nSurname B;002\n;\nSurname C;003\nSurname D;004\n"
    )
    assert {row["dice"] for row in fewmed.score(labels, drawn).rows} == {1}
    out = tmp_path / "out"
    job = (
        "segment",
        exams,
        "--support",
        exams / "Surname A/MR abdomen/s4",
        drawn,
        "--cases",
        cases,
        *quick,
        "--out",
        out,
    )
    ended = command(*job)
    assert ended.code == 1 and "Surname D: holds 2 series, and none is clearly" in ended.err
    assert "Surname C: series 4: MR ax t2 fs" in ended.err
    everything = b"".join(
        path.name.encode() + path.read_bytes() for path in out.rglob("*") if path.is_file()
    )
    assert b"Surname" not in everything
    table = pd.read_csv(out / "volumes.csv", dtype={"scan": str})
    assert set(table.scan) == {"001", "002", "003"} and dict(zip(table.label, table.name)) == NAMES
    assert (
        table.colour[0] == "#ff3300"
        and '4 255 204 0 1 1 1 "spleen"' in (out / "labels.txt").read_text()
    )

    twin = "--support", phantoms / "image_1.nii.gz", phantoms / "label_1.nii.gz"
    ok("segment", phantoms / "image_2.nii.gz", *twin, *quick, "--out", tmp_path / "twin")
    assert {
        row["dice"]
        for row in fewmed.score(
            out / "002_labels.nii.gz", tmp_path / "twin/image_2_labels.nii.gz"
        ).rows
    } == {1}

    truth = fewmed.read_labels(phantoms / "label_2.nii.gz")
    (out / "002_labels.nii.gz").write_bytes(edit := nifti_bytes(truth))
    assert (
        "was edited, and is kept" in command(*job, "--overwrite").err
        and (out / "002_labels.nii.gz").read_bytes() == edit
    )
    ok("volumes", out)
    table = pd.read_csv(out / "volumes.csv", dtype={"scan": str}).set_index(["scan", "name"])
    assert (table.source["002", "liver"], table.source["003", "liver"]) == ("edited", "automatic")
    assert table.volume_ml["002", "liver"] == pytest.approx(
        (truth.voxels == 1).sum() * truth.voxel_ml, abs=0.01
    )


def test_a_pattern_chooses_when_the_support_is_no_dicom(
    command, ok, exams, support, quick, tmp_path
):
    ended = command("segment", exams / "Surname B", *support, *quick, "--out", tmp_path / "out")
    assert ended.code == 1 and "3.2: MR T1 dual" in ended.err and not (tmp_path / "out").exists()
    ok(
        "segment",
        exams / "Surname B",
        *support,
        *quick,
        "--out",
        tmp_path / "out",
        "--series",
        "t2*spir",
        "--dicom-seg",
    )
    written = hd.seg.segread(tmp_path / "out" / "Surname B_seg.dcm")
    sources = [
        hd.imread(path).SOPInstanceUID
        for path in sorted((exams / "Surname B/MR abdomen/s4").iterdir())
    ]
    frames = written.get_pixels_by_source_instance(sources, combine_segments=True)
    np.testing.assert_array_equal(
        frames, fewmed.read_labels(tmp_path / "out" / "Surname B_labels.nii.gz").voxels
    )


def test_no_patient_is_dropped_and_no_series_stands_in_for_a_damaged_one(
    command, exams, phantoms, quick, tmp_path
):
    from fewmed.scans.sources import find_scans

    scan = fewmed.read_scan(phantoms / "image_2.nii.gz")
    for patient in "ab":
        write_series(tmp_path / "flat", scan, patient, PatientID=patient)
    assert [source.problem for source in find_scans(tmp_path / "flat").sources] == ["", ""]
    write_series(
        exams / "Surname B/MR abdomen/s5",
        scan,
        SeriesDescription="T2 HASTE",
        StudyInstanceUID="1.2.2",
    )
    (cut := exams / "Surname B/MR abdomen/s4/IM0003.dcm").write_bytes(cut.read_bytes()[:420])
    (only,) = find_scans(exams / "Surname B", "t2*spir").sources
    assert "IM0003.dcm: truncated" in only.problem


def test_a_mask_outlives_the_loss_of_its_records(command, ok, phantoms, support, quick, tmp_path):
    job = "segment", phantoms / "image_2.nii.gz", *support, *quick, "--out", tmp_path
    ok(*job)
    (tmp_path / "image_2_labels.nii.gz").write_bytes(
        edit := (phantoms / "label_2.nii.gz").read_bytes()
    )
    shutil.rmtree(tmp_path / ".fewmed")
    assert "may be your edit" in command(*job, "--overwrite").err
    assert (tmp_path / "image_2_labels.nii.gz").read_bytes() == edit


def test_supports_are_matched_by_name(phantoms, tmp_path):
    from fewmed.jobs.scans.supports import read_supports

    labels = fewmed.read_labels(phantoms / "label_2.nii.gz")
    shuffled = write_slicer(
        tmp_path / "b.seg.nrrd", labels, {4: (0, 1), 1: (0, 2), 3: (1, 1), 2: (1, 7)}
    )
    (table := tmp_path / "snap.txt").write_text(
        "".join(f'  {v}  9 9 9  1 1 1  "{name.title()}"\r\n' for v, name in NAMES.items())
    )
    pairs = [
        (phantoms / "image_1.nii.gz", phantoms / "label_1.nii.gz"),
        (phantoms / "image_2.nii.gz", shuffled),
    ]
    np.testing.assert_array_equal(
        read_supports(pairs, label_tables=[table]).supports[1].labels.voxels, labels.voxels
    )
