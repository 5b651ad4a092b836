"""Read a bundle of H Company's Holo4 computer-use trajectories, or one file of it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from ...folders.output import file_name
from ...loader.sources.configs import pick
from ...trace.jsontext import dumps
from ...trace.replies import parse_arguments
from ...trace.trace import Trace
from ...trace.turns import Call, Step, UserTurn
from ..imported_run import Cells, ImportedRun, ImportFormat, ImportOptions, Repetition
from ..input_files import InputReader, as_type, first_object, visible_files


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
    run: Repetition | None = None
    instruction: str | None = None
    system: str | None = None
    success: bool | None = None
    score: float | None = None
    duration_s: float | None = None
    usage: _Usage | None = None
    verifier: _Verifier | None = None
    excluded: Any = None
    category: str | None = None


class _IndexEntry(Struct):
    id: str
    model: str = ""
    excluded: Any = None
    category: str | None = None


class _Index(Struct):
    trajectories: list[_IndexEntry]


def recognises(path: Path) -> bool:
    """Tell whether the path is a bundle with trajectories in `data/t/`, or one such trajectory."""
    if path.is_dir():
        return bool(_trajectory_files(path))
    return first_object(path).keys() >= {"model", "task", "steps"}


def read(path: Path, options: ImportOptions, reader: InputReader) -> Iterator[ImportedRun]:
    """Yield a run for each trajectory. `options.model` chooses among several models, and renames an only one.

    A task whose name an earlier benchmark has used is called `benchmark/task`.
    """
    files = _trajectory_files(path)
    chosen_model = _choose_model(options.model, files, path)
    index = _read_index(path / "data/index.json", reader)
    present = {file.stem for file in files}
    for entry in index:
        if _is_wanted(entry.model, chosen_model) and entry.id not in present:
            reader.absent.append(entry.id)

    entries = {entry.id: entry for entry in index}
    benchmark_of_task: dict[str, str | None] = {}
    for file in files:
        with reader.at(file):
            trajectory = as_type(reader.load(file), _Trajectory)
            scenario = str(trajectory.task)
            first_benchmark = benchmark_of_task.setdefault(scenario, trajectory.benchmark)
            if trajectory.benchmark != first_benchmark:
                scenario = f"{trajectory.benchmark}/{scenario}"
            if _is_wanted(trajectory.model, chosen_model):
                entry = entries.get(file.stem) or _IndexEntry(file.stem)
                yield _read_run(trajectory, scenario, entry, reader)


def _trajectory_files(path: Path) -> list[Path]:
    if path.is_dir():
        return visible_files(path, "data/t/*.json")
    return [path]


def _model_name(stated: str) -> str:
    """Turn the model that a trajectory states into a name for its file: `Holo 1` gives `Holo_1`."""
    return file_name(re.sub(r"\s", "_", stated))


def _choose_model(given: str | None, files: list[Path], path: Path) -> str | None:
    """Return the one model to import, or None to import every trajectory."""
    if given is None:
        return None
    stated = [first_object(file).get("model") for file in files]
    models = {_model_name(model) for model in stated if isinstance(model, str)}
    if len(models) <= 1:
        return None
    return pick(given, sorted(models), "model", str(path))


def _is_wanted(stated_model: str, chosen_model: str | None) -> bool:
    return chosen_model is None or _model_name(stated_model) == chosen_model


def _read_index(file: Path, reader: InputReader) -> list[_IndexEntry]:
    """Return the trajectories that the bundle's index lists: none if it is missing or unreadable."""
    if file.exists():
        with reader.at(file):
            return as_type(reader.load(file), _Index).trajectories
    return []


def _read_run(trajectory: _Trajectory, scenario: str, entry: _IndexEntry, reader: InputReader) -> ImportedRun:
    images: list[str] = []
    turns = list(_read_turns(trajectory, images, reader))
    run = ImportedRun(
        scenario,
        rep=(trajectory.run or 1) - 1,  # Holo4 counts from 1
        model=_model_name(trajectory.model),
        trace=Trace("", turns, trajectory.system or "", images=images),
        measures=_measures(trajectory),
        details={"source_id": entry.id, "category": trajectory.category or entry.category},
        strata={"dataset_type": trajectory.benchmark, "task": trajectory.instruction},
    )
    if trajectory.excluded or entry.excluded:
        run.details["excluded"] = True  # it gets no verdict, because Holo4's own rates leave such a run out
        return run
    run.passed = trajectory.success
    if trajectory.verifier and trajectory.verifier.exception:
        run.error = _as_text(trajectory.verifier.exception)
    return run


def _measures(trajectory: _Trajectory) -> Cells:
    usage = trajectory.usage or _Usage()
    tokens = None
    if usage.prompt_tokens is not None and usage.completion_tokens is not None:
        tokens = usage.prompt_tokens + usage.completion_tokens
    return {
        "score": trajectory.score,
        "tokens": tokens,
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "wall_time": trajectory.duration_s,
    }


def _read_turns(trajectory: _Trajectory, images: list[str], reader: InputReader) -> Iterator[UserTurn | Step]:
    """Yield the turns, and add the path of each screenshot to `images`.

    A step's `observation` and `image` are what the agent saw before it, and make a user turn.
    """
    last_image = None
    for number, step in enumerate(trajectory.steps or ()):
        seen = []
        if number == 0 and trajectory.instruction:
            seen.append(trajectory.instruction)
        if step.observation:
            seen.append(step.observation)
        # A step that took no screenshot, such as a shell command, leaves the last one's path in place.
        if step.image and step.image != last_image:
            seen.append(reader.read_content([{"type": "image", "path": step.image}], images))
        last_image = step.image
        if seen:
            yield UserTurn("\n\n".join(seen))
        yield Step(
            reasoning=(step.thought or "").strip(),
            text=(step.note or "").strip(),
            calls=[Call(call.name, parse_arguments(call.args)) for call in step.calls or ()],
            results=[_as_text(result) for result in step.results or ()],
        )


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return dumps(value)


FORMAT = ImportFormat(recognises, read, names_models=True, has_judge=True)
