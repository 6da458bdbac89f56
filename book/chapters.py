"""A notebook as a page: its prose, its code, and the outputs that are stored in it."""

import base64
import json
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

DIRECTIVE = re.compile(r"^# ?\| (\w+) ?(.*)\n?", re.MULTILINE)


def _shown(output: dict[str, Any], picture: Path) -> str:
    """One output as Markdown. If it is a picture, that is written beside the page."""
    data = {kind: "".join(own) for kind, own in output.get("data", {}).items()}
    for kind in ("png", "jpeg"):
        if f"image/{kind}" in data:
            file = picture.with_suffix(f".{kind}")
            file.write_bytes(base64.b64decode(data[f"image/{kind}"]))
            return f"![The picture that the code above draws]({file.name})"
    if "text/html" in data:
        plain = re.sub(r"(?s)<style.*?</style>|(?<=<table) [^>]*", "", data["text/html"])
        return f'<div class="output">{plain}</div>'
    text = data.get("text/plain") or "".join(output.get("text", ""))
    return f"```{{.text .output}}\n{text.rstrip()}\n```" if text.strip() else ""


def _code(source: str, directives: dict[str, str]) -> str:
    """Code that becomes part of the library is marked, and its imports are folded away."""
    if "export" not in directives:
        return f"````python\n{source}\n````"
    block = f"````{{.python .defines}}\n{source}\n````"
    if all(re.match(r"import |from |\s|\)|$", line) for line in source.splitlines()):
        return '??? note "Imports"\n\n' + textwrap.indent(block, "    ")
    return block


def _parts(notebook: Path, page: Path) -> Iterator[str]:
    for number, cell in enumerate(json.loads(notebook.read_text())["cells"]):
        source = "".join(cell["source"])
        directives = dict(DIRECTIVE.findall(source))
        if cell["cell_type"] == "markdown":
            yield source
        elif "default_exp" in directives:
            yield (
                f"This chapter is the module `fewmed.{directives['default_exp']}`. Code with a bar "
                "at its side defines it, and the rest tries it out."
            )
        elif "hide" not in directives:
            yield _code(DIRECTIVE.sub("", source).strip(), directives)
            for index, output in enumerate(cell["outputs"]):
                yield _shown(output, page.with_name(f"{page.stem}-{number}-{index}"))


def chapter(notebook: Path, page: Path) -> str:
    """The text of `page`, whose folder must exist."""
    return "\n\n".join(filter(None, _parts(notebook, page))) + "\n"
