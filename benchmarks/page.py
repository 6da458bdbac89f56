"""docs/performance.md and its chart, from the measured rows. `python benchmarks/page.py` measures nothing."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fewmed.folders.files import Row
from fewmed.reproduce.report import COLOURS, figure_bytes, markdown_table, new_figure

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
WORDS = tomllib.loads((HERE / "words.toml").read_text())
Results = Mapping[str, Mapping[str, Any]]  # by group, then by device


def _ratio(row: Row) -> float:
    return float(row["its ms"] / row["ms"])


def _name(row: Row) -> str:
    """What the patterns of words.toml are matched with."""
    return f"{row['feature']} | {row['input']} | {row['against']}"


def _is_missed(row: Row) -> bool:
    return bool(row["target"] and _ratio(row) < row["target"])


def table(rows: list[Row]) -> str:
    lines = [
        {key: row[key] for key in ("feature", "input", "ms", "against", "its ms")}
        | {
            "speed ratio": f"{_ratio(row):.3g}",
            "target": row["target"] and f"{row['target']:.3g}" + ", missed" * _is_missed(row),
            "peak MB": row["peak MB"],
        }
        for row in rows
    ]
    return markdown_table(lines, 2)


def _bounds(group: str, device: str, rows: list[Row]) -> str:
    """What keeps each missed row from its target. A miss with no such sentence is an error."""
    reasons = WORDS["bounds"].get(f"{group}-{device}", {})
    sentences = []
    for row in filter(_is_missed, rows):
        found = [text for pattern, text in reasons.items() if re.search(pattern, _name(row))]
        if not found:
            raise ValueError(f"say in words.toml, under {group}-{device}, what bounds {_name(row)}")
        sentences.append(f"- {found[0]}\n")
    return "".join(dict.fromkeys(sentences))


def _headlines(results: Results) -> Iterator[tuple[str, Row]]:
    for title, (group, pattern) in WORDS["headlines"].items():
        rows = results[group]["cpu"]["rows"]
        yield title, next(row for row in rows if re.search(pattern, _name(row)))


def _in_words(title: str, row: Row) -> str:
    ratio, seconds = _ratio(row), row["ms"] / 1000
    time = (
        f"{seconds / 60:.0f} minutes"
        if seconds > 120
        else f"{seconds:.1f} s"
        if seconds > 1
        else f"{row['ms']:.0f} ms"
    )
    if ratio > 1.1:
        compared = f"{ratio:.1f} times as fast as"
    elif ratio > 0.9:
        compared = "about as long as"
    else:
        compared = f"{1 / ratio:.1f} times as long as"
    outcome = "".join(f" ({own})" for own in row["input"].split("; ")[1:])
    return f"- **{title}** takes {time}, which is {compared} {row['against']}{outcome}.\n"


def _chart(headlines: Mapping[str, Row]) -> bytes:
    figure = new_figure(3.2, 2)
    ax = figure.add_subplot(xscale="log", xlabel="times as fast as the peer")
    lines, ratios = range(len(headlines)), [_ratio(row) for row in headlines.values()]
    ax.hlines(lines, 1, ratios, COLOURS[0])
    ax.plot(ratios, lines, "o", color=COLOURS[0], label="measured")
    ax.plot(
        [row["target"] for row in headlines.values()],
        lines,
        "|",
        color=COLOURS[1],
        markersize=11,
        label="target",
    )
    ax.axvline(1, color="0.5", linewidth=0.8)
    ax.set_yticks(lines, [title.replace("`", "") for title in headlines])
    ax.set_xticks(ticks := [0.5, 1, 2, 5, 10, 20], map(str, ticks))
    ax.minorticks_off()
    ax.invert_yaxis()
    ax.legend(fontsize=7, frameon=False)
    return figure_bytes(figure)


def write(results: Results) -> None:
    headlines = dict(_headlines(results))
    rows = [row for group in results.values() for own in group.values() for row in own["rows"]]
    aimed, missed = sum(bool(row["target"]) for row in rows), sum(map(_is_missed, rows))
    parts = [
        f"# Performance\n\n{WORDS['opening']}",
        "".join(_in_words(*own) for own in headlines.items()),
        "![Those ten, each against its peer](performance.png)\n",
        f"Of the {aimed} rows below that have a target, {aimed - missed} meet it. "
        "Under each table, a sentence says what bounds the others.\n",
        WORDS["method"],
    ]
    for group, by_device in results.items():
        for device, found in by_device.items():
            parts += [f"## {group.capitalize()} ({found['hardware']})\n", table(found["rows"])]
            parts.append(_bounds(group, device, found["rows"]))
    (DOCS / "performance.md").write_text("\n".join(filter(None, parts)))
    (DOCS / "performance.png").write_bytes(_chart(headlines))


if __name__ == "__main__":
    write(json.loads((HERE / "results.json").read_text()))
