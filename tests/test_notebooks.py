"""Tutorials and experiments, through papermill."""

import json
from pathlib import Path

import papermill
import pytest

import fewmed
from fewmed.datasets.phantoms import write_phantoms
from fewmed.reproduce.catalogue import EXPERIMENTS
from fewmed.reproduce.kim2023 import runs as kim_runs
from fewmed.reproduce.running import run_notebook

NBS = Path(__file__).parents[1] / "nbs"
TUTORIALS = sorted((NBS / "tutorials").glob("*.ipynb"))


@pytest.mark.parametrize("profile", ["smoke", pytest.param("cpu", marks=pytest.mark.slow)])
@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_a_tutorial_runs_and_has_stored_pictures(path, profile, tmp_path):
    cells = papermill.execute_notebook(
        path, tmp_path / path.name, {"profile": profile}, progress_bar=False, cwd=tmp_path
    ).cells
    shown = [
        output.data for cell in cells for output in cell.get("outputs", []) if "data" in output
    ]
    assert not any(
        "Error:" in data.get("text/plain", "") for data in shown
    )  # a widget shows its errors
    assert '"image/' in path.read_text()


def test_each_result_has_its_notebook():
    assert len(TUTORIALS) == 6 and {
        path.stem for path in (NBS / "experiments").glob("*.ipynb")
    } == set(EXPERIMENTS)
    with pytest.raises(ValueError, match="no parameter profil"):
        run_notebook("kim_figure4", Path("unused"), {"profil": "smoke"})


def test_bad_requests_start_nothing(command, ok, tmp_path):
    assert "kim_table5" in ok("reproduce").out
    for arguments, cause in [
        (["kim_table9", "--profile", "smoke"], "unknown result"),
        (["--profile", "smoke", "--set", "stpes=2"], "did you mean 'steps'"),
        (["kim_table1"], "needs real data"),
        (["--profile", "smoke"], "is for real results"),
    ]:
        assert cause in command("reproduce", *arguments, "--out", tmp_path / "figures").err
    assert not list(tmp_path.iterdir())
    listed = json.loads(ok("reproduce", "kim_table1", "--profile", "paper", "--dry-run").out)
    assert len(listed) == 60 and {(run["steps"], run["backbone"]) for run in listed} == {
        (100_000, "resnet101-coco")
    }


def test_a_failed_run_is_named_and_its_table_withheld(tmp_path, monkeypatch):
    train = kim_runs.train
    with monkeypatch.context() as patch:
        patch.setattr(
            kim_runs,
            "train",
            lambda *paths, **own: 1 / 0 if own["meta"] == "bm-kfo" else train(*paths, **own),
        )
        failed = fewmed.reproduce_results(
            ["kim_table2", "kim_figure4"], profile="smoke", out=tmp_path
        )
    assert "run kim-proposed-fold0 failed" in failed.failures[0]
    assert not (tmp_path / "kim_table2.csv").exists() and (tmp_path / "kim_figure4.png").exists()
    assert fewmed.reproduce_results("kim_table2", profile="smoke", out=tmp_path).trained == [
        "kim-proposed-fold0"
    ]
    assert (
        len(
            fewmed.reproduce_results(
                "kim_table2", profile="smoke", out=tmp_path, changes={"tasks": 1}
            ).trained
        )
        == 4
    )


def test_the_first_tutorial_segments_every_scan_and_names_the_one_that_fails(tmp_path):
    data = write_phantoms(tmp_path / "data", 7, (3, 48, 48))
    (data / "image_4.nii.gz").write_bytes((data / "image_4.nii.gz").read_bytes()[:400])
    parameters = {"profile": "smoke", "data": str(data)}
    cells = papermill.execute_notebook(TUTORIALS[0], None, parameters, progress_bar=False).cells
    said = "".join(out.get("text", "") for cell in cells for out in cell.get("outputs", []))
    assert "Files: 5 segmented, 1 failed" in said
    assert f"Not segmented: {data / 'image_4.nii.gz'}" in said
