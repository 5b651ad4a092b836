"""Say how a run fails, from its first difference to a passing run. This is a heuristic."""

from collections.abc import Iterator
from typing import Any

from ..trace.trace import Trace
from ..trace.turns import Step
from .alignment.align import Alignment
from .alignment.difference import Unshared
from .alignment.pairing import unequal_values
from .alignment.prepared import Action, PreparedRun
from .signals import ends_in_loop
from .wording import facts_only_in, terms

FAILURES = {
    "loop": "ends in a loop",
    "image_value": "has a wrong value, where the right one is only in an image",
    "wrong_value": "calls the right tool with a wrong value that is not from an image",
    "extra_action": "changes something that the passing run leaves alone",
    "missing_action": "leaves out a change that the passing run makes",
    "unknown": "has no passing run beside it, or no call differs in more than a minor way",
}
"""Each kind of failure, and what such a run does."""
RULE = "A failed run that does not end in a loop is compared with the passing run that is most like it."


def kind_of_failure(run: PreparedRun | None, alignment: Alignment | None) -> str:
    """Return the key of `FAILURES` for a failed run. `alignment` sets it beside a passing run, if there is one."""
    if run is None:
        return "unknown"
    if ends_in_loop(run.trace):
        return "loop"
    if alignment is None or alignment.difference is None or alignment.difference.is_minor:
        return "unknown"

    passing = alignment.right if run is alignment.left else alignment.left
    own = alignment.marked(run).action
    right = alignment.marked(passing).action
    major = alignment.unshared.major
    if own is not None and right is not None and _has_wrong_value(own, right, alignment.unshared):
        return "image_value" if _is_from_image(own, right, passing.trace) else "wrong_value"
    if own is not None and own in major and own.is_change and not run.ends_with(own):  # which is to give up
        return "extra_action"
    if any(action in major and action.is_change for action in passing.actions):
        return "missing_action"
    if any(action in major and action.is_change for action in run.actions):
        return "extra_action"
    return "unknown"


def _has_wrong_value(own: Action, right: Action, unshared: Unshared) -> bool:
    """Tell whether a call takes the place of one that matters, and differs from it in a value."""
    if unshared.counterparts.get(own) is not right or right not in unshared.major or own.call.is_broken:
        return False
    return own.computed_by != right.computed_by or bool(unequal_values(own, right))


def _is_from_image(own: Action, right: Action, passing: Trace) -> bool:
    """Tell whether the passing run had seen an image, and no text that holds the right value, when it made its call."""
    if not any(step.images for step in passing.steps[: right.step + 1]):
        return False
    known = terms("\n".join(_texts_before(passing, right.step)))
    return any(_missed_terms(wrong, wanted) - known for wrong, wanted in unequal_values(own, right))


def _texts_before(trace: Trace, step: int) -> Iterator[str]:
    """Yield what the agent was told before a step. Its own words do not count, since it may quote an image."""
    yield trace.system
    for turn in trace.turns:
        if not isinstance(turn, Step):
            yield turn.text
        elif turn.number == step:
            return
        else:
            yield from turn.results


def _missed_terms(wrong: Any, wanted: Any) -> set[str]:
    """Return what the right value has and the wrong one lacks: its numbers, dates and names, or else its words."""
    wrong_text = _as_text(wrong)
    wanted_text = _as_text(wanted)
    return facts_only_in(wanted_text, wrong_text) or terms(wanted_text) - terms(wrong_text)


def _as_text(value: Any) -> str:
    """Write out the texts and numbers of a value. Keys, booleans and nulls are never read off an image."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return "\n".join(map(_as_text, value))
    return "" if value is None or isinstance(value, bool) else str(value)
