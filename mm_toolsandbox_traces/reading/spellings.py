"""Read a chat in any usual spelling, and respell it as the card does. Loading and importing both go through here.

A turn that the card's spelling already fits keeps its text to the letter.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from ..jsontext import dumps
from ..turns import IMAGE_MARKER, Step, Tool
from .content import PARTS, ContentReader, Message, read_calls, reasoning_text
from .replies import END_THINK, THINK, reply_turns, split_reasoning, split_reply, split_results

PLAIN_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "bot"), "assistant"),
    **{role: role for role in ("function_call", "observation")},
}
ROLES = PLAIN_ROLES | {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "tool_response", "function_response", "ipython"), "observation"),
    "model": "assistant",
    "tool_call": "function_call",
}
REASONING_KEYS = ("reasoning_content", "reasoning", "thinking", "thought", "reasoning_details", "thinking_blocks")
_CALL_KEYS = ("tool_calls", "function_call")
_LOSS_KEYS = ("loss", "weight", "loss_weight", "loss_scale", "loss_mask", "step_loss_mask", "train", "training")
_FLAG_WORDS = {"0": 0, "false": 0}
_LABEL_KEYS = ("label", "kto_tag")
_UNREAD_KEYS = {
    **dict.fromkeys(("videos", "video", "audios", "audio"), "Only images are read"),
    **dict.fromkeys(("chosen", "rejected", "rejected_response", "rejected_messages"), "Preference pairs are not read"),
}
_UNREAD_TURN_KEYS = ("audio", "images", "parts")
_TURN_KEYS = frozenset((*REASONING_KEYS, *_CALL_KEYS, *_LOSS_KEYS, "refusal", "tool_call_id", *_UNREAD_TURN_KEYS))
RECORD_KEYS = frozenset((*_LABEL_KEYS, *_UNREAD_KEYS, "loss_mask", "system_prompt", "instructions"))
"""A record with one of these is not in the card's spelling."""
_REACH = 50
"""How many other messages may stand between a call and its result."""
_AGENT = ("assistant", "function_call")
_RESPONSE = r"\s*<tool_response>(.*?)</tool_response>(?=\s*(?:<tool_response>|\Z))"


@dataclass
class Respelled:
    record: dict[str, Any]
    """Its turns have `from`, `value`, and whatever else was not placed."""
    untrained: list[int]
    """The positions of the turns that are marked as not to be trained on."""
    warnings: list[tuple[str, str]]
    """The JSON path and the message of each."""


def is_plain(turn: dict[str, Any], role_key: str, text_key: str) -> bool:
    """Whether respelling would leave the turn as it is, whatever stands around it."""
    text, role = turn.get(text_key), PLAIN_ROLES.get(turn.get(role_key, ""))
    return (
        type(text) is str
        and role is not None
        and (len(turn) == 2 or _TURN_KEYS.isdisjoint(turn))
        and "<image>" not in text
        and (role != "assistant" or "<tool_call>" not in text)
    )


def respell(record: dict[str, Any], key: str, tools: list[Tool], was_run: bool) -> Respelled:
    """`key` names the list of turns. Raises `RecordFault`.

    `was_run` says that a harness wrote the record. A `<tool_call>` without a result is then the model's mistake,
    which ran nothing, and it stays text.
    """
    record, image_key = dict(record), "image" if "image" in record else "images"
    listed = [paths] if isinstance(paths := record.get(image_key) or [], str) else paths
    text = dumps(record[key]) if listed else ""
    is_llava = IMAGE_MARKER not in text and text.count("<image>") == len(listed)
    reader = ContentReader(image_tag=bool(listed) and (key != "conversations" or is_llava))
    messages = list(_messages(record, key, reader))
    has_calls = any(message.calls or message.role == "function_call" for message in messages)
    messages = list(_with_tagged_calls(messages, tools, was_run or has_calls))
    left_over = _place_listed_images(record, image_key, listed, messages, reader)
    messages = list(_in_call_order(messages, reader, f"$.{key}"))
    _read_labels(record, messages, reader)
    turns, untrained = _card_turns(messages, reader, f"$.{key}")
    if images := [address for message in messages for address in message.images if address is not None]:
        record[image_key] = images + left_over
    return Respelled(record | {key: turns}, untrained, [(path, text) for text, path in reader.warnings.items()])


def _messages(record: dict[str, Any], key: str, reader: ContentReader) -> Iterator[Message]:
    system_key = next((name for name in ("system", "system_prompt", "instructions") if record.get(name)), None)
    if system_key and isinstance(record[system_key], str | list):
        (system,) = reader.read(Message("system"), record.pop(system_key), f"$.{system_key}")
        record["system"] = system.text
    mask = record.get("loss_mask")
    if mask is not None and not (isinstance(mask, list) and len(mask) == len(record[key])):
        reader.warn("$.loss_mask", "It does not have one value for each turn, and is not applied. Correct it.")
        mask = None
    response: Message | None = None  # the Responses API spreads one over several items
    was_item = False
    for number, item in enumerate(record[key]):
        is_item = item.get("type") is not None and not (item.get("role") or item.get("from"))
        for message in _read_item(item, is_item, reader, f"$.{key}[{number}]"):
            message.loss &= mask is None or bool(mask[number])
            if response and message.role == "assistant" and (is_item or was_item):
                response.reasoning = "\n\n".join(filter(None, [response.reasoning, message.reasoning]))
                response.text = "\n\n".join(filter(None, [response.text, message.text]))
                response.calls += message.calls
                response.images += message.images
                response.loss &= message.loss
                response.rest |= message.rest
            else:
                response = message if message.role == "assistant" else None
                yield message
        was_item = is_item


def _read_item(item: dict[str, Any], is_item: bool, reader: ContentReader, path: str) -> Iterator[Message]:
    if is_item:  # it is a part that stands by itself
        yield from reader.read(Message("assistant"), [item], path)
        return
    role_key = "from" if item.get("from") else "role"
    text_key = next((name for name in ("value", "content") if item.get(name) is not None), "content")
    rest = {name: value for name, value in item.items() if name not in ("from", "role", "value", "content")}
    message = Message(ROLES[item[role_key]], answers=rest.get("tool_call_id"), rest=rest)
    content = item.get(text_key)
    if rest.get("type") == "message":
        del rest["type"]
    if message.role in _AGENT:
        found = (reasoning_text(rest.pop(name, None)) for name in REASONING_KEYS)
        message.reasoning = next(filter(None, list(found)), "")
        for name in _CALL_KEYS:
            message.calls = message.calls or read_calls(rest.pop(name, None), f"{path}.{name}")
        content = rest.pop("refusal", None) if content is None else content
        values = (_FLAG_WORDS.get(str(rest.get(name)).lower(), rest.get(name)) for name in _LOSS_KEYS)
        flags = [value for value in values if isinstance(value, int | float)]
        message.loss = all(flags)
        if any(flag not in (0, 1) for flag in flags):
            reader.warn(path, "A loss weight is neither 0 nor 1, and is read as 1. Use 0 or 1.")
    for name in filter(rest.get, _UNREAD_TURN_KEYS):
        reader.warn(f"{path}.{name}", f"`{name}` on a turn is not read, and is kept in `extra`. Use content parts.")
    if message.role == "function_call" and isinstance(content, dict | list) and not _has_parts(content):
        reader.warn(path, "A call is an object, and is read as its JSON text. Write it as text.")
        content = dumps(content)
    elif content is None and not (message.calls or message.reasoning or rest.get("parts")):
        reader.warn(path, "The turn is null, and is read as empty text. Write it as text.")
    yield from reader.read(message, content, f"{path}.{text_key}")


def _has_parts(content: Any) -> bool:
    return isinstance(content, list) and any(isinstance(p, dict) and str(p.get("type")) in PARTS for p in content)


def _with_tagged_calls(messages: list[Message], tools: list[Tool], needs_result: bool) -> Iterator[Message]:
    """Hermes writes calls in the assistant's text, and all their results in one turn, each between tags."""
    has_tags = False
    for message, following in zip(messages, [*messages[1:], Message("user")], strict=False):
        if has_tags and (results := _tagged_results(message)):
            yield from results
            continue
        has_tags = has_tags and message.role == "observation"
        if message.role == "assistant" and not message.calls and "<tool_call>" in message.text:
            reasoning, text, calls = split_reply(message.text, tools)
            is_answered = following.role == "observation" or _tagged_results(following)
            if calls and (is_answered or not needs_result):
                has_tags, message.calls, message.text = True, calls, text
                message.reasoning = message.reasoning or reasoning
        yield message


def _tagged_results(message: Message) -> list[Message]:
    is_wrapped = message.text.lstrip().startswith("<tool_response>")
    if message.role in _AGENT or not (is_wrapped and message.text.rstrip().endswith("</tool_response>")):
        return []
    images = iter(message.images)
    texts = [text.strip() for text in re.findall(_RESPONSE, message.text, re.DOTALL)]
    return [
        Message("observation", text, images=[next(images) for _ in range(text.count(IMAGE_MARKER))], rest=message.rest)
        for text in texts
    ]


def _place_listed_images(
    record: dict[str, Any], key: str, listed: list[str], messages: list[Message], reader: ContentReader
) -> list[str]:
    """Give each placeholder without an address the next of the record's images. Returns those left over."""
    addresses = [address for message in messages for address in message.images]
    if listed and addresses and None not in addresses:
        if len(listed) != len(addresses):
            reader.warn(f"$.{key}", "The parts name their own images, so this list is kept in `extra`. Remove it.")
        record["listed_images"] = record.pop(key)
        return []
    waiting = iter(listed)
    for message in messages:
        message.images = [next(waiting, None) if address is None else address for address in message.images]
    return list(waiting)


def _in_call_order(messages: list[Message], reader: ContentReader, path: str) -> Iterator[Message]:
    """The messages, with the results of each response directly after it and in the order of its calls.

    A trace pairs results with calls by order, but a harness may log them as they finish, or let a tool speak to
    the user in between. Ids are matched within one response only, since providers reuse them.
    """
    moved: set[int] = set()
    for position, message in enumerate(messages):
        if position in moved:
            continue
        yield message
        if not (found := _own_results(messages, position, moved)):
            continue
        ids, by_id = found[0], {name: messages[n] for name, n in found[1].items()}
        moved.update(found[1].values())
        while ids and ids[-1] not in by_id:
            ids.pop()
        for call_id in ids:
            if call_id not in by_id:
                reader.warn(path, "A call has no result though a later one has, and gets an empty one. Add it.")
            result = by_id.get(call_id, Message("observation"))
            result.rest.pop("tool_call_id", None)  # the order says it now
            yield result


def _own_results(messages: list[Message], position: int, taken: set[int]) -> tuple[list[str], dict[str, int]] | None:
    """The ids of a response's calls, and where the result of each stands. Without ids, distinct names serve."""
    calls = messages[position].calls
    has_ids = all("id" in call.extra for call in calls)
    ids = [str(call.extra["id"]) if has_ids else call.name for call in calls]
    if not ids or len(set(ids)) < len(ids):
        return None
    found, is_next = dict[str, int](), True
    for number in (n for n in range(position + 1, min(position + _REACH + len(ids), len(messages))) if n not in taken):
        later = messages[number]
        if later.role == "user" or any(not has_ids or str(call.extra.get("id")) in ids for call in later.calls):
            break
        is_next = is_next and not later.calls  # past another response, a result may be that one's
        if later.role == "observation":
            name = str(later.answers if has_ids else later.rest.get("name"))
            if name in ids and name not in found:
                found[name] = number
            elif is_next:
                return None
    return (ids, found) if has_ids or len(found) == len(ids) else None


def _read_labels(record: dict[str, Any], messages: list[Message], reader: ContentReader) -> None:
    for name, reason in _UNREAD_KEYS.items():
        if record.get(name):
            reader.warn(
                f"$.{name}", f"{reason}, so `{name}` is kept in `extra` and is in no export. Remove it if unused."
            )
    for name in _LABEL_KEYS:
        if isinstance(record.get(name), int) and not record[name]:
            reader.warn(f"$.{name}", f"`{name}` is false: the last reply is a rejected one, and carries no loss.")
            last = max((n for n, message in enumerate(messages) if message.role in _AGENT), default=-1)
            for message in takewhile(lambda message: message.role != "user", messages[last::-1]):
                message.loss = False


def _card_turns(messages: list[Message], reader: ContentReader, path: str) -> tuple[list[dict[str, Any]], list[int]]:
    turns: list[dict[str, Any]] = []
    untrained: list[int] = []
    for position, message in enumerate(messages):
        results = [
            each.text for each in takewhile(lambda m: m.role == "observation", messages[position + 1 : position + 3])
        ]
        if split_results(message.calls, results) is not results:
            reader.warn(path, "The only result of several calls is a JSON list, and is read as one result for each.")
        last = turns[-1]["from"] if turns else None
        spelled = [(message.role, message.text)]
        if message.role == "system" and last == "system" and not message.images:
            turns[0]["value"] += f"\n\n{message.text}"
            continue
        if message.role == "system" and (turns or message.images):
            reader.warn(
                path, "A system message that comes late or holds an image is kept as a user turn. Move it if need be."
            )
            spelled = [("user", message.text)]
        elif message.calls or message.reasoning:
            spelled = list(reply_turns(_step(message, reader, path), message.role == "assistant" and last in _AGENT))
        if not message.loss and message.role in _AGENT:
            untrained.append(len(turns))
        turns += [{"from": role, "value": text} for role, text in spelled]
        turns[-len(spelled)] |= message.rest
    return turns, untrained


def _step(message: Message, reader: ContentReader, path: str) -> Step:
    given = message.reasoning
    text = message.text.removeprefix(f"{THINK}{given}{END_THINK}").strip() if given else message.text
    inline, text = split_reasoning(text) if text.startswith(THINK) or not given else ("", text)
    reasoning = "\n\n".join(dict.fromkeys(filter(None, [given, inline])))
    if END_THINK in reasoning:
        reader.warn(path, f"The reasoning holds {END_THINK}, so it does not read back as it was given. Reword it.")
    if message.role == "function_call" and not message.calls:
        return Step(reasoning, calls=read_calls(text, path))
    return Step(reasoning, text, message.calls)
