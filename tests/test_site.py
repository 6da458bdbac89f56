"""The site builds with no dead link, and a newcomer finds things on it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import fewmed
from fewmed.reproduce.catalogue import EXPERIMENTS

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, ROOT / "book/build.py", folder], check=True)
    return folder


def links(page):
    """Each file that a page refers to, with the place in it."""
    for target in re.findall(r'(?:href|src)="([^"]+)"', page.read_text()):
        if not re.match(r"\w+:|/", target):
            file, _, anchor = target.partition("#")
            yield ((page.parent / file).resolve() if file else page), anchor


def test_every_link_and_picture_leads_somewhere(site):
    pages = {page: page.read_text() for page in site.rglob("*.html")}
    for page, text in pages.items():
        assert "Call self as a function" not in text and 'class="arithmatex"' not in text, page
        assert not re.search(r"<h\d[^>]*>\s*(<a|</h)", text), page
        for file, anchor in links(page):
            assert file.exists(), f"{page} refers to {file}"
            assert not anchor or f'id="{anchor}"' in pages[file], f"{page} refers to {anchor}"


def test_tutorials_results_and_functions_are_two_clicks_away(site):
    first = {file for file, _ in links(site / "index.html") if file.suffix == ".html"}
    second = {link for page in first for link in links(page)}
    tutorials = [f"nbs/tutorials/{path.stem}" for path in (ROOT / "nbs/tutorials").glob("*.ipynb")]
    for name in [*tutorials, *(f"figures/{name}" for name in EXPERIMENTS)]:
        assert (site / f"{name}.html", "") in second
    functions = {anchor for file, anchor in second if file.name == "python.html"}
    assert {name.lower() for name in fewmed.__all__ if name[0] != "_"} <= functions
    assert (site / "index.html", "install") in second


def test_a_term_is_linked_once_where_it_is_first_used(site):
    page = (site / "figures/kim_table1.html").read_text()
    assert page.count('glossary.html#chunks"') == page.count('glossary.html#setting-2"') == 1
