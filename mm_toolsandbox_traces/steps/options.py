"""The options that `export`, `training_set`, `read_prompts` and `replay` share, with their defaults and their checks.

A new one is a field of `Options`, and a keyword of the public functions and commands that take it.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal, get_args

from ..index.holdout import Holdout, as_holdout
from ..problems import OnError, UsageError

Stage = Literal["sft", "kto", "dpo", "grpo"]
Reasoning = Literal["served", "keep", "last", "drop"]
ToolListing = Literal["discovered", "listed"]
Harness = Literal["mm-toolsandbox"]

DEFAULT_SKIP = ("errors", "loops", "broken", "empty")
_SKIPPABLE = (*DEFAULT_SKIP, "nulls", "duplicates")
_AS_STORED = {"reasoning": "keep", "tools": "listed", "skip": ()}
"""The defaults of an export without a stage, which leave each row as it is."""
_AS_HARNESS_SENDS = {"reasoning": "drop", "tools": "discovered"}
"""The defaults with a harness."""

_PROMPT_OPTIONS = ("max_image_side", "harness", "reasoning", "tools", "skip")
_COMMAND_OPTIONS = ("tokenizer", "image_dir", "scenario_dir", "predictions", "max_tokens", "on_error", "stage")


@dataclass(frozen=True)
class Options:
    """The options of one call. `export` describes each, and a manifest lists them in this order."""

    configs: tuple[str, ...] = ()
    passed: bool = False
    failed: bool = False
    all_runs: bool = False
    scenario: tuple[str, ...] = ()
    bucket: str | None = None
    teacher: str | None = None
    student: str | None = None
    holdout: Holdout | None = None
    seed: int = 0
    tokenizer: str | None = None
    image_dir: str | None = None
    predictions: str | None = None
    max_tokens: int | None = None
    max_image_side: int | None = None
    on_error: OnError = "raise"
    stage: Stage | None = None
    reasoning: Reasoning = "served"
    tools: ToolListing = "discovered"
    skip: tuple[str, ...] = DEFAULT_SKIP
    harness: Harness | None = None
    scenario_dir: str | None = None

    def __post_init__(self) -> None:
        _check_choice("reasoning", self.reasoning, get_args(Reasoning))
        _check_choice("tools", self.tools, get_args(ToolListing))
        if self.harness is not None:
            _check_choice("harness", self.harness, get_args(Harness))
        if self.harness is not None and self.reasoning not in ("drop", "last"):
            raise UsageError(
                f"The benchmark sends no reasoning back, so --harness does not go with --reasoning {self.reasoning}. "
                "Use drop to train with thinking off, or last to train with thinking on."
            )
        if self.passed + self.failed + self.all_runs > 1:
            raise UsageError("No run both passed and failed. Give only one of --passed, --failed and --all-runs.")
        if self.teacher is not None and self.bucket is None:
            raise UsageError("--teacher says whose buckets to use. Give --bucket too, or a config such as full_MODEL.")
        if self.max_tokens is not None and (type(self.max_tokens) is not int or self.max_tokens < 1):
            raise UsageError(f"--max-row-tokens cannot be {self.max_tokens!r}. Give a number of tokens, such as 32768.")
        if self.max_tokens is not None and self.tokenizer is None:
            raise UsageError("--max-row-tokens needs a tokenizer to count with. Give --tokenizer too.")

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any], **fixed: Any) -> "Options":
        """Pick the options out of a public function's `locals()`. None stands for the default.

        `fixed` holds what that function sets itself, such as its stage.
        """
        given = given_options({**arguments, **fixed})
        if "harness" in given:
            given = _AS_HARNESS_SENDS | given
        if "stage" not in given:
            given = _AS_STORED | given
        return cls(**given)

    @property
    def leaves_rows_as_stored(self) -> bool:
        return all(getattr(self, name) == value for name, value in _AS_STORED.items())

    @property
    def always_thinks(self) -> bool:
        """Whether every step is served with thinking on. A harness has one mode for all its requests."""
        return self.harness is not None and self.reasoning == "last"

    def as_json(self) -> dict[str, Any]:
        """Return the options as a manifest records them. It names the configs elsewhere."""
        values = asdict(self)
        del values["configs"]
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}

    def step_settings(self) -> dict[str, Any]:
        """Return the options that decide which steps are asked for, and with which prompts."""
        values = self.as_json()
        filters = [name for name in values if name not in (*_PROMPT_OPTIONS, *_COMMAND_OPTIONS)]
        return {name: values[name] for name in (*_PROMPT_OPTIONS, *filters)}


def given_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that are options and are not None, each in the form that `Options` holds."""
    given = {}
    for option in fields(Options):
        value: Any = arguments.get(option.name)
        if getattr(value, "ndim", None) == 0:  # a NumPy number, which JSON cannot write
            value = value.item()
        if value is not None:
            given[option.name] = _normalised(option.name, value)
    return given


def is_holdout_split(split: str, options: Options) -> bool:
    """Check the argument `split`, and say whether it asks for the held-out side."""
    if split not in ("train", "holdout") or (split == "holdout" and options.holdout is None):
        raise UsageError(f"split cannot be {split!r} here. Use 'train', or 'holdout' together with holdout=.")
    return split == "holdout"


def _normalised(name: str, value: Any) -> Any:
    match name:
        case "configs" | "scenario":
            return (value,) if isinstance(value, str) else tuple(value)
        case "holdout":
            return as_holdout(value)
        case "bucket":
            return str(value)
        case "tokenizer" | "image_dir" | "scenario_dir" | "predictions":
            return os.fspath(value)
        case "skip":
            return _skip_list(value)
        case _:
            return value


def _skip_list(skip: str | Iterable[str]) -> tuple[str, ...]:
    if isinstance(skip, str):
        skip = skip.split(",")
    names = [name.strip() for name in skip if name.strip()]
    if names == ["none"]:
        return ()
    for name in names:
        if name not in _SKIPPABLE:
            raise UsageError(f"--skip cannot hold {name!r}. Use any of {', '.join(_SKIPPABLE)}, or none by itself.")
    return tuple(name for name in _SKIPPABLE if name in names)


def _check_choice(name: str, value: str, valid: tuple[str, ...]) -> None:
    if value not in valid:
        raise UsageError(f"--{name} cannot be {value!r}. Use one of: {', '.join(valid)}.")
