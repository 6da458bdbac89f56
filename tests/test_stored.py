"""What format 1 stored must open in every later release. Never remake these files; migrate."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

import fewmed
from fewmed.datasets.echo_phantoms import apical_phantom
from fewmed.datasets.phantoms import abdominal_phantom
from fewmed.echo.model import EchoModel
from fewmed.jobs.training import open_run
from fewmed.scans.write import nifti_bytes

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
    stored = pd.read_csv(STORED / "masks/volumes.csv")
    assert pd.read_csv(tmp_path / "masks/volumes.csv").iloc[:, : len(stored.columns)].equals(stored)
    (probs,) = EchoModel(STORED / "echo", torch.device("cpu")).probabilities(
        np.zeros((1, 32, 32), np.uint8)
    )
    assert probs.shape == (4, 32, 32)


def test_fits_of_the_default_method_give_their_stored_masks():
    query = abdominal_phantom(2, (3, 64, 64))[0]
    (default,) = STORED.glob("default_masks/.fewmed/fitted-*")
    for fitted, mask in [
        (default, "default_masks/phantom 2_labels.nii.gz"),
        (STORED / "fast_sparse.safetensors", "fast_sparse_labels.nii.gz"),
    ]:
        expected = fewmed.read_labels(STORED / mask).voxels
        found = fewmed.segment([query], fitted=fitted).masks[0]
        assert (found != expected).sum() <= 0.02 * np.count_nonzero(expected)


def test_a_folder_of_the_default_method_continues(tmp_path):
    out = shutil.copytree(STORED / "default_masks", tmp_path / "out")
    pair = [
        fewmed.Scan(scan.voxels[1:2], scan.affine, scan.name)
        for scan in abdominal_phantom(1, (3, 64, 64))
    ]
    queries = [abdominal_phantom(seed, (3, 64, 64))[0] for seed in (2, 3)]
    result = fewmed.segment(queries, [pair], out=out, unlabelled=pair[:1])
    expected = fewmed.read_labels(STORED / "default_masks/phantom 2_labels.nii.gz").voxels
    np.testing.assert_array_equal(result.masks[0], expected)
    assert result.masks[1].any()


def test_an_echo_folder_continues(tmp_path):
    out = shutil.copytree(STORED / "echo_masks", tmp_path / "out")
    first, *rest = (
        Image.fromarray(apical_phantom(1, 112, squeeze)[0])
        for squeeze in (0.2, 0, 0.2, 0.5, 0.8, 1, 0.8, 0.5)
    )
    first.save(tmp_path / "loop.tif", save_all=True, append_images=rest)
    (tmp_path / "cases.csv").write_text("scan,case\nloop,beat\n")
    result = fewmed.echo_segment(
        tmp_path / "loop.tif", out=out, cases=tmp_path / "cases.csv", spacing_mm=150 / 112
    )
    expected = fewmed.read_labels(STORED / "echo_masks/beat_labels.nii.gz").voxels
    np.testing.assert_array_equal(result.masks[0], expected)
    assert result.loops[0]["ef_percent"] == 32.5 and result.loops[0]["gls_percent"] < 0
    assert (out / "beat.png").read_bytes() == (STORED / "echo_masks/beat.png").read_bytes()


def test_a_mask_that_was_edited_in_an_old_folder_is_kept_and_measured(tmp_path):
    out = shutil.copytree(STORED / "masks", tmp_path / "masks")
    path = out / "phantom 2_labels.nii.gz"
    mask = fewmed.read_labels(path)
    path.write_bytes(nifti_bytes(mask.holding(np.where(mask.voxels == 1, 1, 0).astype(np.uint8))))
    for _ in range(2):  # the first call brings the record up to date
        rows = fewmed.volumes(out).rows
        assert {row["source"] for row in rows} == {"edited"}
        assert [row["label"] for row in rows if row["volume_ml"]] == [1]
