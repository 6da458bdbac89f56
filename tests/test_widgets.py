"""The widgets in real JupyterLab, in headless Chromium."""

import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import nbformat
import pytest

import fewmed
from fewmed.datasets.echo_phantoms import write_echo_phantoms

HOSTILE_NAME = "<img src=x onerror=document.title='run'>"
CELLS = [
    "import fewmed\nfewmed.browse('masks', truth='truth')",
    "fewmed.EchoBrowser('echo')",
    "fewmed.SuperpixelExplorer()",
    "fewmed.LossExplorer()",
]
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def lab(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port, token = probe.getsockname()[1], uuid.uuid4().hex
    options = [
        f"--port={port}",
        "--ip=127.0.0.1",
        f"--IdentityProvider.token={token}",
        "--no-browser",
        "--allow-root",
        "--expose-app-in-browser",
    ]
    offline = [
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    own = {
        name: str(tmp_path / name)
        for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTERLAB_WORKSPACES_DIR")
    }
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options, *offline], cwd=tmp_path, env=os.environ | own
    ) as server:
        try:
            for _ in range(240):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.25)
            yield f"http://127.0.0.1:{port}/lab/tree/widgets.ipynb?token={token}"
        finally:
            server.terminate()


def test_each_slider_changes_its_picture(request, phantoms, support, quick, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("FEWMED_REQUIRE_BROWSER") else pytest.skip)(
            "Chromium is not installed"
        )
    from playwright.sync_api import expect, sync_playwright

    (tmp_path / "truth").mkdir()
    shutil.copy(phantoms / "label_2.nii.gz", tmp_path / "truth" / f"{HOSTILE_NAME}.nii.gz")
    scan = shutil.copy(phantoms / "image_2.nii.gz", tmp_path / f"{HOSTILE_NAME}.nii.gz")
    fewmed.segment(scan, [support[1:]], out=tmp_path / "masks", method=quick[1])
    write_echo_phantoms(tmp_path / "echo", 1)
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(
        nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, CELLS)], metadata=kernel),
        tmp_path / "widgets.ipynb",
    )

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page(
            viewport={"width": 1400, "height": 2500}
        )
        page.goto(request.getfixturevalue("lab"))
        ready = (
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'"
        )
        page.wait_for_function(ready, timeout=120_000)
        page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
        expect(page.locator("img.widget-image")).to_have_count(len(CELLS), timeout=180_000)
        for output in page.locator(".jp-OutputArea-output > .widget-vbox").all():
            picture = output.locator("img.widget-image")
            before, address = picture.screenshot(), picture.get_attribute("src")
            output.locator(".noUi-handle").first.press("ArrowRight")
            expect(picture).not_to_have_attribute("src", address, timeout=60_000)
            assert picture.screenshot() != before
        assert page.locator(".jp-OutputArea-output > .widget-vbox").count() == len(CELLS)
        expect(page.locator(".widget-label", has_text=HOSTILE_NAME)).to_be_visible()
        assert page.title() != "run"
        page.screenshot(path=Path(os.environ.get("FEWMED_SCREENSHOTS", tmp_path), "widgets.png"))
