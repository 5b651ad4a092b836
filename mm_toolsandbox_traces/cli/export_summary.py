"""An export's manifest, for the terminal."""

import shlex
from collections import Counter
from pathlib import Path

from ..exporting.formats import TARGETS
from ..exporting.formats.target import TrainerFormat, ViewerFormat
from ..exporting.manifest import ConfigManifest, Manifest, Steps
from ..trace import qwen35
from ..trace.problems import counted
from ..training.steps.causes import CAUSES
from .terminal import say, say_table

_REASONS_SHOWN = 10


def say_summary(manifest: Manifest, out: Path) -> None:
    """Print what an export did, and what to do next."""
    configs = manifest.configs
    stage = manifest.options["stage"]
    steps = configs[stage].steps if stage else None
    if steps:
        _say_stage(configs[stage], steps)
    else:
        rows = (
            (
                name,
                done.rows_in,
                done.rows_unselected,
                len(done.dropped),
                done.rows_holdout,
                done.rows_out,
                len(done.altered),
            )
            for name, done in configs.items()
        )
        say_table(("config", "in", "unselected", "dropped", "held out", "out", "altered"), rows)
    lengths = [(name, *done.tokens.values()) for name, done in configs.items() if done.tokens]
    if lengths:
        say(f"\nTokens in a row, with those of images {manifest.image_tokens}:")
        say_table(("config", "min", "median", "p90", "p99", "max"), lengths)
    dropped = Counter(row["reason"] for done in configs.values() for row in done.dropped)
    _say_reasons("Dropped", "run" if stage else "row", dropped)
    altered = Counter(reason for done in configs.values() for row in done.altered for reason in row["reasons"])
    _say_reasons("Altered", "row", altered)
    for title, lines in (
        ("Chosen", manifest.choices),
        ("Note", manifest.notes),
        ("To serve the trained model", manifest.serving),
    ):
        if lines:
            say("\n  ".join([f"\n{title}:", *lines]))

    say(f"\nWrote {out}. Its manifest.json names each row dropped or altered, and TERMS.md has the data's terms.")
    target = TARGETS[manifest.to]
    for done in configs.values():
        if isinstance(target, TrainerFormat):
            say(f"To train: {target.recipe.runner} {shlex.quote(str(out / done.files[-1]))}{target.recipe.options}")
            say(f"  Unless you name another model, that trains {qwen35.MODEL}, which needs a GPU.")
        if done.steps and done.steps.held_out:
            say("To score: mmts replay SOURCE --model CHECKPOINT --out DIR")
        if done.steps and manifest.options["harness"] == "mm-toolsandbox":
            say(f"To run the benchmark: read {out / 'run_benchmark.sh'}")
        if isinstance(target, ViewerFormat) and target.advice:
            say(target.advice.format(folder=shlex.quote(str(out / done.files[0]))))


def _say_stage(done: ConfigManifest, steps: Steps) -> None:
    runs = done.rows_in - done.rows_unselected - len(done.dropped)
    say(f"{done.files[0]}: {counted(steps.trained, 'step')} in {counted(done.rows_out, 'row')}")
    if done.rows_holdout:
        say(f"{done.files[1]}: {counted(steps.held_out, 'step')} in {counted(done.rows_holdout, 'row')}")
    say(f"They come from {counted(runs, 'selected run')}, out of {done.rows_in:,}.")
    say(f"Steps to train on, by model: {', '.join(f'{model} {count:,}' for model, count in steps.by_model.items())}.")
    if done.cost and done.config != "grpo":
        cost = done.cost
        say(f"One epoch reads {cost.processed:,} {cost.unit}, which is {cost.ratio} times those that are trained on.")
    _say_reasons("Skipped", "step", Counter({f"{cause} ({CAUSES[cause]})": n for cause, n in steps.skipped.items()}))


def _say_reasons(fate: str, noun: str, counts: Counter[str]) -> None:
    if counts:
        say(f"\n{fate}:")
    for reason, count in counts.most_common(_REASONS_SHOWN):
        say(f"  {counted(count, noun)}: {reason}")
    if len(counts) > _REASONS_SHOWN:
        say(f"  and {counted(len(counts) - _REASONS_SHOWN, 'more reason')}")
