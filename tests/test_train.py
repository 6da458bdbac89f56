import json
import shutil

import pytest
import torch

import fewmed
from fewmed.training.state import load_state


class Trainable(fewmed.Segmenter):
    """Learns the cohort's mean intensity, and marks whatever is brighter."""

    def trainer(self, scans, seed):
        self.scans, self.level = scans, 0.0
        return self

    def step(self, n):
        self.level += (self.scans[n % len(self.scans)].voxels.mean() - self.level) / (n + 1)
        return {"level": self.level}

    def state_dict(self):
        return {"level": self.level}

    def load_state_dict(self, state):
        self.level = state["level"]

    model, load_model = state_dict, load_state_dict

    def learn(self, supports, unlabelled):
        pass

    def label(self, scan, slices):
        return (scan.voxels > self.level) * self.values[0]


@pytest.fixture(scope="module")
def run(ok, phantoms, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    ok("train", phantoms, "--out", out, "--profile", "smoke", "--fold", 0)
    return out


@pytest.mark.parametrize("meta", ["none", "maml", "meta-sgd", "meta-curvature", "meta-kfo"])
def test_every_meta_learner_trains_without_labels(ok, phantoms, tmp_path, meta):
    shutil.copy(phantoms / "image_2.nii.gz", tmp_path)
    ended = ok("train", tmp_path, "--out", tmp_path / "run", "--profile", "smoke", "--meta", meta)
    assert "alignment" in ended.out and ("inner_after" in ended.out) == (meta != "none")


def test_a_run_segments_and_is_scored_only_on_unseen_patients(
    command, ok, run, phantoms, support, tmp_path
):
    ok(
        "segment",
        phantoms / "image_2.nii.gz",
        *support,
        "--model",
        run,
        "--out",
        tmp_path / "a",
        "--save",
        tmp_path / "fitted",
    )
    ok(
        "segment",
        phantoms / "image_2.nii.gz",
        "--fitted",
        tmp_path / "fitted",
        "--out",
        tmp_path / "b",
    )
    assert len({(tmp_path / name / "image_2_labels.nii.gz").read_bytes() for name in "ab"}) == 1
    rows = json.loads(
        ok("benchmark", phantoms, "--protocol", "chunks", "--model", run, "--json").out
    )["rows"]
    assert {row["case"] for row in rows} == {"1", "2"}
    ended = command("benchmark", phantoms, "--protocol", "chunks", "--model", run, "--folds", 3)
    assert ended.code == 1 and "trained on patients 4" in ended.err


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--meta", "reptile"], "unknown meta-learner"),
        (["--set", "inner_rte=1"], "did you mean 'inner_rate'"),
        (["--set", "rate=-1"], "greater than 0"),
        (["--profile", "gpu"], "unknown profile"),
        (["--seed", 5], "seed was 0, now 5"),
        (["--fold", 9], "no fold 9"),
    ],
)
def test_bad_settings_leave_the_run_whole(command, run, phantoms, options, cause):
    before = {path: path.read_bytes() for path in run.glob("*.*") if path.is_file()}
    ended = command("train", phantoms, "--out", run, "--profile", "smoke", "--fold", 0, *options)
    assert ended.code == 1 and cause in ended.err
    assert before == {path: path.read_bytes() for path in run.glob("*.*") if path.is_file()}


def test_bad_folders_are_named(command, run, phantoms, tmp_path):
    assert "holds no scan" in command("train", tmp_path, "--out", tmp_path / "run").err
    copy = shutil.copytree(run, tmp_path / "copy")
    (copy / "model.safetensors").write_bytes((run / "model.safetensors").read_bytes()[:-50])
    assert "model.safetensors: truncated" in command("benchmark", phantoms, "--model", copy).err
    record = json.loads((run / "run.json").read_text())
    (copy / "run.json").write_text(json.dumps(record | {"format": 99}))
    assert "newer fewmed" in command("benchmark", phantoms, "--model", copy).err


def test_a_loss_that_is_not_finite_stops_the_run(command, phantoms, tmp_path):
    ended = command(
        "train", phantoms, "--out", tmp_path, "--profile", "smoke", "--set", "rate=1e30"
    )
    assert (
        ended.code == 1 and "is nan" in ended.err and not (tmp_path / "model.safetensors").exists()
    )


def test_classes_of_ones_own(command, ok, phantoms, quick, tmp_path):
    common = "--profile", "smoke", "--fold", 0
    ok("train", phantoms, "--out", tmp_path / "a", *common, "--meta", "my_method:SignStep")
    learnt = load_state(tmp_path / "a/model.safetensors")["weights"]["learner.stored.0.0"]
    assert learnt != torch.tensor(0.001)
    assert "if you trust that code" in command("benchmark", phantoms, "--model", tmp_path / "a").err
    ok(
        "benchmark",
        phantoms,
        "--model",
        tmp_path / "a",
        "--meta",
        "my_method:SignStep",
        "--folds",
        0,
    )
    own = "--method", "test_train:Trainable"
    ok("train", phantoms, "--out", tmp_path / "b", *common, *own)
    assert (
        json.loads(ok("benchmark", phantoms, *own, "--model", tmp_path / "b", "--json").out)[
            "rows"
        ][0]["recall"]
        > 0.9
    )
