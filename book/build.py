"""Build the site from the repository's own files. Nothing is run or trained, and a dead link is an error.

python book/build.py [FOLDER]     by default _proc/_docs
"""

import logging
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from chapters import chapter
from mkdocs.commands.build import build
from mkdocs.config import load_config
from reference import commands_page, python_page

BOOK = Path(__file__).resolve().parent
ROOT = BOOK.parent
GENERATED = {"reference/python.md": python_page, "reference/commands.md": commands_page}
LINKED_FILES = [
    "docs/*.png",
    "figures/**/*.png",
    "figures/**/*.pdf",
    "figures/**/*.csv",
    "examples/*.py",
    "CITATION.cff",
]


def page_of(source: str) -> str:
    """The site keeps the repository's layout, so that a link works in both."""
    return re.sub(r"README\.md$", "index.md", re.sub(r"\.ipynb$", ".md", source))


def write_page(pages: Path, source: str, text: str | None = None) -> str:
    """Write the page of a file, or of `text` under that name, and return its name on the site."""
    page = pages / page_of(source)
    page.parent.mkdir(parents=True, exist_ok=True)
    if source in GENERATED:
        text = GENERATED[source]()
    elif source.endswith(".ipynb"):
        text = chapter(ROOT / source, page)
    elif text is None:
        text = (ROOT / source).read_text()
    page.write_text(re.sub(r"(?<=\]\()[^):#]+", lambda link: page_of(link[0]), text))
    return page_of(source)


def listed(pages: Path, name: str) -> str:
    """A page's line in an overview: its title, and the first sentence that follows."""
    heading, opening, *_ = (pages / name).read_text().split("\n\n")
    opening = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", " ".join(opening.lstrip("> ").split()))
    summary = (
        re.split(r"(?<=[\w)`]{2}\.)(?<!al\.) ", opening)[0] if opening[0] not in "`#!|" else ""
    )
    return f"- [{heading.lstrip('# ')}](../{name})" + (f": {summary}" if summary else "")


def matched(patterns: Sequence[str], taken: set[str]) -> list[str]:
    found = []
    for pattern in patterns:
        files = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob(pattern))
        if not files and pattern not in GENERATED:
            raise ValueError(f"book/contents.yml: no file matches {pattern}")
        for name in files or [pattern]:
            if name not in taken and "/." not in name:
                found.append(name)
                taken.add(name)
    return found


def write_pages(pages: Path) -> list[Any]:
    """Write every page, and return the sidebar."""
    sidebar: list[Any] = [{"Home": write_page(pages, "README.md")}]
    taken: set[str] = set()
    for title, section in yaml.safe_load((BOOK / "contents.yml").read_text()).items():
        entries: list[Any] = []
        overview = [f"# {title}", section.get("about", "").replace("](", "](../")]
        for group, patterns in section["pages"].items():
            names = [write_page(pages, source) for source in matched(patterns, taken)]
            entries += [{group: names}] if group else names
            overview += [f"## {group}"] if group else []
            overview.append("\n".join(listed(pages, name) for name in names))
        if "about" in section:
            folder = title.lower().replace(" ", "-")
            entries.insert(0, write_page(pages, f"{folder}/index.md", "\n\n".join(overview)))
        sidebar.append({title: entries})
    every = matched(["docs/*.md", "figures/*.md", "nbs/**/*.ipynb"], taken)
    if missing := [name for name in every if not name.startswith("nbs/experiments")]:
        raise ValueError(f"book/contents.yml has no place for {', '.join(missing)}")
    for name in matched(LINKED_FILES, taken):
        (pages / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, pages / name)
    shutil.copy(BOOK / "style.css", pages)
    return sidebar


def main(out: Path) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    with TemporaryDirectory() as pages:
        sidebar = write_pages(Path(pages))
        build(load_config(str(BOOK / "mkdocs.yml"), docs_dir=pages, site_dir=str(out), nav=sidebar))
    print(f"Open {out / 'index.html'}. For the search, serve it: python -m http.server -d {out}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT / "_proc/_docs")
