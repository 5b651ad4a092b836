"""The configs that are small tables: those of the index, `steps`, `calls` and `outcomes`. They are made in memory."""

from typing import Any

import datasets
import pyarrow as pa

from .analysis.outcomes import outcomes_table
from .analysis.step_tables import step_schema, table_rows
from .loader.records.arrow import batches
from .loader.sources.configs import OUTCOMES, STEP_TABLES, config_splits
from .loader.sources.terms import described
from .loader.splits import select_split
from .loader.tables.arrow import to_arrow
from .loader.tables.corpus import Corpus
from .loader.tables.table import unite

_BATCH_BYTES = 4 << 20


def load_tables(corpus: Corpus, config: str, split: Any, *, streaming: bool) -> Any:
    """Answer `split` for a config of tables. Each is small and has its own columns, so it needs no builder."""
    splits = config_splits(config)

    def load(name: str) -> datasets.Dataset:
        info = datasets.DatasetInfo(**described(corpus.source))
        return datasets.Dataset(read_table(corpus, splits[name]), info=info, split=datasets.NamedSplit(name))

    rows = select_split(split, list(splits), load, streaming)
    corpus.announce()
    return rows


def read_table(corpus: Corpus, name: str) -> pa.Table:
    """Return `steps`, `calls`, `outcomes` or one table of the index."""
    if name == OUTCOMES:
        return to_arrow(outcomes_table(corpus))
    if name not in STEP_TABLES:
        return to_arrow(corpus.index.table(name))
    schema = step_schema(name)
    rows = (row for run in corpus.runs() for row in table_rows(run)[name])
    return pa.concat_tables([schema.empty_table(), *batches([(rows, 0)], schema, _BATCH_BYTES)])


def read_splits(corpus: Corpus, config: str) -> dict[str, pa.Table]:
    """Return each split of a config with the columns of all, because a builder has only one schema."""
    if config != "index":
        return {"train": read_table(corpus, config)}
    tables = unite({split: corpus.index.table(name) for split, name in config_splits(config).items()})
    return {split: to_arrow(table) for split, table in tables.items()}
