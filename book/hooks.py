"""What MkDocs does to each page's HTML: equations become MathML, and terms link to the glossary."""

import html
import re
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert
from markdown.extensions.toc import slugify
from mkdocs.utils import get_relative_url

GLOSSARY = "docs/glossary.md"
TERMS = re.findall(r"(?m)^### (.+)", (Path(__file__).parents[1] / GLOSSARY).read_text())
EQUATION = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
# On these pages a term means something else than in the glossary.
OTHER_SENSE = {
    ("nbs/echo/teacher.md", "Student"),
    ("nbs/folders/executor.md", "Pool"),
    ("nbs/oneshot/atlas.md", "Fold"),
}
# A term is linked in running text alone.
NOT_PROSE = re.compile(
    r"(<(a|h\d|pre|math|th|blockquote)\b.*?</\2>|<code>.*?</code>|<[^>]*>)", re.DOTALL
)


def _as_mathml(found: re.Match[str]) -> str:
    return convert(html.unescape(found[2]), display="block" if found[1] == "div" else "inline")


def _linked(page: str, term: str, url: str) -> str:
    """`page`, with the first use of `term` as a link."""
    if term.startswith("`"):
        uses = re.finditer(f"<code>{term.strip('`')}</code>", page)
    else:
        uses = re.finditer(
            rf"(?<![\w-])(?<!to ){re.escape(term)}s?(?![\w-]|\.\w)", page, re.IGNORECASE
        )
    others = [found.span() for found in NOT_PROSE.finditer(page)]
    for use in uses:
        if not any(start < use.start() < end for start, end in others):
            link = f'<a class="term" href="{url}#{slugify(term, "-")}">{use[0]}</a>'
            return page[: use.start()] + link + page[use.end() :]
    return page


def on_page_content(content: str, page: Any, files: Any, **_: Any) -> str:
    content = EQUATION.sub(_as_mathml, content)
    if page.file.src_uri != GLOSSARY:
        url = get_relative_url(files.get_file_from_path(GLOSSARY).url, page.url)
        for term in TERMS:
            if (page.file.src_uri, term) not in OTHER_SENSE:
                content = _linked(content, term, url)
    return content
