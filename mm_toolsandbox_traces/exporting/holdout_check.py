"""Check, as the rows of an export pass, that its holdout can give a fair score."""

from collections.abc import Hashable

from ..problems import counted, warn
from ..templates.chat import Conversation
from ..turns import UserTurn, count_placeholders

_FEWEST_SCENARIOS = 10


class HoldoutCheck:
    """Keeps the opening of each scenario on either side: its first user message, with the images in it."""

    def __init__(self) -> None:
        self._trained: dict[Hashable, str] = {}
        """A trained scenario, by its opening."""
        self._held_out: dict[str, set[Hashable]] = {}
        """The openings of each held-out scenario that has a step."""

    def add(self, scenario: str, conversation: Conversation, *, is_held_out: bool) -> None:
        opening = _opening(conversation)
        if is_held_out:
            self._held_out.setdefault(scenario, set()).add(opening)
        elif opening is not None:
            self._trained.setdefault(opening, scenario)

    def warn(self) -> None:
        twins = {
            scenario: min(self._trained[opening] for opening in openings if opening in self._trained)
            for scenario, openings in sorted(self._held_out.items())
            if not openings.isdisjoint(self._trained)
        }
        if twins:
            held, trained = next(iter(twins.items()))
            warn(
                f"The first user message of {counted(len(twins), 'held-out scenario')} also opens a trained one, such "
                f"as {held} and {trained}. If they are variants of one task, the score will be too high. Hold them "
                "out together, by name: --holdout-scenario NAME (holdout=[...])."
            )
        if 0 < len(self._held_out) < _FEWEST_SCENARIOS:
            warn(
                f"The steps to score come from only {counted(len(self._held_out), 'held-out scenario')}. With fewer "
                f"than {_FEWEST_SCENARIOS}, a score is too uncertain to show a small gain. Hold out more, if you can."
            )


def _opening(conversation: Conversation) -> Hashable:
    shown = 0
    for turn in conversation.turns:
        arrived = count_placeholders([turn])
        if isinstance(turn, UserTurn) and not turn.is_result:
            return turn.text.strip(), *conversation.images[shown : shown + arrived]
        shown += arrived
    return None
