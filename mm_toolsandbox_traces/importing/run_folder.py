"""The folder that ToolSandbox writes, and MM-ToolSandbox after it: a summary, and a conversation for each run."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from .imported_run import ImportedRun
from .input_files import Reader, listed, shaped

SUMMARY = "result_summary.json"
_CHAT_KEYS = (
    "role",
    "content",
    "reasoning_content",
    "reasoning",
    "refusal",
    "tool_calls",
    "function_call",
    "tool_call_id",
)
_CHAINED = r"\n+(?:The above exception was the direct cause|During handling of the above exception).*\n+"


class _Summary(Struct):
    per_scenario_results: list[Any]
    git_sha: str | None = None


class _Row(Struct):
    name: str
    exception_type: str | None = None
    traceback: str | None = None
    turn_count: int | None = None


def conversations(folder: Path) -> dict[tuple[str, int], Path]:
    """By scenario and repetition. Files are found by listing, so no name in the summary leads anywhere."""
    root = folder / "trajectories"
    files = [*listed(root, "*/conversation.json"), *listed(root, "*/run_*/conversation.json")]
    return {_key(file.parent.relative_to(root).as_posix()): file for file in files}


def read_run_folder(
    folder: Path,
    reader: Reader,
    add_scores: Callable[[ImportedRun, dict[str, Any], str], None],
    add_dialogue: Callable[[ImportedRun, Any], None],
) -> Iterator[ImportedRun]:
    """`add_scores` is given a run's row of the summary and its JSON path, and `add_dialogue` its conversation."""
    files, commit = conversations(folder), None
    scored: dict[tuple[str, int], ImportedRun] = {}
    with reader.at(folder / SUMMARY):
        if (folder / SUMMARY).exists():
            summary = shaped(reader.load(folder / SUMMARY), _Summary)
            commit = summary.git_sha
            for number, row in enumerate(summary.per_scenario_results):
                with reader.at(folder / SUMMARY):
                    path = f"$.per_scenario_results[{number}]"
                    run = _listed_run(shaped(row, _Row, path))
                    add_scores(run, row, path)
                    if (run.scenario, run.rep) in scored:
                        reader.report("warning", "An earlier row names this run too, and gives way. Remove one.", path)
                    scored[run.scenario, run.rep] = run
    for key in sorted({*scored, *files}):
        run = scored.pop(key) if key in scored else ImportedRun(*key)
        if key not in files and not run.error:
            reader.absent.append(f"{run.scenario}, repetition {run.rep}")
            continue
        with reader.at(files.get(key, folder / SUMMARY)):
            if key in files:
                with reader.at(files[key]):
                    add_dialogue(run, reader.load(files[key]))
            if run.trace:
                run.trace.meta["sandbox_commit"] = commit
            elif not run.error:  # a crash counts even if it left its file unreadable
                continue
            if run.passed is None and not run.error:
                reader.report("warning", f"{SUMMARY} has no verdict for the run, so pass is null. Have it judged.")
            yield run


def chat_keys(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The messages without what the harness logged beside them, such as snapshots of its databases."""
    return [{key: message[key] for key in _CHAT_KEYS if key in message} for message in messages]


def _key(name: str) -> tuple[str, int]:
    repeated = re.fullmatch(r"(.+)/run_([0-9]{1,9})", name)
    return (repeated[1], int(repeated[2])) if repeated else (name, 0)


def _listed_run(row: _Row) -> ImportedRun:
    if not (row.exception_type or row.traceback):
        return ImportedRun(*_key(row.name), measures={"turns": row.turn_count})
    messages = [_exception(part) for part in re.split(_CHAINED, row.traceback or "")]
    kind = row.exception_type or ""
    # tenacity's RetryError names only a Future. The exception that it gave up on stands above it.
    if "RetryError" in messages[-1] and (causes := [each for each in messages if each and "RetryError" not in each]):
        return ImportedRun(*_key(row.name), error=causes[-1])
    cause = messages[-1] if kind in messages[-1] else f"{kind}: {messages[-1]}".removesuffix(": ")
    return ImportedRun(*_key(row.name), error=cause or "The run crashed.")


def _exception(traceback: str) -> str:
    """Its own message starts at the first line without indent below the last frame."""
    return re.split(r"\n(?=\S)", traceback.rpartition('\n  File "')[2], maxsplit=1)[-1].strip()
