"""The widgets in real JupyterLab, in headless Chromium."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from test_viewer import segment_loops, segment_phantoms

import fewmed
from fewmed.metrics import overlap
from fewmed.scans.scan import bounding_box

HOSTILE_NAME = "<img src=x onerror=document.title='run'>"
CELLS = [
    "import fewmed\nfewmed.label('scans/p2.nii.gz')",
    "fewmed.browse({name: 'masks' for name in ('first run', 'second run', 'third run')}, truth='truth')",
    "fewmed.browse('echo')",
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


@contextmanager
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


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="module")
def page(root):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("FEWMED_REQUIRE_BROWSER") else pytest.skip)(
            "Chromium is not installed"
        )
    segment_phantoms(root), segment_loops(root)
    (root / "truth/p3.nii.gz").unlink()
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    cells = [*map(nbformat.v4.new_code_cell, CELLS)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), root / "widgets.ipynb")
    expect.set_options(timeout=120_000)
    with lab(root) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": 1440, "height": 4600})
        errors = []
        page.on("console", lambda line: "blob:" in line.text and errors.append(line.text))
        page.on("pageerror", lambda error: "blob:" in error.stack and errors.append(error.stack))
        page.goto(address)
        ready = (
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'"
        )
        page.wait_for_function(ready, timeout=120_000)
        page.add_style_tag(content=".fewmed-body { height: 520px !important }")  # as on a laptop
        page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
        expect(page.locator("img.widget-image")).to_have_count(2)
        yield page
        assert not errors  # of the viewer's script, which is loaded from a blob


class Shown:
    """One viewer on the page, worked with the mouse."""

    def __init__(self, page, index):
        self.page, self.root = page, page.locator(".fewmed-viewer").nth(index)
        self.canvas, self.caption, self.message = map(
            self.root.locator, ("canvas", ".fewmed-caption", ".fewmed-message")
        )

    def wait(self):
        expect(self.root).to_have_attribute("aria-busy", "false")

    def press(self, text):
        self.root.get_by_role("button", name=text, exact=True).click()
        self.wait()

    def place(self, column, row, pane=0):
        left, top, wide, tall = map(
            float, self.canvas.nth(pane).get_attribute("data-placing").split()
        )
        corner = self.canvas.nth(pane).bounding_box()
        return corner["x"] + left + column * wide, corner["y"] + top + row * tall

    def drag(self, start, end, pane=0, button="left"):
        self.page.mouse.move(*self.place(*start, pane))
        self.page.mouse.down(button=button)
        self.page.mouse.move(*self.place(*end, pane), steps=3)
        self.page.mouse.up(button=button)
        self.wait()

    def go_to(self, index):
        number = self.root.get_by_label("Slice number")
        number.click()
        number.fill(str(index))
        number.press("Enter")
        self.wait()

    def choose(self, name, option):
        self.root.get_by_label(name, exact=True).select_option(label=option)
        self.wait()

    def pixels(self):
        return self.canvas.first.evaluate("canvas => canvas.toDataURL()")

    def photograph(self, name):
        if folder := os.environ.get("FEWMED_SCREENSHOTS"):
            self.root.screenshot(path=Path(folder, f"{name}.png"))


def test_from_an_unlabelled_scan_to_a_saved_mask(page, root):
    viewer, image = Shown(page, 0), fewmed.read_scan(root / "scans/p2.nii.gz")
    liver = fewmed.read_labels(root / "truth/p2.nii.gz", image).voxels == 1
    viewer.press("box")
    viewer.drag((5, 5), (20, 20))
    expect(viewer.message).to_contain_text("name the structure first")
    viewer.root.get_by_label("Structure").fill("liver")
    viewer.drag((-9, 5), (-2, 20))
    expect(viewer.message).to_contain_text("holds no pixel")
    assert not (root / "drafts").exists()

    held = np.flatnonzero(liver.any((1, 2)))
    for index in held[[len(held) // 6, len(held) // 2, 5 * len(held) // 6]]:
        rows, columns = bounding_box(liver[index])
        viewer.go_to(index)
        viewer.drag((columns.stop, rows.stop), (columns.start, rows.start))
    viewer.press("Spread")
    expect(viewer.caption).to_contain_text("liver: every slice")
    viewer.photograph("label")

    def saved():
        return fewmed.read_labels(root / "drafts/p2_labels.nii.gz", image).voxels

    assert overlap(saved() == 1, liver).dice > 0.85
    viewer.root.get_by_label("Structure").fill(HOSTILE_NAME)
    viewer.press("brush")
    viewer.drag((50.5, 0.5), (50.5, 0.5), pane=1)  # the top of the coronal plane is the last slice
    assert (
        set(np.argwhere(saved() == 2)[:, 0]) == {5}
        and round(np.argwhere(saved() == 2)[:, 2].mean()) == 50
    )
    expect(viewer.root.locator(".fewmed-legend")).to_contain_text(HOSTILE_NAME)
    assert page.title() != "run"
    page.keyboard.press("z")
    viewer.wait()
    assert saved().max() == 1


def test_changing_what_is_shown_changes_the_picture_and_never_the_slice(page):
    viewer = Shown(page, 1)
    viewer.choose("Case", "p2")
    viewer.go_to(3)

    def zoom():
        page.mouse.move(*viewer.place(20, 20))
        page.keyboard.down("Control")
        page.mouse.wheel(0, -100)
        page.keyboard.up("Control")
        page.wait_for_timeout(200)

    changes = [
        lambda: viewer.root.get_by_label("Show liver").uncheck(),
        lambda: viewer.root.get_by_label("Show liver").check(),
        lambda: viewer.root.locator(".fewmed-opacity").fill("0.6"),
        lambda: viewer.root.locator(".fewmed-mode").select_option("contour"),
        lambda: viewer.root.locator(".fewmed-mode").select_option("errors"),
        lambda: viewer.drag((20, 20), (40, 30), button="right"),
        lambda: viewer.drag((20, 20), (25, 25)),
        zoom,
    ]
    for change in changes:
        before = viewer.pixels()
        change()
        assert viewer.pixels() != before
        expect(viewer.caption).to_contain_text("p2, slice 3.")
    swatches = viewer.root.locator(".fewmed-swatch").evaluate_all(
        "all => all.map(own => own.style.background)"
    )
    assert len(set(swatches)) == len(swatches) == 4 + 2
    viewer.press("Reset view")
    viewer.root.locator(".fewmed-mode").select_option("fill")
    viewer.root.locator(".fewmed-opacity").fill("0.25")

    viewer.drag((30.5, 1.5), (30.5, 1.5), pane=4)  # the planes are linked
    expect(viewer.caption).to_contain_text("p2, slice 4.")
    page.keyboard.press("ArrowDown")
    expect(viewer.caption).to_contain_text("p2, slice 3.")
    viewer.photograph("browse")
    page.keyboard.press("n")
    expect(viewer.message).to_contain_text("No truth is shown")
    viewer.press("Worst, then next")
    expect(viewer.caption).to_contain_text("p2, slice")


@pytest.mark.parametrize("width", [900, 1440])
def test_every_dice_and_confidence_is_legible(page, width):
    page.set_viewport_size({"width": width, "height": 4600})
    viewer = Shown(page, 1)
    viewer.choose("Case", "p2")
    expect(viewer.caption).to_contain_text(
        re.compile(r"third run: Dice .* in the scan; confidence")
    )
    assert viewer.root.evaluate(
        "root => [root, ...root.children].every(own => own.scrollWidth <= own.clientWidth + 1)"
    )
    assert viewer.caption.evaluate("own => own.getBoundingClientRect().right") < width


def test_a_mask_is_corrected_in_place(page, root):
    viewer = Shown(page, 1)
    viewer.choose("Case", "p2")
    viewer.root.get_by_label("Structure").fill("aorta")
    viewer.press("brush")
    viewer.drag((32, 30), (32, 34))
    viewer.press("Save")
    expect(viewer.caption).to_contain_text(re.compile("first run: .*edited"))
    expect(viewer.root.locator(".fewmed-legend")).to_contain_text("aorta")
    assert pd.read_csv(root / "masks/volumes.csv").set_index("name").volume_ml["aorta"] > 0


def test_a_loop_plays_and_its_frames_can_be_corrected(page, root):
    viewer, loops = Shown(page, 2), pd.read_csv(root / "echo/loops.csv").set_index("case")
    viewer.choose("Case", "long")
    viewer.go_to(19)
    expect(viewer.caption).to_contain_text(
        re.compile(rf"long\s+echo, frame 19: .*EF {loops.ef_percent['long']}%")
    )
    expect(viewer.root.locator(".fewmed-curve circle")).to_have_count(2 * int(loops.beats["long"]))
    viewer.photograph("echo")
    viewer.root.get_by_role("button", name="Play").click()
    expect(viewer.caption).not_to_contain_text("frame 19:")
    viewer.press("Pause")

    viewer.go_to(2)
    row, column = np.argwhere(fewmed.browse(root / "echo").shown.layers["echo"][2] == 1).mean(0)
    viewer.root.locator(".fewmed-legend a", has_text="LV").click()
    viewer.press("eraser")
    viewer.drag((column, row), (column, row + 2))
    viewer.press("Save")
    expect(viewer.caption).to_contain_text("frame 2: edited (fails")


def test_each_explorers_slider_changes_its_picture(page):
    explorers = page.locator(".jp-OutputArea-output > .widget-vbox").all()
    assert len(explorers) == 2
    for output in explorers:
        picture = output.locator("img.widget-image")
        before, address = picture.screenshot(), picture.get_attribute("src")
        output.locator(".noUi-handle").first.press("ArrowRight")
        expect(picture).not_to_have_attribute("src", address)
        assert picture.screenshot() != before
