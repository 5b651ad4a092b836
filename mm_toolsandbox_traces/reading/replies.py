"""An agent's turn as text, both ways: its reasoning, its visible text and its calls."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from ..jsontext import dumps, loads
from ..problems import RecordFault
from ..templates.qwen35 import CALL_START, read_call
from ..turns import Call, Step, Tool

THINK, END_THINK = "<think>", "</think>"
_OPEN, _CLOSE = "<tool_call>", "</tool_call>"
_MOST_DAMAGED = 8  # each damaged call is read to the end of the text


def split_reasoning(value: str) -> tuple[str, str]:
    """`<think>why</think> what` gives ("why", "what").

    So does `why</think> what`: Qwen3.5's prompt opens the block. Any other `<think>` is text, and so is a
    closing tag that stands in the middle of a sentence.
    """
    value = value.strip()
    reasoning, closed, text = value.removeprefix(THINK).partition(END_THINK)
    is_mentioned = reasoning.endswith((" ", "`", "'", '"')) and re.match(r"[`'\",.]| [a-z]", text)
    if value.startswith(THINK) or (closed and not (is_mentioned or THINK in reasoning or _ends_inside_call(reasoning))):
        return reasoning.strip(), text.strip()
    return "", value


def split_reply(value: str, tools: Sequence[Tool] = ()) -> tuple[str, str, list[Call]]:
    """The reasoning, text and calls of a model's raw output, where only `<tool_call>` makes a call."""
    reasoning, text = split_reasoning(value)
    return split_action(value, tools) if _OPEN in text else (reasoning, text, [])


def split_action(value: str, tools: Sequence[Tool] = ()) -> tuple[str, str, list[Call]]:
    """The reasoning, text and calls of a `function_call` turn. `tools` has the types for Qwen3.5's markup."""
    value = value.strip()
    if value.startswith(("{", "[")) and (calls := _parse_calls(value)):
        return "", "", calls
    reasoning, text = split_reasoning(value)
    if text.startswith(("{", "[")) and (calls := _parse_calls(text)):
        return reasoning, "", calls
    if tagged := _tagged_calls(text, tools):
        return reasoning, *tagged
    # Reading from the end keeps tags and braces in the reasoning, the text or an argument from misleading.
    end, calls = _trailing_calls(value)
    reasoning, text = split_reasoning(value[:end])
    if calls and not text.endswith(_CLOSE):
        return reasoning, text, calls
    if value.startswith(THINK) and END_THINK not in value[:end]:
        start = _call_start(reasoning)
        reasoning, text = reasoning[:start].strip(), reasoning[start:]
    text, damaged = _damaged_calls(text) if _OPEN in text or not calls else (text, [])
    calls = damaged + calls
    return reasoning, text, calls if calls or reasoning else [Call("", "")]


def reply_turns(step: Step, follows_agent: bool) -> Iterator[tuple[str, str]]:
    """The role and the text of each turn that spells the response as the card does. Its results are left out."""
    # An empty block keeps a text that holds the tags itself from being read as reasoning.
    has_block = step.reasoning or step.text.lstrip().startswith(THINK) or END_THINK in step.text
    said = f"{THINK}{step.reasoning}{END_THINK} {step.text}".strip() if has_block else step.text
    if said or follows_agent or not step.calls:
        yield "assistant", said
    yield from (("function_call", call_turn(call)) for call in step.calls)


def split_results(calls: Sequence[Call], results: list[str]) -> list[str]:
    """One result for several calls may be a JSON list with a string for each."""
    if len(calls) > 1 and len(results) == 1:
        with suppress(RecordFault):
            merged = loads(results[0])
            if isinstance(merged, list) and list(map(type, merged)) == [str] * len(calls):
                return merged
    return results


def call_json(call: Call) -> str:
    return dumps({"name": call.name, "arguments": call.arguments, **call.extra})


def call_turn(call: Call) -> str:
    """The text of a `function_call` turn that reads back as the call."""
    raw = call.arguments
    if not isinstance(raw, str) or isinstance(parse_arguments(raw), str):
        return call_json(call)
    # An object that is no call, for lack of a name. As JSON text under `arguments` it would read as a sound one.
    return raw if _CLOSE in raw else f"{_OPEN}{raw}{_CLOSE}"


def parse_arguments(arguments: Any) -> dict[str, Any] | str:
    """An object, or the JSON text of one, as an object. Nothing as an empty one. Anything else as raw text."""
    if isinstance(arguments, dict):
        return arguments
    if arguments is None:
        return {}
    if not isinstance(arguments, str):
        return dumps(arguments)
    if not arguments.strip():
        return {}
    with suppress(RecordFault):
        if isinstance(parsed := loads(arguments), dict):
            return parsed
    return arguments


def calls_of(value: Any) -> list[Call]:
    """The calls, if the value is one call or a list of nothing but calls, with or without a wrapper."""
    calls = []
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, dict):
            return []
        item = dict(item)
        if not item.get("name") and isinstance(item.get("function"), dict):
            item |= item.pop("function")
        if not isinstance(name := item.pop("name", None), str):
            return []
        key = next((key for key in ("arguments", "parameters", "input", "args") if key in item), "arguments")
        calls.append(Call(name, parse_arguments(item.pop(key, {})), item))
    return calls


def _parse_calls(text: str) -> list[Call]:
    try:
        return calls_of(loads(text))
    except RecordFault:
        return []


def _ends_inside_call(text: str) -> bool:
    """Whether the text stops in the middle of a call's arguments, in either markup."""
    if text.rfind("<parameter=") > text.rfind(f"</parameter>\n</function>\n{_CLOSE}") and CALL_START.search(text):
        return True
    call = text[text.rfind(_CLOSE + "\n") + 1 :].partition('{"name"')[2]
    return call.replace("\\\\", "").replace('\\"', "").count('"') % 2 == 1


def _tagged_calls(text: str, tools: Sequence[Tool]) -> tuple[str, list[Call]] | None:
    """The prose and the calls of a text in Qwen3.5's markup. None if no call in it is sound."""
    prose, calls, position, damaged = list[str](), list[Call](), 0, 0
    for start in CALL_START.finditer(text):
        if start.start() < position or damaged > _MOST_DAMAGED:
            continue
        if found := read_call(start, tools):
            prose.append(text[position : start.start()])
            calls.append(found[0])
            position = found[1]
        else:
            damaged += 1
    if not calls or _ends_inside_call(prose[0].partition("<function=")[0]):  # then it is an argument of a JSON call
        return None
    rest, cut = _damaged_calls(text[position:]) if _OPEN in text[position:] else (text[position:], [])
    skipped = [_broken(piece[tag.start() :].strip()) for piece in prose if (tag := CALL_START.search(piece))]
    prose = [CALL_START.split(piece)[0] for piece in prose]
    return "\n\n".join(piece.strip() for piece in (*prose, rest) if piece.strip()), skipped + calls + cut


def _trailing_calls(value: str) -> tuple[int, list[Call]]:
    """Where the calls that end the turn begin: wrapped ones, or bare ones of which all but the last open a line."""
    backwards = value.replace("\\\\", "__").replace('\\"', "__")[::-1]
    groups: list[list[Call]] = []
    end, opened = len(value), False
    while (closed := value.endswith(_CLOSE, 0, end)) or not opened:
        stop = _before_space(value, end - len(_CLOSE)) if closed else end
        start = len(value) - _value_length(backwards, len(value) - stop)
        before = _before_space(value, start)
        opened = value.endswith(_OPEN, 0, before)
        opens_line = not before or "\n" in value[before:start] or value.endswith(END_THINK, 0, before)
        is_text = groups and not closed and not (opens_line and '"arguments"' in value[start:stop])
        if is_text or (closed and not opened) or not (calls := _parse_calls(value[start:stop])):
            break
        groups.append(calls)
        end = _before_space(value, before - len(_OPEN)) if opened else before
    return end, [call for group in reversed(groups) for call in group]


def _before_space(text: str, end: int) -> int:
    while end and text[end - 1].isspace():
        end -= 1
    return end


def _value_length(backwards: str, start: int) -> int:
    """In reversed text, where the object or list that closes at `start` opens. `start` if none does."""
    depth = 0
    if backwards.startswith(("}", "]"), start):
        for token in re.compile(r'"[^"]*"?|([}\]])|([{\[])').finditer(backwards, start):
            if token.lastindex:
                depth += 1 if token.lastindex == 1 else -1
                if not depth:
                    return token.end()
    return start


def _call_start(text: str) -> int:
    if _OPEN in text:
        return text.index(_OPEN)
    bare = re.search(r"""(?:\[\s*)?\{\s*["']name["']""", text)
    return bare.start() if bare else len(text)


def _damaged_calls(text: str) -> tuple[str, list[Call]]:
    """Read from the front, where a call is broken or text follows it."""
    if _OPEN in text:
        first, *wrapped = text.split(_OPEN)
        pieces = [piece.partition(_CLOSE) for piece in wrapped]
        prose, bodies = [first, *(after for _, _, after in pieces)], [body for body, _, _ in pieces]
    elif (start := _call_start(text)) < len(text):
        prose, bodies = [text[:start]], [text[start:]]
    else:
        prose, bodies = [], [text] if text else []
    calls = [call for body in bodies for call in _parse_calls(body) or [_broken(body.strip())]]
    return "\n\n".join(piece.strip() for piece in prose if piece.strip()), calls


def _broken(body: str) -> Call:
    name = re.search(r"""(?:["']name["']\s{0,9}:\s{0,9}["']|<function=)([^"'<>\\\n]{1,200})""", body)
    return Call(name[1] if name else "", body)
