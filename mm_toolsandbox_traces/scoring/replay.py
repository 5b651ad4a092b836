"""`replay`."""

import base64
import mimetypes
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, get_args

import xxhash

from ..corpus import Corpus
from ..images.paths import ImagePaths
from ..jsontext import dumps, loads
from ..problems import OnError, UsageError, counted, warn
from ..records.opening import open_rows
from ..sources.source import SourceLike
from ..steps.choosing import DEFAULT_SKIP, Account, Chooser, ChosenRun, warn_of_left_out
from ..steps.context import Reasoning, Serving, Tools, served_chat
from ..steps.selection import Filters, Selection
from ..templates.chat import CONTROL_TOKEN
from ..templates.messages import request_messages
from ..training.examples import nothing_chosen
from .journal import open_journal
from .pool import Request, RequestPool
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


def replay(
    source: SourceLike | Any,
    configs: str | Sequence[str] | None = None,
    *,
    url: str,
    model: str,
    out: str | os.PathLike[str],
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
    reasoning: Reasoning = "served",
    tools: Tools = "discovered",
    skip: str | Iterable[str] = DEFAULT_SKIP,
    passed: bool = False,
    failed: bool = False,
    all_runs: bool = False,
    scenario: str | Sequence[str] = (),
    bucket: str | int | None = None,
    teacher: str | None = None,
    student: str | None = None,
    holdout: float | None = None,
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
        samples: How many replies to ask for each step.
        concurrency: How many runs to send at once. The steps of one run go in order.
        limit: Only the first so many steps.
        temperature: As `top_p` and `max_tokens` (the longest reply): the server's own if left out.
        sampling_seed: The server's seed for sample 0. Each further sample gets the next.
        thinking: `auto` turns it on where the recorded step has reasoning, as in training. `server` sends nothing.
        extra_body: More keys for each request, such as `{"top_k": 20}`.
        timeout: The seconds to wait for one reply.
        holdout: Only the held-out scenarios, drawn with `seed`.
        progress: Called with the replies so far and their total.
    """
    for name, number in (("samples", samples), ("concurrency", concurrency), ("limit", 1 if limit is None else limit)):
        if type(number) is not int or number < 1:
            raise UsageError(f"--{name} cannot be {number!r}. Give a whole number from 1.")
    if thinking not in get_args(Thinking):
        raise UsageError(f"--thinking cannot be {thinking!r}. Use one of: {', '.join(get_args(Thinking))}.")
    server = Server(url, timeout)
    corpus = Corpus(open_rows(source, revision=revision, token=token), on_error)
    filters = Filters(passed, failed, all_runs, scenario, bucket, teacher, student, holdout, seed)
    chooser = Chooser(corpus, Selection(corpus, filters, "sft"), Serving(reasoning, tools), skip)
    paths = ImagePaths(corpus.source, image_dir, max_image_side, required=True, skips=on_error == "skip")
    runs = _chosen_runs(chooser, configs, paths, limit)

    sampling = {"model": model, "temperature": temperature, "top_p": top_p, "max_tokens": max_tokens}
    body = {key: value for key, value in sampling.items() if value is not None} | (extra_body or {})
    settings = {
        **{"source": corpus.source.name, "configs": [configs] if isinstance(configs, str) else list(configs or ())},
        **{"url": server.url, **sampling, "extra_body": extra_body, "samples": samples},
        **{"sampling_seed": sampling_seed, "thinking": thinking, "max_image_side": max_image_side},
        **{**asdict(chooser.serving), "skip": chooser.skip, **asdict(filters)},
    }
    digests = {chosen.run.id: _digest(chosen) for chosen, _ in runs}
    with open_journal(out, loads(dumps(settings)), digests, corpus.source.is_invented) as journal:
        result, errors = Replay(journal.path, sum(len(steps) for _, steps in runs)), list[str]()
        maker, jobs = _Requests(body, paths, thinking, sampling_seed), []
        for chosen, steps in runs:
            had = {number: journal.earlier.steps.get(f"{chosen.run.id}_step{number}", {}) for number in steps}
            wanted = {number: [n for n in range(samples) if n not in had[number]] for number in steps}
            result.resumed += len(steps) * samples - sum(map(len, wanted.values()))
            errors += [each.error for found in had.values() for each in found.values() if each.error is not None]
            jobs.append((sum(map(len, wanted.values())), maker.of_run(chosen, wanted)))

        def save(line: dict[str, Any] | None = None) -> None:
            if line:
                journal.add(line)
                result.asked += 1
                errors.extend([line["error"]] if "error" in line else [])
            if progress:
                progress(result.resumed + result.asked, result.steps * samples)

        save()
        # The longest runs start first, or one of them would be left to finish alone.
        RequestPool(server, save).ask((job for _, job in sorted(jobs, key=lambda job: -job[0])), concurrency)
    result.errors = len(errors)
    if errors:
        warn(
            f"The server refused {counted(len(errors), 'request')}, and each counts as a miss. To ask again, delete "
            f"their lines from {result.path}. The first: {errors[0]}"
        )
    return result


def _chosen_runs(
    chooser: Chooser, configs: str | Sequence[str] | None, paths: ImagePaths, limit: int | None
) -> list[tuple[ChosenRun, list[int]]]:
    account, selection, runs, count = Account(), chooser.selection, dict[str, tuple[ChosenRun, list[int]]](), 0
    if selection.held:
        selection.scenarios = frozenset(selection.held) & (selection.scenarios or frozenset(selection.held))
    for chosen in chooser.usable_runs(configs, account, paths.of, teachers=True):
        if chosen.run.id in runs:
            account.dropped.append({"id": chosen.run.id, "reason": "an earlier run has the same id"})
        elif steps := chosen.steps[: None if limit is None else limit - count]:
            runs[chosen.run.id], count = (chosen, steps), count + len(steps)
        if count == limit:
            break
    paths.check()
    if not runs:
        raise nothing_chosen(account)
    chooser.corpus.announce()
    warn_of_left_out(account.dropped)
    return list(runs.values())


def _digest(chosen: ChosenRun) -> str:
    row = chosen.run.row
    return xxhash.xxh3_64_hexdigest(dumps([row[key] for key in ("system", "tools", "image", "conversations")]).encode())


@dataclass
class _Requests:
    body: dict[str, Any]
    paths: ImagePaths
    thinking: str
    seed: int | None

    def of_run(self, chosen: ChosenRun, wanted: dict[int, list[int]]) -> Iterator[Request]:
        """`wanted` has the samples to ask for, by step."""
        data_url = lru_cache(None)(_data_url)
        for number in (number for number in wanted if wanted[number]):
            chat = served_chat(chosen.context(number), [number])
            body = self.body | {"messages": request_messages(chat, list(map(data_url, self.paths.of(chat.images))))}
            if chat.head.tools:
                body["tools"] = loads(chat.changes.escape(dumps(chat.head.tools), CONTROL_TOKEN))
            if self.thinking != "server":
                thinks = bool(chat.exchanges[-1].reasoning) if self.thinking == "auto" else self.thinking == "on"
                keeps = {"preserve_thinking": True} if chosen.serving.reasoning == "keep" else {}
                given = self.body.get("chat_template_kwargs", {})
                body["chat_template_kwargs"] = {"enable_thinking": thinks} | keeps | given
            for sample in wanted[number]:
                seed = {} if self.seed is None else {"seed": self.seed + sample}
                yield {"id": chat.id, "sample": sample}, body | seed


def _data_url(file: str) -> str:
    kind = mimetypes.guess_type(file)[0] or "image/jpeg"
    return f"data:{kind};base64,{base64.b64encode(Path(file).read_bytes()).decode()}"
