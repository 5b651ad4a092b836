"""What a source holds: its configs, row counts and images, or one row by its id."""

import os
from collections import Counter
from dataclasses import dataclass
from difflib import get_close_matches

from .analysis.step_tables import table_rows
from .corpus import Corpus
from .images.folders import ImageFolders, by_dataset
from .problems import RecordFault, TraceError, UsageError, announce
from .runs import Run
from .sources.configs import STEP_TABLES, TABLE_CONFIGS, config_names, config_parts, stored_parts, table_splits
from .sources.source import GRAINS, Source
from .trace import Row


@dataclass
class Inventory:
    configs: dict[str, dict[str, int]]
    """The rows of each config, by split."""
    images: dict[str, int]
    """How many distinct images come from each source dataset."""
    images_missing: dict[str, int] | None
    """How many of them the image folder lacks, if one was given."""


def take_inventory(corpus: Corpus, image_dir: str | os.PathLike[str] | None) -> Inventory:
    source = corpus.source
    folders = None if image_dir is None else ImageFolders.of(image_dir, source.folder)
    stored, derived, tables, paths = Counter[str](), Counter[str](), Counter[str](), set[str]()
    for found in corpus.read(stored_parts(source)):
        if isinstance(found, Run):
            tables.update({name: len(rows) for name, rows in table_rows(found).items()})
        elif found.row:
            stored[found.shard.part.file.name] += 1
            derived[found.shard.part.file.name] += len(found.checked.step_ends) if found.checked else 0
            paths.update(found.row["image"])
    configs = {}
    for name in config_names(source):
        if name in TABLE_CONFIGS:
            configs[name] = {split: len(corpus.index.table(table).rows) for split, table in table_splits(name).items()}
        elif name in STEP_TABLES:
            configs[name] = {"train": tables[name]}
        else:
            parts = config_parts(source, name)
            configs[name] = {"train": sum((derived if part.derive_steps else stored)[part.file.name] for part in parts)}
    corpus.announce()

    groups = by_dataset(paths)
    missing = {name: sum(_is_missing(folders, p) for p in group) for name, group in groups.items()} if folders else None
    return Inventory(configs, {name: len(group) for name, group in groups.items()}, missing)


def find_row(source: Source, name: str) -> Row:
    """The first run or step with this id. A bad record elsewhere does not stand in its way."""
    ids: list[str] = []
    corpus = Corpus(source, "skip")
    for grain in (grain for grain in GRAINS if grain in config_names(source)):
        for entry in corpus.entries(config_parts(source, grain)):
            for row in entry.rows:
                if row["id"] == name:
                    announce(entry.problems)
                    return row
                ids.append(row["id"])
    errors = [problem for problem in corpus.problems if problem.severity == "error"]
    if own := [problem for problem in errors if problem.id == name]:
        raise TraceError.of(own[0])
    announce(errors)
    similar = get_close_matches(name, ids[:5000], 3) or ids[:3]
    raise UsageError(f"No run or step of {source.label} has the id {name!r}. Try one like: {', '.join(similar)}.")


def _is_missing(folders: ImageFolders, path: str) -> bool:
    try:
        return folders.find(path) is None
    except RecordFault:
        return True
