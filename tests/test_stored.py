"""What format 1 stored must open in every later release. Never remake these files; migrate."""

import shutil
from pathlib import Path

import numpy as np
import torch

import fewmed
from fewmed.datasets.phantoms import abdominal_phantom
from fewmed.echo.model import EchoModel
from fewmed.jobs.runs import open_run

STORED = Path(__file__).parent / "stored"


def test_a_few_shot_run_and_a_fitted_segmenter_give_their_stored_mask():
    support, query = (
        fewmed.Support(*abdominal_phantom(1, (6, 48, 48))),
        abdominal_phantom(2, (6, 48, 48))[0],
    )
    expected = fewmed.read_labels(STORED / "masks/phantom 2_labels.nii.gz").voxels
    for segmenter in (
        fewmed.choose_segmenter(model=STORED / "train").fit([support]),
        fewmed.load_fitted(STORED / "fitted.safetensors")[0],
    ):
        assert (segmenter.predict(query).voxels == expected).mean() > 0.995
    assert len(open_run(STORED / "train").rows) == 6


def test_an_output_folder_and_an_echo_run_open(tmp_path):
    rows = fewmed.volumes(shutil.copytree(STORED / "masks", tmp_path / "masks")).rows
    assert [row["source"] for row in rows] == ["automatic"] * 4
    assert (tmp_path / "masks/volumes.csv").read_text() == (
        STORED / "masks/volumes.csv"
    ).read_text()
    (probs,) = EchoModel(STORED / "echo", torch.device("cpu")).probabilities(
        np.zeros((1, 32, 32), np.uint8)
    )
    assert probs.shape == (4, 32, 32)
