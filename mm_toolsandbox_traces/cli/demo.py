"""The command `demo`."""

import tempfile
from typing import Annotated

from typer import Option

import mm_toolsandbox_traces as mmts

from ..loader.sources.sample import SAMPLE, SAMPLE_IMAGES, SAMPLE_NOTICE
from .terminal import say, say_table, working


def demo(
    out: Annotated[
        str | None, Option("--out", metavar="DIR", help="The folder for the report. Default: a new temporary one.")
    ] = None,
) -> None:
    """Load the bundled, invented sample, and write its report."""
    say(SAMPLE_NOTICE)
    with working("Loading"):
        steps = mmts.load_dataset(SAMPLE, "per_step_qwen", split="train", image_dir=SAMPLE_IMAGES)
        buckets = mmts.load_dataset(SAMPLE, "index", split="buckets")
    say('\n>>> mmts.load_dataset(mmts.SAMPLE, "per_step_qwen", split="train", image_dir=mmts.SAMPLE_IMAGES)')
    say(f"{len(steps)} rows, with the columns {', '.join(steps.column_names)}\n")
    rows = [
        (row["id"], len(row["conversations"]), " ".join(f"{i.width}x{i.height}" for i in row["images"]))
        for row in steps.select(range(5))
    ]
    say_table(("id", "turns", "images"), rows)
    say('\n>>> mmts.load_dataset(mmts.SAMPLE, "index", split="buckets")')
    columns = ("scenario", "teacher", "teacher_status", "student_status", "bucket")
    say_table(columns, ([row[name] for name in columns] for row in buckets))
    page = mmts.report(SAMPLE, out=tempfile.mkdtemp(prefix="mmts-demo-") if out is None else out)
    say("\n>>> mmts.report(mmts.SAMPLE, out=...)")
    say(f"Open {page}")
