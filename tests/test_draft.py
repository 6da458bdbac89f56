"""Labelling by boxes and clicks, with no browser."""

import os

import numpy as np
import pytest
from PIL import Image

import fewmed
from fewmed.datasets.phantoms import abdominal_phantom
from fewmed.jobs.scans.supports import read_supports
from fewmed.metrics import overlap
from fewmed.scans.axes import Turn
from fewmed.scans.scan import bounding_box
from fewmed.scans.write import nifti_bytes

IMAGE, TRUTH = abdominal_phantom(1, (8, 96, 96))


def box_of(mask):
    rows, columns = bounding_box(mask)
    return columns.start, rows.start, columns.stop, rows.stop


def dabbed(scan=IMAGE, **options):
    """Two structures, each on a slice of its own."""
    draft = fewmed.Draft(scan, **options)
    draft.paint("liver", 5, points=[(30, 40)], radius_px=6)
    draft.paint("kidney", 2, points=[(60, 60)], radius_px=4)
    return draft


def test_a_ring_and_a_structure_in_two_parts_in_a_colour_picture(tmp_path):
    rows, columns = np.indices((120, 160))
    radius, spots = (
        np.hypot(rows - 60, columns - 50),
        [np.hypot(rows - row, columns - 130) < 12 for row in (30, 90)],
    )
    truth = np.select([radius < 18, radius < 30, spots[0] | spots[1]], [1, 2, 3])
    colours = np.array([[40, 40, 60], [230, 220, 220], [150, 60, 60], [60, 170, 90]])
    noise = np.random.default_rng(0).normal(0, 4, (120, 160, 3))
    draft = fewmed.Draft((colours[truth] + noise).astype(np.uint8))
    draft.add("cavity", box=box_of(truth == 1))
    draft.add("wall", box=box_of(truth == 2))
    for name, spot in zip(("spots", " Spots "), spots):
        draft.add(name, box=box_of(spot))
    draft.spread()
    saved = np.asarray(Image.open(draft.save(tmp_path / "mask.png")))
    assert min(overlap(saved == value, truth == value).dice for value in (1, 2, 3)) > 0.9
    left, top, right, bottom = box_of(truth == 2)
    assert (saved[top:bottom, left:right] == 2).sum() == (saved == 2).sum()


def test_a_click_mends_its_own_error_and_undo_takes_back_each_step():
    index = int((TRUTH.voxels == 4).sum((1, 2)).argmax())
    draft, spleen, states = fewmed.Draft(IMAGE), TRUTH.voxels[index] == 4, []
    row, column = np.argwhere(spleen).mean(0).astype(int)
    steps = [
        lambda: draft.add("spleen", index, box=box_of(spleen)),
        lambda: draft.erase("spleen", index, points=[(column, row)], radius_px=3),
        lambda: draft.paint("spleen", index, points=[(5, 5)], radius_px=2),
        lambda: draft.add("spleen", index, point=(column, row)),
        lambda: draft.add("spleen", index, point=(5, 5), inside=False),
    ]
    for step in steps:
        states.append(draft.labels.voxels)
        step()
    assert states[-1][index, 5, 5] == 1 and not states[-2][index, row, column]
    np.testing.assert_array_equal(draft.voxels, states[1])
    assert overlap(draft.voxels[index] == 1, spleen).dice > 0.9
    for state in reversed(states):
        assert draft.undo()
        np.testing.assert_array_equal(draft.voxels, state)
    assert not draft.undo() and not draft.structures


@pytest.mark.parametrize("form", ["itself", "paired", "labels", "labels.nii.gz", "labels.seg.nrrd"])
def test_a_draft_is_a_support_that_knows_each_structures_slices(form, tmp_path):
    learnt = []

    class Spy(fewmed.Segmenter):
        def learn(self, supports, unlabelled):
            learnt.extend((support.values, support.slices) for support in supports)

        def label(self, scan, slices):
            return np.ones(scan.shape, np.uint8)

    draft = dabbed()
    forms = {"itself": draft, "paired": (IMAGE, draft), "labels": (IMAGE, draft.labels)}
    result = fewmed.segment(
        [IMAGE], [forms.get(form) or (IMAGE, draft.save(tmp_path / form))], method=Spy()
    )
    assert learnt == [([1], (5,)), ([2], (2,))]
    assert [row["name"] for row in result.rows] == ["liver", "kidney"]


def test_spreading_works_across_any_axis_and_gives_a_whole_support():
    turn = Turn((2, 0, 1), (1,))
    image, truth = turn.apply(IMAGE), turn.apply(TRUTH).voxels
    draft = fewmed.Draft(image)
    for name, value in (("liver", 1), ("spleen", 4)):
        held = np.flatnonzero((truth == value).any((0, 2)))
        for index in held[[len(held) // 6, 5 * len(held) // 6]]:
            draft.add(name, index, box=box_of(truth[:, index] == value), axis=1)
    draft.spread()
    assert (
        min(overlap(draft.voxels == ours, truth == true).dice for ours, true in ((1, 1), (2, 4)))
        > 0.8
    )
    (support,) = read_supports([(image, draft.labels)]).supports
    assert support.slices is None

    first, end = draft.labels.voxels, int(np.flatnonzero((draft.voxels == 1).any((0, 2)))[0])
    draft.erase("liver", end, points=[(48, 48)], radius_px=200, axis=1)
    draft.spread()  # the correction stays, and the rest is filled in anew
    assert (
        not (draft.voxels[:, end] == 1).any()
        and (draft.voxels[:, end + 1 :] != first[:, end + 1 :]).any()
    )


def test_every_change_is_on_disk_and_no_other_file_is_replaced(tmp_path):
    draft = dabbed(file=(file := tmp_path / "draft.nii.gz"))
    again = fewmed.Draft(IMAGE, file=file)
    np.testing.assert_array_equal(again.voxels, draft.voxels)
    assert again.labelled_slices == {"liver": [5], "kidney": [2]}

    file.write_bytes(theirs := nifti_bytes(TRUTH))  # as if saved from another program
    before = draft.labels.voxels
    for refused in (
        lambda: draft.paint("spleen", 1, points=[(9, 9)]),
        lambda: draft.save(file),
        lambda: fewmed.Draft(IMAGE, file=file),
    ):
        with pytest.raises(FileExistsError):
            refused()
    assert file.read_bytes() == theirs and len(draft.structures) == 2
    np.testing.assert_array_equal(draft.voxels, before)
    np.testing.assert_array_equal(fewmed.Draft(IMAGE, file).voxels, TRUTH.voxels)
    assert os.listdir(tmp_path) == ["draft.nii.gz"]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"box": (200, 0, 300, 50)}, "holds no pixel"),
        ({"box": (50, 50, 10, 10)}, "holds no pixel"),
        ({"box": (0, 0, np.nan, 9)}, "holds no pixel"),
        ({"point": (96, 3)}, "is not a"),
        ({}, "give either"),
        ({"point": (3, 3), "slice": 8}, "no slice 8"),
        ({"point": (3, 3), "slice": -1}, "no slice -1"),
        ({"point": (3, 3), "name": ""}, "name the structure"),
    ],
)
def test_a_bad_prompt_is_refused_and_changes_nothing(options, message):
    draft = dabbed()
    before = draft.labels
    with pytest.raises(ValueError, match=message):
        draft.add(**{"name": "new", "slice": 3} | options)
    assert draft.labels.note == before.note and draft.labels.digest == before.digest
