"""An export without a stage: a row out for each row of a config, and an account of every one."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ..corpus import Corpus
from ..index.holdout import scenarios_by_row_id
from ..jsontext import Json
from ..output import Output, file_name
from ..problems import Problem, RecordFault, TraceError, UsageError, counted, reason_of
from ..records.entries import Entry
from ..records.step_rows import cut_into_steps
from ..sources.configs import config_parts, resolve_trace_config
from ..sources.source import Source
from ..steps.counts import SelectionCounts
from ..steps.plan import CAUSES, Plan, PlannedRun
from ..templates.chat import Changes, Chat, Conversation
from ..trace import NO_LOSS, Row, Trace, scenario_of, unplaced_mark
from ..training.examples import ExampleMaker
from ..training.lengths import TokenCounter, percentiles
from ..turns import IMAGE_MARKER, Step, run_id, step_id, steps_of
from .formats.target import ChatFormat, Target, ViewerFormat
from .image_copies import ImageCopies
from .manifest import ConfigManifest, Manifest
from .plain_rows import ChatCache, LineCache, PlainRow, TurnCache
from .saving import SavingEstimate
from .writer import RowWriter, count_row, file_stems, json_line


class _Selected(NamedTuple):
    """A row that the filters take, and where it comes from."""

    row: PlainRow
    entry: Entry
    scenario: str


def write_plain(
    output: Output, manifest: Manifest, plan: Plan, maker: ExampleMaker, target: Target, *, copy_images: bool
) -> None:
    """Write the files of each config that was asked for, and add what was done to the manifest."""
    export = _PlainExport(output, plan, maker.counter, maker.counts, ImageCopies(output) if copy_images else None)
    for name, config in _resolve_configs(plan.source, plan.options.configs, manifest.to, target).items():
        done = manifest.configs[name] = ConfigManifest(config)
        if isinstance(target, ViewerFormat):
            export.write_runs(name, done, target)
        else:
            export.write_chats(name, done, target)
    plan.image_paths.check()
    for name, done in manifest.configs.items():
        _check_has_rows(name, done)


@dataclass
class _PlainExport:
    """Writes configs of a plan's source as they are, but for what the options change."""

    output: Output
    plan: Plan
    counter: TokenCounter | None
    counts: SelectionCounts
    """Only its lists of what is left out are used."""
    image_copies: ImageCopies | None

    def write_chats(self, name: str, done: ConfigManifest, target: ChatFormat) -> None:
        """Write a config as rows of chats, under the name that was asked for."""
        is_per_step = gives_steps(self.plan.source, done.config)
        chats = ChatCache()
        lines = LineCache()
        saving = SavingEstimate()
        lengths: list[int] = []
        with closing(RowWriter(self.output, name, done, has_holdout=bool(self.plan.holdout))) as writer:
            for row, entry, scenario in self._selected_rows(done, is_per_step):
                try:
                    chat = target.own_chat(row) if target.own_chat else chats.chat(row)
                    if self._lacks_image(chat, entry, done):
                        continue
                    chat.images = self.plan.image_paths.of(chat.images)
                except (RecordFault, TraceError) as error:
                    self._drop(done, row.id, run_id(row.id) if is_per_step else row.id, entry, error)
                    continue
                written = target.plain_row(chat, row.is_per_step, chats)
                if not self._fits(chat, done, lengths):
                    continue
                _note_images_without_placeholders(row.images, entry, chat.changes)
                if is_per_step and target.staged_rows:
                    saving.add(chat, chats)
                is_held_out = scenario in self.plan.holdout
                line = lines.line(written)
                writer.write(row.id, line, chat.changes, has_image=bool(chat.images), is_held_out=is_held_out)
        done.tokens = percentiles(lengths) if lengths else None
        done.stage_saving = saving.share()

    def write_runs(self, name: str, done: ConfigManifest, target: ViewerFormat) -> None:
        """Write a config as a folder with a file for each run."""
        has_holdout = bool(self.plan.holdout)
        folders = done.files = file_stems(name, has_holdout=has_holdout)
        taken: Counter[str] = Counter()
        with ExitStack() as stack:
            writer = None
            if target.has_lines:
                writer = stack.enter_context(closing(RowWriter(self.output, name, done, has_holdout=has_holdout)))
            for planned in self._selected_runs(done, is_per_step=False):
                trace = _as_last_served(planned)
                try:
                    document, changes = target.convert(trace, self.plan.image_paths, self.plan.source.is_invented)
                except (RecordFault, TraceError) as error:
                    self._drop(done, trace.id, trace.id, planned.run.entry, error)
                    continue
                _note_images_without_placeholders(trace.images, planned.run.entry, changes)
                folder = folders[1] if planned.is_held_out else folders[0]
                stem = _unique(target.file_name(file_name(trace.id)), taken)
                copied = self._copy_images(document, folder, target)
                self.output.write(f"{folder}/{stem}{target.suffix}", target.file_text(document))
                if writer:
                    for image in copied:  # the file of lines lies beside the folder
                        image["path"] = f"{folder}/{image['path']}"
                    line = json_line(document)
                    writer.write(trace.id, line, changes, has_image=False, is_held_out=planned.is_held_out)
                else:
                    count_row(done, trace.id, changes, is_held_out=planned.is_held_out)

    def _copy_images(self, document: Json, folder: str, target: ViewerFormat) -> list[Json]:
        """If copies are wanted, make the document name them. Return the objects whose `path` was changed."""
        # Once an image is missing the export fails, and the rest is read only to list them all.
        if self.image_copies is None or target.image_sources is None or self.plan.image_paths.missing:
            return []
        images = list(target.image_sources(document))
        for image in images:
            image["path"] = self.image_copies.path_in(folder, Path(image["path"]))
        return images

    def _selected_rows(self, done: ConfigManifest, is_per_step: bool) -> Iterator[_Selected]:
        if self.plan.options.leaves_rows_as_stored:
            return self._stored_rows(done)
        return self._rows_of_runs(done, is_per_step)

    def _stored_rows(self, done: ConfigManifest) -> Iterator[_Selected]:
        """Yield the config's own rows."""
        turns = TurnCache()
        unplaced_marks = cache(self._unplaced_marks)
        scenarios = {}
        if self.plan.holdout or self.plan.selection.scenarios is not None:  # otherwise no scenario matters
            scenarios = scenarios_by_row_id(self.plan.corpus.index)
        for entry in self.plan.corpus.entries(config_parts(self.plan.source, done.config)):
            part = entry.shard.part
            for stored in _rows_of_entry(entry):
                done.rows_in += 1
                scenario = scenarios.get(stored["id"]) or scenario_of(stored)
                if not self.plan.selection.takes_row(scenario, stored["pass"]):
                    done.rows_unselected += 1
                    continue
                row = turns.read(stored)
                if part.whole_runs:  # a stored step can look sound though its run's images are out of place
                    row.extra.update(unplaced_marks(part.model).get((scenario, stored["rep"]), {}))
                yield _Selected(row, entry, scenario)

    def _unplaced_marks(self, model: str) -> dict[tuple[str, int], dict[str, Any]]:
        marks = {}
        for run in Corpus(self.plan.source, "skip").runs([model]):
            placeholders = sum(turn["value"].count(IMAGE_MARKER) for turn in run.row["conversations"])
            marks[run.verdict.scenario, run.verdict.rep] = unplaced_mark(len(run.row["image"]), placeholders)
        return marks

    def _rows_of_runs(self, done: ConfigManifest, is_per_step: bool) -> Iterator[_Selected]:
        """Make the config's rows anew, because a step's context and its errors depend on its whole run."""
        for planned in self._selected_runs(done, is_per_step=is_per_step):
            conversations: Iterator[Conversation]
            if is_per_step:
                for number, cause in sorted(planned.skipped.items()):
                    done.dropped.append({"id": step_id(planned.run.id, number), "reason": CAUSES[cause]})
                conversations = map(planned.contexts.of, planned.steps)
            else:
                conversations = iter([_as_last_served(planned)])
            extra = planned.trace.extra
            if is_per_step:  # or the early steps of a run whose images are out of place would look sound
                extra = unplaced_mark(len(planned.trace.images), planned.trace.placeholders) | extra
            for conversation in conversations:
                row = PlainRow.of(conversation, extra, is_per_step=is_per_step)
                yield _Selected(row, planned.run.entry, planned.run.verdict.scenario)

    def _selected_runs(self, done: ConfigManifest, *, is_per_step: bool) -> Iterator[PlannedRun]:
        """Yield the selected runs of the config's models, and count the rows that each run stands for."""
        models = dict.fromkeys(part.model for part in config_parts(self.plan.source, done.config))
        for planned in self.plan.runs(list(models)):
            rows = sum(map(planned.run.has_step, range(len(planned.trace.steps)))) if is_per_step else 1
            done.rows_in += rows
            if planned.is_selected:
                self.counts.note_layout(planned)
                yield planned
            else:
                done.rows_unselected += rows

    def _drop(self, done: ConfigManifest, name: str, run: str, entry: Entry, error: RecordFault | TraceError) -> None:
        """List a row that cannot be written. Bad data, unlike a row with nothing to train on, stops the export."""
        reason = reason_of(error)
        if isinstance(error, TraceError):
            if self.plan.options.on_error == "raise":
                located = _with_location(error, entry)
                advice = "To leave out such runs, add --on-error skip."
                raise TraceError(f"{located}\n{advice}", located.problems) from None
            if not any(listed["id"] == run for listed in reversed(self.counts.left_out)):
                self.counts.left_out.append({"id": run, "reason": reason})
        done.dropped.append({"id": name, "reason": reason})

    def _lacks_image(self, chat: Chat, entry: Entry, done: ConfigManifest) -> bool:
        """List the chat as dropped if it shows an image that has no file."""
        if not self.plan.image_paths.fileless.among(chat.images, lambda: entry.row or {}):
            return False
        done.dropped.append({"id": chat.id, "reason": CAUSES["no_image"]})
        self.counts.without_image.append(chat.id)
        return True

    def _fits(self, chat: Chat, done: ConfigManifest, lengths: list[int]) -> bool:
        """Add the chat's length to `lengths`, if there is a tokenizer, and list it as dropped if it is too long."""
        # Once an image is missing the export fails, and the rest is read only to list them all.
        if self.counter is None or self.plan.image_paths.missing:
            return True
        length = self.counter.size(chat).processed
        lengths.append(length)
        max_tokens = self.plan.options.max_tokens
        if max_tokens is not None and length > max_tokens:
            done.dropped.append({"id": chat.id, "reason": f"longer than {max_tokens:,} tokens", "tokens": length})
            return False
        return True


def _resolve_configs(source: Source, asked: Sequence[str], to: str, target: Target) -> dict[str, str]:
    """Return the full name of each config, by the name that was asked for."""
    is_viewer = isinstance(target, ViewerFormat)
    default = "full" if is_viewer else "per_step"
    configs = {name: resolve_trace_config(source, name) for name in asked or [default]}
    for config in configs.values():
        if is_viewer and not config.startswith("full"):
            raise UsageError(f"A file for {to} is a whole run, and {config} has steps. Use a full config.")
    return configs


def gives_steps(source: Source, config: str) -> bool:
    """Say whether the config's rows are steps. A lone file of steps gives steps under either name."""
    return any(part.derive_steps or part.grain == "per_step" for part in config_parts(source, config))


def _check_has_rows(name: str, done: ConfigManifest) -> None:
    """Raise an error that says what became of the rows, if none was written."""
    if done.rows_out:
        return
    if not done.rows_in:
        raise TraceError(f"{name} has no row to export. Check the source with `mmts validate`.")
    counts = {"not selected": done.rows_unselected, "held out": done.rows_holdout, "dropped": len(done.dropped)}
    fates = ", ".join(f"{count:,} {fate}" for fate, count in counts.items() if count)
    cause = f" (the first: {done.dropped[0]['reason']})" if done.dropped else ""
    shortest = f" The shortest row has {done.tokens['min']:,} tokens." if done.tokens else ""
    raise UsageError(
        f"The selection is empty: of {counted(done.rows_in, 'row')} in {name}, {fates}{cause}.{shortest} "
        "Widen the options, or export another config."
    )


def _rows_of_entry(entry: Entry) -> Iterable[Row]:
    """Return a record's rows. A row of `training_set` gives one for each step that has loss in it."""
    if not (entry.row and entry.checked and entry.checked.is_training_row):
        return entry.rows
    without_loss = entry.checked.extra.get(NO_LOSS, [])
    rows = cut_into_steps(entry.row | {"id": run_id(entry.row["id"])}, entry.checked)
    return (row for row in rows if row["step"] not in without_loss)


def _as_last_served(planned: PlannedRun) -> Trace:
    """Return the whole run with the reasoning and tools of its last step's context, and loss as the plan has it."""
    trace = planned.contexts.trace
    if not trace.steps:
        return trace
    context = planned.contexts.of(len(trace.steps) - 1)
    served = iter(steps_of(context.turns))
    turns = [
        replace(turn, reasoning=next(served).reasoning, loss=turn.number in planned.steps)
        if isinstance(turn, Step)
        else turn
        for turn in trace.turns
    ]
    return replace(trace, turns=turns, tools=context.tools)


def _note_images_without_placeholders(images: list[str], entry: Entry, changes: Changes) -> None:
    if images and entry.row and not any(IMAGE_MARKER in turn["value"] for turn in entry.row["conversations"]):
        changes.note("its images have no placeholders, and open the first user turn")


def _unique(stem: str, taken: Counter[str]) -> str:
    """Number a file's name if it is taken: runs can share an id, and some disks ignore case."""
    taken[stem.lower()] += 1
    uses = taken[stem.lower()]
    return stem if uses == 1 else f"{stem}~{uses}"  # `file_name` never gives a `~`


def _with_location(error: TraceError, entry: Entry) -> TraceError:
    """Return the error with the file and line of the record."""
    problems = error.problems or [Problem("error", str(error))]
    return TraceError.of(*(entry.problem("error", problem.path, problem.message) for problem in problems))
