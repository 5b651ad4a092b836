"""Qwen3.5's markup for a call, both ways: `<function=NAME>`, with a `<parameter=NAME>` for each argument."""

import re
from collections.abc import Sequence
from typing import Any

from ..jsontext import dumps, loads
from ..problems import RecordFault
from ..tools import Tool, declared_types
from ..turns import Call

THINK = "<think>"
END_THINK = "</think>"
CALL = "<tool_call>"
END_CALL = "</tool_call>"
RESULT = "<tool_response>"
END_RESULT = "</tool_response>"
FUNCTION = "<function="
END_FUNCTION = "</function>"
PARAMETER = "<parameter="
END_PARAMETER = "</parameter>"
START_OF_TURN = "<|im_start|>"
END_OF_TURN = "<|im_end|>"
STOP_TOKENS = ("<|endoftext|>", END_OF_TURN)

CALL_START = re.compile(r"<tool_call>\s{0,9}<function=([^\n>]{1,200})>")
_CALL_END = re.compile(r"\s*</function>\s*</tool_call>")
_PARAMETER = re.compile(r"\s*<parameter=(?:([^\n<]{0,200})>\n|([^\n>]{0,200})>)")
# A value ends where the template would have ended it, so that it may hold the tags. Failing that, at any closing tag.
_VALUE_END = re.compile(r"\n</parameter>(?=\n<parameter=[^\n<]{0,200}>\n|\n</function>\n</tool_call>)")
_LOOSE_VALUE_END = re.compile(r"\n?</parameter>")
_PYTHON_WORDS = {"True": True, "False": False, "None": None}


def printed(value: Any) -> str:
    """An argument as the template prints it: a list or an object as JSON, and anything else as Python does."""
    return dumps(value) if isinstance(value, dict | list) else str(value)


def unprinted(text: str) -> Any:
    """The value that the text stands for if it is no string, in JSON's spelling or Python's. Else the text."""
    if text.strip() in _PYTHON_WORDS:
        return _PYTHON_WORDS[text.strip()]
    try:
        return text if isinstance(value := loads(text), str) else value
    except RecordFault:
        return text


def call_text(call: Call, *, as_json: bool = False) -> str:
    """`as_json` spells `true`, `false` and `null` as JSON does, and not as the template does."""
    assert isinstance(call.arguments, dict)
    parameters = "".join(
        f"<parameter={name}>\n{dumps(value) if as_json and not isinstance(value, str) else printed(value)}\n"
        "</parameter>\n"
        for name, value in call.arguments.items()
    )
    return f"<tool_call>\n<function={call.name}>\n{parameters}</function>\n</tool_call>"


def read_call(start: re.Match[str], tools: Sequence[Tool]) -> tuple[Call, int] | None:
    """The call that opens at a match of `CALL_START`, and where it ends. None if it is cut off or damaged."""
    text, name, position, arguments = start.string, start[1], start.end(), {}
    while parameter := _PARAMETER.match(text, position):
        is_block, key = parameter[1] is not None, parameter[1] or parameter[2] or ""
        exact = _VALUE_END.search(text, parameter.end()) if is_block else None
        if not (end := exact or _LOOSE_VALUE_END.search(text, parameter.end())):
            return None
        arguments[key] = _typed(text[parameter.end() : end.start()], declared_types(tools, name, key))
        position = end.end()
    closed = _CALL_END.match(text, position)
    return (Call(name, arguments), closed.end()) if closed else None


def _typed(text: str, kinds: set[str]) -> Any:
    """Where it may be a string, a value is taken only if it prints as the same text, so that nothing is lost."""
    if kinds and kinds <= {"string", "null"}:
        return None if "null" in kinds and text == "None" else text
    value = unprinted(text)
    return value if (kinds and "string" not in kinds) or printed(value) == text else text
