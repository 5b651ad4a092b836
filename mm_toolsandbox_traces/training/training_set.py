"""`training_set`."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import datasets
import pyarrow as pa

from ..corpus import Corpus
from ..images.folders import HOW_TO_GET
from ..images.paths import ImagePaths
from ..loader.attach import attach
from ..problems import OnError, UsageError, counted, warn
from ..records.arrow import trace_schema
from ..records.convert import trace_to_row
from ..records.opening import open_rows
from ..sources.sample import SAMPLE_NOTICE
from ..sources.source import SourceLike
from ..steps.choosing import DEFAULT_SKIP, Account, Chooser, warn_of_left_out
from ..steps.context import Reasoning, Serving, Tools
from ..steps.selection import Filters, Selection
from .examples import ExampleMaker, nothing_chosen
from .lengths import open_counter


def training_set(
    source: SourceLike | Any,
    configs: str | Sequence[str] | None = None,
    *,
    reasoning: Reasoning = "served",
    tools: Tools = "discovered",
    skip: str | Iterable[str] = DEFAULT_SKIP,
    passed: bool = False,
    failed: bool = False,
    all_runs: bool = False,
    scenario: str | Sequence[str] = (),
    bucket: str | int | None = None,
    teacher: str | None = None,
    student: str | None = None,
    holdout: float | None = None,
    seed: int = 0,
    split: Literal["train", "holdout"] = "train",
    tokenizer: str | os.PathLike[str] | None = None,
    max_tokens: int | None = None,
    image_dir: str | os.PathLike[str] | None = None,
    max_image_side: int | None = None,
    on_error: OnError = "raise",
    revision: str | None = None,
    token: str | bool | None = None,
) -> Any:
    """The rows of `export(..., stage="sft")` as a `Dataset` in memory, for `Collator` and your own loop.

    It has the trace columns, `loss` (the numbers of the steps that carry it), and `images` if there are any.
    The arguments are those of `export`. With `holdout`, `split` says which side to return.
    """
    if split not in ("train", "holdout") or (split == "holdout" and holdout is None):
        raise UsageError(f"split cannot be {split!r} here. Use 'train', or 'holdout' together with holdout=.")
    corpus, account = Corpus(open_rows(source, revision=revision, token=token), on_error), Account()
    filters = Filters(passed, failed, all_runs, scenario, bucket, teacher, student, holdout, seed)
    chooser = Chooser(corpus, Selection(corpus, filters, "sft"), Serving(reasoning, tools), skip)
    counter = open_counter(tokenizer, max_tokens, token)
    paths = ImagePaths(corpus.source, image_dir, max_image_side, required=bool(counter), skips=on_error == "skip")
    maker, rows, others = ExampleMaker(paths, counter, max_tokens, account), [], 0
    for chosen in chooser.usable_runs(configs, account, paths.of, teachers=True):
        for example in maker.shared(chosen):
            if (chosen.run.verdict.scenario in chooser.selection.held) == (split == "holdout"):
                rows.append(trace_to_row(example.context) | {"loss": sorted(example.chat.trained)})
            else:
                others += 1
    paths.check()
    if not rows:
        raise nothing_chosen(account, others)
    corpus.announce()
    warn_of_left_out(account.dropped)
    table = pa.Table.from_pylist(rows, trace_schema().append(pa.field("loss", pa.list_(pa.int64()))))
    info = datasets.DatasetInfo(description=SAMPLE_NOTICE if corpus.source.is_invented else "")
    dataset = datasets.Dataset(table, info=info, split=datasets.NamedSplit(split))
    if paths.missing:
        warn(f"Cannot find {counted(len(paths.missing), 'image')}, so there is no column `images`. {HOW_TO_GET}")
        return dataset
    return attach(dataset, paths.files) if image_dir is not None or any(row["image"] for row in rows) else dataset
