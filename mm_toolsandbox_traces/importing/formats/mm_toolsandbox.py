"""Read a run folder of MM-ToolSandbox, as its source at commit 1e8e932 writes one."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

from msgspec import Struct, field
from msgspec.structs import asdict

from ...problems import UsageError
from ..imported_run import Format, ImportedRun, Options
from ..input_files import Reader, first_object, listed, shaped
from ..run_folder import SUMMARY, chat_keys, conversations, read_run_folder

_AGENT_ROLES = ("system", "user", "assistant", "tool")
_SIMULATOR_ROLES = ("user_system", "user_tool_call", "user_tool_result", "env_event")


class _Judgement(Struct):
    """A model wrote it, so the types of its values are not relied on."""

    result: Any = None
    reasoning: Any = None
    criteria_evaluation: Any = None


class _Usage(Struct):
    tokens: int | None = field(name="total_tokens", default=None)
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    api_calls: int | None = None


class _Scores(Struct):
    # A row that `--continue` rebuilt can hold the list of parts shown to the judge in place of its verdict.
    judge_result: _Judgement | list[Any] | None = None
    similarity: float | None = None
    entity_diff_result: Any = True
    task_completion_criteria: str | None = None
    token_usage: dict[str, _Usage] | None = None


class _Perspective(Struct):
    views: tuple[str, ...] = ("agent",)
    recipient: str | None = None


class _Extras(Struct):
    reasoning_trace: str | None = None
    claude_extended_thinking: str | None = None


class _Envelope(Struct):
    role: str
    perspective: _Perspective = field(default_factory=_Perspective)
    extras_assistant: _Extras | None = None


class _Conversation(Struct):
    messages: list[Any]
    tools: list[dict[str, Any]] | None = None


class _Strata(Struct):
    dataset_type: str | None = None
    challenge_type: str | None = None
    image_arrival: str | None = None


class _Metadata(Struct):
    scenario_metadata: _Strata | None = None


class _Scenario(Struct):
    """Its `messages` hold the simulated user's script, and are not read."""

    image_paths: list[str] | None = None
    description: str | None = None
    metadata: _Metadata | None = None


def recognises(path: Path) -> bool:
    files = list(conversations(path).values())
    if any(file.parent.parent.name != "trajectories" for file in files):
        return True
    if files and first_object(files[0]).keys() & {"messages", "perspective"}:
        return True
    rows = first_object(path / SUMMARY).get("per_scenario_results")
    return isinstance(rows, list) and any(isinstance(row, dict) and "judge_result" in row for row in rows)


def read(path: Path, options: Options, reader: Reader) -> Iterator[ImportedRun]:
    files = {file.stem: file for file in listed(options.scenario_dir, "*.json")} if options.scenario_dir else {}
    names = sorted({name for name, _ in conversations(path)})
    if options.scenario_dir and names and not files.keys() & names:
        raise UsageError(
            f"{options.scenario_dir} has no file for any scenario of this run, such as {names[0]}.json. "
            "Give the folder that holds them, such as scenarios/nominal in the benchmark's checkout."
        )

    @cache
    def scenario(name: str) -> _Scenario:
        if options.scenario_dir:
            with reader.at(files.get(name, options.scenario_dir)):
                if name in files:
                    return shaped(reader.load(files[name]), _Scenario)
                reader.report(
                    "warning", f"It has no {name}.json, so the images are saved and the strata empty. Add it."
                )
        return _Scenario()

    def add_dialogue(run: ImportedRun, document: Any) -> None:
        conversation = _Conversation(document) if isinstance(document, list) else shaped(document, _Conversation)
        paths = enumerate(scenario(run.scenario).image_paths or ())
        labelled = {f"image_id: {n}": path for n, path in paths if not PureWindowsPath(path).root}
        messages = _agent_messages(conversation.messages, "$" if isinstance(document, list) else "$.messages", reader)
        messages = [message | {"content": _with_paths(message.get("content"), labelled)} for message in messages]
        run.trace = reader.chat({"messages": messages, "tools": conversation.tools})

    for run in read_run_folder(path, reader, _add_scores, add_dialogue):
        found = scenario(run.scenario)
        strata = found.metadata.scenario_metadata if found.metadata else None
        run.strata = asdict(strata or _Strata()) | {"task": found.description}
        yield run


def _add_scores(run: ImportedRun, row: dict[str, Any], where: str) -> None:
    scores = shaped(row, _Scores, where)
    judged = scores.judge_result if isinstance(scores.judge_result, _Judgement) else _Judgement()
    run.passed = _boolean(judged.result)
    # After a crash or a failed evaluation, `similarity` is a filler.
    is_measured = not run.error and (scores.entity_diff_result is not None or run.passed is not None)
    run.measures["entity_f1"] = scores.similarity if is_measured else None
    run.measures |= asdict((scores.token_usage or {}).get("AGENT", _Usage()))
    run.details = {
        "judge_reasoning": str(judged.reasoning or ""),
        "task_completion_criteria": scores.task_completion_criteria,
    }
    for each in judged.criteria_evaluation if isinstance(judged.criteria_evaluation, list) else ():
        if isinstance(each, dict):
            name = "criterion_" + re.sub(r"[^a-z0-9]+", "_", str(each.get("criterion"))[:60].lower())
            run.details |= {name: _boolean(each.get("pass")), f"{name}_reasoning": str(each.get("analysis") or "")}


def _boolean(value: Any) -> bool | None:
    return value if isinstance(value, bool) else None


def _agent_messages(items: list[Any], where: str, reader: Reader) -> list[dict[str, Any]]:
    """Only what the agent saw or said. A message must prove that, so an unknown role cannot leak the script."""
    messages: list[dict[str, Any]] = []
    for number, item in enumerate(items):
        envelope = shaped(item, _Envelope, f"{where}[{number}]")
        role, perspective = envelope.role, envelope.perspective
        is_script = role == "system" and perspective.recipient == "USER"
        if role not in _AGENT_ROLES or "agent" not in perspective.views or is_script:
            if role not in _SIMULATOR_ROLES:
                advice = "If the agent saw it, correct its role or perspective."
                reader.report("warning", f"A {role[:60]!r} message is not the agent's, and is left out. {advice}")
            continue
        (message,), extras = chat_keys([item]), envelope.extras_assistant or _Extras()
        if reasoning := extras.reasoning_trace or extras.claude_extended_thinking:
            message["reasoning"] = reasoning
        # The Responses API agent stores the text and the calls of one response as two messages.
        has_only_calls = message.get("tool_calls") and not (message.get("content") or reasoning)
        if has_only_calls and messages and messages[-1]["role"] == "assistant" and not messages[-1].get("tool_calls"):
            messages[-1]["tool_calls"] = message["tool_calls"]
        else:
            messages.append(message)
    return messages


def _with_paths(content: Any, labelled: dict[str, str]) -> Any:
    """An image that is a file of the benchmark gets its path. The text part before it says which one it is."""
    if not (isinstance(content, list) and all(isinstance(part, dict) for part in content)):
        return content
    paths = [None, *(labelled.get(str(part.get("text"))) for part in content)]
    return [
        {"type": "image", "path": path} if path and part.get("type") == "image_url" else part
        for part, path in zip(content, paths, strict=False)
    ]


FORMAT = Format(recognises, read, options=("scenario_dir",))
