"""Arrays in, arrays out."""

import tempfile

import numpy as np
import pytest

import fewmed
from fewmed.datasets.echo_phantoms import apical_phantom
from fewmed.datasets.phantoms import abdominal_phantom

SHAPE = (6, 64, 64)
SUPPORT, QUERY = abdominal_phantom(1, SHAPE), abdominal_phantom(2, SHAPE)
SPACING = SUPPORT[0].spacing_mm
IMAGE, LABELS = (scan.voxels for scan in SUPPORT)


@pytest.fixture
def nothing_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_arrays_get_the_masks_that_scans_do(nothing_left):
    arrays = [QUERY[0].voxels, IMAGE[:4], QUERY[0].voxels]
    result = fewmed.segment(arrays, [(IMAGE, LABELS)], spacing_mm=SPACING, fast=True)
    as_scans = fewmed.segment(
        [QUERY[0], fewmed.Scan(IMAGE[:4], QUERY[0].affine)], [SUPPORT], fast=True
    )
    assert [mask.shape for mask in result.masks] == [array.shape for array in arrays]
    for index in (0, 2):
        np.testing.assert_array_equal(result.masks[index], as_scans.masks[0])
    liver = result.table.set_index(["scan", "label"]).volume_ml[result.names[0], 1]
    assert liver == pytest.approx((result.masks[0] == 1).sum() * SPACING.prod() / 1000, abs=0.01)
    assert fewmed.score(result.masks[0], QUERY[1].voxels).rows[0]["dice"] > 0.8


def test_flat_arrays_and_no_spacing_give_masks_but_no_volume(quick, nothing_left):
    for query, pair in [(IMAGE[3], (IMAGE[3], LABELS[3])), (IMAGE, (IMAGE, LABELS > 0))]:
        result = fewmed.segment(query, [pair], method=quick[1])
        assert result.masks[0].shape == query.shape and result.masks[0].any()
        assert result.table.volume_ml.isna().all()


def test_a_scan_that_fails_keeps_its_place(quick, tmp_path):
    result = fewmed.segment([0 * IMAGE, IMAGE], [(IMAGE, LABELS)], method=quick[1], out=tmp_path)
    assert result.masks[0] is None and result.masks[1].shape == SHAPE
    assert result.failures == ["scans_0: is blank, with the same value in every voxel"]


@pytest.mark.parametrize(
    "scans, pair, options, message",
    [
        ([IMAGE], (IMAGE, LABELS[1:]), {}, r"supports\[0\]\[1\]: has the shape \(5, 64, 64\)"),
        ([IMAGE], (IMAGE, LABELS / 2), {}, r"supports\[0\]\[1\]: .* not whole numbers"),
        ([IMAGE], (IMAGE * np.nan, LABELS), {}, r"supports\[0\]\[0\]: holds NaN"),
        ([IMAGE, IMAGE * np.nan], (IMAGE, LABELS), {}, r"scans\[1\]: holds NaN"),
        ([IMAGE[0, 0]], (IMAGE, LABELS), {}, r"scans\[0\]: has the shape \(64,\)"),
        ([IMAGE], (IMAGE, LABELS), {"spacing_mm": (1, 0, 1)}, "spacing_mm is"),
        ([QUERY[0]], SUPPORT, {"spacing_mm": 1}, "spacing_mm is for arrays"),
        ([IMAGE], SUPPORT, {}, "an array has no orientation"),
    ],
)
def test_a_bad_array_is_named(scans, pair, options, message):
    with pytest.raises(ValueError, match=message):
        fewmed.segment(scans, [pair], **options)


@pytest.mark.parametrize("shape, spacing", [((20, 20), (1, 2)), ((1, 20, 20), (5, 1, 2))])
def test_score_of_two_arrays(shape, spacing):
    truth = np.zeros(shape, bool)
    truth[..., 4:12, 4:12] = True
    moved = np.roll(truth, 3, -1)
    (row,) = fewmed.score(moved, truth, spacing_mm=spacing).rows
    assert (row["dice"], row["hd_mm"]) == (5 / 8, 6)
    bare = fewmed.score(moved, truth)
    assert np.isnan(bare.rows[0]["hd_mm"]) and not bare.summary()[0]["missed"]
    with pytest.raises(ValueError, match="prediction: has the shape"):
        fewmed.score(moved[..., 1:], truth)


def test_echo_arrays(nothing_left):
    frames, truth = map(np.stack, zip(*(apical_phantom(1, 112, s) for s in (0, 0.5, 1))))
    arrays = [frames, frames[0] / 255, frames[:1], frames[1, ..., None].repeat(3, -1)]
    result = fewmed.echo_segment(arrays, spacing_mm=150 / 112)
    assert [mask.shape for mask in result.masks] == [
        (3, 112, 112),
        (112, 112),
        (1, 112, 112),
        (112, 112),
    ]
    assert fewmed.score(result.masks[2], truth[:1]).rows[0]["dice"] > 0.6
    np.testing.assert_array_equal(result.masks[0][0], result.masks[2][0])
    with pytest.raises(ValueError, match=r"images\[0\]: holds NaN"):
        fewmed.echo_segment(frames * np.nan)
