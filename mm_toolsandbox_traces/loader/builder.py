"""Serve one config of a source to `datasets`, as a cache or as a stream.

`DatasetBuilder.__init__` settles the cache folder from a hash, and at once creates and reads things there. Our hash
covers the bytes of the files, which are read only when a cache is asked for. Initialising again is the public way to
give a builder its cache and its hash, so the base class is initialised up to three times:

1. `__init__` gives it no cache and no hash. That is all that a stream needs.
2. `_locate_cache` gives it the hash, only to learn the name of the folder.
3. `_open_cache` gives it the real cache, once that folder is locked and anything stale is removed from it.

Streaming replaces `open`, `Path` and parts of `os` in this module with its own, so files are handled elsewhere.
"""

from collections.abc import Callable, Iterable, Iterator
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
from ..problems import Announcer, OnError, Problem, TraceError, UsageError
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

_BATCH_BYTES = 4 << 20
_STREAM_BATCH_BYTES = 256 << 10
# The shards of a streamed file. Both counts divide evenly among the usual numbers of ranks.
_SHARDS_OF_SMALL_FILE = 8
_SHARDS_OF_LARGE_FILE = 48
_LARGE_FILE_BYTES = 16 << 20
# A builder writes to its cache as it is made, unless that is a URL. Nothing is ever put at this one.
_NO_CACHE = "memory://unused"
_NO_HASH = "unhashed"
_PROBLEMS_FILE = "problems.json"

_Job = tuple[Shard, ...]
"""What one worker reads at a time: a shard, or several whole files that must be read together."""


@dataclass(frozen=True)
class _Preparation:
    """What a running `download_and_prepare` has to tell `_split_generators`, which `datasets` calls in between."""

    parts: list[Part]
    """The files that were fetched and hashed."""
    processes: int


@dataclass
class TraceConfig(datasets.BuilderConfig):  # type: ignore[misc]
    """The options of a `TraceBuilder` that `datasets` knows about."""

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
        self._on_error = on_error
        self._student = student
        self._announcer = Announcer()
        self._rows_root = rows_root(root).as_posix()

        self._source = open_source(data_dir, revision=revision, token=token, cache_dir=root)
        self._local_path = None  # of a source that is to be listed again before each use
        if self._source.folder and not isinstance(data_dir, Source):
            self._local_path = absolute(data_dir)

        self._config_name = resolve_config(self._source, config_name or self.DEFAULT_CONFIG_NAME)
        self._is_step_table = self._config_name in STEP_TABLES
        self._index_tables = self._read_index_tables()
        self._schema = step_schema(self._config_name) if self._is_step_table else trace_schema()
        self._image_files = None
        if has_images(self._config_name):
            self._image_files = open_image_files(image_dir, max_image_side, self._source.folder, root)

        self._preparation: _Preparation | None = None  # None unless rows are being written, and so for a stream
        self._prepared: Cache | str | None = None  # where they were written: the cache, or an output folder
        self._base_options = builder_options | {
            "dataset_name": CACHE_NAME,
            "config_name": legal_config_name(self._config_name),
            "on_error": on_error,
        }
        self._init_base_class(_NO_CACHE, _NO_HASH)

    @property
    def cache_dir(self) -> str:
        """The real cache folder, even while the base class has none."""
        return str(super().cache_dir).replace(_NO_CACHE, self._rows_root, 1)

    def download_and_prepare(self, output_dir: str | None = None, *args: Any, **options: Any) -> None:
        """Hash the files, and write the cache unless it holds just these bytes. Raises `TraceError` unwrapped."""
        self._prepared = None
        self._list_again()
        parts = self._fetch_parts()
        is_untouched = watch(parts)
        key = self._cache_key(parts, options)
        cache = self._locate_cache(key)
        mode = datasets.DownloadMode(options.get("download_mode") or "reuse_dataset_if_exists")
        uses_cache = output_dir is None

        with cache.lock():
            problems = self._open_cache(cache, key, mode) if uses_cache else None
            if problems is not None:
                super().download_and_prepare(None, *args, **options)  # which finds the rows there, and writes none
            else:
                problems = self._write_rows(parts, cache, output_dir, *args, **options)
                if not is_untouched() and self._cache_key(parts, options) != key:
                    raise TraceError(f"A file of {self._source.label} was rewritten while it was read. Load it again.")
                if uses_cache:
                    cache.commit(_PROBLEMS_FILE, problems)
        self._prepared = output_dir or cache
        self._announcer.announce(problems)

    def as_dataset(self, split: Any = None, *args: Any, **options: Any) -> Any:
        """Return the split from the cache, which is written first if it is missing or no longer whole."""
        names = self._split_names()
        check_split(split, names, streaming=False)
        if not self._is_prepared():
            self.download_and_prepare()
        if self._index_tables:
            dataset = _select_from_tables(split, self._index_tables)
        elif not self.info.splits["train"].num_examples:  # `datasets` refuses an empty split
            dataset = _select_from_tables(split, {"train": self._schema.empty_table()})
        else:
            dataset = super().as_dataset(split, *args, **options)
        return attach(dataset, self._image_files)

    def as_streaming_dataset(self, split: Any = None, *args: Any, **options: Any) -> Any:
        """Return the split as a stream of the files as they are now."""
        self._list_again()
        names = self._split_names()
        check_split(split, names, streaming=True)
        open_stream = super().as_streaming_dataset
        dataset = select_split(split, names, lambda name: open_stream(name, *args, **options), streaming=True)
        return attach(dataset, self._image_files)

    # The source

    def _list_again(self) -> None:
        """List the source's files anew. A builder may be used long after it was made, and from another directory."""
        if self._local_path is not None:
            self._source = replace(open_source(self._local_path), label=self._source.label)
            self._index_tables = self._read_index_tables()

    def _read_index_tables(self) -> dict[str, pa.Table]:
        """Return the table of each split, for a config that comes from the index. Any other config has none."""
        if self._config_name not in TABLE_CONFIGS:
            return {}
        index = Corpus(self._source, self._on_error, self._student).index
        tables = unite({split: index.table(name) for split, name in table_splits(self._config_name).items()})
        self._announcer.announce(index.problems)
        return {split: to_arrow(table) for split, table in tables.items()}

    def _fetch_parts(self) -> list[Part]:
        """Return the files of the config, downloaded if need be."""
        if self._index_tables:
            return []
        return [part.fetch() for part in config_parts(self._source, self._config_name)]

    def _split_names(self) -> list[str]:
        return list(self._index_tables) or ["train"]

    # The cache

    def _init_base_class(self, root: str, key: str) -> None:
        """Initialise `DatasetBuilder` with a cache root and a hash. The module's docstring says why it recurs."""
        if datasets.__version__.startswith("3."):
            # For a builder from outside `datasets`, 3.x locks a file beside the builder's package: in the checkout,
            # or in site-packages, which may be read-only. It goes by this name, and patches the module so named.
            self.__module__ = "datasets.exceptions"
        super().__init__(**self._base_options | {"cache_dir": root, "hash": key})
        self.name = "builder"
        self.info.builder_name = self.name

    def _cache_key(self, parts: list[Part], options: dict[str, Any]) -> str:
        tables = [table.to_pydict() for table in self._index_tables.values()]
        file_format = options.get("file_format") or "arrow"
        return cache_key(parts, self._on_error, self._source.is_invented, tables, file_format)

    def _locate_cache(self, key: str) -> Cache:
        """Return the cache that `datasets` would use for the key, without letting it touch the folder."""
        self._init_base_class(_NO_CACHE, key)
        return Cache(self.cache_dir)

    def _open_cache(self, cache: Cache, key: str, mode: datasets.DownloadMode) -> list[Problem] | None:
        """Give `datasets` the cache. Return the problems of its rows if they can be reused, or else clear it."""
        problems = None
        if mode == datasets.DownloadMode.REUSE_DATASET_IF_EXISTS:
            problems = cache.read(_PROBLEMS_FILE, list[Problem])
        if problems is None:
            cache.clear()
        self._init_base_class(self._rows_root, key)  # only now, since it reads the cached info
        return problems

    def _is_prepared(self) -> bool:
        if isinstance(self._prepared, Cache):
            return self._prepared.read(_PROBLEMS_FILE, list[Problem]) is not None
        return self._prepared is not None

    def _write_rows(
        self, parts: list[Part], cache: Cache, output_dir: str | None, *args: Any, **options: Any
    ) -> list[Problem]:
        """Have `datasets` write the rows, and return the problems that its workers met."""
        processes = options.get("num_proc") or 1
        self.info.splits = None
        self._preparation = _Preparation(parts, processes)
        cache.clear_shard_problems()
        try:
            super().download_and_prepare(output_dir, *args, **options)
            return cache.collect_problems()
        except DatasetGenerationError as error:
            if processes == 1:
                if isinstance(error.__cause__, TraceError | OSError):
                    raise error.__cause__ from None
                raise
        finally:
            self._preparation = None
            cache.clear_shard_problems()
        # The cause stayed in a worker, and another worker may have had an earlier one. One process finds the first.
        return self._write_rows(parts, cache, output_dir, *args, **options | {"num_proc": None})

    # What `datasets` calls, both to write rows and to stream them

    def _info(self) -> datasets.DatasetInfo:
        schema = self._schema
        if self._index_tables:
            schema = next(iter(self._index_tables.values())).schema  # they are united, and so all have the same
        return datasets.DatasetInfo(
            description=SAMPLE_NOTICE if self._source.is_invented else "",
            features=datasets.Features.from_arrow_schema(schema),
        )

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        """Return each split with its arguments for `_generate_tables`. `datasets` deals a list out among workers."""
        if self._index_tables:
            return [datasets.SplitGenerator(name, {"table": name}) for name in self._index_tables]
        if self._preparation is None:
            parts = config_parts(self._source, self._config_name)
            jobs = self._jobs(parts, _stream_shard_count)
            streamed = StreamedFiles(parts)
        else:
            processes = self._preparation.processes
            jobs = self._jobs(self._preparation.parts, lambda part: processes)
            streamed = None
        return [datasets.SplitGenerator("train", {"shards": list(enumerate(jobs)), "streamed": streamed})]

    def _generate_tables(
        self, shards: Iterable[tuple[int, _Job]] = (), streamed: StreamedFiles | None = None, table: str | None = None
    ) -> Iterator[tuple[str, pa.Table]]:
        """Yield the rows of an index table or of numbered jobs, in batches that each have a unique key."""
        if table is not None:
            yield table, self._index_tables[table]
        for number, job in shards:
            guard = streamed.unreplaced(job) if streamed else nullcontext()
            with guard:
                for position, batch in enumerate(self._job_batches(number, job, streaming=streamed is not None)):
                    yield f"{number}_{position}", batch

    # The rows

    def _jobs(self, parts: Iterable[Part], shard_count: Callable[[Part], int]) -> list[_Job]:
        """Divide the files into jobs. `shard_count` says into how many shards a file is to be split."""
        jobs: list[_Job] = []
        for _, group in groupby(parts, lambda part: part.model):
            model_parts = list(group)
            if self._is_step_table and model_parts[0].grain == "per_step":  # a run's rows may stand anywhere
                jobs.append(tuple(Shard(part) for part in model_parts))
            else:
                for part in model_parts:
                    jobs += [(shard,) for shard in split(part, shard_count(part))]
        return jobs

    def _job_batches(self, number: int, job: _Job, streaming: bool) -> Iterator[pa.Table]:
        """Yield the rows of a job. A stream then tells of their problems, and a worker leaves them beside the cache."""
        first = job[0]
        if first.part.is_parquet and not self._is_step_table:
            for table in parquet_tables(first):
                yield table.cast(self._schema)
            return
        found = ShardProblems(first.part.file.name, problems=[], ids=[])
        scanned = (entry for shard in job for entry in scan(shard))
        entries = accept(scanned, self._on_error, found.problems)
        if streaming:
            yield from batches(self._sized_rows(entries), self._schema, _STREAM_BATCH_BYTES)
            self._announcer.announce(found.problems, is_whole=False)
        else:
            entries = map(found.note_id, entries)
            yield from batches(self._sized_rows(entries), self._schema, _BATCH_BYTES)
            Cache(self.cache_dir).write_shard_problems(number, found)

    def _sized_rows(self, entries: Iterator[Entry]) -> Iterator[tuple[Iterable[Row], int]]:
        """Yield the rows that each record or run adds to the config, with about the bytes of each row."""
        if not self._is_step_table:
            for entry in entries:
                yield entry.rows, entry.size
            return
        for run in with_runs(entries):
            if isinstance(run, Run):
                rows = table_rows(run)[self._config_name]
                yield rows, run.entry.size // max(1, len(rows))


def _stream_shard_count(part: Part) -> int:
    if part.file.size >= _LARGE_FILE_BYTES:
        return _SHARDS_OF_LARGE_FILE
    return _SHARDS_OF_SMALL_FILE


def _select_from_tables(split: Any, tables: dict[str, pa.Table]) -> Any:
    """Answer `split` from tables that are held in memory."""
    return select_split(split, list(tables), lambda name: datasets.Dataset(tables[name], split=name), streaming=False)
