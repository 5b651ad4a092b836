"""`load_dataset`: a config as a `Dataset`, with its holdout and its images."""

import os
from collections.abc import Iterable
from typing import Any

import datasets

from ..corpus import Corpus
from ..images.paths import open_image_files
from ..index.arrow import to_arrow
from ..index.holdout import as_holdout, held_out
from ..index.index import Index
from ..problems import OnError, UsageError, announce
from ..records.entries import check_on_error
from ..records.opening import open_source
from ..sources.configs import TABLE_CONFIGS, resolve_config, table_splits
from ..sources.origin import note_origin
from ..sources.source import SourceLike
from .attach import attach, has_images
from .builder import TraceBuilder
from .cache import cache_root
from .holdout import HOLDOUT_SPLITS, cached_held_out_names, held_out_names, split_by_scenario
from .splits import check_split, select_split


def load_dataset(
    source: SourceLike,
    name: str | None = "full",
    *,
    split: Any = None,
    image_dir: str | os.PathLike[str] | None = None,
    max_image_side: int | None = None,
    on_error: OnError = "raise",
    streaming: bool = False,
    revision: str | None = None,
    token: str | bool | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    num_proc: int | None = None,
    student: str | None = None,
    holdout: float | Iterable[str] | None = None,
    seed: int = 0,
) -> Any:
    """Load a config, validated, as a `Dataset`, a `DatasetDict` or their iterable kinds.

    Args:
        source: A folder in the card's layout, a build, a Hub repo id, or one ShareGPT or MMDU file.
        name: `full`, `per_step`, either with a model (`per_step_qwen`), `steps`, `calls`, `index`, or one table.
        split: A split or a slice of one, such as `train[:10%]`. None gives a dict of all splits.
        image_dir: MM-ToolSandbox's `data/` folder. Adds the column `images` to a trace config or `steps`.
        max_image_side: Use cached copies no longer than this on either side. The agents saw 1024.
        on_error: `raise` stops at the first bad record. `skip` loads the rest, and warns.
        streaming: Read the files as rows are asked for, with no cache and no download.
        revision: A branch, tag or commit of a Hub repo.
        token: A Hub token. By default, the one that you logged in with.
        cache_dir: Where rows, downloads and image copies are kept, in place of the Hugging Face caches.
        num_proc: How many processes write the cache.
        student: The model that `buckets` compares the others with. By default, the only `qwen*`.
        holdout: The scenarios to move to the split `holdout`: their names, or a fraction to draw as `export` does.
        seed: Draws the held-out scenarios.

    Raises:
        TraceError: The data is bad or the call is wrong. The message says where, and what to do.
    """
    check_on_error(on_error)
    if num_proc is not None and (streaming or num_proc < 1):
        raise UsageError("num_proc must be 1 or more, and cannot be used with streaming. Use DataLoader workers.")
    root = cache_root(cache_dir)
    opened = open_source(source, revision=revision, token=token, cache_dir=root)
    name = resolve_config(opened, "full" if name is None else name)
    if holdout is not None and name == "index":
        raise UsageError("The splits of `index` are its tables. For a holdout, load one of them, such as 'runs'.")
    check_split(split, _split_names(name) if holdout is None else HOLDOUT_SPLITS, streaming)
    if name in TABLE_CONFIGS:
        index = Corpus(opened, on_error, student).index
        if holdout is None:
            return _load_tables(index, name, split, streaming)
        held = held_out(index, as_holdout(holdout), seed)
        return split_by_scenario(_load_tables(index, name, "train", streaming=False), held, split, streaming)

    images = open_image_files(image_dir, max_image_side, opened.folder, root) if has_images(name) else None
    builder = TraceBuilder(data_dir=opened, config_name=name, on_error=on_error, cache_dir=root)
    if not streaming:
        builder.download_and_prepare(num_proc=num_proc)
    note_origin(builder.info, opened.as_origin(image_dir))
    if holdout is None:
        return attach(builder.as_streaming_dataset(split) if streaming else builder.as_dataset(split), images)

    if streaming:
        held = held_out_names(opened, on_error, as_holdout(holdout), seed)
        # The images come last, so that none is opened for a row of the other split.
        return attach(split_by_scenario(builder.as_streaming_dataset("train"), held, split, streaming), images)
    held = cached_held_out_names(opened, on_error, as_holdout(holdout), seed, root)
    # The images come first: a column that is added to a selection makes `datasets` copy the rows.
    return split_by_scenario(attach(builder.as_dataset("train"), images), held, split, streaming)


def _split_names(config: str) -> list[str]:
    return list(table_splits(config)) if config in TABLE_CONFIGS else ["train"]


def _load_tables(index: Index, name: str, split: Any, streaming: bool) -> Any:
    """Tables are small and each has its own columns, so they skip the builder and its cache."""
    splits = table_splits(name)

    def load(split_name: str) -> datasets.Dataset:
        return datasets.Dataset(to_arrow(index.table(splits[split_name])), split=datasets.NamedSplit(split_name))

    dataset = select_split(split, list(splits), load, streaming)
    announce(index.problems)
    return dataset
