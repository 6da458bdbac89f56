"""The reference of every public function and every command, read off the code itself."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

import typer

import fewmed
from fewmed.cli.main import app  # type: ignore[attr-defined]

GROUPS = {
    "Scans and pictures": r"jobs\.(scans|volumes)|scans\.",
    "Echo": r"jobs\.echo|judge2022",
    "The viewer and the explorers": "widgets",
    "Segmenters and their supports": "fewshot|oneshot",
    "Losses": "losses",
    "Meta-learners": "meta",
    "The project's results": "reproduce",
}


def _signature(name: str, public: Any) -> str:
    """With its defaults. The types are left to the descriptions, which say more."""
    signature = inspect.signature(public)
    bare = [
        own.replace(annotation=own.empty)
        for own in signature.parameters.values()
        if own.name != "self"
    ]
    call = name + str(inspect.Signature(bare))
    if len(call) > 80:
        call = re.sub(r"(?:(?<=^" + re.escape(name) + r"\()|(?<=, ))(?=[*a-z])", "\n    ", call)
        call = call[:-1].replace(" \n", "\n") + ",\n)"
    return f"```python\n{call}\n```"


def _description(public: Any) -> str:
    """A class that adds little to its base shares the base's account of the parameters."""
    owners = public.__mro__ if inspect.isclass(public) else [public]
    texts = [
        inspect.cleandoc(own.__doc__)
        for own in owners
        if own.__doc__ and own.__module__.startswith("fewmed")
    ]
    inherited = [text[text.index("\n- ") :] for text in texts[1:] if "\n- " in text]
    return "\n".join(texts[:1] if "\n- " in texts[0] else [texts[0], *inherited[:1]])


def _members(name: str, public: type) -> Iterator[str]:
    for key, member in vars(public).items():
        if key.startswith("_"):
            continue
        function = getattr(member, "__func__", member)
        if isinstance(member, property) and member.__doc__:
            yield f"#### {name}.{key}\n\n{inspect.getdoc(member)}"
        elif inspect.isfunction(function) and function.__doc__:
            call = _signature(key, getattr(public, key))
            yield f"#### {name}.{key}\n\n{call}\n\n{inspect.getdoc(function)}"


def python_page() -> str:
    parts = [
        "# Python",
        "Every name here is an attribute of `fewmed`, and `help()` gives the same text.",
    ]
    waiting = {name: getattr(fewmed, name) for name in dir(fewmed) if not name.startswith("_")}
    for title, pattern in GROUPS.items():
        parts.append(f"## {title}")
        for name in sorted(waiting, key=str.lower):
            if re.match(pattern, waiting[name].__module__.removeprefix("fewmed.")):
                public = waiting.pop(name)
                parts += [f"### {name}", _signature(f"fewmed.{name}", public), _description(public)]
                parts += _members(name, public) if inspect.isclass(public) else []
    if waiting:
        raise ValueError(f"add a group to the reference for {', '.join(waiting)}")
    return "\n\n".join(parts) + "\n"


def _commands(name: str, command: Any) -> Iterator[str]:
    if hasattr(command, "commands"):
        for own, inner in command.commands.items():
            yield from _commands(f"{name} {own}", inner)
        return
    context = typer.Context(command, info_name=name)
    rows = ["| Argument or option | Meaning |", "|---|---|"]
    for parameter in command.params:
        if not parameter.help:
            raise ValueError(f"{name}: {parameter.name} has no help")
        usage, meaning = parameter.get_help_record(context)
        rows.append(f"| `{usage}` | {meaning} |")
    usage = " ".join([name, *command.collect_usage_pieces(context)])
    yield f"## {name}\n\n{command.help}\n\n```sh\n{usage}\n```\n\n" + "\n".join(rows)


def commands_page() -> str:
    opening = (
        "Each command has a [Python twin](python.md), and `--help` gives the same text as here."
    )
    commands = _commands("fewmed", typer.main.get_command(app))
    return "\n\n".join(["# Commands", opening, *commands]) + "\n"
