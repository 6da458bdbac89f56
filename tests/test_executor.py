import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from fewmed.folders.executor import Failure, run_all


def worker_function():
    """Made inside a function so that it travels to workers by value."""

    def square(task):
        number, marker = task
        if number == 2 and not Path(marker).exists():
            Path(marker).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if number == 4:
            raise ValueError("four is bad")
        return number**2

    return square


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as local:
        yield local.scheduler_address


@pytest.mark.parametrize("where", ["processes", "cluster"])
def test_a_killed_worker_loses_nothing_and_a_failure_is_named(request, tmp_path, where):
    options = (
        {"workers": 2} if where == "processes" else {"cluster": request.getfixturevalue("cluster")}
    )
    tasks = [(number, str(tmp_path / "killed")) for number in range(6)]
    done = {task[0]: result for task, result in run_all(worker_function(), tasks, **options)}
    assert (
        done == {0: 0, 1: 1, 2: 4, 3: 9, 4: Failure("four is bad"), 5: 25}
        and (tmp_path / "killed").exists()
    )


def test_a_cohort_on_a_cluster_gets_the_same_masks(ok, cluster, phantoms, support, tmp_path):
    model = tmp_path / "run"
    ok("train", phantoms, "--out", model, "--profile", "smoke")
    for name, options in [("here", []), ("there", ["--cluster", cluster])]:
        ok("segment", phantoms, *support, "--model", model, "--out", tmp_path / name, *options)
    assert (tmp_path / "there/volumes.csv").read_text() == (
        tmp_path / "here/volumes.csv"
    ).read_text()


def test_a_worker_in_another_folder_reads_the_clients_scan(
    ok, cluster, phantoms, support, quick, tmp_path, monkeypatch
):
    from distributed import Client

    for folder, number in [("client", 2), ("worker", 3)]:
        (tmp_path / folder).mkdir()
        shutil.copy(phantoms / f"image_{number}.nii.gz", tmp_path / folder / "scan.nii.gz")
    with Client(cluster) as client:
        client.run(os.chdir, tmp_path / "worker")
        client.run(lambda path: sys.path.append(path), sys.path[0])
    monkeypatch.chdir(tmp_path / "client")
    for name, options in [("here", []), ("there", ["--cluster", cluster])]:
        ok("segment", "scan.nii.gz", *support, *quick, "--out", name, *options)
    assert Path("there/volumes.csv").read_text() == Path("here/volumes.csv").read_text()


def test_a_cluster_with_no_workers_says_so(monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr("fewmed.folders.executor.WORKER_WAIT_S", 1)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as empty,
        pytest.raises(OSError, match="has had no worker"),
    ):
        list(run_all(abs, [1], cluster=empty.scheduler_address))
