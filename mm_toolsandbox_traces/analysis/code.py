"""Read Python code that a model wrote, from its syntax tree. It is never run."""

import ast
import builtins
import warnings
from functools import lru_cache

from ..turns import Call

_STATEMENTS_OF_CODE = (ast.Call, ast.Assign, ast.AugAssign, ast.Import, ast.ImportFrom, ast.For, ast.FunctionDef)
"""A word or a number parses as Python too. A text is code only if it has one of these."""


@lru_cache(maxsize=256)
def parse_code(text: str) -> ast.Module | None:
    """Return the syntax tree of a text that is Python code, and None for any other."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # such as an unknown escape in a string
            tree = ast.parse(text.strip())
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return tree if any(isinstance(node, _STATEMENTS_OF_CODE) for node in ast.walk(tree)) else None


def calls_in(tree: ast.Module) -> list[Call]:
    """Return the code's calls of anything but Python's own functions, in order, with their literal arguments.

    An argument without a name goes by its position.
    """
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    nodes.sort(key=lambda node: (node.end_lineno or 0, node.end_col_offset or 0))
    calls = [Call(_called_name(node), _literal_arguments(node)) for node in nodes]
    return [call for call in calls if call.name]


def tree_words(tree: ast.Module) -> list[str]:
    """Describe each node of the tree in a word. Quotes, spaces, comments and the names of variables do not show."""
    words = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            words.append(repr(node.value))
        elif isinstance(node, ast.Call):
            words.append(f"{_called_name(node)}()")
        elif isinstance(node, ast.Attribute):
            words.append(f".{node.attr}")
        elif not isinstance(node, ast.Name | ast.expr_context | ast.Module | ast.Expr):
            words.append(type(node).__name__)
    return words


def _called_name(node: ast.Call) -> str:
    if isinstance(node.func, ast.Attribute):
        return node.func.attr
    if isinstance(node.func, ast.Name) and not hasattr(builtins, node.func.id):
        return node.func.id
    return ""


def _literal_arguments(node: ast.Call) -> dict[str, object]:
    given = {str(position): value for position, value in enumerate(node.args)}
    given |= {keyword.arg: keyword.value for keyword in node.keywords if keyword.arg}
    arguments = {}
    for name, value in given.items():
        try:
            arguments[name] = ast.literal_eval(value)
        except (ValueError, TypeError, RecursionError):  # it is computed
            continue
    return arguments
