"""Kills, a full disk and a second writer: nothing finished is lost, nothing half-written looks finished."""

import errno
import itertools
import math
import multiprocessing
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from dicom_files import write_patient

import fewmed
from fewmed.datasets.echo_phantoms import write_echo_phantoms
from fewmed.folders.output import open_folder
from fewmed.training import loop
from fewmed.training.state import load_state, state_hash


def die_at_a_write(count, job, arguments, options):
    """Runs a job, and is killed between writing its `count`-th file and renaming it."""
    writes, replace, loop.SAVE_EVERY_S = itertools.count(), Path.replace, 0

    def rename(path, target):
        scratch = path.parent.name.startswith("fewmed-")  # features that no later call would find
        if not scratch and next(writes) == count:
            os.kill(os.getpid(), signal.SIGKILL)
        return replace(path, target)

    Path.replace = rename
    getattr(fewmed, job)(*arguments, **options)


def killed_until_done(job, *arguments, **options):
    context, rng = multiprocessing.get_context("forkserver"), np.random.default_rng(0)
    context.set_forkserver_preload(
        [
            "fewmed.jobs.scans.train",
            "fewmed.jobs.echo.train",
            "fewmed.jobs.scans.segment",
            "fewmed.jobs.echo.segment",
            "fewmed.reproduce.running",
            "torch._dynamo",
        ]
    )
    for kills in range(40):
        process = context.Process(
            target=die_at_a_write, args=(rng.integers(4, 12), job, arguments, options)
        )
        process.start()
        process.join()
        if process.exitcode != -signal.SIGKILL:
            assert process.exitcode == 0 and kills >= 2
            return
    pytest.fail("it made no progress")


def weights(folder):
    return state_hash(load_state(folder / "model.safetensors")), (folder / "log.csv").read_text()


def test_few_shot_training_ends_as_if_never_killed(phantoms, tmp_path):
    options = {"profile": "smoke", "steps": 10, "fold": 0, "device": "cpu"}
    fewmed.train(phantoms, tmp_path / "whole", **options)
    killed_until_done("train", phantoms, tmp_path / "killed", **options)
    assert weights(tmp_path / "killed") == weights(tmp_path / "whole")


@pytest.mark.parametrize("arm", ["semi-supervised", "teacher"])
def test_echo_training_ends_as_if_never_killed(tmp_path, arm):
    data = write_echo_phantoms(tmp_path / "data", 5, 32)
    options = {"profile": "smoke", "arm": arm, "labelled": 0.5, "steps": 8, "device": "cpu"}
    fewmed.echo_train(data, tmp_path / "whole", **options)
    killed_until_done("echo_train", data, tmp_path / "killed", **options)
    assert weights(tmp_path / "killed") == weights(tmp_path / "whole")


def test_the_replay_buffer_is_resumed_too(tmp_path, monkeypatch):
    import torch

    images = np.random.default_rng(0).integers(0, 255, (12, 16, 16), np.uint8)

    def train(out, stop_after=None):
        calls = itertools.count()

        def constraint(labels):
            if next(calls) == stop_after:
                raise KeyboardInterrupt
            return labels.sum() % 2

        torch.manual_seed(0)
        network = torch.nn.Conv2d(1, 2, 3, padding=1, bias=False)
        return fewmed.train_constrained(
            network, constraint, images[:4], images[:4] // 128, images, out=out, profile="smoke"
        )

    monkeypatch.setattr(loop, "SAVE_EVERY_S", 0)
    assert train(tmp_path / "whole").series("buffer")[6] > 0
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "stopped", stop_after=30)
    train(tmp_path / "stopped")
    assert weights(tmp_path / "stopped") == weights(tmp_path / "whole")


def visible(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_full_disk_and_a_second_writer(
    command, ok, phantoms, support, quick, tmp_path, monkeypatch
):
    job, writes = ("segment", phantoms, *support, *quick, "--out"), itertools.count()
    ok(*job, tmp_path / "whole")

    def fsync(descriptor):
        if next(writes) > 13:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        ended = command(*job, tmp_path / "full")
    left = visible(tmp_path / "full")
    assert (
        ended.code == 1
        and "No space left" in ended.err
        and "volumes.csv" not in left
        and len(left) > 2
    )
    assert all(
        content == visible(tmp_path / "whole")[name]
        for name, content in left.items()
        if name != "run.json"
    )
    first = (tmp_path / "full" / "image_1_labels.nii.gz").stat().st_mtime_ns
    ok(*job, tmp_path / "full")
    assert visible(tmp_path / "full") == visible(tmp_path / "whole")
    assert (tmp_path / "full" / "image_1_labels.nii.gz").stat().st_mtime_ns == first

    with open_folder(tmp_path / "busy", "segment", {}):
        assert (
            "another fewmed run is writing" in command(*job, tmp_path / "busy", "--overwrite").err
        )


@pytest.fixture
def long_job(request, phantoms, support, quick, tmp_path):
    """A job's name, its arguments, its output folder's parameter, and its options."""
    if request.param == "prepare_chaos":
        image, labels = (fewmed.read_scan(path) for path in support[1:])
        for number in range(1, 5):
            write_patient(tmp_path / "download", number, image, labels.voxels)
        return request.param, [tmp_path / "download"], "dest", {}
    echo = write_echo_phantoms(tmp_path / "echo", 3, 64)
    arguments, options = {
        "segment": ([phantoms], {"supports": [support[1:]], "method": quick[1]}),
        "echo_segment": ([sorted(echo.glob("images/*"))[:3]], {}),
        "train": ([phantoms], {"profile": "smoke", "device": "cpu"}),
        "echo_train": ([echo], {"profile": "smoke", "device": "cpu"}),
        "reproduce_results": (
            ["kim_whole_volume"],
            {
                "profile": "smoke",
                "chaos": phantoms,
                "changes": {"steps": 2},
                "device": "cpu",
                "strict": True,
            },
        ),
    }[request.param]
    return request.param, arguments, "out", options


def results(folder):
    """The visible files, less the record, which holds times."""
    return {
        name: weights(folder)[0] if name == "model.safetensors" else content
        for name, content in visible(folder).items()
        if name != "run.json"
    }


@pytest.mark.parametrize(
    "long_job", ["segment", "echo_segment", "reproduce_results"], indirect=True
)
def test_a_job_goes_on_after_kills(long_job, tmp_path):
    job, arguments, out, options = long_job
    getattr(fewmed, job)(*arguments, **options, **{out: tmp_path / "whole"})
    killed_until_done(job, *arguments, **options, **{out: tmp_path / "killed"})
    assert results(tmp_path / "killed") == results(tmp_path / "whole")
    assert job != "segment" or visible(tmp_path / "killed") == visible(tmp_path / "whole")


@pytest.mark.parametrize(
    "long_job",
    ["echo_segment", "train", "echo_train", "reproduce_results", "prepare_chaos"],
    indirect=True,
)
def test_every_long_job_survives_a_full_disk_and_refuses_a_second_writer(
    long_job, tmp_path, monkeypatch
):
    job, arguments, out, options = long_job

    def run(name, room=math.inf, **more):
        """Returns the number of writes, which fail once `room` is used up."""
        writes = itertools.count()

        def fsync(descriptor):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        monkeypatch.setattr(os, "fsync", fsync)
        getattr(fewmed, job)(*arguments, **options, **{out: tmp_path / name}, **more)
        return next(writes)

    needed, whole = run("whole"), results(tmp_path / "whole")
    for room in (needed // 2, needed - 1):
        with pytest.raises((OSError, ValueError), match="No space left"):
            run(f"full{room}", room)
        assert results(tmp_path / f"full{room}").items() <= whole.items()
        run(f"full{room}")
        assert results(tmp_path / f"full{room}") == whole
    with (
        open_folder(tmp_path / "busy", "other", {}),
        pytest.raises(OSError, match="another fewmed run"),
    ):
        run("busy", overwrite=True)
