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
"""


def page() -> str:
    group: Any = typer.main.get_command(make_app())
    return "\n".join([HEAD, *(_section(name, command) for name, command in group.commands.items())])


def _section(name: str, command: Any) -> str:
    context = command.make_context(name, [], resilient_parsing=True)
    usage = " ".join(["mmts", name, *command.collect_usage_pieces(context)])
    table = ["| Group | Argument or flag | Meaning |", "|---|---|---|"]
    for heading, entries in command.sections(context).items():
        if heading != "Help":
            for number, (typed, meaning) in enumerate(entries):
                table.append(f"| {'' if number else heading} | `{_with_choices(typed)}` | {meaning} |")
    parts = [f"## `mmts {name}`", f"`{usage}`", inspect.cleandoc(command.help), "\n".join(table)]
    return "\n\n".join([*parts, f"Example: `{EXAMPLES[name]}`"]) + "\n"


def _with_choices(typed: str) -> str:
    """Write a choice such as `<raise|skip>` without the bar, which would end a table's cell."""
    return re.sub(r"[<\[](\w+)\|(\w+)[>\]]", r"\1/\2", typed)
