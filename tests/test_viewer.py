"""What the viewer shows and stores, driven by the events that its page sends."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fewmed
from fewmed.datasets.echo_phantoms import apical_phantom
from fewmed.datasets.phantoms import abdominal_phantom
from fewmed.scans.write import nifti_bytes

NAMES = ("liver", "right kidney", "left kidney", "spleen")


def save(path, scan):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(nifti_bytes(scan))
    return path


def segment_phantoms(root, out="masks", numbers=(1, 2, 3, 4), **options):
    """Two scans from a third, with their truth. `numbers` are the labels of `NAMES`."""
    image, labels = abdominal_phantom(1, (6, 64, 64))
    renumbered = labels.holding(np.array([0, *numbers], np.uint8)[labels.voxels])
    support = save(root / "first.nii.gz", image), save(root / f"{out}_labels.nii.gz", renumbered)
    table = root / f"{out}.txt"
    table.write_text(
        "".join(f'{n} {60 * n} 90 200 1 1 1 "{name}"\n' for n, name in zip(numbers, NAMES))
    )
    for seed in (2, 3):
        for folder, scan in zip(("scans", "truth"), abdominal_phantom(seed, (6, 64, 64))):
            save(root / folder / f"p{seed}.nii.gz", scan)
    return fewmed.segment(
        root / "scans", [support], out=root / out, label_tables=table, fast=True, **options
    )


def segment_loops(root):
    """Loops of 20 and 60 frames."""
    (root / "loops").mkdir()
    for name, count in (("long", 60), ("brief", 20)):
        squeezes = (1 - np.cos((np.arange(count) - 2) * np.pi / 8)) / 2
        first, *rest = (Image.fromarray(apical_phantom(1, 112, squeeze)[0]) for squeeze in squeezes)
        first.save(root / f"loops/{name}.tif", save_all=True, append_images=rest)
    return fewmed.echo_segment(root / "loops", out=root / "echo", spacing_mm=150 / 112)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    segment_phantoms(root := tmp_path_factory.mktemp("project"))
    segment_loops(root)
    return root


@pytest.fixture
def project(original, tmp_path):
    """A copy, whose records still name the original's inputs."""
    return shutil.copytree(original, tmp_path / "project")


def act(viewer, name):
    viewer.handle({"type": "act", "name": name})


def choose(viewer, name, option):
    viewer.handle(
        {"type": "choose", "name": name, "index": viewer.choices()[name].options.index(option)}
    )


def stroke(viewer, tool, name, voxel, radius_mm=12):
    viewer.handle(
        {
            "type": "edit",
            "tool": tool,
            "name": name,
            "axis": 0,
            "path": [voxel],
            "radius_mm": radius_mm,
        }
    )


def test_a_correction_survives_a_restart_and_reaches_the_table_and_the_next_run(tmp_path):
    out = segment_phantoms(tmp_path).folder
    (viewer := fewmed.browse(out)).show_case("p2")
    written = (out / "p2_labels.nii.gz").read_bytes()
    stroke(viewer, "brush", "aorta", [2, 32, 32])
    assert "NOT SAVED" in viewer.caption and (out / "p2_labels.nii.gz").read_bytes() == written

    (viewer := fewmed.browse(out)).show_case("p2")
    cursor = viewer.cursor
    act(viewer, "Save")
    table = pd.read_csv(out / "volumes.csv").set_index(["scan", "name"])
    assert table.source["p2", "aorta"] == "edited" and table.volume_ml["p2", "aorta"] > 0
    assert (
        "edited" in viewer.caption
        and "confidence" not in viewer.caption
        and viewer.cursor == cursor
    )

    act(viewer, "Segment the rest again")
    assert viewer.message == "The other cases are segmented again."
    assert len(json.loads((out / "run.json").read_text())["supports"]) == 2
    assert 5 in pd.read_csv(out / "volumes.csv").query("scan == 'p3'").label.tolist()


def test_a_checked_mask_is_left_as_it_is(tmp_path):
    out = segment_phantoms(tmp_path).folder
    (viewer := fewmed.browse(out)).show_case("p3")
    act(viewer, "Mark as checked")
    before = {name: (out / f"{name}_labels.nii.gz").stat().st_mtime_ns for name in ("p2", "p3")}
    table = segment_phantoms(tmp_path, overwrite=True, seed=1).table
    assert table.groupby("scan").checked.all().to_dict() == {"p2": False, "p3": True}
    assert [
        (out / f"{name}_labels.nii.gz").stat().st_mtime_ns == time for name, time in before.items()
    ] == [False, True]
    assert [row["scan"] for row in fewmed.suggest(out).rows] == ["p2"]


@pytest.mark.parametrize("run", ["masks", "echo"])
def test_moving_between_slices_reads_no_mask_again(project, run, monkeypatch):
    viewer, read, read_bytes = fewmed.browse(project / run), [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read.append(path) or read_bytes(path))
    mask = viewer.run.mask_file(viewer.case)
    for state in ("checked", "unchecked", "checked"):
        act(viewer, f"Mark as {state}")
        read.clear()
        for index in range(4):
            viewer.handle({"type": "move", "cursor": [index, 0, 0]})
            assert ("checked" in viewer.status["caption"]) == (state == "checked")
        assert mask not in read
    mask.write_bytes(b"changed by another program")
    assert "checked" not in viewer.caption


def test_a_mask_that_another_program_changed_meanwhile_is_not_replaced(project):
    (viewer := fewmed.browse(project / "masks")).show_case("p2")
    stroke(viewer, "brush", "liver", [2, 32, 32])
    theirs = shutil.copy(
        project / "truth/p2.nii.gz", project / "masks/p2_labels.nii.gz"
    ).read_bytes()
    act(viewer, "Save")
    assert "changed by another program" in viewer.message
    assert (project / "masks/p2_labels.nii.gz").read_bytes() == theirs


def test_runs_that_number_differently_are_matched_by_name(project):
    other = segment_phantoms(project, "other", numbers=(4, 3, 2, 1)).folder
    first, second = fewmed.browse([project / "masks", other]).shown.layers.values()
    assert (first == second).mean() > 0.995 and (first == 1).any()


def test_a_missing_or_misplaced_truth_is_said_and_spoils_no_other_case(project):
    save(
        project / "truth/p3.nii.gz",
        abdominal_phantom(3, (5, 40, 40))[1].holding(np.ones((5, 40, 40), np.uint8)),
    )
    for message in ("No truth is shown", "does not have this case"):
        viewer = fewmed.browse(project / "masks", truth=project / "truth")
        choose(viewer, "Case", "p3")
        assert message in viewer.status["message"] and "Dice" not in viewer.caption
        act(viewer, "Worst, then next")
        assert viewer.case == "p2" and "Dice" in viewer.caption and not viewer.status["problem"]
        (project / "truth/p3.nii.gz").unlink(missing_ok=True)


def test_a_stopped_run_a_deleted_mask_and_a_bare_copy(project):
    record = json.loads((project / "masks/run.json").read_text())
    del record["scans"]
    (project / "masks/run.json").write_text(json.dumps(record))
    (project / "masks/p2_labels.nii.gz").unlink()
    assert fewmed.browse(project / "masks").names == ["p3"]
    (project / "masks/p3_labels.nii.gz").unlink()
    with pytest.raises(ValueError, match="run its command again"):
        fewmed.browse(project / "masks")
    shutil.rmtree(project / "echo/.fewmed")
    with pytest.raises(ValueError, match="copy that too"):
        fewmed.browse(project / "echo")


def test_a_moved_project_opens_and_a_replaced_input_is_not_shown(tmp_path):
    (old := tmp_path / "old").mkdir()
    segment_phantoms(old), segment_loops(old)
    new = old.rename(tmp_path / "new")
    assert all(fewmed.browse(new / folder).editable for folder in ("masks", "echo"))
    shutil.copy(new / "scans/p3.nii.gz", new / "scans/p2.nii.gz")
    shutil.copy(new / "loops/long.tif", new / "loops/brief.tif")
    for folder, case in (("masks", "p2"), ("echo", "brief")):
        choose(viewer := fewmed.browse(new / folder), "Case", case)
        assert "has changed since" in viewer.status["message"]
        assert not viewer.editable and not viewer.shown.image.voxels.any()


def test_a_loop_shows_its_own_frames_and_the_numbers_of_the_table(project):
    viewer, loops = (
        fewmed.browse(project / "echo"),
        pd.read_csv(project / "echo/loops.csv", dtype=str).set_index("case"),
    )
    choose(viewer, "Case", "long")
    viewer.handle({"type": "move", "cursor": [19, 0, 0]})
    row = loops.loc["long"]
    assert viewer.caption.startswith("long\necho, frame 19: ") and len(viewer.scene["curve"]) == 60
    interval = f"90% interval {float(row.ef_low):.0f} to {float(row.ef_high):.0f}"
    assert f"EF {row.ef_percent}% ({interval}), EDV {row.edv_ml} ml" in viewer.caption
    assert (
        " ".join(str(frame) for frame, phase in viewer.scene["marks"] if phase == "ES")
        == row.es_frames
    )


def test_a_hole_cut_in_a_ventricle_is_checked_again(project):
    viewer = fewmed.browse(project / "echo")
    centre = np.argwhere(viewer.shown.layers["echo"][0] == 1).mean(0).tolist()
    stroke(viewer, "eraser", "LV", [0, *centre], radius_mm=5)
    act(viewer, "Save")
    assert "frame 0: edited (fails" in viewer.caption and viewer.plane_0["arrows"]
    assert (
        pd.read_csv(project / "echo/frames.csv")
        .query("case == 'brief'")
        .reason.iloc[0]
        .startswith("fails")
    )


def test_echo_takes_truth_scans_cases_and_a_list(project):
    (cases := project / "cases.csv").write_text("scan,case\nbrief,A\nlong,B\n")
    runs = [
        fewmed.echo_segment(project / "loops", out=project / out, cases=cases).folder
        for out in ("one", "two")
    ]
    shutil.copy(runs[0] / "A_labels.nii.gz", project / "truth/A.nii.gz")
    assert "Pass scans=" in fewmed.browse(runs[0]).status["message"]
    viewer = fewmed.browse(runs, truth=project / "truth", scans=project / "loops", cases=cases)
    assert list(viewer.shown.layers) == ["one", "two", "truth"] and viewer.shown.image.voxels.any()
    assert viewer.caption.count("1.00 in the loop") == 2


def test_a_folder_that_cannot_be_written_gets_a_message_and_the_draft_stays_whole(tmp_path):
    viewer = fewmed.label(
        abdominal_phantom(1, (3, 32, 32))[0], file=tmp_path / "folder/labels.nii.gz"
    )
    stroke(viewer, "brush", "liver", [1, 9, 9])
    before = viewer.draft.labels.voxels
    shutil.rmtree(tmp_path / "folder")
    (tmp_path / "folder").write_text("a file in its place")
    stroke(viewer, "brush", "spleen", [1, 20, 20])
    assert "cannot be written" in viewer.message and before.any()
    np.testing.assert_array_equal(viewer.draft.voxels, before)


def test_a_pictures_mask_is_corrected_as_a_png(tmp_path, quick):
    for seed in (1, 2):
        image, labels = abdominal_phantom(seed, (4, 48, 48))
        grey = np.uint8(255 * (image.voxels[2] / image.voxels.max()).clip(0))
        Image.fromarray(np.dstack([grey, grey, grey // 2])).save(tmp_path / f"p{seed}.png")
        Image.fromarray(labels.voxels[2]).save(tmp_path / f"p{seed}_mask.png")
    support = tmp_path / "p1.png", tmp_path / "p1_mask.png"
    out = fewmed.segment(
        tmp_path / "p2.png", [support], out=tmp_path / "out", method=quick[1]
    ).folder
    stroke(fewmed.browse(out), "brush", "spot", [0, 3, 40], radius_mm=1)
    act(viewer := fewmed.browse(out), "Save")
    saved = np.asarray(Image.open(out / "p2_labels.png"))
    assert viewer.scene["support"] and viewer.shown.structures[-1].name == "spot"
    assert np.argwhere(saved == viewer.shown.structures[-1].value).mean(0).tolist() == [3, 40]
