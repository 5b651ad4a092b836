"""`build`."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import xxhash

from ..analysis.step_tables import step_schema, table_rows
from ..index.arrow import to_arrow
from ..index.index import REASONS_FILE, Index, built_table_name
from ..index.table import unite
from ..output import Output, atomic_folder
from ..problems import OnError, TraceError, announce
from ..records.arrow import trace_schema
from ..records.opening import open_source
from ..runs import Run
from ..sources.configs import STEP_TABLES, TABLES, legal_config_name
from ..sources.files import LocalFile
from ..sources.source import GRAINS, Source, SourceLike
from ..sources.terms import LICENSE_FILES, terms_of
from ..validation.validate import SKIPPED, Validator
from .card import Config, card_text
from .gating import source_gate
from .parquet_writer import GROUP_ROWS, ShardWriter, write_table
from .patterns import model_folder, without_foreign

Writers = dict[tuple[str, str], ShardWriter]
"""By config and model. A step table has one for all models."""
_FAMILIES = ("gpt", "kimi", "opus", "qwen")
"""What the dataset's card calls its models, for short."""


@dataclass
class Build:
    """What `build` wrote."""

    folder: Path
    configs: dict[str, int]
    """The rows of each config that the card declares."""
    size: int
    """The bytes of the Parquet files."""


def build(
    source: SourceLike,
    out: str | os.PathLike[str],
    *,
    student: str | None = None,
    on_error: OnError = "raise",
    revision: str | None = None,
    token: str | bool | None = None,
) -> Build:
    """Validate a source, and write it as Parquet with a card, for plain `datasets` and the Hub viewer."""
    opened = open_source(source, revision=revision, token=token)
    with atomic_folder(out, "build") as output:
        validator = Validator(opened, on_error, student)
        writers = _write_rows(validator, output)
        checked, index = validator.result(), validator.index
        if not checked.ok:
            raise TraceError.of(*(problem for problem in checked.problems if problem.severity == "error"))
        configs = list(_trace_configs(opened, writers, output))
        if not configs:
            raise TraceError(f"{opened.label} holds no record, so there is nothing to build. Fetch it again.")
        configs += [] if opened.is_lone_file else _table_configs(index, output)
        for name in (REASONS_FILE, *LICENSE_FILES):
            if file := opened.find(name):
                output.write(name, file.fetch().path.read_bytes())
        own = {file for config in configs for files in config.files.values() for file in files}
        card = without_foreign(card_text(opened, configs, index), own, _kept_parquet(output) - own, os.fspath(out))
        output.write("README.md", card.encode(errors="replace"))
        output.details = {
            "models": {model_folder(model): model for model in opened.models},
            "student": index.student,
            "lone_file": opened.is_lone_file,
            "invented": opened.is_invented,
            "terms": terms_of(opened),
        } | ({"gated": gate} if (gate := source_gate(opened)) else {})
        size = sum(path.stat().st_size for path in output.staging.rglob("*.parquet"))
    announce([*validator.skipped, *(p for p in validator.problems if not p.message.startswith(SKIPPED))])
    return Build(output.target, {config.name: config.rows for config in configs}, size)


def _kept_parquet(output: Output) -> set[str]:
    """The data files that were added or edited in the earlier folder, and so will stay."""
    earlier = output.previous.files if output.previous else {}
    found = {path.relative_to(output.target).as_posix(): path for path in output.target.glob("data/**/*.parquet")}
    return {
        name
        for name, path in found.items()
        if name not in earlier or path.is_symlink() or LocalFile.at(path).digest() != earlier[name]
    }


def _write_rows(validator: Validator, output: Output) -> Writers:
    """Every trace config and both step tables, from one pass over the source."""
    source = validator.source
    with ExitStack() as stack:
        writers: Writers = {}

        def writer(config: str, model: str = "") -> ShardWriter:
            if (config, model) not in writers:
                for (_, earlier), done in writers.items():  # so that one model's rows wait in memory, not all
                    if model and earlier not in ("", model):
                        done.close()
                folder = f"data/{config}/{model_folder(model)}" if model else f"data/{config}"
                shape = (trace_schema(),) if model else (step_schema(config), 10 * GROUP_ROWS)
                writers[config, model] = stack.enter_context(closing(ShardWriter(output, folder, *shape)))
            return writers[config, model]

        for found in validator.read_all():
            if isinstance(found, Run):
                for name, rows in table_rows(found).items():
                    writer(name).add(rows, found.entry.size // max(1, len(rows)))
                continue
            part = found.shard.part
            writer(part.grain, part.model).add(found.rows, found.size)
            if part.model not in source.traces["per_step"]:
                writer("per_step", part.model).add(found.step_rows(), found.size)
    return {key: each for key, each in sorted(writers.items()) if each.rows}


def _trace_configs(source: Source, writers: Writers, output: Output) -> Iterator[Config]:
    """`full`, `per_step` and the step tables, then each model's configs, then the aliases: over the same files."""

    def config(name: str, found: list[ShardWriter]) -> Config:
        files = [file for writer in found for file in writer.files]
        return _config(output, name, found[0].schema, {"train": files}, sum(writer.rows for writer in found))

    for name in (*GRAINS, *STEP_TABLES):
        if found := [writer for (kind, _), writer in writers.items() if kind == name]:
            yield config(name, found)
    for names in () if source.is_lone_file else ({model: [model] for model in source.models}, _aliases(source.models)):
        for (grain, model), writer in writers.items():
            yield from (config(f"{grain}_{name}", [writer]) for name in names.get(model, ()))


def _aliases(models: list[str]) -> dict[str, list[str]]:
    """`kimi` and `kimik` for `kimik3`, where no other model starts so. Plain `datasets` matches no prefix."""
    aliases: dict[str, list[str]] = {}
    for alias in sorted({*_FAMILIES, *(re.split("[^a-z]", model.lower())[0] for model in models)} - {"", *models}):
        if len(found := [model for model in models if model.lower().startswith(alias)]) == 1:
            aliases.setdefault(found[0], []).append(alias)
    return aliases


def _table_configs(index: Index, output: Output) -> list[Config]:
    """Plain `datasets` refuses a split without rows, so an empty table is in no config."""
    tables, configs = {name: index.table(name) for name in TABLES}, []
    for name, table in tables.items():
        arrow = to_arrow(table)
        write_table(output, built_table_name(name), arrow)
        if table.rows:
            configs.append(_config(output, name, arrow.schema, {"train": [built_table_name(name)]}, len(arrow)))
    united = {name: to_arrow(table) for name, table in unite(tables).items() if table.rows}
    for name, arrow in united.items():
        write_table(output, f"data/index/{name}.parquet", arrow)
    files = {name: [f"data/index/{name}.parquet"] for name in united}
    schemas, rows = [arrow.schema for arrow in united.values()], sum(map(len, united.values()))
    return [_config(output, "index", schemas[0], files, rows), *configs] if united else []


def _config(output: Output, name: str, schema: pa.Schema, files: dict[str, list[str]], rows: int) -> Config:
    digests = [LocalFile.at(output.staging / file).digest() for group in files.values() for file in group]
    return Config(legal_config_name(name), schema, files, rows, xxhash.xxh3_128_hexdigest("".join(digests).encode()))
