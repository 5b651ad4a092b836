"""Read the results of tau2-bench: a file of simulations, or a folder of such files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from ..imported_run import Format, ImportedRun, Options, reaches
from ..input_files import Reader, first_object, json_files, shaped

_CRASHES = ("infrastructure_error", "unexpected_error")


class _Reward(Struct):
    reward: float | None = None


class _Simulation(Struct):
    task_id: str | int
    messages: list[dict[str, Any]] | None = None
    id: str | None = None
    trial: Annotated[int, Meta(ge=0, le=1 << 31)] | None = None
    reward_info: _Reward | None = None
    termination_reason: str | None = None
    duration: float | None = None


class _Agent(Struct):
    llm: str | None = None


class _Environment(Struct):
    domain_name: str | None = None
    policy: str | None = None


class _Info(Struct):
    agent_info: _Agent = field(default_factory=_Agent)
    environment_info: _Environment = field(default_factory=_Environment)


class _Results(Struct):
    """Its `tasks` hold the simulated user's instructions, and are not read."""

    simulations: list[Any]
    info: _Info = field(default_factory=_Info)


def recognises(path: Path) -> bool:
    return any(isinstance(first_object(file).get("simulations"), list) for file in json_files(path)[:20])


def read(path: Path, options: Options, reader: Reader) -> Iterator[ImportedRun]:
    domains: dict[str, str | None] = {}
    for file in json_files(path):
        with reader.at(file):
            results = shaped(reader.load(file), _Results)
            domain = results.info.environment_info.domain_name
            for number, item in enumerate(results.simulations):
                with reader.at(file):
                    run = _run(shaped(item, _Simulation, f"$.simulations[{number}]"), results.info, options, reader)
                    if domains.setdefault(run.scenario, domain) != domain:  # each domain counts its tasks from 0
                        run.scenario = f"{domain}/{run.scenario}"
                    yield run


def _run(simulation: _Simulation, info: _Info, options: Options, reader: Reader) -> ImportedRun:
    reward, ending = simulation.reward_info.reward if simulation.reward_info else None, simulation.termination_reason
    messages = list(_agent_messages(simulation.messages or []))
    return ImportedRun(
        scenario=str(simulation.task_id),
        rep=simulation.trial or 0,
        passed=reaches(reward, options.pass_at),
        error=ending if ending in _CRASHES else None,
        model=info.agent_info.llm,
        trace=reader.chat({"messages": messages, "system": info.environment_info.policy}),
        measures={"reward": reward, "wall_time": simulation.duration},
        details={"source_id": simulation.id, "termination_reason": ending},
        strata={"dataset_type": info.environment_info.domain_name},
    )


def _agent_messages(messages: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The simulated user has tools of its own, whose calls and results the agent never saw."""
    for message in messages:
        role, content = message.get("role"), message.get("content")
        if isinstance(inner := message.get("tool_messages"), list):
            yield from _agent_messages(shaped(inner, list[dict[str, Any]]))
        elif role == "assistant":
            raw: Any = message
            for key in ("raw_data", "message", "reasoning_content"):
                raw = raw.get(key) if isinstance(raw, dict) else None
            yield {"role": role, "content": content, "reasoning": raw, "tool_calls": message.get("tool_calls")}
        elif role == "tool" and message.get("requestor") != "user":
            yield {"role": role, "content": content or "", "tool_call_id": message.get("id")}
        elif role != "tool" and not message.get("tool_calls"):
            yield {"role": role, "content": content}


FORMAT = Format(recognises, read, options=("pass_at",), names_models=True)
