"""Write the plain dialogue of MMDU: what the user and the agent said to each other, and the user's images."""

from dataclasses import replace

from ...jsontext import Json
from ...problems import RecordFault
from ...templates.chat import Chat, to_chat
from ...turns import IMAGE_MARKER, Step, Turn, UserTurn, count_placeholders, steps_of
from ..plain_rows import ChatCache, PlainRow
from .target import ChatFormat


def _spoken_chat(row: PlainRow) -> Chat:
    """Make the chat of a row without all that MMDU has no place for. It raises as `ChatCache.chat` does."""
    row.check_images()
    steps = steps_of(row.turns)
    own_steps = steps[-1:] if row.is_per_step else steps
    if steps and not any(step.text for step in own_steps):
        raise RecordFault("the agent says nothing to the user")
    if not all(step.loss for step in own_steps):
        raise RecordFault("a reply is not to be trained on, and MMDU cannot mark one")
    spoken = _spoken_part(row)
    chat = to_chat(spoken, spoken.loss_steps)

    has_stray_result = any(isinstance(turn, UserTurn) and turn.is_result for turn in row.turns)
    had = {
        "the system prompt": row.system,
        "tools": row.tools,
        "reasoning": any(step.reasoning for step in steps),
        "calls": any(step.calls for step in steps),
        "results": has_stray_result or any(step.results for step in steps),
        "their images": len(spoken.images) < len(row.images),
    }
    left_out = [name for name, present in had.items() if present]
    if left_out:
        chat.changes.note(f"left out, as MMDU has no place for them: {', '.join(left_out)}")
    if len(steps_of(spoken.turns)) < sum(bool(step.text) for step in steps):
        chat.changes.note("the texts of steps with no user turn between them are joined")
    return chat


def _spoken_part(row: PlainRow) -> PlainRow:
    """Keep the user's turns and the agent's visible text, with the images that stand in those."""
    turns: list[Turn] = []
    images: list[str] = []
    end = 0
    for turn in row.turns:
        start = end
        end += count_placeholders([turn])
        if isinstance(turn, UserTurn):
            if not turn.is_result:
                turns.append(turn)
                images += row.images[start:end]
        elif turn.text:
            start += turn.reasoning.count(IMAGE_MARKER)
            images += row.images[start : start + turn.text.count(IMAGE_MARKER)]
            if turns and isinstance(turns[-1], Step):
                turns[-1].text += f"\n\n{turn.text}"
            else:
                turns.append(Step(text=turn.text))
    return replace(row, system="", tools=[], turns=turns, images=images)


def _plain_row(chat: Chat, is_per_step: bool, cache: ChatCache) -> Json:
    turns = []
    for exchange in chat.exchanges:
        turns += [{"from": "user", "value": exchange.prompt}, {"from": "assistant", "value": exchange.text}]
    return {"id": chat.id, "image": chat.images, "conversations": turns}


TARGET = ChatFormat(plain_row=_plain_row, own_chat=_spoken_chat, keeps_paths=True)
