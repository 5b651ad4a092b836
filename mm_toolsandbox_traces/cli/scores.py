"""Print the document of `score` as tables."""

from typing import Any

from ..analysis.formatting import decimal, p_value, span
from ..problems import counted
from ..scoring.score import RATES
from .terminal import say, say_line, say_section

Document = dict[str, Any]

_GROUPS_SHOWN = 15
_MISSES_SHOWN = 5
_CHARACTERS_SHOWN = 200
_COUNTS = ("steps", "call_steps", "scenarios", "samples", "errors", "unparsable")


def say_scores(document: Document) -> None:
    """Print a line on the source, and then each section that has something to show."""
    source = document["source"]
    if document["invented"]:
        source += " (invented)"
    say_line(f"{source}: {counted(document['steps'], 'step')}")
    files = document["predictions"]
    _say_coverage(files)
    _say_rates(files)
    _say_differences(document["differences"])
    _say_groups(files, "model", "BY REFERENCE MODEL")
    _say_groups(files, "tool", f"BY TOOL, the {_GROUPS_SHOWN} most called")
    for file in files:
        _say_worst_misses(file)
    say(f"\n{document['note']}")


def _say_coverage(files: list[Document]) -> None:
    names = [name.replace("_", " ") for name in _COUNTS]
    rows = []
    for file in files:
        counts = [file.get(name) for name in _COUNTS]
        rows.append((file["name"], *counts))
    say_section("COVERED", ("file", *names), rows)


def _say_rates(files: list[Document]) -> None:
    rows = []
    for file in files:
        for rate in RATES:
            rows.append((file["name"], rate, decimal(file[rate]), span(file["intervals"][rate])))
    legend = "action_match is over all steps, and the others over call steps. An interval needs two scenarios."
    say_section("RATES", ("file", "rate", "value", "95% interval"), rows, legend)


def _say_differences(pairs: list[Document]) -> None:
    header = ("files", "steps", "rate", "difference", "95% interval", "p")
    rows = [
        (
            f"{pair['name']} - {pair['minus']}",
            pair["steps"] if rate == "action_match" else pair["call_steps"],
            rate,
            decimal(pair[rate], "+"),
            span(pair["intervals"][rate], "+"),
            p_value(pair["p_values"][rate]),
        )
        for pair in pairs
        for rate in RATES
    ]
    say_section("PAIRED DIFFERENCES, over the steps that both files have", header, rows)


def _say_groups(files: list[Document], grouped_by: str, title: str) -> None:
    """Print each file's rates by "model" or by "tool", for the groups with the most steps."""
    rows = []
    for file in files:
        groups = file[f"by_{grouped_by}"]
        for name in _largest_groups(groups):
            rates = [decimal(groups[name][rate]) for rate in RATES]
            rows.append((file["name"], name, groups[name]["steps"], *rates))
    say_section(title, ("file", grouped_by, "steps", *RATES), rows)


def _largest_groups(groups: dict[str, Document]) -> list[str]:
    largest_first = sorted(groups, key=lambda name: groups[name]["steps"], reverse=True)
    return largest_first[:_GROUPS_SHOWN]


def _say_worst_misses(file: Document) -> None:
    if not file["worst"]:
        return
    say()
    say_line(f"WORST MISSES of {file['name']}")
    for miss in file["worst"][:_MISSES_SHOWN]:
        say_line(miss["id"])
        for side in ("expected", "got"):
            say_line(f"  {side:<9} {_shortened(miss[side])}")


def _shortened(text: str) -> str:
    if len(text) > _CHARACTERS_SHOWN:
        return text[:_CHARACTERS_SHOWN] + "..."
    return text
