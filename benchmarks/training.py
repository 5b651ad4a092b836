"""What a training set with `--skip none` costs, against a row for each of its steps.

It needs the TRL environment of `.ci/trainers`, `MMTS_QWEN_TEMPLATE` as set there, and `MMTS_REAL_DATA`.
"""

import os
import sys
from pathlib import Path

from release import ROOT

import mm_toolsandbox_traces as mmts


def measure(replica: Path, work: Path) -> list[tuple[str, str, str]]:
    sys.path.insert(0, str(ROOT))
    from tests.slow.tiny import qwen_template, write_tiny_qwen

    model, airline = (
        write_tiny_qwen(work / "model", qwen_template()),
        Path(os.environ["MMTS_REAL_DATA"], "airline-traces"),
    )
    cases = {
        "the replica's teachers": (replica, None, {"image_dir": replica / "images"}, "at most 0.25"),
        "the airline runs of gpt4o": (airline, "full_gpt4o", {"tools": "none"}, ""),
    }
    rows = []
    for name, (source, configs, own, target) in cases.items():
        options = {"skip": "none", "passed": True, "to": "swift", "out": work / "out", "tokenizer": model} | own
        shared, single = (
            mmts.export(source, configs, stage=stage, **options).configs[stage].cost.processed
            for stage in ("sft", "grpo")  # the second has a row for each step
        )
        rows.append((f"Tokens of shared rows / a row for each step, {name}", f"{shared / single:.3f}", target))
    return rows
