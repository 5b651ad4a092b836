"""An export without a stage: a row out for each row of a config, and an account of every one."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from ..corpus import Corpus
from ..problems import RecordFault, TraceError
from ..records.convert import TraceMaker
from ..records.identity import run_id, scenario_of
from ..records.reading import Entry
from ..records.rows import unplaced
from ..sources.configs import Part, config_parts
from ..steps.choosing import CAUSES, Account, Chooser, ChosenRun, placed, reason_of
from ..steps.context import Serving
from ..trace import Trace
from ..training.lengths import TokenCounter, spread
from ..turns import IMAGE_MARKER
from .formats.target import Setting, Target
from .manifest import ConfigManifest
from .saving import Saving
from .writer import RowWriter

RELEASED = Serving("keep", "listed")
Item = tuple[Trace, str, Entry]
"""A row's trace, its scenario, and where it stands."""


@dataclass
class PlainExport:
    chooser: Chooser
    target: Target
    setting: Setting
    counter: TokenCounter | None
    max_tokens: int | None
    left_out: dict[str, str] = field(default_factory=dict)
    """The runs that `on_error="skip"` left out, each with its reason."""

    def is_per_step(self, config: str) -> bool:
        """A lone file of steps gives steps under either name. A viewer gets their runs."""
        parts = config_parts(self.chooser.corpus.source, config)
        return not self.target.run_file and any(part.derive_steps or part.grain == "per_step" for part in parts)

    def write(self, writer: RowWriter) -> None:
        done, lengths, saving = writer.done, list[int](), Saving()
        parts, is_per_step = config_parts(self.chooser.corpus.source, done.config), self.is_per_step(done.config)
        is_as_stored = self.chooser.serving == RELEASED and not self.chooser.skip and not self.target.run_file
        items = self._stored(parts, done) if is_as_stored else self._from_runs(parts, is_per_step, done)
        for trace, scenario, entry in items:
            try:
                converted = self.target.convert(trace, self.setting)
            except (RecordFault, TraceError) as error:
                if isinstance(error, TraceError) and self.chooser.corpus.on_error == "raise":
                    raise _with_advice(placed(error, entry)) from None
                done.dropped.append({"id": trace.id, "reason": reason_of(error)})
                if isinstance(error, TraceError):
                    self.left_out.setdefault(run_id(trace.id) if is_per_step else trace.id, reason_of(error))
                continue
            # Once an image is missing the export fails, and the rest is read only to list them all.
            if self.counter and converted.chat and not self.setting.image_paths.missing:
                lengths.append(self.counter.size(converted.chat).processed)
                if self.max_tokens is not None and lengths[-1] > self.max_tokens:
                    reason = f"longer than {self.max_tokens:,} tokens"
                    done.dropped.append({"id": trace.id, "reason": reason, "tokens": lengths[-1]})
                    continue
            if trace.images and entry.row and not any(IMAGE_MARKER in t["value"] for t in entry.row["conversations"]):
                converted.changes.note("its images have no placeholders, and open the first user turn")
            if is_per_step and self.target.stages and converted.chat:
                saving.add(converted.chat)
            writer.write(trace.id, converted, scenario in self.chooser.selection.held)
        done.tokens = spread(lengths) if lengths else None
        done.stage_saving = saving.share()

    def _stored(self, parts: list[Part], done: ConfigManifest) -> Iterator[Item]:
        maker, whole_runs = TraceMaker(), cache(self._unplaced_runs)
        for entry in self.chooser.corpus.entries(parts):
            for row in entry.rows:
                done.rows_in += 1
                if not self.chooser.selection.takes(scenario := scenario_of(row), row["pass"]):
                    done.rows_unselected += 1
                    continue
                trace, part = maker.trace(row), entry.shard.part
                if part.whole_runs:  # a stored step can look sound though its run's images are out of place
                    trace.extra |= whole_runs(part.model).get((scenario, row["rep"]), {})
                yield trace, scenario, entry

    def _unplaced_runs(self, model: str) -> dict[tuple[str, int], dict[str, Any]]:
        found = {}
        for run in Corpus(self.chooser.corpus.source, "skip").runs([model]):
            placeholders = sum(turn["value"].count(IMAGE_MARKER) for turn in run.row["conversations"])
            found[run.verdict.scenario, run.verdict.rep] = unplaced(len(run.row["image"]), placeholders)
        return found

    def _from_runs(self, parts: list[Part], is_per_step: bool, done: ConfigManifest) -> Iterator[Item]:
        """A step's context and its errors depend on its whole run."""
        account = Account()
        for chosen in self.chooser.runs(list(dict.fromkeys(part.model for part in parts)), account):
            place = chosen.run.verdict.scenario, chosen.run.entry
            if not is_per_step:
                yield _whole(chosen), *place
                continue
            for number, cause in chosen.causes.items():
                done.dropped.append({"id": f"{chosen.run.id}_step{number}", "reason": CAUSES[cause]})
            yield from ((chosen.context(number), *place) for number in chosen.steps)
        done.rows_in = account.steps if is_per_step else account.runs
        done.rows_unselected = account.steps_unselected if is_per_step else account.runs_unselected


def _whole(chosen: ChosenRun) -> Trace:
    """The run as its last step would see it, with its last results, and without loss on the skipped steps."""
    trace = chosen.trace
    if not trace.steps:
        return trace
    context = chosen.context(len(trace.steps) - 1)
    for step, served in zip(trace.steps, context.steps, strict=True):
        step.reasoning, step.loss = served.reasoning, step.number not in chosen.causes
    return replace(trace, tools=context.tools)


def _with_advice(error: TraceError) -> TraceError:
    return TraceError(f"{error}\nTo leave out such runs, add --on-error skip.", error.problems)
