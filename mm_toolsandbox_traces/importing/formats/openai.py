"""Read chats in any spelling, and tau-bench's results, from a file or from the files of a folder."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from ...corpus import Corpus
from ...problems import RecordFault
from ...records.coercions import unwrap
from ...records.framing import chat_frames
from ...records.opening import open_source
from ..imported_run import Format, ImportedRun, Options, reaches
from ..input_files import Reader, first_object, json_files, shaped, stem_of


class _Labels(Struct):
    id: str | int | None = None
    task_id: str | int | None = None
    trial: Annotated[int, Meta(ge=0, le=1 << 31)] | None = None
    reward: float | bool | None = None
    info: Any = None
    """tau-bench's. It holds the simulated user's instruction, so only its `error` is taken."""


def recognises(path: Path) -> bool:
    return any(_is_chat(first_object(file)) for file in json_files(path)[:20])


def read(path: Path, options: Options, reader: Reader) -> Iterator[ImportedRun]:
    for file in json_files(path):
        if file.is_file() and (source := open_source(file)).traces["per_step"]:
            yield from _runs_of_steps(Corpus(source, "skip"), file, reader)
            continue
        with reader.at(file), file.open("rb") as stream:
            is_one_chat, records = "role" in first_object(file), chat_frames(stream)
            empty = (1, RecordFault("The file holds no chat. Fetch it again, or remove it."))
            for number, (line, data) in enumerate(chain([next(records, empty)], records)):
                with reader.at(file, line):
                    name = stem_of(file) if is_one_chat and not number else f"{stem_of(file)}_{number}"
                    yield _run(reader.parse(data), name, options, reader)


def _runs_of_steps(corpus: Corpus, file: Path, reader: Reader) -> Iterator[ImportedRun]:
    for run in corpus.runs():
        yield ImportedRun(run.verdict.scenario, run.verdict.rep, run.verdict.passed, trace=run.trace())
    reader.problems += (replace(problem, file=str(file)) for problem in corpus.problems)


def _is_chat(record: dict[str, Any]) -> bool:
    record = unwrap(record)
    turns = record.get("conversations", record.get("messages", [record] if "role" in record else None))
    return isinstance(turns, list) and all(
        isinstance(t, dict) and t.keys() & {"role", "from", "type"} for t in turns[:1]
    )


def _run(record: Any, fallback_id: str, options: Options, reader: Reader) -> ImportedRun:
    labels = shaped(record, _Labels)
    error = labels.info.get("error") if isinstance(labels.info, dict) else None
    chat = {key: value for key, value in record.items() if key not in _Labels.__struct_fields__}
    is_empty = error and not any(map(chat.get, ("messages", "traj", "conversations")))
    trace = None if is_empty else reader.chat(chat, was_run=False)
    meta = trace.meta if trace else {}
    names = (str(name) for name in (meta.get("scenario"), labels.task_id, labels.id) if name is not None)
    reward = None if labels.reward is None else float(labels.reward)
    return ImportedRun(
        scenario=next(filter(str.strip, names), fallback_id),
        rep=labels.trial or meta.get("rep") or 0,
        passed=meta.get("pass") if reward is None else reaches(reward, options.pass_at),
        error=str(error) if error else None,
        trace=trace,
        measures={"reward": reward},
        details={"source_id": None if labels.id is None else str(labels.id)},
    )


FORMAT = Format(recognises, read, options=("pass_at",))
