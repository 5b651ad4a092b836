"""Split a loaded config by scenario."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets

from ..corpus import Corpus
from ..index.holdout import held_out
from ..index.table import KEY_SPELLINGS
from ..problems import OnError, UsageError
from ..sources.configs import run_parts
from ..sources.source import Source
from ..turns import run_id
from .cache import CACHE_NAME, Cache, cache_key, rows_root
from .changes import watch
from .splits import select_split

HOLDOUT_SPLITS = ("train", "holdout")
_SCENARIOS = "scenarios.json"


@dataclass(frozen=True)
class _Side:
    """A class, not a closure, so that spawned workers can unpickle it."""

    held: frozenset[str]
    is_holdout: bool

    def __call__(self, scenario: object, name: object = None) -> bool:
        """A table may hold numbers where the records hold text."""
        return ((run_id(str(name)) if scenario is None else str(scenario)) in self.held) == self.is_holdout


def cached_held_out(source: Source, on_error: OnError, fraction: float, seed: int, root: Path | None) -> list[str]:
    """The draw reads every run of the source, which would make a warm load as slow as a cold one."""
    parts = [part.fetch() for part in run_parts(source)]
    unchanged, key = watch(parts), cache_key(parts, on_error, fraction, seed)
    cache = Cache(rows_root(root) / CACHE_NAME / "holdout" / key)
    with cache.lock():
        if (held := cache.read(_SCENARIOS, list[str])) is None:
            held = held_out(Corpus(source, on_error).index, fraction, seed)
            if unchanged() or cache_key(parts, on_error, fraction, seed) == key:
                cache.clear()
                cache.commit(_SCENARIOS, held)
    return held


def split_by_scenario(dataset: Any, held: list[str], split: Any, streaming: bool) -> Any:
    names = dataset.column_names
    if (key := next((name for name in KEY_SPELLINGS["scenario"] if name in names), None)) is None:
        raise UsageError("The table has no column 'scenario', so it cannot be split by scenario. Leave out holdout.")
    columns = [key, "id"] if "id" in names else [key]

    def load(name: str) -> Any:
        side = _Side(frozenset(held), name == "holdout")
        if isinstance(dataset, datasets.IterableDataset):
            return dataset.filter(side, input_columns=columns)
        cells = dataset.select_columns(columns).to_dict()
        rows = dataset.select([n for n, row in enumerate(zip(*map(cells.get, columns), strict=True)) if side(*row)])
        return datasets.concatenate_datasets([rows], split=datasets.NamedSplit(name))  # gives it its name

    return select_split(split, HOLDOUT_SPLITS, load, streaming)
