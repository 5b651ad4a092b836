"""A progress bar that appears only if the work turns out to be long."""

import os
import sys
from collections.abc import Iterable
from typing import TypeVar

_T = TypeVar("_T")


def with_progress_bar(items: Iterable[_T], doing: str, total: int | None, *, after_seconds: float) -> Iterable[_T]:
    """Pass the items on, and count them on stderr, unless the bars of `datasets` are turned off."""
    from tqdm.auto import tqdm  # slow to import

    datasets = sys.modules.get("datasets")
    is_off = datasets.are_progress_bars_disabled() if datasets else "HF_DATASETS_DISABLE_PROGRESS_BARS" in os.environ
    bar: Iterable[_T] = tqdm(items, doing, total, delay=after_seconds, disable=is_off)
    return bar
