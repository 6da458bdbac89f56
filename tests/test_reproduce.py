import json
from pathlib import Path

import pytest

import fewmed
from fewmed.reproduce.catalogue import EXPERIMENTS
from fewmed.reproduce.running import run_notebook

ROOT = Path(__file__).parents[1]


def test_every_experiment_runs_at_smoke_and_only_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in EXPERIMENTS:  # each notebook's own cells, in this process
        cells = json.loads((ROOT / f"nbs/experiments/{name}.ipynb").read_text())["cells"]
        exec(
            "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), {}
        )
    out = tmp_path / "runs/smoke"
    wanted = [f"kim_table{n}.csv" for n in range(1, 6)] + [
        f"kim_figure{n}.png" for n in range(1, 9)
    ]
    assert all(
        (out / name).stat().st_size > 100
        for name in [*wanted, *(f"judge_figure{n}.png" for n in ("1a", "1b", "2"))]
    )
    again = fewmed.reproduce_results(profile="smoke", out=out, strict=True)
    assert not again.trained and len(again.rows) == len(EXPERIMENTS)
    run_notebook("kim_table2", tmp_path / "executed", {"profile": "smoke", "out": str(out)})
    assert "Quoted, not measured here" in (tmp_path / "executed/kim_table2.ipynb").read_text()


@pytest.mark.slow
def test_every_experiment_runs_at_paper_for_two_steps(tmp_path):
    """With the papers' networks; small pictures and random weights keep it affordable."""
    changes = {"steps": 2, "pretrain_steps": 2, "pretrained": False, "size": 64, "batch": 2}
    names = [name for name in EXPERIMENTS if name.startswith(("kim", "judge", "echo"))]
    done = fewmed.reproduce_results(
        names,
        profile="paper",
        out=tmp_path,
        generated=True,
        folds=[0],
        seeds=1,
        changes=changes,
        strict=True,
    )
    assert (
        len(done.rows) == len(names)
        and "resnet101-coco" in (tmp_path / "kim_table5.md").read_text()
    )
