"""Read a bundle of H Company's Holo4 computer-use trajectories, or one file of it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from ...jsontext import dumps
from ...output import file_name
from ...reading.replies import parse_arguments
from ...sources.configs import pick
from ...trace import Trace
from ...turns import Call, Step, UserTurn
from ..imported_run import Format, ImportedRun, Options
from ..input_files import Reader, first_object, listed, shaped


class _Call(Struct):
    name: str
    args: Any = {}


class _Step(Struct):
    image: str | None = None
    observation: str | None = None
    thought: str | None = None
    note: str | None = None
    calls: list[_Call] | None = None
    results: list[Any] | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Verifier(Struct):
    exception: Any = None


class _Trajectory(Struct):
    model: str
    task: str | int
    steps: list[_Step] | None
    benchmark: str | None = None
    run: Annotated[int, Meta(ge=0, le=1 << 31)] | None = None
    instruction: str | None = None
    system: str | None = None
    success: bool | None = None
    score: float | None = None
    duration_s: float | None = None
    usage: _Usage | None = None
    verifier: _Verifier | None = None
    excluded: Any = None
    category: str | None = None


class _Listed(Struct):
    id: str
    model: str = ""
    excluded: Any = None
    category: str | None = None


class _Index(Struct):
    trajectories: list[_Listed]


def recognises(path: Path) -> bool:
    return bool(_files(path)) if path.is_dir() else first_object(path).keys() >= {"model", "task", "steps"}


def read(path: Path, options: Options, reader: Reader) -> Iterator[ImportedRun]:
    """`options.model` chooses among several models, and renames an only one."""
    files, chosen, index_rows = _files(path), None, dict[str, _Listed]()
    if options.model is not None:
        models = {_name(model) for file in files if isinstance(model := first_object(file).get("model"), str)}
        chosen = pick(options.model, sorted(models), "model", str(path)) if len(models) > 1 else None
    if (path / "data/index.json").exists():
        with reader.at(path / "data/index.json"):
            index, present = shaped(reader.load(path / "data/index.json"), _Index), {file.stem for file in files}
            index_rows = {each.id: each for each in index.trajectories}
            wanted = (each.id for each in index.trajectories if chosen in (None, _name(each.model)))
            reader.absent += [name for name in wanted if name not in present]
    benchmarks: dict[str, str | None] = {}
    for file in files:
        with reader.at(file):
            source = shaped(reader.load(file), _Trajectory)
            task = str(source.task)
            if benchmarks.setdefault(task, source.benchmark) != source.benchmark:
                task = f"{source.benchmark}/{task}"
            if chosen in (None, _name(source.model)):
                yield _run(source, task, file.stem, reader, index_rows.get(file.stem))


def _files(path: Path) -> list[Path]:
    return listed(path, "data/t/*.json") if path.is_dir() else [path]


def _name(model: str) -> str:
    return file_name(re.sub(r"\s", "_", model))


def _run(source: _Trajectory, scenario: str, source_id: str, reader: Reader, listed: _Listed | None) -> ImportedRun:
    usage, exception = source.usage or _Usage(), source.verifier.exception if source.verifier else None
    prompt, completion = usage.prompt_tokens, usage.completion_tokens
    listed, images = listed or _Listed(source_id), list[str]()
    is_excluded = bool(source.excluded or listed.excluded)  # Holo4's own rates leave such a run out
    turns = list(_turns(source, images, reader))
    return ImportedRun(
        scenario,
        rep=(source.run or 1) - 1,
        passed=None if is_excluded else source.success,
        error=_text(exception) if exception and not is_excluded else None,
        model=_name(source.model),
        trace=Trace("", turns, source.system or "", images=images),
        measures={
            "score": source.score,
            "tokens": None if prompt is None or completion is None else prompt + completion,
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "wall_time": source.duration_s,
        },
        details={
            "source_id": source_id,
            "category": source.category or listed.category,
            "excluded": is_excluded or None,
        },
        strata={"dataset_type": source.benchmark, "task": source.instruction},
    )


def _turns(source: _Trajectory, images: list[str], reader: Reader) -> Iterator[UserTurn | Step]:
    """A step's `observation` and `image` are what the agent saw before it, and make a user turn."""
    instruction, screen = source.instruction, None
    for step in source.steps or ():
        # A step that took no screenshot, such as a shell command, leaves the last one's path in place.
        marker = (
            reader.content([{"type": "image", "path": step.image}], images)
            if step.image and step.image != screen
            else None
        )
        if seen := "\n\n".join(filter(None, [instruction, step.observation, marker])):
            yield UserTurn(seen)
        instruction, screen = None, step.image
        calls = [Call(call.name, parse_arguments(call.args)) for call in step.calls or ()]
        results = list(map(_text, step.results or ()))
        yield Step((step.thought or "").strip(), (step.note or "").strip(), calls, results)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)


FORMAT = Format(recognises, read, names_models=True)
