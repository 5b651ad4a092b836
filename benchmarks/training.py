"""What `--stage sft --skip none` costs, against the per-step export of the same steps.

It needs the TRL environment of `.ci/trainers`, `MMTS_QWEN_TEMPLATE` as set there, and `MMTS_REAL_DATA`.
"""

import contextlib
import os
import runpy
import sys
import time
from pathlib import Path

from release import ROOT

import mm_toolsandbox_traces as mmts
from mm_toolsandbox_traces.images.paths import ImagePaths
from mm_toolsandbox_traces.records.opening import open_source
from mm_toolsandbox_traces.templates.chat import to_chat
from mm_toolsandbox_traces.training.lengths import TokenCounter

TEACHERS = ["per_step_opus", "per_step_gpt", "per_step_kimi"]


def measure(replica: Path, work: Path) -> list[tuple[str, str, str]]:
    sys.path.insert(0, str(ROOT))
    from tests.slow.tiny import qwen_template, write_tiny_qwen

    model, airline = (
        write_tiny_qwen(work / "model", qwen_template()),
        Path(os.environ["MMTS_REAL_DATA"], "airline-traces"),
    )
    shrunk = {"image_dir": replica / "images", "max_image_side": 1024}
    cases = {
        "the replica's teachers": (replica, TEACHERS, shrunk, "at most 0.25"),
        "the airline runs of gpt4o": (airline, ["per_step_gpt4o"], {}, ""),
        "the airline runs of Qwen": (airline, ["per_step_qwen"], {}, ""),
    }
    rows = []
    for name, (source, configs, images, target) in cases.items():
        options = {"stage": "sft", "skip": "none", "to": "trl", "out": work / "out", "tokenizer": model}
        cost = mmts.export(source, configs, **options, **images).configs["sft"].cost
        per_step = _per_step_tokens(source, configs, model, images)
        result = f"{cost.processed / per_step:.3f} ({cost.processed:,} / {per_step:,})"
        rows.append((f"Tokens of `--stage sft` / per-step rows, {name}", result, target))

    # The stand-in takes seconds for a row on a CPU, so this is one run of each scenario that Opus passes.
    steps = mmts.load_dataset(
        mmts.SAMPLE, "per_step_opus", split="train", image_dir=mmts.SAMPLE_IMAGES, max_image_side=256
    )
    steps = steps.filter(lambda rep, passed: passed and rep == 0, input_columns=["rep", "pass"])
    staged, plain = (
        _one_pass(steps, model, work / str(n), each) for n, each in enumerate([{"stage": "sft", "skip": []}, {}])
    )
    return [
        *rows,
        (
            "A pass of TRL over Opus's first runs in the sample, the same two",
            f"{staged / plain:.2f} ({staged:.0f} s / {plain:.0f} s)",
            "",
        ),
    ]


def _per_step_tokens(source: Path, configs: list[str], model: Path, images: dict) -> int:
    """As `export --tokenizer` counts each row, which a test holds equal to TRL's own count."""
    counter, total = TokenCounter(str(model), None, is_collated=False), 0
    paths = ImagePaths(open_source(source), images.get("image_dir"), images.get("max_image_side"))
    for trace in (trace for config in configs for trace in mmts.read_traces(source, config) if trace.meta["pass"]):
        chat = to_chat(trace, [trace.step])
        chat.images = paths.of(chat.images)
        total += counter.size(chat).processed
    return total


def _one_pass(steps: object, model: Path, out: Path, options: dict) -> float:
    mmts.export(steps, to="trl", out=out, **options)
    (script,) = out.glob("train_*.py")
    with contextlib.redirect_stdout(sys.stderr):
        trainer = runpy.run_path(str(script))["make_trainer"](
            ["--model_name_or_path", str(model), "--save_strategy", "no"]
        )
        start = time.perf_counter()
        trainer.train()
    return time.perf_counter() - start
