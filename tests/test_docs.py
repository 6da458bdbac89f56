"""Every command and snippet in the README and the guides runs, on generated data and at a tiny size."""

import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path
from unittest.mock import patch

import numpy as np
import papermill
import pytest
import torch
from dicom_files import write_patient, write_series
from label_files import write_slicer

import fewmed
from fewmed.datasets.echo_phantoms import apical_phantom, write_echo_phantoms
from fewmed.datasets.phantoms import abdominal_phantom
from fewmed.jobs.scans import benchmark
from fewmed.reproduce import running
from fewmed.scans.write import nifti_bytes
from fewmed.training.settings import Settings

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"```(sh|python)\n(.*?)```", re.DOTALL)
PAGES = [
    path
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if BLOCK.search(path.read_text())
]
PAGES.remove(ROOT / "docs/developing.md")  # its commands edit the repository itself
pytestmark = pytest.mark.slow
SHAPE = (8, 64, 64)


@pytest.fixture(scope="module")
def users_files(tmp_path_factory):
    """All that the guides take their reader to have."""
    home, (image, labels) = tmp_path_factory.mktemp("home"), abdominal_phantom(1, SHAPE)
    other, truth = abdominal_phantom(2, SHAPE)
    frames = np.stack([apical_phantom(0, 96, squeeze=own)[0] for own in (0, 0.5, 1, 0.5, 0)])
    scans = {
        "first": image,
        "first_labels": labels,
        "scans/second": other,
        "truth/second": truth,
        "loops/a4c": fewmed.Scan(frames, np.eye(4)),
    }
    for name, scan in scans.items():
        (path := home / f"{name}.nii.gz").parent.mkdir(exist_ok=True)
        path.write_bytes(nifti_bytes(scan))
    write_series(home / "export/Surname A/T2", image)
    write_series(home / "export/Surname B/T2", other, PatientID="B", StudyInstanceUID="1.2.9")
    write_slicer(home / "drawn.seg.nrrd", labels, {1: (0, 1), 4: (0, 2)})
    (home / "cases.csv").write_text("scan,case\nSurname A,001\nSurname B,002\n")
    for number in (1, 2, 3):
        image, labels = abdominal_phantom(number, SHAPE)
        write_patient(home / "CHAOS_download", number, image, labels.voxels)
    shutil.copytree(write_echo_phantoms(home / "data", 5, 64), home / "camus")
    for mask in (home / "data/masks").glob("phantom001_*"):
        shutil.copy(mask, home / mask.name.removeprefix("phantom001_"))
    shutil.copy(ROOT / "examples/my_method.py", home)
    return home


def readers_variables():
    """What the snippets take their reader to have defined."""
    (support, labels), (image, truth) = (
        [own.voxels for own in abdominal_phantom(seed, SHAPE)] for seed in (1, 2)
    )
    return {"fewmed": fewmed, "support": support, "labels": labels, "image": image, "truth": truth}


def training_variables():
    model = torch.nn.ModuleDict({"head": torch.nn.Linear(2, 2)})
    logits, labels = torch.randn(1, 2, 8, 8), torch.randint(2, (1, 8, 8))
    losses = dict.fromkeys(
        ["train_loss", "val_loss", "test_loss"], lambda params: params["weight"].square().sum()
    )
    return {
        "model": model,
        "logits": logits,
        "labels": labels,
        "probs": logits.softmax(1)[:, 1:],
        "truth": labels[:, None],
        **losses,
    }


def echo_variables():
    images, labels = map(np.stack, zip(*(apical_phantom(seed, 32) for seed in range(4))))
    return {
        "network": torch.nn.Conv2d(1, 4, 3, padding=1),
        "passes": np.any,
        "images": images,
        "labels": labels,
        "unlabelled": images,
    }


VARIABLES = {"training.md": training_variables, "echo.md": echo_variables}


@pytest.fixture
def tiny(monkeypatch):
    """Every training takes the `smoke` profile's size and two steps, and every study one result."""
    checked = Settings.of.__func__

    def of(cls, profile, **changes):
        return checked(
            cls,
            "smoke",
            **changes | {"steps": 2, "pretrained": False}
            if "pretrained" in cls.model_fields
            else changes,
        )

    def one_result(names, **options):
        options |= {
            "profile": "smoke",
            "chaos": None,
            "camus": None,
            "cohorts": None,
            "out": "results",
        }
        return running.reproduce_results(names or "kim_figure4", **options)

    monkeypatch.setattr(Settings, "of", classmethod(of))
    monkeypatch.setattr(fewmed, "reproduce_results", one_result)


def run_line(words, ok):
    if words[0] == "pip":  # test_installs.py does the installing
        extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
            "optional-dependencies"
        ]
        assert words[-1].strip(".[]") in extras
    elif words[0].startswith("scripts/"):  # these must not write into the repository
        with patch("sys.argv", words), patch("fewmed.echo.model.PACKAGED_MODEL", Path("packaged")):
            runpy.run_path(str(ROOT / words[0]))
    elif words[0] == "papermill":
        named = {
            name: value for flag, name, value in zip(words, words[1:], words[2:]) if flag == "-p"
        }
        assert named.keys() <= papermill.inspect_notebook(ROOT / words[1]).keys()
        papermill.execute_notebook(
            ROOT / words[1], words[2], {"profile": "smoke", "out": named["out"]}, progress_bar=False
        )
    else:
        assert words[0] == "fewmed"
        if (
            "--compare" in words
        ):  # the committed rows are of real patients, so those just made stand in
            place = words.index("--compare")
            assert benchmark._rows_to_compare(ROOT / words[place + 1], "scan", words[-1])
            words = [*words[: place + 1], "mine/rows.csv"]
        ok(*words[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_guide_runs_as_written(page, users_files, ok, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(users_files, tmp_path / "home"))
    variables = readers_variables() | VARIABLES.get(page.name, dict)()
    if page.name == "labelling.md":  # the reader labels in the viewer, which saves a draft
        draft = fewmed.label("first.nii.gz").draft
        draft.add("liver", slice=4, box=(8, 18, 32, 42))
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(code, variables)
        else:
            for line in code.replace("\\\n", " ").splitlines():
                run_line(shlex.split(line, comments=True), ok)
