"""Tool definitions, with or without OpenAI's `{"type": "function", "function": ...}` wrapper."""

from collections.abc import Iterable
from typing import Any

Tool = dict[str, Any]


def function_of(tool: Tool) -> Tool:
    """Return the definition without its wrapper."""
    inner = tool.get("function")
    return inner if isinstance(inner, dict) else tool


def wrapped(tool: Tool) -> Tool:
    """Return the definition as OpenAI's chat API takes it. Anthropic's `input_schema` becomes its `parameters`."""
    if "function" in tool or "name" not in tool:
        return tool
    function = {}
    for key, value in tool.items():
        if key == "input_schema":
            function["parameters"] = value
        elif key != "type":
            function[key] = value
    return {"type": "function", "function": function}


def tool_names(tools: Iterable[Tool]) -> list[str]:
    return [str(function["name"]) for function in map(function_of, tools) if "name" in function]


def declared_types(tools: Iterable[Tool], name: str, parameter: str) -> set[str]:
    """Return the JSON types that the schema allows a tool's parameter. The set is empty if the schema does not say."""
    schema: Any = next((function for function in map(function_of, tools) if function.get("name") == name), None)
    for key in ("parameters", "properties", parameter):
        if not isinstance(schema, dict):
            return set()
        schema = schema.get(key)
    return _types(schema)


def _types(schema: Any) -> set[str]:
    if not isinstance(schema, dict):
        return set()
    stated = schema.get("type")
    if isinstance(stated, list) and stated:
        return set(map(str, stated))
    if stated:
        return {str(stated)}
    alternatives = schema.get("anyOf") or schema.get("oneOf")
    if isinstance(alternatives, list):
        return set().union(*map(_types, alternatives))
    values = schema.get("enum")
    if isinstance(values, list) and values and all(isinstance(value, str) for value in values):
        return {"string"}
    return set()
