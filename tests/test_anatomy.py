"""The default segmenter, whole, on things that are no abdomen."""

import json

import numpy as np
import pytest

import fewmed
from fewmed.datasets.phantoms import abdominal_phantom
from fewmed.metrics import dice_by_value, overlap
from fewmed.scans.scan import Scan


def cell(seed):
    """A colour picture, of its own size, of a thin wall round a nucleus, with a look-alike beside it."""
    rng = np.random.default_rng(seed)
    grid = np.indices(rng.integers(80, 110, 2))
    radius = np.hypot(*(grid - rng.uniform(35, 45, (2, 1, 1)))) / rng.uniform(0.8, 1.2)
    labels = np.select([radius < 15, radius < 19], [7, 300])
    colours = np.select(
        [labels[..., None] == 7, labels[..., None] == 300],
        [[90, 40, 150], [200, 160, 210]],
        [235, 225, 190],
    )
    colours[np.hypot(*(grid - 76)) < 7] = [200, 150, 150]
    return (colours + rng.normal(0, 6, colours.shape)).clip(0, 255).astype(np.uint8), labels


def test_a_student_is_taught_saved_and_named(tmp_path):
    (support, *cases), fit = map(cell, range(4)), tmp_path / "fit.safetensors"
    images = [image for image, _ in cases]
    result = fewmed.segment(images, [support], out=tmp_path / "out", save=fit)
    for row in result.rows:
        index = result.names.index(row["scan"])
        dice = overlap(result.masks[index] == row["label"], cases[index][1] == row["label"]).dice
        assert dice > 0.95 and row["confidence"] > 0.7
    stages = json.loads((tmp_path / "out/run.json").read_text())["stages"]
    assert list(stages.values()) == [{"7": "student", "300": "student"}] * 3

    grey, noise = images[0].mean(-1), np.random.default_rng(0).random((90, 90))
    again = fewmed.segment([images[1], grey, noise], fitted=fit)
    np.testing.assert_array_equal(again.masks[0], result.masks[1])
    assert not again.failures and all(
        row["confidence"] < 0.7 for row in again.rows if row["scan"] == again.names[2]
    )


@pytest.mark.parametrize("fast", [False, True])
def test_the_support_alone_gets_its_mask_even_with_a_structure_of_two_voxels(fast):
    image, labels = abdominal_phantom(1, (4, 64, 64))
    voxels = labels.voxels.copy()
    voxels[2, 32, 30:32] = 9
    (found,) = fewmed.segment([image], [(image, labels.holding(voxels))], fast=fast).masks
    assert overlap(found == 1, voxels == 1).dice > 0.9


def test_a_stable_cohort_loses_nothing_to_more_labels_and_flags_a_stranger():
    def phantom(seed):
        image, labels = abdominal_phantom(seed, (24, 48, 48))
        blocks = 10 + np.arange(24)[:, None, None] // 3 * 8 + np.arange(48) // 6
        spare = (labels.voxels == 0) & (image.voxels > image.voxels.mean())
        return image, labels, labels.holding(np.where(spare, blocks, labels.voxels))

    (image, few, many), pool = phantom(1), [phantom(seed) for seed in (2, 3)]
    dice = []
    for labels in (few, many):
        segmenter = fewmed.OneShotSegmenter(fast=True).fit(
            [fewmed.Support(image, labels)], [own[0] for own in pool]
        )
        found = segmenter.predict(pool[0][0]).voxels
        dice.append(
            np.mean(
                [overlap(found == value, pool[0][1].voxels == value).dice for value in range(1, 5)]
            )
        )
    assert len(segmenter.values) > 40 and dice[1] > max(0.85, dice[0] - 0.02)
    stranger = segmenter.predict(image.holding(np.random.default_rng(0).random(image.shape)))
    assert stranger.unlike_support and max(stranger.confidence.values()) < 0.5


def liver_and_kidney(labels):
    return labels.holding(labels.voxels * (labels.voxels <= 2))


def test_a_fast_student_works_alone_unless_the_scan_raises_a_doubt(monkeypatch, tmp_path):
    for name, value in {"STABLE": 2, "QUICK_POOL": 2, "FAST_STEPS": 120}.items():
        monkeypatch.setattr(f"fewmed.oneshot.segmenter.{name}", value)
    monkeypatch.setattr("fewmed.oneshot.proposing.QUICK_SLICES", 2)
    monkeypatch.setattr("fewmed.oneshot.alone.LEAST_SURENESS", 0.5)  # after so few steps
    support, *pool, (query, truth) = (abdominal_phantom(seed, (10, 96, 96)) for seed in range(1, 5))
    support, truth = (support[0], liver_and_kidney(support[1])), liver_and_kidney(truth)
    fitted = fewmed.OneShotSegmenter(fast=True, device="cpu")
    fitted.fit([fewmed.Support(*support)], [image for image, _ in pool])
    fewmed.save_fitted(tmp_path / "fit", fitted)
    segmenter = fewmed.load_fitted(tmp_path / "fit", device="cpu")[0]

    found = segmenter.predict(query)
    assert segmenter.cache.encoded <= 2 and set(found.stages.values()) == {"student"}
    assert np.mean(list(dice_by_value(found.voxels, truth.voxels).values())) > 0.8

    above_kidneys = np.flatnonzero((truth.voxels == 2).any(axis=(1, 2)))[-1] + 1
    cut_off = segmenter.predict(Scan(query.voxels[above_kidneys:], query.affine))
    assert 2 not in cut_off.voxels
    noise = query.holding(np.random.default_rng(0).random(query.shape))
    assert segmenter.predict(noise).unlike_support
