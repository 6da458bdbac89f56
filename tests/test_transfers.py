"""A scan stays on its device: what crosses to the host does not grow with its slices."""

import pytest
import torch
from pretend_gpu import DEVICE, PretendGpu

import fewmed
from fewmed.datasets.phantoms import abdominal_phantom

SLICES, SIDE = 8, 64


def test_the_pretend_gpu_is_as_strict_as_a_real_one():
    with PretendGpu() as gpu:
        there = torch.ones(5).to(DEVICE) * 2
        with pytest.raises(RuntimeError, match="two devices"):
            there + torch.ones(5)
        with pytest.raises(TypeError, match="fetched"):
            there.numpy()
        assert there[:3].cpu().tolist() == [2, 2, 2]
    assert (gpu.sent, gpu.fetched) == ([5], [3])


def fitted(device, fast, pool):
    support = fewmed.Support(*abdominal_phantom(1, (3, SIDE, SIDE)))
    scans = [abdominal_phantom(2 + seed, (3, SIDE, SIDE))[0] for seed in range(pool)]
    return fewmed.OneShotSegmenter(fast=fast, device=device).fit([support], scans)


@pytest.mark.parametrize(
    ("stable", "fast", "pool", "most"),
    [(0, False, 1, [1, 1]), (2, True, 1, [5, 3]), (2, False, 2, [11, 8])],
    ids=["registration", "fast", "student"],
)
def test_a_scan_crosses_a_fixed_number_of_times(monkeypatch, tmp_path, stable, fast, pool, most):
    monkeypatch.setattr("fewmed.oneshot.segmenter.STABLE", stable)
    monkeypatch.setattr("fewmed.oneshot.segmenter.MAX_STEPS", 4)
    with PretendGpu() as gpu:
        fewmed.save_fitted(tmp_path / "fit", fitted(str(DEVICE), fast, pool))
        segmenter = fewmed.load_fitted(tmp_path / "fit", device=str(DEVICE))[0]
        assert bool(segmenter.student) == (pool == 2)
        segmenter.predict(abdominal_phantom(8, (3, SIDE, SIDE))[0])  # sends the networks' weights
        gpu.sent.clear(), gpu.fetched.clear()
        segmenter.predict(abdominal_phantom(9, (SLICES, SIDE, SIDE))[0])
    # Whatever was copied slice by slice would add eight to one of these.
    sent, fetched = (sum(size >= SIDE**2 for size in own) for own in (gpu.sent, gpu.fetched))
    assert 0 < sent <= most[0] and 0 < fetched <= most[1]
