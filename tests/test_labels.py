"""One reader for labels in every form, in `segment`, `score` and `browse`."""

import json

import highdicom as hd
import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import retag, write_enhanced, write_series
from label_files import NAMES, save, write_organs, write_slicer, write_structure_set
from PIL import Image

import fewmed
from fewmed.datasets.phantoms import abdominal_phantom
from fewmed.jobs.scans.supports import read_label_table, read_supports
from fewmed.scans.axes import on_grid
from fewmed.scans.dicom import choose_series
from fewmed.scans.dicom_seg import dicom_seg_bytes
from fewmed.scans.structures import Structure

IMAGE, LABELS = abdominal_phantom(1, (10, 64, 64))
FORMS = ["slicer", "renumbered", "seg", "structure set", "organs"]


def dice(*sides, **options):
    return {
        row["name"].lower().replace("_", " ") or row["label"]: row["dice"]
        for row in fewmed.score(*sides, **options).rows
    }


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")
    write_series(folder / "series", IMAGE)
    on_series = fewmed.read_labels(LABELS, fewmed.read_scan(folder / "series"))
    named = [Structure(value, name, (200, 10 * value, 0)) for value, name in NAMES.items()]
    (folder / "t.dcm").write_bytes(
        dicom_seg_bytes(on_series, choose_series(folder / "series", None), named)
    )
    return {
        "slicer": write_slicer(
            folder / "a.seg.nrrd", LABELS, {value: (0, value) for value in NAMES}
        ),
        "renumbered": write_slicer(
            folder / "b.seg.nrrd", LABELS, {4: (0, 1), 1: (0, 2), 3: (1, 1), 2: (1, 7)}
        ),
        "seg": folder / "t.dcm",
        "structure set": write_structure_set(folder / "rt.dcm", LABELS),
        "organs": write_organs(folder / "organs", LABELS),
    }


@pytest.fixture(scope="module")
def run(forms, tmp_path_factory):
    """A run whose one mask is the truth, with the structures' names."""

    class Copy(fewmed.Segmenter):
        def learn(self, supports, unlabelled):
            self.labels = supports[0].labels.voxels

        def label(self, scan, slices):
            return self.labels.copy()

    folder = tmp_path_factory.mktemp("run")
    image = save(folder / "p1.nii.gz", IMAGE)
    return fewmed.segment(image, [(image, forms["slicer"])], out=folder / "out", method=Copy())


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_the_same_support_and_the_same_truth(forms, run, form):
    read = read_supports([(IMAGE, forms["slicer"]), (IMAGE, forms[form])])
    np.testing.assert_array_equal(read.supports[1].labels.voxels, LABELS.voxels)
    assert dice(run.folder / "p1_labels.nii.gz", forms[form]) == dict.fromkeys(NAMES.values(), 1)
    assert "1.00 in the scan" in fewmed.browse(run, truth=forms[form]).caption


@pytest.mark.parametrize(
    "ours, theirs",
    [("slicer", "renumbered"), ("seg", "renumbered"), ("slicer", "seg"), ("seg", "organs")],
)
def test_names_match_whatever_the_numbers(forms, ours, theirs):
    assert dice(forms[ours], forms[theirs]) == dict.fromkeys(NAMES.values(), 1)


def test_a_lesion_inside_the_liver_is_still_liver(tmp_path):
    liver = LABELS.holding(LABELS.voxels * (LABELS.voxels == 1))
    lesion = (liver.voxels > 0) & (np.arange(64) < 18)
    plain = write_slicer(tmp_path / "plain.seg.nrrd", liver, {1: (0, 1)})
    layered = write_slicer(tmp_path / "layered.seg.nrrd", liver, {1: (0, 1)}, lesion)
    assert lesion.any() and dice(plain, layered) == dice(layered, plain) == {
        "liver": 1,
        "lesion": 0,
    }


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_seg_with_gaps_as_highdicom_writes_it(tmp_path, kind):
    from pydicom.sr.codedict import codes

    paths = write_series(
        tmp_path / "s",
        IMAGE,
        PatientSex="",
        AccessionNumber="",
        StudyID="",
        StudyDate="",
        StudyTime="",
    )
    liver = (LABELS.voxels == 1) & np.isin(np.arange(10), [5, 8])[:, None, None]
    segment = hd.seg.SegmentDescription(1, "liver", codes.SCT.Organ, codes.SCT.Liver, "MANUAL")
    sources = list(map(pydicom.dcmread, paths))
    hd.seg.Segmentation(
        sources, liver, kind, [segment], hd.UID(), 9, hd.UID(), 1, "a", "b", "c", "d"
    ).save_as(tmp_path / "t.dcm")
    assert liver.any() and np.array_equal(
        fewmed.read_labels(tmp_path / "t.dcm", IMAGE).voxels, liver
    )


def test_sides_that_share_no_label_say_so_and_can_be_matched(command, ok, forms, tmp_path):
    pair = (
        save(tmp_path / "p.nii.gz", LABELS),
        save(tmp_path / "t.nii.gz", LABELS.holding(63 * LABELS.voxels)),
    )
    assert "share no label" in command("score", *pair).err
    rows = json.loads(ok("score", *pair, "--match", "1=63,2=126,3=189,4=252", "--json").out)
    assert [row["dice"] for row in rows] == [1] * 4
    with pytest.raises(ValueError, match="share no label"):  # the order of its files means nothing
        fewmed.score(pair[0], forms["organs"])
    assert dice(pair[0], forms["organs"], match={4: "spleen"})["spleen"] == 1


def test_browse_with_a_part_of_the_truth_or_none_of_it(run, tmp_path):
    save(tmp_path / "liver/p1.nii.gz", LABELS.holding(LABELS.voxels * (LABELS.voxels == 1)))
    assert "1.00 in the scan" in fewmed.browse(run, truth=tmp_path / "liver").caption
    save(tmp_path / "other/p2.nii.gz", LABELS)
    with pytest.raises(ValueError, match="no labels there are named like a scan"):
        fewmed.browse(run, truth=tmp_path / "other")


def test_a_cohort_with_a_folder_of_organs_for_each_case(run, tmp_path):
    write_organs(tmp_path / "p1/segmentations", LABELS)
    save(tmp_path / "p1/ct.nii.gz", IMAGE)
    assert dice(run.folder, tmp_path) == dict.fromkeys(NAMES.values(), 1)


def test_slicers_csv_colour_table(tmp_path):
    (path := tmp_path / "colours.csv").write_text(
        "LabelValue,Name,Color_R,Color_G,Color_B,Color_A,Category_CodingScheme\n"
        '0,Background,0,0,0,0,\n3,"kidney, left",185,102,83,255,SCT\n'
    )
    assert read_label_table(path) == [Structure(3, "kidney, left", (185, 102, 83))]


@pytest.mark.parametrize("wrapping", ["{}", "```csv\n{}\n```\n", "\n~~~\r\n{}\r\n~~~", "{}\n```"])
@pytest.mark.parametrize(
    "table",
    [
        "Label Value,Name,Color_R,Color_G,Color_B\n3,left kidney,185,102,83",
        '"label_value";"name";"Color R";"ColorG";"color-b"\n3;left kidney;185;102;83',
        "| Label Value | Name | Color R | Color G | Color B |\n|---|---|---|---|---|\n"
        "| 3 | left kidney | 185 | 102 | 83 |",
        '# index, label value, LabelValue\n3 185 102 83 1 1 1 "left kidney"',
        "3 left_kidney 185 102 83 255",
    ],
)
def test_a_label_table_reads_alike_however_it_is_spelt_or_fenced(tmp_path, table, wrapping):
    (path := tmp_path / "colours.txt").write_text(wrapping.format(table))
    assert read_label_table(path) == [Structure(3, "left kidney", (185, 102, 83))]


def test_a_label_table_in_no_known_form_is_told_all_three(tmp_path):
    (path := tmp_path / "colours.csv").write_text("```\nValue,Name\n3,liver\n```")
    with pytest.raises(ValueError, match=r"line 2: expected ITK-SNAP.*Slicer.*LabelValue"):
        read_label_table(path)


@pytest.mark.parametrize("turned", [np.s_[:], np.s_[::-1], np.s_[:, ::-1], np.s_[::-1, ::-1]])
def test_png_masks_find_their_order_in_a_converted_scan(tmp_path, turned):
    for index, plane in enumerate(LABELS.voxels[turned]):
        Image.fromarray(plane).save(tmp_path / f"{index}.png")
    np.testing.assert_array_equal(fewmed.read_labels(tmp_path, IMAGE).voxels, LABELS.voxels)
    with pytest.raises(ValueError, match="nothing says in which order"):
        fewmed.read_labels(tmp_path, IMAGE.holding(np.random.default_rng(0).random(IMAGE.shape)))


def test_real_png_masks_are_not_reversed_after_a_conversion(shared, tmp_path):
    folder = shared / "data/samples/chaos_ct"
    ct = fewmed.read_scan(folder / "DICOM_anon")
    for path in (folder / "Ground").iterdir():
        (tmp_path / "alone/masks").mkdir(parents=True, exist_ok=True)
        (tmp_path / "alone/masks" / path.name).write_bytes(path.read_bytes())
    converted = fewmed.read_scan(save(tmp_path / "ct.nii.gz", ct))
    np.testing.assert_array_equal(
        fewmed.read_labels(tmp_path / "alone/masks", converted).voxels,
        fewmed.read_labels(folder / "Ground", ct).voxels,
    )


def test_six_neighbouring_slices_of_a_longer_organ_are_not_all_of_it(shared):
    for case in (1, 2, 8):
        image = fewmed.read_scan(shared / f"data/chaos/image_{case}.nii.gz")
        labels = fewmed.read_labels(shared / f"data/chaos/label_{case}.nii.gz")
        for value in (1, 2, 3, 4):
            organ = labels.voxels == value
            assert fewmed.infer_support(image, labels.holding(organ)).slices is None
            middle = int(organ.sum(axis=(1, 2)).argmax())
            run = tuple(range(middle - 3, middle + 3))
            if organ[[run[0] - 2, run[-1] + 2]].any(axis=(1, 2)).all():
                few = labels.holding(organ & np.isin(range(len(organ)), run)[:, None, None])
                assert fewmed.infer_support(image, few).slices == run, (case, value)


@pytest.mark.parametrize("cohort", ["heart", "hippocampus"])
def test_whole_structures_with_blunt_ends_are_read_as_whole(shared, cohort):
    for case in range(20):
        image, labels = (
            fewmed.read_scan(shared / f"data/cohorts/{cohort}/{role}_{case}.nii.gz")
            for role in ("image", "label")
        )
        assert fewmed.infer_support(image, labels).slices is None, case


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "tags",
    [
        {"SliceThickness": None},
        {"SliceThickness": ""},
        {"PatientSex": "U"},
        {"PatientBirthDate": "00000000"},
        "rounding",
        "enhanced",
    ],
)
def test_a_dicom_seg_from_files_that_bend_the_standard(ok, support, quick, tmp_path, tags):
    if tags == "enhanced":
        source = write_enhanced(tmp_path / "exam.dcm", [IMAGE])
    else:
        paths = write_series(source := tmp_path / "exam", IMAGE)
        if tags == "rounding":
            retag(paths[3:5], ImageOrientationPatient=[1, 1e-7, 0, -1e-7, 1, 0])
        else:
            retag(paths, **tags)
    ok(
        "segment",
        source,
        *support,
        *quick,
        "--series",
        "t2",
        "--dicom-seg",
        "--out",
        tmp_path / "out",
    )
    assert (
        hd.seg.segread(tmp_path / "out/exam_seg.dcm").get_volume(combine_segments=True).array.any()
    )
    assert set(
        dice(tmp_path / "out/exam_labels.nii.gz", tmp_path / "out/exam_seg.dcm").values()
    ) == {1}


def test_a_scan_with_no_orientation_fits_a_viewers_mask(tmp_path, caplog):
    image = nib.Nifti1Image(IMAGE.voxels.T, None)
    image.header.set_zooms(IMAGE.spacing_mm[::-1])
    nib.save(image, tmp_path / "a.nii")
    drawn = sitk.GetImageFromArray(LABELS.voxels)
    drawn.CopyInformation(sitk.ReadImage(tmp_path / "a.nii"))
    sitk.WriteImage(drawn, tmp_path / "drawn.nrrd")
    scan = fewmed.read_scan(tmp_path / "a.nii")
    np.testing.assert_array_equal(
        fewmed.read_labels(tmp_path / "drawn.nrrd", scan).voxels, LABELS.voxels
    )
    assert not scan.oriented


def test_the_mask_of_a_tilted_gantry_fits_in_a_viewer_and_back(tmp_path):
    tilted = IMAGE.affine.copy()
    tilted[1, 0] = 6
    write_series(tmp_path / "s", fewmed.Scan(IMAGE.voxels, tilted))
    scan = fewmed.read_scan(tmp_path / "s")
    series = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "s")))
    mask = sitk.ReadImage(save(tmp_path / "mask.nii.gz", scan.holding(LABELS.voxels)))
    for fact in ("GetDirection", "GetSpacing", "GetOrigin"):
        np.testing.assert_allclose(getattr(mask, fact)(), getattr(series, fact)(), atol=1e-4)
    sitk.WriteImage(mask, tmp_path / "edited.nii.gz")
    np.testing.assert_array_equal(
        on_grid(fewmed.read_scan(tmp_path / "edited.nii.gz"), scan), LABELS.voxels
    )
