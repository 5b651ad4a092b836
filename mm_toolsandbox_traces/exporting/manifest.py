"""What an export did: the result of `export`, and the content of `manifest.json`."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Steps:
    """The steps of the selected runs."""

    trained: int = 0
    held_out: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    """By cause."""
    with_reasoning: int = 0
    """Among those trained."""
    without_image: list[str] = field(default_factory=list)
    """The ids of the steps that are skipped as `no_image`."""


@dataclass
class Cost:
    """The text that one pass processes, and the part of it that carries loss."""

    unit: str = "characters"
    """Or `tokens`, with a tokenizer."""
    processed: int = 0
    with_loss: int = 0
    ratio: float | None = None
    """Processed for each unit with loss."""

    def add(self, processed: int, with_loss: int) -> None:
        self.processed += processed
        self.with_loss += with_loss
        self.ratio = round(self.processed / self.with_loss, 2) if self.with_loss else None


@dataclass
class ConfigManifest:
    """`rows_in` is the sum of `rows_out`, `rows_holdout`, `rows_unselected` and the rows in `dropped`.

    Under a stage, `rows_in` and `rows_unselected` count runs, and `dropped` lists runs.
    """

    config: str
    """The config's full name in the source."""
    files: list[str] = field(default_factory=list)
    rows_in: int = 0
    rows_out: int = 0
    rows_holdout: int = 0
    rows_unselected: int = 0
    dropped: list[dict[str, Any]] = field(default_factory=list)
    """Each has an `id` and a `reason`, and `tokens` if it was too long."""
    altered: list[dict[str, Any]] = field(default_factory=list)
    """Each has an `id` and `reasons`."""
    moved_first: list[str] = field(default_factory=list)
    """The ids of rows that open their file out of order, so that `datasets` sees an image early."""
    tokens: dict[str, int] | None = None
    """The `min`, `median`, `p90`, `p99` and `max` length, over-long rows included."""
    steps: Steps | None = None
    """Under a stage."""
    cost: Cost | None = None
    """Under a stage: of the rows to train on."""
    stage_saving: float | None = None
    """For a per-step export: about what share of its text `--stage sft` would save on the same steps."""


@dataclass
class Manifest:
    """What `export` did."""

    source: str
    revision: str | None
    invented: bool
    version: str
    """Of this package."""
    to: str
    options: dict[str, Any]
    configs: dict[str, ConfigManifest] = field(default_factory=dict)
    """By the name that was asked for, which also names the files."""
    holdout_scenarios: list[str] = field(default_factory=list)
    images_missing: list[str] = field(default_factory=list)
    """Images that were not found, and whose paths were left relative."""
    image_tokens: str | None = None
    """`measured` by the model's processor, or `estimated` where only its tokenizer loads."""
    serving: list[str] = field(default_factory=list)
    """Under a stage: how to serve the trained model, so that it meets the prompts that it was trained on."""
    notes: list[str] = field(default_factory=list)
    """Under a stage: where the trainer departs from the template, or needs care."""
    skipped_records: list[str] = field(default_factory=list)
    """The bad records that `on_error="skip"` left out, each with its place and its fault."""
    not_as_harness: list[dict[str, Any]] = field(default_factory=list)
    """The runs that do not fit the rules of `harness`, and keep their own layout. Each has an `id` and a `reason`."""
