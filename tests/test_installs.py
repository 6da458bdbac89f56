"""Installed outside the checkout. Each test makes a whole environment, so all are slow."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


def run(*arguments, cwd):
    ended = subprocess.run([*map(str, arguments)], cwd=cwd, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr[-3000:]
    return ended.stdout


def check_it_segments(programs, cwd):
    assert "Mean Dice 0." in run(
        programs / "fewmed", "demo", "--out", "demo", "--count", 1, "--fast", cwd=cwd
    )
    support = "demo/data/image_1.nii.gz", "demo/data/label_1.nii.gz"
    run(
        programs / "fewmed",
        "segment",
        "demo/data/image_2.nii.gz",
        "--support",
        *support,
        "--out",
        "masks",
        "--fast",
        cwd=cwd,
    )
    assert (cwd / "masks/image_2_labels.nii.gz").exists()


@pytest.fixture
def environment(tmp_path):
    yield tmp_path / "environment"
    shutil.rmtree(tmp_path / "environment", ignore_errors=True)  # several GB


def test_from_a_wheel_and_from_git(environment, tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, cwd=ROOT)
    run(sys.executable, "-m", "venv", environment, cwd=tmp_path)
    for name, source in [("wheel", next(tmp_path.glob("*.whl"))), ("git", f"git+{ROOT.as_uri()}")]:
        (tmp_path / name).mkdir()
        run(environment / "bin/pip", "uninstall", "--yes", "fewmed", cwd=tmp_path)
        run(environment / "bin/pip", "install", "--no-compile", source, cwd=tmp_path)
        check_it_segments(environment / "bin", tmp_path / name)
    assert "judge_figure2.png" in run(
        environment / "bin/fewmed",
        "reproduce",
        "--profile",
        "smoke",
        "--out",
        "smoke",
        cwd=tmp_path,
    )


def test_the_conda_environment(environment, tmp_path):
    if not (conda := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)):
        pytest.skip("no conda is installed")
    run(
        conda,
        "env",
        "create",
        "--yes",
        "--prefix",
        environment,
        "--file",
        "environment.yml",
        cwd=ROOT,
    )
    check_it_segments(environment / "bin", tmp_path)
