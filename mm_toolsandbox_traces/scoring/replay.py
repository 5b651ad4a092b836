"""`replay`: ask a model for the steps of a plan, and save its replies."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, get_args

from ..jsontext import Json
from ..problems import OnError, UsageError
from ..records.opening import open_source_or_dataset
from ..sources.source import SourceLike
from ..steps.counts import SelectionCounts
from ..steps.like import plan_like, refuses_what_contradicts_like
from ..steps.options import Harness, Options, Reasoning, ToolListing
from ..steps.plan import Plan, PlannedRun, make_plan
from .asking import Sampling, Thinking, ask_local_model, ask_server
from .freshness import Asked
from .journal import open_journal
from .local import LocalModel, local_name
from .progress import Progress, Replay
from .server import Server


@refuses_what_contradicts_like("max_tokens")
def replay(
    source: SourceLike | Any,
    configs: str | Sequence[str] | None = None,
    *,
    url: str | None = None,
    model: str | os.PathLike[str],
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
    skip: str | Iterable[str] | None = None,
    passed: bool = False,
    failed: bool = False,
    all_runs: bool = False,
    scenario: str | Sequence[str] = (),
    bucket: str | int | Iterable[str | int] | None = None,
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
    """Give each chosen step's context to a model, and save the replies for `score`. The same call again resumes.

    With `url`, the traces and their images go to that server, and the key comes from `OPENAI_API_KEY`. Without it, the
    model runs here, and each line also has the likelihood of the recorded reply.
    The arguments that are not listed here are those of `export`.

    Args:
        url: An OpenAI-compatible server, such as `http://localhost:8000/v1`.
        model: What the server calls the model. Without `url`: a repo id, a checkpoint or a LoRA adapter.
        out: The folder for `predictions.jsonl`.
        like: An export. Exactly its held-out steps are asked for, with its context and image options.
        samples: How many replies to ask for each step. Without `url`, 0 gives only the likelihoods.
        concurrency: How many runs to send to a server at once. The steps of one run go in order.
        limit: Only the first so many steps.
        temperature: As `top_p` and `max_tokens` (the longest reply): the server's or the model's own if left out.
        sampling_seed: The server's seed for sample 0. Each further sample gets the next.
        thinking: `auto` turns it on where the recorded step has reasoning, as in training. `server` sends nothing.
        extra_body: More keys for each request, such as `{"top_k": 20}`.
        timeout: The seconds to wait for one reply.
        holdout: Only the held-out scenarios: their names, or a fraction to draw with `seed`.
        progress: Called with the replies so far and their total.
    """
    options = Options.from_arguments(locals() | {"max_tokens": None})  # here max_tokens limits the reply
    _check_arguments(samples, concurrency, limit, thinking, is_local=url is None)
    _check_request_options(temperature, top_p, max_tokens, timeout, extra_body)
    server = None if url is None else Server(url, timeout)
    model = os.fspath(model)
    opened = open_source_or_dataset(source, revision=revision, token=token)
    if like is None:
        plan = make_plan(opened, options, needs_images=True)
    else:
        plan = plan_like(opened, like, options, needs_images=True)
    runs = _runs_to_ask(plan, limit)

    limits = {"temperature": temperature, "top_p": top_p, "max_tokens": max_tokens}
    settings = {
        "source": plan.source.name,
        "configs": plan.options.configs,
        "url": server.url if server else None,
        "model": model if server else local_name(model),
        **limits,
        "extra_body": extra_body,
        "samples": samples,
        "sampling_seed": sampling_seed,
        "thinking": thinking,
        **plan.options.step_settings(),
        "holdout_scenarios": sorted(plan.holdout),  # a fraction draws other ones once the source has grown
    }
    keys = {key: value for key, value in limits.items() if value is not None} | (extra_body or {})
    sampling = Sampling(keys, thinking, sampling_seed)
    asked = Asked.about(runs, plan.image_paths.files.folders)
    with open_journal(out, settings, asked, plan.source.is_invented) as journal:
        so_far = Progress(runs, max(samples, 1), journal, progress)
        if server:
            ask_server(server, model, sampling, plan.image_paths, so_far, concurrency)
        elif any(wanted for _, wanted in so_far.jobs):
            ask_local_model(LocalModel(model, token, plan.image_paths), sampling if samples else None, so_far)
        return so_far.finish()


def _check_arguments(samples: int, concurrency: int, limit: int | None, thinking: str, *, is_local: bool) -> None:
    if samples == 0 and not is_local:
        raise UsageError("--samples 0 gives only the likelihood, which a server does not tell. Leave out --url.")
    numbers = {"samples": samples or 1, "concurrency": concurrency, "limit": 1 if limit is None else limit}
    for name, number in numbers.items():
        if type(number) is not int or number < 1:
            raise UsageError(f"--{name} cannot be {number!r}. Give a whole number from 1.")
    if thinking not in get_args(Thinking):
        raise UsageError(f"--thinking cannot be {thinking!r}. Use one of: {', '.join(get_args(Thinking))}.")


def _check_request_options(
    temperature: float | None, top_p: float | None, max_tokens: int | None, timeout: float, extra_body: Json | None
) -> None:
    for name, number in {"temperature": temperature, "top-p": top_p}.items():
        if number is not None and not (isinstance(number, Real) and 0 <= float(number) < math.inf):
            raise UsageError(f"--{name} cannot be {number!r}. Give a number from 0.")
    if max_tokens is not None and not (isinstance(max_tokens, Integral) and max_tokens >= 1):
        raise UsageError(f"--max-reply-tokens cannot be {max_tokens!r}. Give a whole number from 1.")
    if not (isinstance(timeout, Real) and 0 < float(timeout) < math.inf):
        raise UsageError(f"--timeout cannot be {timeout!r}. Give a number of seconds, such as 600.")
    if not isinstance((extra_body or {}).get("chat_template_kwargs", {}), dict):
        raise UsageError("chat_template_kwargs in --extra-body is not an object. To send none, add --thinking server.")


def _runs_to_ask(plan: Plan, limit: int | None) -> list[PlannedRun]:
    """Return the plan's runs, or with a holdout only the held-out ones, up to `limit` steps in all."""
    counts = SelectionCounts()
    runs = []
    remaining = limit
    for planned in list(counts.usable(plan.runs(held_out_only=bool(plan.holdout)))):
        runs.append(replace(planned, steps=planned.steps[:remaining]))
        if remaining is not None:
            remaining -= len(planned.steps)
            if remaining <= 0:
                break
    plan.image_paths.check()
    if not runs:
        raise counts.nothing_left()
    counts.announce(plan.corpus.problems)
    return runs
