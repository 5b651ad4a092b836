"""The `datasets` builder.

Streaming replaces `open`, `Path` and parts of `os` in this module with its own, so files are handled elsewhere.
"""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import datasets
import pyarrow as pa
from datasets.exceptions import DatasetGenerationError

from ..analysis.step_tables import step_schema, table_rows
from ..corpus import Corpus
from ..images.paths import open_image_files
from ..index.arrow import to_arrow
from ..index.table import unite
from ..problems import OnError, Problem, TraceError, UsageError, announce
from ..records.arrow import batches, trace_schema
from ..records.entries import Entry, accept, check_on_error, scan
from ..records.opening import open_source
from ..records.parquet import parquet_tables
from ..records.shards import Shard, split
from ..runs import Run, with_runs
from ..sources.configs import (
    STEP_TABLES,
    TABLE_CONFIGS,
    Part,
    config_parts,
    legal_config_name,
    resolve_config,
    table_splits,
)
from ..sources.sample import SAMPLE_NOTICE
from ..sources.source import Source, SourceLike
from ..trace import Row
from .attach import attach, has_images
from .cache import CACHE_NAME, Cache, ShardProblems, absolute, cache_key, cache_root, rows_root
from .changes import StreamedFiles, watch
from .splits import check_split, select_split

_BATCH_BYTES, _STREAM_BATCH_BYTES = 4 << 20, 256 << 10
# Both counts divide evenly among the usual numbers of ranks.
_FEW_SHARDS, _MANY_SHARDS, _MANY_FROM_BYTES = 8, 48, 16 << 20
# A builder writes to its cache as it is made, unless that is a URL. Nothing is ever put at this one.
_NO_CACHE = "memory://unused"
_PROBLEMS = "problems.json"


@dataclass
class TraceConfig(datasets.BuilderConfig):  # type: ignore[misc]
    on_error: OnError = "raise"


class TraceBuilder(datasets.ArrowBasedBuilder):  # type: ignore[misc]
    """Builds one config of a source. `data_dir` is the source, and the rest is as in `load_dataset`.

    Configs come from the source's files, so the class lists none: see `get_config_names`.
    """

    BUILDER_CONFIG_CLASS = TraceConfig
    DEFAULT_CONFIG_NAME = "full"

    def __init__(
        self,
        *,
        data_dir: SourceLike | None = None,
        config_name: str | None = None,
        image_dir: Any = None,
        max_image_side: int | None = None,
        on_error: OnError = "raise",
        revision: str | None = None,
        token: str | bool | None = None,
        cache_dir: Any = None,
        student: str | None = None,
        **builder_options: Any,
    ) -> None:
        if data_dir is None or builder_options.get("data_files") or builder_options.get("features"):
            raise UsageError("Give the source as data_dir=, and neither data_files nor features.")
        check_on_error(on_error)
        root = cache_root(cache_dir)
        self._on_error, self._student, self._root = on_error, student, rows_root(root).as_posix()
        self._source = open_source(data_dir, revision=revision, token=token, cache_dir=root)
        self._path = None if isinstance(data_dir, Source) or not self._source.folder else absolute(data_dir)
        self._name = resolve_config(self._source, config_name or self.DEFAULT_CONFIG_NAME)
        self._tables = self._read_tables()
        self._schema = step_schema(self._name) if self._name in STEP_TABLES else trace_schema()
        self._image_files, self._num_proc = None, 0
        self._prepared: Cache | str | None = None  # or the output folder
        if has_images(self._name):
            self._image_files = open_image_files(image_dir, max_image_side, self._source.folder, root)
        self._options = builder_options | {
            "dataset_name": CACHE_NAME,
            "config_name": legal_config_name(self._name),
            "on_error": on_error,
        }
        self._configure(_NO_CACHE, "unhashed")

    @property
    def cache_dir(self) -> str:
        return str(super().cache_dir).replace(_NO_CACHE, self._root, 1)

    def download_and_prepare(self, output_dir: str | None = None, *args: Any, **options: Any) -> None:
        """Hash the files, and write the cache unless it holds just these bytes. Raises `TraceError` unwrapped."""
        self._prepared = None
        self._list_again()
        self._parts = [] if self._tables else [part.fetch() for part in config_parts(self._source, self._name)]
        unchanged, key = watch(self._parts), self._key(options)
        self._configure(_NO_CACHE, key)
        cache = Cache(self.cache_dir)
        mode = datasets.DownloadMode(options.get("download_mode") or "reuse_dataset_if_exists")
        with cache.lock():
            is_reused = output_dir is None and mode == datasets.DownloadMode.REUSE_DATASET_IF_EXISTS
            problems = cache.read(_PROBLEMS, list[Problem]) if is_reused else None
            if output_dir is None:
                if problems is None:
                    cache.clear()
                self._configure(self._root, key)  # only now, since it reads the cached info
            if problems is not None:
                super().download_and_prepare(None, *args, **options)
            else:
                problems = self._generate(cache, output_dir, *args, **options)
                if not unchanged() and self._key(options) != key:
                    raise TraceError(f"A file of {self._source.label} was rewritten while it was read. Load it again.")
                if output_dir is None:
                    cache.commit(_PROBLEMS, problems)
        self._prepared = output_dir or cache
        announce(problems)

    def as_dataset(self, split: Any = None, *args: Any, **options: Any) -> Any:
        names = list(self._tables) or ["train"]
        check_split(split, names, streaming=False)
        prepared = self._prepared
        if prepared is None or (isinstance(prepared, Cache) and prepared.read(_PROBLEMS, list[Problem]) is None):
            self.download_and_prepare()
        if self._tables or not self.info.splits["train"].num_examples:  # `datasets` refuses an empty split
            tables = self._tables or {"train": self._schema.empty_table()}
            dataset = select_split(split, names, lambda name: datasets.Dataset(tables[name], split=name), False)
        else:
            dataset = super().as_dataset(split, *args, **options)
        return attach(dataset, self._image_files)

    def as_streaming_dataset(self, split: Any = None, *args: Any, **options: Any) -> Any:
        self._list_again()
        names, stream = list(self._tables) or ["train"], super().as_streaming_dataset
        check_split(split, names, streaming=True)
        return attach(select_split(split, names, lambda name: stream(name, *args, **options), True), self._image_files)

    def _configure(self, root: str, key: str) -> None:
        """Initialising again is the public way to give a builder its cache and its hash."""
        if datasets.__version__.startswith("3."):
            # For a builder from outside `datasets`, 3.x locks a file beside the builder's package: in the checkout,
            # or in site-packages, which may be read-only. It goes by this name, and patches the module so named.
            self.__module__ = "datasets.exceptions"
        super().__init__(**self._options | {"cache_dir": root, "hash": key})
        self.name = self.info.builder_name = "builder"

    def _list_again(self) -> None:
        """A builder may be used long after it was made, and from another working directory."""
        if self._path is not None:
            self._source = replace(open_source(self._path), label=self._source.label)
            self._tables = self._read_tables()

    def _read_tables(self) -> dict[str, pa.Table]:
        if self._name not in TABLE_CONFIGS:
            return {}
        index = Corpus(self._source, self._on_error, self._student).index
        tables = unite({split: index.table(name) for split, name in table_splits(self._name).items()})
        announce(index.problems)
        return {split: to_arrow(table) for split, table in tables.items()}

    def _key(self, options: dict[str, Any]) -> str:
        tables = [table.to_pydict() for table in self._tables.values()]
        file_format = options.get("file_format") or "arrow"
        return cache_key(self._parts, self._on_error, self._source.is_invented, tables, file_format)

    def _generate(self, cache: Cache, output_dir: str | None, *args: Any, **options: Any) -> list[Problem]:
        self.info.splits, self._num_proc = None, options.get("num_proc") or 1
        cache.clear_shard_problems()
        try:
            super().download_and_prepare(output_dir, *args, **options)
            return cache.collect_problems()
        except DatasetGenerationError as error:
            if self._num_proc == 1:
                if isinstance(error.__cause__, TraceError | OSError):
                    raise error.__cause__ from None
                raise
        finally:
            self._num_proc = 0
            cache.clear_shard_problems()
        # The cause stayed in a worker, and another worker may have had an earlier one. One process finds the first.
        return self._generate(cache, output_dir, *args, **options | {"num_proc": None})

    def _info(self) -> datasets.DatasetInfo:
        schema = next(iter(self._tables.values())).schema if self._tables else self._schema
        return datasets.DatasetInfo(
            description=SAMPLE_NOTICE if self._source.is_invented else "",
            features=datasets.Features.from_arrow_schema(schema),
        )

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        if self._tables:
            return [datasets.SplitGenerator(name, {"table": name}) for name in self._tables]
        parts = self._parts if self._num_proc else config_parts(self._source, self._name)
        shards: list[tuple[Shard, ...]] = []
        for _, grouped in groupby(parts, _model):
            group = list(grouped)
            if self._name in STEP_TABLES and group[0].grain == "per_step":  # a run's rows may stand anywhere
                shards.append(tuple(map(Shard, group)))
                continue
            for part in group:
                count = self._num_proc or (_MANY_SHARDS if part.file.size >= _MANY_FROM_BYTES else _FEW_SHARDS)
                shards += [(shard,) for shard in split(part, count)]
        streamed = None if self._num_proc else StreamedFiles(parts)
        return [datasets.SplitGenerator("train", {"shards": list(enumerate(shards)), "streamed": streamed})]

    def _generate_tables(
        self, shards: Any = (), streamed: StreamedFiles | None = None, table: str | None = None
    ) -> Iterator[tuple[str, pa.Table]]:
        if table is not None:
            yield table, self._tables[table]
        for number, shard in shards:
            with streamed.unreplaced(shard) if streamed else nullcontext():
                for position, batch in enumerate(self._shard_tables(number, shard, streamed is None)):
                    yield f"{number}_{position}", batch

    def _shard_tables(self, number: int, shards: tuple[Shard, ...], cached: bool) -> Iterator[pa.Table]:
        if shards[0].part.is_parquet and self._name not in STEP_TABLES:
            yield from (table.cast(self._schema) for table in parquet_tables(shards[0]))
            return
        found = ShardProblems(shards[0].part.file.name, [], [])
        entries = accept((entry for shard in shards for entry in scan(shard)), self._on_error, found.problems)
        if cached:
            yield from batches(self._groups(map(found.with_id, entries)), self._schema, _BATCH_BYTES)
            Cache(self.cache_dir).write_shard_problems(number, found)
        else:
            yield from batches(self._groups(entries), self._schema, _STREAM_BATCH_BYTES)
            announce(found.problems)

    def _groups(self, entries: Iterator[Entry]) -> Iterator[tuple[Iterable[Row], int]]:
        if self._name not in STEP_TABLES:
            return ((entry.rows, entry.size) for entry in entries)
        runs = (found for found in with_runs(entries) if isinstance(found, Run))
        return ((rows := table_rows(run)[self._name], run.entry.size // max(1, len(rows))) for run in runs)


def _model(part: Part) -> str:
    return part.model
