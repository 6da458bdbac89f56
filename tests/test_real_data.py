"""Against other people's answers, on real data."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from skimage.metrics import adapted_rand_error

import fewmed
from fewmed.datasets.folder import open_dataset
from fewmed.datasets.frames import list_frames
from fewmed.fewshot.episodes import slices_without
from fewmed.fewshot.protocols import protocol_supports
from fewmed.fewshot.superpixels import body_mask, pseudo_labels, square_slices, superpixels
from fewmed.judge2022.criteria import anatomy_constraint
from fewmed.metrics import overlap
from fewmed.scans.intensity import intensity_curve
from fewmed.scans.loops import read_label_loop, read_loop


@pytest.fixture(scope="module")
def chaos(shared):
    return open_dataset(shared / "data/chaos")


@pytest.mark.filterwarnings("ignore")
def test_scores_agree_with_monai(ok, chaos, tmp_path, monkeypatch):
    # MONAI 1.6 is only imported if torch has this decorator, which its scores never use.
    monkeypatch.setattr(torch.jit, "interface", lambda kind: kind, raising=False)
    from monai import metrics

    from fewmed.scans.write import nifti_bytes

    truth = fewmed.read_labels(chaos.labels["1"])
    pred = truth.holding(np.roll(truth.voxels, (1, 4, -3), (0, 1, 2)))
    (tmp_path / "pred.nii.gz").write_bytes(nifti_bytes(pred))
    rows = json.loads(ok("score", tmp_path / "pred.nii.gz", chaos.labels["1"], "--json").out)
    assert [row["label"] for row in rows] == [1, 2, 3, 4]
    for row in rows:
        pair = [torch.from_numpy(scan.voxels == row["label"])[None, None] for scan in (pred, truth)]
        options = {"include_background": True, "spacing": truth.spacing_mm.tolist()}
        theirs = [
            metrics.compute_dice(*pair),
            metrics.compute_hausdorff_distance(*pair, **options),
            metrics.compute_hausdorff_distance(*pair, percentile=95, **options),
            metrics.compute_average_surface_distance(*pair, symmetric=True, **options),
        ]
        np.testing.assert_allclose(
            [row[k] for k in ("dice", "hd_mm", "hd95_mm", "assd_mm")],
            [float(t) for t in theirs],
            rtol=1e-5,
        )


def test_protocol_slices_and_setting_two_match_the_published_counts(chaos):
    image = chaos.image("8")
    given = protocol_supports(fewmed.Support(image, chaos.truth("8", image)), "chunks")
    assert [support.slices for support in given] == [
        (8, 18, 27),
        (5, 11, 17),
        (6, 12, 18),
        (8, 15, 22),
    ]
    labels = [fewmed.read_labels(path) for path in chaos.labels.values()]
    assert [
        sum((~slices_without(scan.voxels, group)).sum() for scan in labels)
        for group in chaos.groups
    ] == [324, 463]
    assert all(fewmed.infer_support(scan, scan).slices is None for scan in labels)
    for value, drawn in [
        (4, (21, 22, 25, 26, 29, 30)),
        (4, (25, 26)),
        (2, (15, 16, 17, 21, 22, 23)),
    ]:
        few = labels[0].holding(
            (labels[0].voxels == value) & np.isin(range(37), drawn)[:, None, None]
        )
        assert fewmed.infer_support(few, few).slices == drawn


def test_superpixels_match_ssl_alpnets(shared, chaos):
    image, samples = chaos.image("1"), shared / "data/samples/chaos_patient1"
    body, theirs = (
        fewmed.read_scan(samples / f"{name}_1.nii.gz").voxels
        for name in ("fgmask", "superpix-MIDDLE")
    )
    as_trained = pseudo_labels(square_slices(image, 256))
    errors = []
    for z in range(2, 36, 3):
        assert (body_mask(image.voxels[z], 50) != body[z]).mean() < 0.005
        errors.append(
            [
                adapted_rand_error(theirs[z], ours)[0]
                for ours in (superpixels(image.voxels[z], 50), as_trained[z])
            ]
        )
    assert (
        np.mean(errors, axis=0).max() < 0.25
    )  # theirs were made before the intensities were rounded


def test_png_masks_land_on_their_organs(shared):
    samples = shared / "data/samples"
    ct = fewmed.read_scan(samples / "chaos_ct/DICOM_anon")
    liver = fewmed.read_labels(samples / "chaos_ct/Ground", ct).voxels == 1
    assert ct.spacing_mm[0] == pytest.approx(2) and intensity_curve(ct).is_ct
    assert ct.voxels[liver].std() < ct.voxels[liver[::-1]].std()
    converted = fewmed.Scan(liver, ct.affine)  # no file names, as after a conversion to NIfTI
    assert fewmed.score(converted, samples / "chaos_ct/Ground").rows[0]["dice"] == 1
    t1 = fewmed.read_scan(samples / "chaos_patient1/T1_1.nii.gz")
    labels = fewmed.read_labels(samples / "chaos_patient1/T1_Ground", t1).voxels
    right_kidney, spleen = (
        t1.affine @ [*np.argwhere(labels == v).mean(axis=0), 1] for v in (126, 252)
    )
    assert (
        right_kidney[0] > spleen[0]
        and right_kidney[2] < spleen[2]
        and not intensity_curve(t1).is_ct
    )


def test_the_anatomical_check_matches_the_authors(shared):
    maps, table = (
        np.load(shared / "cases/anatomy/maps.npz")["maps"],
        pd.read_csv(shared / "cases/anatomy/verdicts.csv"),
    )
    reference, strict = fewmed.check_anatomy(maps, "reference"), fewmed.check_anatomy(maps)
    for name, values in reference.values.items():
        np.testing.assert_allclose(values, table[name], rtol=0, atol=1e-12, err_msg=name)
        assert [name not in report.failed for report in reference] == (
            table[f"{name}_pass"] == 1
        ).tolist()
    np.testing.assert_array_equal(reference.valid, table.valid)
    np.testing.assert_array_equal([anatomy_constraint("reference")(m) for m in maps], table.valid)
    assert [set(report.failed) for report in strict] == [
        set(names.split()) for names in table.strict_failed.fillna("")
    ]


def test_every_form_of_camus_gives_one_picture(shared):
    import cv2

    files = {
        form: list_frames(shared / "data" / form)
        for form in ("camus", "samples/camus_mhd", "samples/camus_nifti")
    }
    assert [sum(f.split == s for f in files["camus"]) for s in ("train", "val", "test")] == [
        1600,
        200,
        200,
    ]
    assert len(files["samples/camus_nifti"]) == 5 and {
        f.patient for f in files["samples/camus_mhd"]
    } == {"patient0001"}
    masks, extents = [], []
    for file in (
        next(f for f in listed if f.name == "patient0001_4CH_ED") for listed in files.values()
    ):
        loop = read_loop(file.image)
        masks.append(
            cv2.resize(
                read_label_loop(file.mask, loop).frames[0],
                (224, 224),
                interpolation=cv2.INTER_NEAREST,
            )
        )
        extents.append(np.multiply(file.spacing_mm or loop.spacing_mm, loop.frames.shape[1:]))
    assert all((mask == masks[0]).mean() > 0.98 for mask in masks)
    np.testing.assert_allclose(extents, [extents[0]] * 3, rtol=0.01)


def test_a_small_patient_keeps_every_organ_under_a_long_support(chaos):
    image, query = chaos.image("32"), chaos.image("13")
    segmenter = fewmed.OneShotSegmenter(fast=True).fit(
        [fewmed.Support(image, chaos.truth("32", image))]
    )
    found, truth = segmenter.predict(query).voxels, chaos.truth("13", query).voxels
    assert min(overlap(found == value, truth == value).dice for value in range(1, 5)) > 0.7
