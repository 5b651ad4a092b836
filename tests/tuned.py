"""An invented tuned model: the runs of a teacher under another name, with the verdicts that a test chooses."""

import json
import warnings

import mm_toolsandbox_traces as mmts
from tests.invented import read_jsonl, write_jsonl


def import_tuned(source, folder, passes, **export_options):
    """Return the imported folder and the trained scenarios. `passes` takes a scenario and those that were trained."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mmts.TraceWarning)
        mmts.export(source, to="trl", out=folder / "sft", harness="none", **export_options)
    trained = set(json.loads((folder / "sft/mmts_training.ndjson").read_text())["trained_scenarios"])
    runs = read_jsonl(source / "data/full/opus55.jsonl")
    for run in runs:
        run["meta"] |= {"pass": passes(run["meta"]["scenario"], trained), "bucket": None}
    chats = write_jsonl(folder / "runs.jsonl", runs)
    return mmts.import_runs(chats, model="qwen_sft", like=folder / "sft", out=folder / "mine").out, trained
