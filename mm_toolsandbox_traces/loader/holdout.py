"""Split a loaded config by scenario."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets

from ..corpus import Corpus
from ..index.holdout import Holdout, held_out
from ..index.table import KEY_SPELLINGS
from ..problems import OnError, UsageError
from ..sources.configs import run_parts
from ..sources.source import Source
from ..trace import scenario_of
from .cache import CACHE_NAME, Cache, cache_key, rows_root
from .changes import watch
from .splits import select_split

HOLDOUT_SPLITS = ("train", "holdout")
_SCENARIOS = "scenarios.json"


@dataclass(frozen=True)
class _Side:
    """Says whether a row is on one side of the holdout. It is no closure, so that spawned workers can unpickle it."""

    held: frozenset[str]
    is_holdout: bool

    def __call__(self, scenario: object, name: object = None) -> bool:
        # A table may hold numbers where the records hold text, and `scenario_of` gives text for both.
        is_held = scenario_of({"scenario": scenario, "id": str(name)}) in self.held
        return is_held == self.is_holdout


def held_out_names(source: Source, on_error: OnError, holdout: Holdout, seed: int) -> list[str]:
    """Return the names that the held-out rows go by. It reads every run of the source."""
    return held_out(Corpus(source, on_error).index, holdout, seed)


def cached_held_out_names(
    source: Source, on_error: OnError, holdout: Holdout, seed: int, root: Path | None
) -> list[str]:
    """Keep the answer of `held_out_names`, which would make a warm load as slow as a cold one."""
    parts = [part.fetch() for part in run_parts(source)]
    unchanged = watch(parts)
    key = cache_key(parts, on_error, holdout, seed)
    cache = Cache(rows_root(root) / CACHE_NAME / "holdout" / key)
    with cache.lock():
        held = cache.read(_SCENARIOS, list[str])
        if held is None:
            held = held_out_names(source, on_error, holdout, seed)
            if unchanged() or cache_key(parts, on_error, holdout, seed) == key:
                cache.clear()
                cache.commit(_SCENARIOS, held)
    return held


def split_by_scenario(dataset: Any, held: list[str], split: Any, streaming: bool) -> Any:
    """Divide a dataset into the splits `train` and `holdout`, and return what `split` asks for."""
    key = next((name for name in KEY_SPELLINGS["scenario"] if name in dataset.column_names), None)
    if key is None:
        raise UsageError("The table has no column 'scenario', so it cannot be split by scenario. Leave out holdout.")
    columns = [key, "id"] if "id" in dataset.column_names else [key]

    def load(name: str) -> Any:
        is_on_side = _Side(frozenset(held), is_holdout=name == "holdout")
        if isinstance(dataset, datasets.IterableDataset):
            return dataset.filter(is_on_side, input_columns=columns)
        cells = dataset.select_columns(columns).to_dict()
        keeps = map(is_on_side, *(cells[column] for column in columns))
        rows = dataset.select([number for number, is_kept in enumerate(keeps) if is_kept])
        return datasets.concatenate_datasets([rows], split=datasets.NamedSplit(name))  # gives it its name

    return select_split(split, HOLDOUT_SPLITS, load, streaming)
