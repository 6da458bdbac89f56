"""A GPU must agree with the CPU. Run on one with `pytest tests/test_gpu.py`."""

import numpy as np
import pytest
import torch

import fewmed
from fewmed.datasets.echo_phantoms import apical_phantom, write_echo_phantoms
from fewmed.datasets.phantoms import abdominal_phantom
from fewmed.echo.model import EchoModel
from fewmed.metrics import overlap
from fewmed.training.accelerate import Accelerator, EarlyCopy

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


def agreement(first, second):
    return min(overlap(first == value, second == value).dice for value in np.unique(first)[1:])


@pytest.mark.parametrize(
    "loss", ["average_hausdorff_loss", "hausdorff_loss", "boundary_loss", "hausdorff_dt_loss"]
)
def test_distance_losses_agree_and_never_wait_for_the_host(loss):
    torch.manual_seed(0)
    probs, truth = torch.rand(2, 2, 6, 20, 24) ** 6, torch.rand(2, 2, 6, 20, 24) < 0.02
    on_gpu = probs.cuda(), truth.cuda()
    torch.cuda.set_sync_debug_mode("error")
    try:
        found = getattr(fewmed, loss)(*on_gpu, spacing=(3, 1, 1))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close(found.cpu(), getattr(fewmed, loss)(probs, truth, spacing=(3, 1, 1)))


def test_an_early_copy_is_of_this_step_and_not_the_last():
    accelerator = Accelerator(torch.device("cuda"))
    copy, slow = EarlyCopy(accelerator), torch.zeros(4096, 4096, device="cuda")

    def step(x):
        copy.send(x + (slow @ slow).sum())
        return {"later": slow @ slow}

    graphed = accelerator.graphed(step)
    for n in range(20):
        graphed(torch.full((3,), float(n), device="cuda"))
        assert copy.receive().tolist() == [n] * 3


@pytest.mark.parametrize("fast", [False, True])
def test_the_default_segmenter_agrees(fast):
    support, query = fewmed.Support(*abdominal_phantom(1)), abdominal_phantom(2)[0]
    masks = [
        fewmed.choose_segmenter(fast=fast, device=device)
        .fit([support], [query])
        .predict(query)
        .voxels
        for device in ("cpu", "cuda")
    ]
    assert agreement(*masks) >= 0.995


def test_tuned_steps_learn_as_plain_ones_and_the_model_loads_on_a_cpu(phantoms, tmp_path):
    options = {"size": 128, "steps": 300, "superpixel_size": 1200, "device": "cuda"}
    runs = [
        fewmed.train(phantoms, tmp_path / str(tuned), tuned=tuned, **options)
        for tuned in (True, False)
    ]
    tuned, plain = (np.reshape(run.series("loss"), (3, -1)).mean(axis=1) for run in runs)
    np.testing.assert_allclose(tuned, plain, rtol=0.1)
    support, query = fewmed.Support(*abdominal_phantom(1)), abdominal_phantom(2)[0]
    masks = [
        fewmed.choose_segmenter(model=runs[0], device=device).fit([support]).predict(query).voxels
        for device in ("cpu", "cuda")
    ]
    assert agreement(*masks) >= 0.995


@pytest.mark.parametrize("arm", ["baseline", "semi-supervised", "teacher"])
def test_echo_steps_learn_as_plain_ones_and_the_model_loads_on_a_cpu(tmp_path, arm):
    data = write_echo_phantoms(tmp_path / "data", 10, 64)
    options = {
        "profile": "smoke",
        "arm": arm,
        "labelled": 0.5,
        "size": 64,
        "batch": 8,
        "steps": 400,
        "rate": 0.01,
        "validate_every": 200,
    }
    runs = [
        fewmed.echo_train(data, tmp_path / str(tuned), tuned=tuned, device="cuda", **options)
        for tuned in (True, False)
    ]
    assert runs[0].series("val_dice")[-1] == pytest.approx(runs[1].series("val_dice")[-1], abs=0.06)
    frames = np.stack([apical_phantom(seed, 64)[0] for seed in range(16)])
    masks = [
        np.stack([*EchoModel(runs[0].folder, torch.device(device)).probabilities(frames)]).argmax(1)
        for device in ("cpu", "cuda")
    ]
    assert agreement(*masks) >= 0.995


def test_a_student_taught_on_the_gpu_gives_the_same_masks_on_a_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr("fewmed.oneshot.segmenter.STABLE", 2)  # so that every stage runs
    *pool, (query, truth) = (abdominal_phantom(seed) for seed in (2, 3, 4))
    segmenter = fewmed.OneShotSegmenter(device="cuda")
    segmenter.fit([fewmed.Support(*abdominal_phantom(1))], [image for image, _ in pool])
    found = segmenter.predict(query)
    assert (
        set(found.stages.values()) == {"student"} and agreement(truth.voxels, found.voxels) > 0.85
    )
    fewmed.save_fitted(tmp_path / "fit", segmenter)
    assert (
        agreement(
            found.voxels,
            fewmed.load_fitted(tmp_path / "fit", device="cpu")[0].predict(query).voxels,
        )
        > 0.97
    )
