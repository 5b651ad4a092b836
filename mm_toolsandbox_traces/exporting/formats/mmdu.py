"""Write the plain dialogue of MMDU: what the user and the agent said to each other, and the user's images."""

from dataclasses import replace
from typing import Any

from ...problems import RecordFault
from ...templates.chat import Chat, check_placeholders, to_chat
from ...trace import Trace
from ...turns import IMAGE_MARKER, Step, UserTurn, count_placeholders
from .target import Converted, Setting, Target


def plain_chat(trace: Trace) -> Chat:
    """The trace without all that MMDU has no place for. It raises as `to_chat` does."""
    check_placeholders(trace)
    steps = trace.steps
    if steps and not any(step.text for step in (steps if trace.step is None else steps[-1:])):
        raise RecordFault("the agent says nothing to the user")
    if not all(step.loss for step in (steps if trace.step is None else steps[-1:])):
        raise RecordFault("a reply is not to be trained on, and MMDU cannot mark one")
    turns: list[UserTurn | Step] = []
    images: list[str] = []
    seen = 0
    for turn in trace.turns:
        start, seen = seen, seen + count_placeholders([turn])
        if isinstance(turn, UserTurn):
            if not turn.is_result:
                turns.append(turn)
                images += trace.images[start:seen]
        elif turn.text:
            start += turn.reasoning.count(IMAGE_MARKER)
            images += trace.images[start : start + turn.text.count(IMAGE_MARKER)]
            if turns and isinstance(turns[-1], Step):
                turns[-1].text += f"\n\n{turn.text}"
            else:
                turns.append(Step(text=turn.text))
    chat = to_chat(replace(trace, turns=turns, images=images, system="", tools=[]))
    left_out = {
        "the system prompt": trace.system,
        "tools": trace.tools,
        "reasoning": any(step.reasoning for step in steps),
        "calls": any(step.calls for step in steps),
        "results": any(step.results for step in steps) or len(trace.user_turns) + len(steps) < len(trace.turns),
        "their images": len(images) < len(trace.images),
    }
    if names := [name for name, present in left_out.items() if present]:
        chat.changes.note(f"left out, as MMDU has no place for them: {', '.join(names)}")
    if sum(isinstance(turn, Step) for turn in turns) < sum(bool(step.text) for step in steps):
        chat.changes.note("the texts of steps with no user turn between them are joined")
    return chat


def to_mmdu(chat: Chat) -> dict[str, Any]:
    turns = [
        {"from": role, "value": text}
        for exchange in chat.exchanges
        for role, text in (("user", exchange.user), ("assistant", exchange.text))
    ]
    return {"id": chat.id, "image": chat.images, "conversations": turns}


def _convert(trace: Trace, setting: Setting) -> Converted:
    chat = plain_chat(trace)
    chat.images = setting.image_paths.of(chat.images)
    return Converted(to_mmdu(chat), chat.changes, chat)


TARGET = Target(_convert, keeps_paths=True)
