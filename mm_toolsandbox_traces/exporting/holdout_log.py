"""What a staged export puts on each side of its holdout: noted for `--like`, and checked for a fair score."""

from collections.abc import Hashable

from ..problems import counted, warn
from ..steps.like import HeldOutRun, held_out_run
from ..steps.plan import PlannedRun
from ..trace import Trace
from ..turns import UserTurn, count_placeholders

_FEWEST_SCENARIOS = 10


class HoldoutLog:
    """Keeps the held-out steps, and the opening of each scenario: its first user message, with the images in it."""

    def __init__(self) -> None:
        self.held_out_runs: list[HeldOutRun] = []
        self._held_out_openings: dict[str, set[Hashable]] = {}
        """By scenario."""
        self._trained_scenarios: dict[Hashable, str] = {}
        """The first one with each opening."""

    def add(self, planned: PlannedRun, steps: list[int]) -> None:
        """Note a run, of which these steps were written."""
        scenario = planned.run.verdict.scenario
        opening = _opening(planned.trace)
        if planned.is_held_out:
            self.held_out_runs.append(held_out_run(planned, steps))
            self._held_out_openings.setdefault(scenario, set()).add(opening)
        elif opening is not None:
            self._trained_scenarios.setdefault(opening, scenario)

    def warn(self) -> None:
        """Warn if a score on this holdout would be too high or too uncertain."""
        twins = self._twins()
        if twins:
            held_out = min(twins)
            warn(
                f"The first user message of {counted(len(twins), 'held-out scenario')} also opens a trained one, such "
                f"as {held_out} and {twins[held_out]}. If they are variants of one task, the score will be too high. "
                "Hold them out together, by name: --holdout-scenario NAME (holdout=[...])."
            )
        count = len(self._held_out_openings)
        if 0 < count < _FEWEST_SCENARIOS:  # an empty holdout has a warning of its own
            warn(
                f"The steps to score come from only {counted(count, 'held-out scenario')}. With fewer than "
                f"{_FEWEST_SCENARIOS}, a score is too uncertain to show a small gain. Hold out more, if you can."
            )

    def _twins(self) -> dict[str, str]:
        """For each held-out scenario that opens as a trained one does, return that trained one."""
        twins = {}
        for scenario, openings in self._held_out_openings.items():
            trained = [self._trained_scenarios[opening] for opening in openings if opening in self._trained_scenarios]
            if trained:
                twins[scenario] = min(trained)
        return twins


def _opening(trace: Trace) -> Hashable:
    """Return the text and the images of the first user message, or None if the user never speaks."""
    shown = 0
    for turn in trace.turns:
        arrived = count_placeholders([turn])
        if isinstance(turn, UserTurn) and not turn.is_result:
            return turn.text.strip(), *trace.images[shown : shown + arrived]
        shown += arrived
    return None
