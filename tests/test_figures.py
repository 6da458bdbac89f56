"""The committed tables and the README say what the committed rows say."""

import json
import runpy
from pathlib import Path

import pytest

from fewmed.oneshot.confidence import WEIGHTS
from fewmed.reproduce.catalogue import EXPERIMENTS
from fewmed.reproduce.oneshot.calibration import fitted_weights, rated_rows
from fewmed.reproduce.running import result_files
from fewmed.reproduce.study import Study

ROOT = Path(__file__).parents[1]
FIGURES = ROOT / "figures"


@pytest.mark.parametrize(
    "profile, folder, name",
    [
        *(("cpu", FIGURES, name) for name in EXPERIMENTS),
        *(("paper", path.parent, path.stem) for path in FIGURES.glob("paper/*.md")),
    ],
)
def test_a_table_matches_its_rows(profile, folder, name):
    for file, content in result_files(Study(profile, folder), name, pictures=False).items():
        assert (folder / file).read_text() == content.decode(), f"{file} is out of date"


def test_only_real_runs_are_committed():
    runs = [json.loads(path.read_text()) for path in FIGURES.rglob("runs/*.json")]
    assert runs and not any(run["generated"] or run["profile"] == "smoke" for run in runs)


def test_the_readme_matches_the_tables():
    assert (
        runpy.run_path(str(ROOT / "scripts/headlines"))["readme"]()
        == (ROOT / "README.md").read_text()
    )


def test_the_confidence_has_the_weights_that_the_rows_give():
    rows = rated_rows(Study("cpu", FIGURES))
    for kind, weights in WEIGHTS.items():
        assert any(row["kind"] == {"alone": "taught"}.get(kind, kind) for row in rows)
        assert fitted_weights(rows, kind) == pytest.approx(weights, abs=0.05)
