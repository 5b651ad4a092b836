"""Read trajectories in the Agent Trajectory Interchange Format: a file, JSON Lines, or a folder of them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from ...reading.replies import parse_arguments, split_reasoning
from ...records.framing import frames
from ...sources.sample import SAMPLE_NOTICE
from ...sources.stamp import STAMP_NAME
from ...trace import Trace
from ...turns import IMAGE_MARKER, Call, Step, UserTurn
from ..imported_run import Format, ImportedRun, Options
from ..input_files import Reader, first_object, json_files, listed, shaped, stem_of


class _Call(Struct):
    function_name: str
    tool_call_id: str | None = None
    arguments: Any = None
    extra: dict[str, Any] | None = None


class _Result(Struct):
    source_call_id: str | None = None
    content: Any = None
    subagent_trajectory_ref: Any = None


class _Observation(Struct):
    results: list[_Result] = []


class _Step(Struct):
    source: Literal["system", "user", "agent"]
    message: Any = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None
    is_copied_context: bool | None = None
    extra: dict[str, Any] | None = None


class _Agent(Struct):
    name: str | None = None
    model_name: str | None = None
    tool_definitions: list[dict[str, Any]] | None = None


class _Labels(Struct):
    """ATIF has no field for a verdict. These are the keys of `extra` that `export` writes."""

    scenario: str | None = None
    rep: Annotated[int, Meta(ge=0, le=1 << 31)] | None = None
    passed: bool | None = field(name="pass", default=None)
    bucket: str | None = None
    reasoning_source: str | None = None
    sandbox_commit: str | None = None
    n_steps: int | None = None
    images: list[str] = []
    extra: dict[str, Any] = {}


class _Trajectory(Struct):
    steps: list[_Step]
    agent: _Agent = field(default_factory=_Agent)
    session_id: str | None = None
    notes: str | None = None
    extra: dict[str, Any] | None = None
    final_metrics: dict[str, Any] | None = None


def recognises(path: Path) -> bool:
    return bool(_files(path))


def read(path: Path, options: Options, reader: Reader) -> Iterator[ImportedRun]:
    for file in _files(path) or json_files(path):
        with reader.at(file), file.open("rb") as stream:
            for line, data in frames(stream):
                with reader.at(file, line):
                    yield _run(shaped(reader.parse(data), _Trajectory), file, reader)


def _files(path: Path) -> list[Path]:
    """An export has each run as a line and as a file of its own, and Harbor has a folder for each run."""
    files = [file for file in json_files(path) if file.name not in (STAMP_NAME, "manifest.json")]
    if not any(map(_is_atif, files[:20])):
        files = listed(path, "**/trajectory.json") if path.is_dir() else []
    return files if any(map(_is_atif, files[:20])) else []


def _is_atif(file: Path) -> bool:
    return str(first_object(file).get("schema_version")).startswith("ATIF")


def _run(source: _Trajectory, file: Path, reader: Reader) -> ImportedRun:
    extra = source.extra or {}
    is_ours = extra.keys() >= {"scenario", "rep", "pass", "n_steps"}
    labels = shaped(extra, _Labels, "$.extra") if is_ours else _Labels(extra={"/extra": extra} if extra else {})
    addresses: list[str] = []
    system, turns = _dialogue(source.steps, addresses, reader)
    images = labels.images if len(labels.images) == len(addresses) else addresses
    meta = {key: getattr(labels, key) for key in ("bucket", "reasoning_source", "sandbox_commit", "n_steps")}
    metrics = source.final_metrics or {}
    tokens = {f"{kind}_tokens": metrics.get(f"total_{kind}_tokens") for kind in ("prompt", "completion")}
    return ImportedRun(
        scenario=labels.scenario or source.session_id or stem_of(file),
        rep=labels.rep or 0,
        passed=labels.passed,
        model=source.agent.model_name or source.agent.name,
        trace=Trace("", turns, system, source.agent.tool_definitions or [], images, meta, labels.extra),
        id=source.session_id if is_ours and labels.scenario else None,
        is_invented=source.notes == SAMPLE_NOTICE,
        files={path: file.parent / address for path, address in zip(images, addresses, strict=True)},
        measures={name: value for name, value in tokens.items() if isinstance(value, int)},
        details={"source_id": source.session_id},
    )


def _dialogue(steps: list[_Step], images: list[str], reader: Reader) -> tuple[str, list[UserTurn | Step]]:
    def text(content: Any) -> str:
        return reader.content(content, images)

    prompts, turns = list[str](), list[UserTurn | Step]()
    for step in steps:
        said, results = text(step.message), step.observation.results if step.observation else []
        if any(result.subagent_trajectory_ref for result in results):
            reader.report("warning", "A result refers to a subagent's trajectory, which is not read. Import it too.")
        if step.source == "agent":
            calls = list(map(_call, step.tool_calls or ()))
            answers = [text(result.content) for result in _in_call_order(step.tool_calls or [], results, reader)]
            is_inline = not step.reasoning_content and said.startswith("<think>")
            reasoning, said = split_reasoning(said) if is_inline else (step.reasoning_content or "", said)
            loss = (step.extra or {}).get("loss") is not False and not step.is_copied_context
            turns.append(Step(reasoning.strip(), said.strip(), calls, answers, loss))
            continue
        if step.source == "system" and not turns and IMAGE_MARKER not in said:
            prompts += filter(None, [said])
        elif step.source == "user" or said:
            if step.source == "system":
                reader.report("warning", "A system step that comes late is kept as a user turn. Move it if need be.")
            turns.append(UserTurn(said))
        for result in results:
            if turns and isinstance(last := turns[-1], Step):
                last.results.append(text(result.content))
            else:
                turns.append(UserTurn(text(result.content), is_result=True))
    return "\n\n".join(prompts), turns


def _call(call: _Call) -> Call:
    extra = {"id": call.tool_call_id} | (call.extra or {})
    raw = extra.pop("raw_arguments", None)
    return Call(call.function_name, raw if isinstance(raw, str) else parse_arguments(call.arguments), extra)


def _in_call_order(calls: list[_Call], results: list[_Result], reader: Reader) -> list[_Result]:
    ids = [call.tool_call_id for call in calls]
    named = {result.source_call_id: result for result in results if result.source_call_id in ids}
    if not named or len(named) < sum(result.source_call_id in ids for result in results):
        return results
    wanted = ids[: max(map(ids.index, named)) + 1]
    if len(wanted) > len(named):
        reader.report("warning", "A call has no result though a later one has, and gets an empty one. Add it.")
    return [*(named.get(name, _Result()) for name in wanted), *(r for r in results if r.source_call_id not in ids)]


FORMAT = Format(recognises, read, names_models=True)
