import json
import subprocess
import sys

import pandas as pd
import pytest

import fewmed


def modules_after(code):
    listing = "import atexit, sys; atexit.register(lambda: print('\\n', *sys.modules))\n"
    return set(
        subprocess.run([sys.executable, "-c", listing + code], capture_output=True, text=True)
        .stdout.splitlines()[-1]
        .split()
    )


def test_help_imports_nothing_heavy():
    loaded = modules_after("from fewmed.cli.main import main; main(['--help'])")
    assert "fewmed.cli.echo" in loaded and not loaded & {"torch", "numpy", "nibabel"}


def test_scoring_and_checking_need_no_torch():
    loaded = modules_after("import fewmed; fewmed.score, fewmed.echo_check, fewmed.volumes")
    assert "fewmed.jobs.volumes" in loaded and "torch" not in loaded


def test_training_imports_no_reader_and_no_notebook_tool():
    loaded = modules_after(
        "import fewmed.kim2023.trainer, fewmed.echo.teacher, fewmed.judge2022.constrained"
    )
    assert "fewmed.judge2022.constrained" in loaded and not loaded & {
        "nibabel",
        "SimpleITK",
        "pydicom",
        "papermill",
        "nbdev",
        "fastcore",
    }


def test_every_public_name_exists():
    assert all(callable(getattr(fewmed, name)) for name in dir(fewmed) if name != "__version__")


def test_score_gives_null_for_a_missed_organ(ok, phantoms, tmp_path):
    from fewmed.scans.write import nifti_bytes

    truth = fewmed.read_labels(phantoms / "label_1.nii.gz")
    (tmp_path / "p.nii.gz").write_bytes(
        nifti_bytes(truth.holding(truth.voxels * (truth.voxels != 4)))
    )
    rows = json.loads(ok("score", tmp_path / "p.nii.gz", phantoms / "label_1.nii.gz", "--json").out)
    assert (rows[0]["dice"], rows[0]["hd_mm"], rows[3]["dice"], rows[3]["hd95_mm"]) == (
        1,
        0,
        0,
        None,
    )


def test_the_benchmark_encodes_each_slice_once(ok, phantoms, monkeypatch):
    from fewmed.oneshot.encoders import PatchEncoder

    monkeypatch.setattr("fewmed.oneshot.segmenter.STABLE", 2)  # or phantoms would need no encoder
    seen, encode = [], PatchEncoder._encode
    monkeypatch.setattr(
        PatchEncoder,
        "_encode",
        lambda self, image: seen.append(image.tobytes()) or encode(self, image),
    )
    result = json.loads(
        ok("benchmark", phantoms, "--protocol", "scan", "--fast", "--folds", "0,1", "--json").out
    )
    assert (
        len(result["rows"]) == 8
        and result["mean_dice"] > 0.75
        and len(seen) == len(set(seen)) >= 5 * 8
    )


@pytest.mark.parametrize("protocol", ["chunks", "volume", "scan"])
def test_a_method_of_ones_own_against_stored_rows(ok, phantoms, quick, tmp_path, protocol):
    ok("benchmark", phantoms, "--protocol", protocol, *quick, "--out", tmp_path)
    rows = pd.read_csv(tmp_path / "rows.csv")
    rows.assign(dice=rows.dice / 2).to_csv(tmp_path / "theirs.csv", sep=";", decimal=",")
    common = "benchmark", phantoms, "--protocol", protocol, *quick
    assert (
        f"on 5 patients: +{50 * rows.dice.mean():.1f}"
        in ok(*common, "--compare", tmp_path / "theirs.csv").out
    )
    assert f"protocol {protocol}, fewmed {fewmed.__version__}, data " in ok(*common, "--latex").out
