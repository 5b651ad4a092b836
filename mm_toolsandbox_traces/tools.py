"""Tool definitions, with or without their wrapper."""

from collections.abc import Iterable
from typing import Any

Tool = dict[str, Any]


def function_of(tool: Tool) -> Tool:
    inner = tool.get("function")
    return inner if isinstance(inner, dict) else tool


def wrapped(tool: Tool) -> Tool:
    """As OpenAI's chat API takes it. Anthropic's `input_schema` is its `parameters`."""
    if "function" in tool or "name" not in tool:
        return tool
    function = {"parameters" if key == "input_schema" else key: value for key, value in tool.items() if key != "type"}
    return {"type": "function", "function": function}


def tool_names(tools: Iterable[Tool]) -> list[str]:
    return [str(function["name"]) for function in map(function_of, tools) if "name" in function]


def declared_types(tools: Iterable[Tool], name: str, parameter: str) -> set[str]:
    """The JSON types that the schema allows a tool's parameter. Empty if it does not say."""
    found: Any = next((function for function in map(function_of, tools) if function.get("name") == name), None)
    for key in ("parameters", "properties", parameter):
        found = found.get(key) if isinstance(found, dict) else None
    return _types(found)


def _types(schema: Any) -> set[str]:
    if not isinstance(schema, dict):
        return set()
    if stated := schema.get("type"):
        return set(map(str, stated if isinstance(stated, list) else [stated]))
    if isinstance(options := schema.get("anyOf") or schema.get("oneOf"), list):
        return set().union(*map(_types, options))
    values = schema.get("enum")
    return {"string"} if isinstance(values, list) and values and all(isinstance(v, str) for v in values) else set()
