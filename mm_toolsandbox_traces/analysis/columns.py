"""Find the judge's reason and a scenario's strata among columns that the card does not name."""

import re
from collections.abc import Mapping
from typing import Any

from ..loader.tables.cells import NO_VALUE
from ..loader.tables.strata import fact_columns, snake_case
from ..loader.tables.table import Table
from ..trace.problems import Problem

UNKNOWN_STRATUM = "(unknown)"
"""What is shown for a scenario that lacks a stratum."""
IMAGES_STRATUM = "images"
"""The stratum that no table gives: how many images the user sends."""

ScenarioFacts = dict[str, dict[str, str]]
"""The strata and the task, by scenario."""

_REASON = re.compile("reason|rationale|explanation")
# The benchmark also judges its user simulator and its UI, and an API or a harness says why something stopped.
# This matches a whole word of such a name: `user` in `user_judge_reason`, or `finish` in `finish_reason`.
_OTHER_REASON = re.compile(
    r"(?:^|_)(?:user|ui|finish|stop|source|model|effort|name|content|trace|prompt|tokens|bucket"
    r"|termination|end|exit|skip|retry|rerun|error|agent_reasoning|reasoning_summary)(?:_|$)"
)
_FEWEST_WORDS_OF_PROSE = 4


def judge_reason(values: Mapping[str, Any]) -> str | None:
    """Return the text whose key best suggests the judge's reason. A bare `judge` key counts only if it holds prose."""
    best_text = None
    best_rank = (False, False)
    for key, value in values.items():
        name = snake_case(key)
        if not _has_text(value) or _OTHER_REASON.search(name):
            continue
        names_a_reason = bool(_REASON.search(name))
        names_the_judge = "judge" in name
        if not names_a_reason and len(value.split()) < _FEWEST_WORDS_OF_PROSE:
            continue
        rank = (names_a_reason, names_the_judge)
        if rank > best_rank:
            best_text = value
            best_rank = rank
    return best_text


def _has_text(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() not in {"", *NO_VALUE}


def scenario_facts(table: Table, problems: list[Problem]) -> ScenarioFacts:
    """Return the strata and the task of each scenario, as far as the table has them.

    Where two rows of a scenario differ, the later one counts, and a warning is added to `problems`.
    """
    columns = fact_columns(table)
    scenario_column = table.key("scenario") or next(iter(table.types))  # failing that, the first column
    facts: ScenarioFacts = {}
    for number, row in enumerate(table.rows):
        scenario = row[scenario_column]
        values = {fact: str(row[column]).strip() for fact, column in columns.items() if row[column] is not None}
        known = facts.setdefault(str(scenario), {})
        changed = changed_facts(known, values)
        if changed:
            message = f"An earlier row gives {scenario} another {changed[0]}. The later row counts. Make them agree."
            problems.append(Problem("warning", message, table.file, table.line(number), cause="repeated scenario"))
            known.clear()
        known.update(values)
    return facts


def changed_facts(known: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Name the facts of one scenario to which `new` gives another value than `known` does."""
    return [fact for fact, value in new.items() if fact in known and known[fact] != value]
