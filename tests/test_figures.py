"""The committed tables and the README say what the committed rows say."""

import json
import runpy
from pathlib import Path

import pytest

from fewmed.reproduce.running import result_files
from fewmed.reproduce.study import Study

ROOT = Path(__file__).parents[1]
FIGURES = ROOT / "figures"


@pytest.mark.parametrize("name", sorted(path.stem for path in FIGURES.glob("*.md")))
def test_a_table_matches_its_rows(name):
    for file, content in result_files(Study("cpu", FIGURES, seeds=1), name, pictures=False).items():
        assert (FIGURES / file).read_text() == content.decode(), f"{file} is out of date"


def test_only_real_runs_are_committed():
    runs = [json.loads(path.read_text()) for path in FIGURES.glob("runs/*.json")]
    assert runs and not any(run["generated"] or run["profile"] == "smoke" for run in runs)


def test_the_readme_matches_the_tables():
    assert (
        runpy.run_path(str(ROOT / "scripts/headlines"))["readme"]()
        == (ROOT / "README.md").read_text()
    )
