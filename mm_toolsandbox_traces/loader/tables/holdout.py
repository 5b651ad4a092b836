"""Which scenarios are held out. Every config and selection of a source gets the same ones."""

import hashlib
from collections.abc import Iterable

from ...trace.problems import UsageError, counted
from .index import Index

Holdout = float | tuple[str, ...]
"""A fraction of the scenarios to draw, or their names."""

_NAMES_SHOWN = 50


def as_holdout(given: float | str | Iterable[str]) -> Holdout:
    """Return the argument `holdout` as a fraction, or as distinct names in order."""
    if isinstance(given, str):
        return (given,)
    if isinstance(given, Iterable):
        return tuple(sorted(set(map(str, given))))
    return given


def held_out(index: Index, holdout: Holdout, seed: int) -> list[str]:
    """Return the held-out scenarios, in order. A misspelled name is refused, or its scenario would be trained on."""
    if not isinstance(holdout, tuple):
        return _drawn(index, holdout, seed)
    if not holdout:
        raise UsageError("holdout names no scenario. Name at least one, or leave it out.")
    check_scenarios(index, holdout)
    return list(holdout)


def scenarios_of(index: Index) -> list[str]:
    return sorted({verdict.scenario for verdict in index.recorded})


def check_scenarios(index: Index, names: Iterable[str]) -> None:
    """Raise `UsageError` for a name that is not a scenario of the source."""
    known = scenarios_of(index)
    unknown = set(names) - set(known)
    if unknown:
        valid = ", ".join(known[:_NAMES_SHOWN]) + (", ..." if len(known) > _NAMES_SHOWN else "")
        raise UsageError(f"There is no scenario {min(unknown)!r} in {index.source.label}. Use one of: {valid}.")


def _drawn(index: Index, fraction: float, seed: int) -> list[str]:
    """Draw a fraction of the scenarios. The draw depends only on their names and the seed."""
    if not 0 < fraction < 1:
        raise UsageError(f"holdout (--holdout) cannot be {fraction}. Give a fraction between 0 and 1, such as 0.2.")
    dataset = index.source.dataset
    if dataset and not dataset.has_all_scenarios:
        raise UsageError(
            "This Dataset may lack some of its source's scenarios, so a fraction of it would not be the source's "
            "holdout, and a score on the source would include trained scenarios. Name the scenarios instead: "
            f'holdout=mmts.load_dataset(SOURCE, holdout={fraction}, seed={seed}, split="holdout")["scenario"].'
        )
    scenarios = scenarios_of(index)
    if len(scenarios) < 2:
        raise UsageError(
            f"{index.source.label} has {counted(len(scenarios), 'scenario')}, too few to split. Leave out the holdout."
        )
    scenarios.sort(key=lambda name: hashlib.sha256(f"{seed}:{name}".encode()).digest())
    count = round(fraction * len(scenarios))
    count = min(max(count, 1), len(scenarios) - 1)  # each side gets at least one
    return sorted(scenarios[:count])
