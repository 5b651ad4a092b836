"""Find the tools that a run calls from inside its code, which a trace does not list as calls."""

import re
from dataclasses import replace
from functools import cache

from ..trace.turns import Call, Tool, function_of
from .code import Code, CodeCall, read_code

CODE_ARGUMENT = "code"
_RUNS_CODE = frozenset(("exec", "execute", "interpreter", "ipython", "python", "run"))
# A word of a tool's name: `get` and `URL` in `getURL`, `notes` and `search` in `notes_search`.
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


@cache
def name_words(tool: str) -> frozenset[str]:
    """Return the words of a tool's name, in lower case."""
    return frozenset(word.lower() for word in _WORD.findall(tool))


def code_of(call: Call) -> Code | None:
    """Return the code that a call such as `execute_code` runs, or None for other calls and code that does not parse."""
    if isinstance(call.arguments, str) or name_words(call.name).isdisjoint(_RUNS_CODE):
        return None
    text = call.arguments.get(CODE_ARGUMENT)
    return read_code(text) if isinstance(text, str) else None


class CodeReader:
    """Reads the code of one run. Give it the calls in order, since a name that earlier code defined lives on."""

    def __init__(self, tools: list[Tool]) -> None:
        self._tools = tools
        self._own_names: set[str] = set()

    def tool_calls(self, call: Call) -> list[CodeCall]:
        """Return the calls of tools in a call's code.

        A tool is one that the run lists, or else a plain function that neither Python nor the run's code defines.
        """
        code = code_of(call)
        if code is None:
            return []
        self._own_names |= code.own_names
        found = []
        for inner in code.calls:
            definition = self._definition(inner.name)
            if definition is not None:
                found.append(_with_names(inner, definition))
            elif not inner.is_method and inner.name not in self._own_names:
                found.append(inner)
        return found

    def _definition(self, name: str) -> Tool | None:
        return next((function for function in map(function_of, self._tools) if function.get("name") == name), None)


def _with_names(call: CodeCall, definition: Tool) -> CodeCall:
    """Give the arguments that go by position the names of the tool's parameters."""
    parameters = definition.get("parameters")
    properties = parameters.get("properties") if isinstance(parameters, dict) else None
    if not isinstance(properties, dict):
        return call
    names = {str(position): name for position, name in enumerate(properties)}
    return replace(call, arguments={names.get(name, name): value for name, value in call.arguments.items()})
