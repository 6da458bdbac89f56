import contextlib
import io
import logging
from dataclasses import dataclass
from pathlib import Path

import pytest

from fewmed.cli.main import main
from fewmed.datasets.phantoms import write_phantoms
from fewmed.jobs.results import log

ROOT = Path(__file__).parents[1]


@dataclass
class Ended:
    code: int
    out: str
    err: str


def run_command(*arguments):
    out, err = io.StringIO(), io.StringIO()
    handler = logging.StreamHandler(err)
    log.addHandler(handler)
    try:
        with (
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            pytest.raises(SystemExit) as ended,
        ):
            main([str(argument) for argument in arguments])
    finally:
        log.removeHandler(handler)
    return Ended(ended.value.code or 0, out.getvalue(), err.getvalue())


@pytest.fixture(scope="session")
def command():
    """Runs `fewmed ...` in this process; a traceback fails the test."""
    return run_command


@pytest.fixture(scope="session")
def ok(command):
    def run(*arguments):
        ended = command(*arguments)
        assert ended.code == 0, ended.err
        return ended

    return run


@pytest.fixture(scope="session")
def shared():
    """Real data, which is not part of the project."""
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("CHAOS and CAMUS are not in ../shared")
    return folder


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    return write_phantoms(tmp_path_factory.mktemp("phantoms"), 5, (8, 96, 96))


@pytest.fixture
def support(phantoms):
    return "--support", phantoms / "image_1.nii.gz", phantoms / "label_1.nii.gz"


@pytest.fixture
def quick(monkeypatch):
    """Options for a method that takes no time, for tests that are about files."""
    monkeypatch.syspath_prepend(ROOT / "examples")
    return "--method", "my_method:NearestIntensity"


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Tests leave nothing in the developer's home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEWMED_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
