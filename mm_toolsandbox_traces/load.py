"""`load_dataset`: a config as a `Dataset`, with its holdout and its images."""

import os
from collections.abc import Iterable
from typing import Any

from .loader.builder import RowBuilder
from .loader.cache import cache_root
from .loader.holdout import HOLDOUT_SPLITS, split_by_scenario
from .loader.images.attach import attach, has_images
from .loader.images.paths import open_image_files
from .loader.opening import open_source
from .loader.records.entries import check_on_error
from .loader.sources.configs import STEP_TABLES, TABLE_CONFIGS, config_parts, config_splits, resolve_config
from .loader.sources.origin import note_origin
from .loader.sources.source import SourceLike
from .loader.splits import check_split
from .trace.problems import OnError, UsageError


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
    check_split(split, list(config_splits(name)) if holdout is None else HOLDOUT_SPLITS, streaming)
    images = open_image_files(opened, image_dir, max_image_side, root) if has_images(name) else None
    is_table = name in (*TABLE_CONFIGS, *STEP_TABLES)
    if is_table or holdout is not None:
        from .loader.tables.corpus import Corpus  # a plain load needs no verdicts
        from .loader.tables.holdout import as_holdout, held_out

        corpus = Corpus(opened, on_error, student)
    wanted = split if holdout is None else "train"

    if is_table:
        from .table_configs import load_tables

        rows = load_tables(corpus, name, wanted, streaming=streaming)
    else:
        builder = RowBuilder(
            config_parts(opened, name),
            name,
            on_error=on_error,
            description=opened.notice,
            cache_dir=root,
            only_streams=streaming,
        )
        if not streaming:
            builder.download_and_prepare(num_proc=num_proc)
        note_origin(builder.info, opened.as_origin(image_dir))
        rows = builder.as_streaming_dataset(wanted) if streaming else builder.as_dataset(wanted)

    if holdout is None:
        return attach(rows, images)
    held = held_out(corpus.index, as_holdout(holdout), seed)
    if streaming:  # the images come last, so that none is opened for a row of the other split
        return attach(split_by_scenario(rows, held, split, streaming), images)
    # The images come first: a column that is added to a selection makes `datasets` copy the rows.
    return split_by_scenario(attach(rows, images), held, split, streaming)
