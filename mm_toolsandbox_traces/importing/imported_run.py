"""What an import format is, and what it hands over: a run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..trace import Trace
from .input_files import Reader

Cells = dict[str, str | int | float | bool | None]


@dataclass(frozen=True)
class Options:
    model: str | None = None
    scenario_dir: Path | None = None
    pass_at: float = 1.0


@dataclass(frozen=True)
class Format:
    recognises: Callable[[Path], bool]
    read: Callable[[Path, Options, Reader], Iterator["ImportedRun"]]
    options: tuple[str, ...] = ()
    """Which of `scenario_dir` and `pass_at` it takes."""
    names_models: bool = False
    """Whether its files can say which model made a run."""


@dataclass
class ImportedRun:
    scenario: str
    rep: int = 0
    passed: bool | None = None
    error: str | None = None
    """Why it crashed."""
    model: str | None = None
    """Where the source names it."""
    trace: Trace | None = None
    """The dialogue, if there is one. Its id and `meta` are filled in when it is written."""
    id: str | None = None
    """Only where the source is an export of ours, and has the run's own."""
    files: dict[str, Path] = field(default_factory=dict)
    """Where each of `trace.images` may lie, if it is to be saved with the run."""
    is_invented: bool = False
    measures: Cells = field(default_factory=dict)
    """For `index/runs.csv` and `index/results.csv`."""
    details: Cells = field(default_factory=dict)
    """For `index/results.csv` alone."""
    strata: Cells = field(default_factory=dict)
    """For `index/scenarios.csv`."""


def reaches(score: float | None, pass_at: float) -> bool | None:
    """The verdict for a score. NaN is no score."""
    return None if score is None or score != score else score >= pass_at
