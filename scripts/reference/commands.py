"""Make the page on the commands from their help."""

import inspect
import re
from typing import Any

import typer

from mm_toolsandbox_traces.cli.app import make_app
from mm_toolsandbox_traces.cli.help import EXAMPLES

HEAD = """\
# Commands

This page is made from the help of each command, which `mmts COMMAND --help` prints. Wherever a command takes a source,
the word `sample` stands for the bundled, invented sample. `python -m mm_toolsandbox_traces` is the same as `mmts`.
A flag that several commands share is explained at the first, and only named at the others.
"""


def page() -> str:
    group: Any = typer.main.get_command(make_app())
    explained: set[tuple[str, str]] = set()
    return "\n".join([HEAD, *(_section(name, command, explained) for name, command in group.commands.items())])


def _section(name: str, command: Any, explained: set[tuple[str, str]]) -> str:
    """Write one command. `explained` holds the entries of the earlier commands, and gains this one's."""
    context = command.make_context(name, [], resilient_parsing=True)
    usage = " ".join(["mmts", name, *command.collect_usage_pieces(context)])
    entries = [entry for heading, group in command.sections(context).items() if heading != "Help" for entry in group]
    own = [f"- `{_with_choices(typed)}`: {meaning}" for typed, meaning in entries if (typed, meaning) not in explained]
    shared = [f"`{typed.split()[0]}`" for typed, meaning in entries if (typed, meaning) in explained]
    explained.update(entries)
    parts = [f"## `mmts {name}`", f"`{usage}`", inspect.cleandoc(command.help), "\n".join(own)]
    parts += [f"As above: {', '.join(shared)}." * bool(shared), f"Example: `{EXAMPLES[name]}`"]
    return "\n\n".join(filter(None, parts)) + "\n"


def _with_choices(typed: str) -> str:
    """Write a choice such as `<raise|skip>` as `raise/skip`."""
    return re.sub(r"[<\[](\w+)\|(\w+)[>\]]", r"\1/\2", typed)
