"""A step's context: what the model is given when it is asked for that step. Training and replay both use it."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from ..corpus import Corpus
from ..jsontext import loads
from ..runs import Run
from ..sources.configs import stored_parts
from ..templates import qwen35
from ..templates.chat import Chat, exchanges_of, requests_of, to_chat
from ..templates.tools import as_served
from ..trace import Trace
from ..turns import Step, Tool, Turn, function_of, run_id, step_id, steps_of
from .options import Options

# The benchmark's tool search answers like this: Successfully registered 2 tools: ['add_note', 'list_notes']
_REGISTERED = r"Successfully registered \d+ tools?: \[([^\]]*)\]"
_NAME_IN_LIST = r"[^\s,'\"\\]+"

StepTools = dict[tuple[str, int], dict[str, dict[int, str]]]
"""The JSON text of each step's tools: by scenario and repetition, then by run id, then by step."""


@dataclass(frozen=True)
class Context:
    """The prompt of one step, followed by the reply that was recorded for it."""

    id: str
    system: str
    tools: list[Tool]
    turns: list[Turn]
    """The history, and last the step itself, without its results."""
    images: list[str]
    keeps_reasoning: bool
    """Whether every step has a think block, and not only those since the user last spoke."""
    keeps_turns_apart: bool = False
    """Whether the turns are the very messages that a harness sends, and so are not joined into one prompt."""

    @property
    def reply(self) -> Step:
        return steps_of(self.turns)[-1]

    @property
    def thinks(self) -> bool:
        """Whether the step is trained and asked for with thinking on. Otherwise its prompt closes the think block."""
        return bool(self.reply.reasoning)

    def chat(self, loss_steps: Collection[int]) -> Chat:
        """Lay the context out as a server does, with loss on the steps `loss_steps`."""
        chat = to_chat(self, loss_steps, list(exchanges_of(self.turns, keep_apart=self.keeps_turns_apart)))
        chat.keeps_reasoning = self.keeps_reasoning
        chat.system = self.system.strip()
        chat.tools = [as_served(tool, chat.changes) for tool in self.tools]
        return chat


class Contexts:
    """The contexts of all the steps of one run."""

    def __init__(
        self, trace: Trace, options: Options, own_tools: Mapping[int, list[Tool]], *, is_as_sent: bool = False
    ) -> None:
        """`own_tools` has each step's own list of tools, where the source lists them step by step.

        `is_as_sent` says that the trace is laid out as a harness sends it.
        """
        self.trace = trace
        self._is_as_sent = is_as_sent
        self._steps = trace.steps
        self._reasoning = options.reasoning
        self.own_tools = own_tools
        self._requests = requests_of(trace.turns, keep_apart=is_as_sent)
        self._listed_from = _first_steps_of_tools(self._steps) if options.tools == "discovered" else {}

    def of(self, number: int) -> Context:
        """Return the context of the step with this number."""
        first_with_reasoning = self._first_step_with_reasoning(number)
        turns: list[Turn] = []
        steps_seen = 0
        for turn in self.trace.turns:
            if isinstance(turn, Step):
                if steps_seen < first_with_reasoning:
                    turn = replace(turn, reasoning="")
                if steps_seen == number:
                    turns.append(replace(turn, results=[]))
                    break
                steps_seen += 1
            turns.append(turn)
        return Context(
            id=step_id(self.trace.id, number),
            system=self.trace.system,
            tools=self._tools_of(number),
            turns=turns,
            images=[image for step in self._steps[: number + 1] for image in step.images],
            keeps_reasoning=self._reasoning == "keep",
            keeps_turns_apart=self._is_as_sent,
        )

    def step_groups(self, numbers: Iterable[int]) -> list[list[int]]:
        """Group steps that can be trained in one row, because the text of each opens the prompt of the next."""
        rows: list[list[int]] = []
        for number in numbers:
            if rows and self._opens_prompt(rows[-1][-1], number):
                rows[-1].append(number)
            else:
                rows.append([number])
        return rows

    def unlisted_tools(self, number: int) -> list[str]:
        """Return the tools that the step calls, and that its prompt does not list."""
        called = [call.name for call in self._steps[number].calls if not call.is_broken]
        listed = set(map(_name_of, self._tools_of(number))) if called else set()
        return [name for name in called if name not in listed]

    def _opens_prompt(self, earlier: int, later: int) -> bool:
        """Say whether the context and the reply of one step stand unchanged in the context of a later one."""
        if self._tools_of(earlier) != self._tools_of(later):
            return False
        if self._reasoning == "keep":
            return True
        if self._reasoning == "last" and self._steps[earlier].reasoning:
            return False
        # Once the user speaks, the template drops the think blocks above, even the empty ones.
        return qwen35.first_step_with_think_block(self._requests, later) <= earlier

    def _first_step_with_reasoning(self, number: int) -> int:
        """In the context of step `number`, the steps before this one lose their reasoning."""
        match self._reasoning:
            case "keep":
                return 0
            case "last":
                return number
            case "drop":
                return number + 1
            case "served":
                return qwen35.first_step_with_think_block(self._requests, number)

    def _tools_of(self, number: int) -> list[Tool]:
        if number in self.own_tools:
            return self.own_tools[number]
        if not self._listed_from:
            return self.trace.tools
        return [tool for tool in self.trace.tools if self._listed_from.get(_name_of(tool), 0) <= number]


def read_step_tools(corpus: Corpus, model: str) -> StepTools:
    """Read each step's tools from the per-step file that stands beside a model's full file, if there is one."""
    parts = [part for part in stored_parts(corpus.source) if part.model == model and part.whole_runs]
    step_tools: StepTools = {}
    distinct: dict[str, str] = {}
    start = len(corpus.problems)
    for entry in corpus.entries(parts):
        if entry.row:
            by_id = step_tools.setdefault((entry.row["scenario"], entry.row["rep"]), {})
            text = distinct.setdefault(entry.row["tools"], entry.row["tools"])  # one copy of equal lists
            by_id.setdefault(run_id(entry.row["id"]), {})[entry.row["step"]] = text
    corpus.keep_verdict_problems(start)
    return step_tools


def published_tools(run: Run, step_tools: StepTools) -> dict[int, list[Tool]]:
    """Return each step's own tools, or nothing if all steps list the same ones: then `--tools` decides."""
    if run.stored is not None:
        by_step = {number: stored.tools for number, stored in run.stored.items()}
    else:
        by_id = step_tools.get((run.verdict.scenario, run.verdict.rep), {})
        # The ids of the rows need not be made from that of their run.
        by_step = by_id.get(run.id) or {step: text for each in by_id.values() for step, text in each.items()}
    texts = set(by_step.values())
    if len(texts) < 2:
        return {}
    parsed = {text: loads(text) for text in texts}
    return {number: parsed[text] for number, text in by_step.items()}


def registers_tools(result: str) -> bool:
    """Say whether a result is that of a tool search which found something."""
    return bool(re.search(_REGISTERED, result))


def _first_steps_of_tools(steps: list[Step]) -> dict[str, int]:
    """For each tool that a search registers, find the first step that lists it.

    That is the step after the search, or the step of the tool's first call if that comes earlier.
    """
    first_steps: dict[str, int] = {}
    for number, step in enumerate(steps):
        for name in _registered_tools(step):
            first_steps.setdefault(name, number + 1)
    for number, step in enumerate(steps):
        for call in step.calls:
            if call.name in first_steps:
                first_steps[call.name] = min(first_steps[call.name], number)
    return first_steps


def _registered_tools(step: Step) -> list[str]:
    lists = [names for result in step.results for names in re.findall(_REGISTERED, result)]
    return [name for names in lists for name in re.findall(_NAME_IN_LIST, names)]


def _name_of(tool: Tool) -> str:
    return str(function_of(tool).get("name"))
