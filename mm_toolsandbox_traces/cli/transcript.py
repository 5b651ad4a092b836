"""A trace as lines of plain text."""

import re
from collections.abc import Iterator

from ..jsontext import dumps
from ..reading.addresses import shown_address
from ..tools import tool_names
from ..trace import Trace
from ..turns import IMAGE_MARKER, UserTurn


def transcript(trace: Trace) -> Iterator[str]:
    """Only our own labels start at the margin, so no text of the trace can pass for one."""
    paths = list(map(shown_address, trace.images))
    images = iter(paths if trace.placeholders == len(trace.images) else ())

    def block(label: str, text: str) -> str:
        text = re.sub(IMAGE_MARKER, lambda _: f"[image: {next(images, '?')}]", text)
        return f"  {label:<10}" + text.replace("\r\n", "\n").replace("\n", "\n" + " " * 12)

    yield dumps(trace.id)[1:-1]
    yield block("meta", ", ".join(f"{key}={dumps(value)}" for key, value in trace.meta.items() if value is not None))
    if trace.tools:
        yield block("tools", ", ".join(tool_names(trace.tools)))
    if trace.placeholders != len(trace.images):
        yield block("images", ", ".join(paths))
    if trace.system:
        yield "\nSYSTEM\n  " + trace.system.replace("\n", "\n  ")
    for turn in trace.turns:
        if isinstance(turn, UserTurn):
            yield "\nTOOL" if turn.is_result else "\nUSER"
            yield block("result" if turn.is_result else "says", turn.text)
            continue
        yield f"\nSTEP {turn.number}"
        yield from (block(label, text) for label, text in (("thinks", turn.reasoning), ("says", turn.text)) if text)
        for call in turn.calls:
            broken = f"(broken arguments) {call.arguments}"
            yield block("calls", f"{call.name} {broken if call.is_broken else dumps(call.arguments)}")
        yield from (block("result", result) for result in turn.results)
