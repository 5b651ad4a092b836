"""`replay`: ask a server for the steps of a plan, and save its replies."""

import base64
import mimetypes
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args

from ..images.paths import ImagePaths
from ..jsontext import Json
from ..problems import OnError, UsageError, counted, warn
from ..records.opening import open_source_or_dataset
from ..sources.source import SourceLike
from ..steps.context import Context
from ..steps.counts import SelectionCounts
from ..steps.like import plan_like, refuses_what_contradicts_like
from ..steps.options import DEFAULT_SKIP, Harness, Options, Reasoning, ToolListing
from ..steps.plan import Plan, PlannedRun, make_plan
from ..templates.messages import prompt_tools, request_messages, template_options
from ..turns import step_id
from .journal import Journal, open_journal
from .pool import Request, RequestPool
from .predictions import Predictions
from .prompt_check import PromptCheck
from .server import Server

Thinking = Literal["auto", "on", "off", "server"]


@dataclass
class Replay:
    """What `replay` did."""

    path: Path
    """The file of predictions."""
    steps: int
    asked: int = 0
    """The replies that this call got."""
    resumed: int = 0
    """The replies that the file had already."""
    errors: int = 0
    """The requests among both that the server refused."""


@refuses_what_contradicts_like("max_tokens")
def replay(
    source: SourceLike | Any,
    configs: str | Sequence[str] | None = None,
    *,
    url: str,
    model: str,
    out: str | os.PathLike[str],
    like: str | os.PathLike[str] | None = None,
    samples: int = 1,
    concurrency: int = 8,
    limit: int | None = None,
    temperature: float | None = None,
    top_p: float | None = None,
    max_tokens: int | None = None,
    sampling_seed: int | None = None,
    thinking: Thinking = "auto",
    extra_body: dict[str, Any] | None = None,
    timeout: float = 600.0,
    harness: Harness | None = None,
    scenario_dir: str | os.PathLike[str] | None = None,
    reasoning: Reasoning | None = None,
    tools: ToolListing = "discovered",
    skip: str | Iterable[str] = DEFAULT_SKIP,
    passed: bool = False,
    failed: bool = False,
    all_runs: bool = False,
    scenario: str | Sequence[str] = (),
    bucket: str | int | None = None,
    teacher: str | None = None,
    student: str | None = None,
    holdout: float | Iterable[str] | None = None,
    seed: int = 0,
    image_dir: str | os.PathLike[str] | None = None,
    max_image_side: int | None = None,
    on_error: OnError = "raise",
    revision: str | None = None,
    token: str | bool | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Replay:
    """Send each chosen step's context to an OpenAI-compatible server, and save the replies for `score`.

    The traces and their images go to that server. The key comes from `OPENAI_API_KEY`. The same call again resumes.
    The arguments that are not listed here are those of `export(..., stage="sft")`.

    Args:
        url: The server, such as `http://localhost:8000/v1`.
        model: What the server calls the model.
        out: The folder for `predictions.jsonl`.
        like: A staged export. Exactly its held-out steps are asked for, with its context and image options.
        samples: How many replies to ask for each step.
        concurrency: How many runs to send at once. The steps of one run go in order.
        limit: Only the first so many steps.
        temperature: As `top_p` and `max_tokens` (the longest reply): the server's own if left out.
        sampling_seed: The server's seed for sample 0. Each further sample gets the next.
        thinking: `auto` turns it on where the recorded step has reasoning, as in training. `server` sends nothing.
        extra_body: More keys for each request, such as `{"top_k": 20}`.
        timeout: The seconds to wait for one reply.
        holdout: Only the held-out scenarios: their names, or a fraction to draw with `seed`.
        progress: Called with the replies so far and their total.
    """
    options = Options.from_arguments(locals(), stage="sft", max_tokens=None)  # here max_tokens limits the reply
    _check_arguments(samples, concurrency, limit, thinking)
    server = Server(url, timeout)
    opened = open_source_or_dataset(source, revision=revision, token=token)
    if like is None:
        plan = make_plan(opened, options, needs_images=True)
    else:
        plan = plan_like(opened, like, options, needs_images=True)
    runs = _runs_to_ask(plan, limit)

    sampling = {"model": model, "temperature": temperature, "top_p": top_p, "max_tokens": max_tokens}
    settings = {
        "source": plan.source.name,
        "configs": plan.options.configs,
        "url": server.url,
        **sampling,
        "extra_body": extra_body,
        "samples": samples,
        "sampling_seed": sampling_seed,
        "thinking": thinking,
        **plan.options.step_settings(),
        "holdout_scenarios": sorted(plan.holdout),  # a fraction draws other ones once the source has grown
    }
    body = {key: value for key, value in sampling.items() if value is not None} | (extra_body or {})
    requests = _Requests(body, plan.image_paths, thinking, sampling_seed)
    digests = {planned.run.id: planned.run.digest() for planned in runs}
    with open_journal(out, settings, digests, plan.source.is_invented) as journal:
        return _ask(runs, samples, requests, journal, server, concurrency, progress)


def _check_arguments(samples: int, concurrency: int, limit: int | None, thinking: str) -> None:
    numbers = {"samples": samples, "concurrency": concurrency, "limit": 1 if limit is None else limit}
    for name, number in numbers.items():
        if type(number) is not int or number < 1:
            raise UsageError(f"--{name} cannot be {number!r}. Give a whole number from 1.")
    if thinking not in get_args(Thinking):
        raise UsageError(f"--thinking cannot be {thinking!r}. Use one of: {', '.join(get_args(Thinking))}.")


def _runs_to_ask(plan: Plan, limit: int | None) -> list[PlannedRun]:
    """Return the plan's runs, or with a holdout only the held-out ones, up to `limit` steps in all."""
    counts = SelectionCounts()
    runs = []
    remaining = limit
    for planned in counts.usable(plan.runs(held_out_only=bool(plan.holdout))):
        runs.append(replace(planned, steps=planned.steps[:remaining]))
        counts.take(planned, runs[-1].steps)
        if remaining is not None:
            remaining -= len(planned.steps)
            if remaining <= 0:
                break
    plan.image_paths.check()
    if not runs:
        raise counts.nothing_left()
    counts.announce(plan.corpus.problems)
    return runs


@dataclass(frozen=True)
class _Requests:
    """Makes the request of each step and sample."""

    common_body: Json
    image_paths: ImagePaths
    thinking: Thinking
    seed: int | None
    check: PromptCheck = field(default_factory=PromptCheck)

    def of_run(self, planned: PlannedRun, wanted: dict[int, list[int]]) -> Iterator[Request]:
        """Yield a run's requests in order. `wanted` has the samples to ask for, by step."""
        data_url = cache(_data_url)
        for number, samples in wanted.items():
            context = planned.contexts.of(number)
            chat = context.chat([number])
            image_urls = [data_url(file) for file in self.image_paths.of(chat.images)]
            body = self.common_body | {"messages": request_messages(chat, image_urls)}
            if chat.tools:
                body["tools"] = prompt_tools(chat)
            if self.thinking != "server":
                body["chat_template_kwargs"] = self._template_options(context)
            self.check.sent(context.id, body)
            for sample in samples:
                seed = {} if self.seed is None else {"seed": self.seed + sample}
                yield {"id": context.id, "sample": sample}, body | seed

    def _template_options(self, context: Context) -> Json:
        """Set the thinking mode, and keep all reasoning where the context does. The user's own keys win."""
        thinks = context.thinks if self.thinking == "auto" else self.thinking == "on"
        options = template_options(thinks=thinks, keeps_reasoning=context.keeps_reasoning)
        return {**options, **self.common_body.get("chat_template_kwargs", {})}


def _ask(
    runs: list[PlannedRun],
    samples: int,
    requests: _Requests,
    journal: Journal,
    server: Server,
    concurrency: int,
    progress: Callable[[int, int], None] | None,
) -> Replay:
    """Ask for the replies that the journal lacks, and add each to it as it comes."""
    wanted = [(planned, _missing_samples(planned, samples, journal.earlier)) for planned in runs]
    # The longest runs start first, or one of them would be left to finish alone.
    wanted.sort(key=lambda job: _count_samples(job[1]), reverse=True)
    steps = [step_id(planned.run.id, number) for planned in runs for number in planned.steps]
    total = len(steps) * samples
    result = Replay(journal.path, len(steps), resumed=total - sum(_count_samples(missing) for _, missing in wanted))
    saved = [prediction for name in steps for prediction in journal.earlier.steps.get(name, {}).values()]
    errors = [prediction.error for prediction in saved if prediction.error is not None]

    def report() -> None:
        if progress:
            progress(result.resumed + result.asked, total)

    def save(line: Json) -> None:
        journal.add(line)
        result.asked += 1
        requests.check.answered(line)
        if "error" in line:
            errors.append(line["error"])
        report()

    report()
    RequestPool(server, save).ask([requests.of_run(planned, missing) for planned, missing in wanted], concurrency)
    result.errors = len(errors)
    requests.check.announce()
    if errors:
        warn(
            f"The server refused {counted(len(errors), 'request')}, and each counts as a miss. To ask again, delete "
            f"their lines from {result.path}. The first: {errors[0]}"
        )
    return result


def _missing_samples(planned: PlannedRun, samples: int, saved: Predictions) -> dict[int, list[int]]:
    """Return the samples that are not saved yet, for each of the run's steps that lacks some."""
    missing = {}
    for number in planned.steps:
        had = saved.steps.get(step_id(planned.run.id, number), {})
        lacking = [sample for sample in range(samples) if sample not in had]
        if lacking:
            missing[number] = lacking
    return missing


def _count_samples(by_step: dict[int, list[int]]) -> int:
    return sum(map(len, by_step.values()))


def _data_url(file: str) -> str:
    media_type = mimetypes.guess_type(file)[0] or "image/jpeg"
    return f"data:{media_type};base64,{base64.b64encode(Path(file).read_bytes()).decode()}"
