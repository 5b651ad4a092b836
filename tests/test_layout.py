"""The package keeps the layout that docs/about/architecture.md describes."""

import ast
import re
from graphlib import TopologicalSorter

from tests.conftest import ROOT

PACKAGE = ROOT / "mm_toolsandbox_traces"
TREES = {
    path.relative_to(PACKAGE).with_suffix("").parts: ast.parse(path.read_text(encoding="utf-8"))
    for path in PACKAGE.rglob("*.py")
}
MODULES = {module: tree for module, tree in TREES.items() if not module[0].startswith("__")}


def own_imports(module, node):
    """The modules of the package that a tree imports, wherever in it."""
    for each in ast.walk(node):
        if isinstance(each, ast.ImportFrom) and each.level:
            base = (*module[: -each.level], *(each.module or "").split(".")[: None if each.module else 0])
            for name in each.names:
                yield next(m for m in [(*base, name.name), base, (*base, "__init__")] if m in TREES)


def strings_in_code(tree):
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    constants = [node for node in ast.walk(tree) if isinstance(node, ast.Constant) and id(node) not in docstrings]
    return [node.value for node in constants if isinstance(node.value, str)]


def modules_that_spell(pattern):
    return [module for module, tree in MODULES.items() if any(re.search(pattern, s) for s in strings_in_code(tree))]


def test_imports_point_down_the_layout():
    table = (
        (ROOT / "docs/about/architecture.md")
        .read_text(encoding="utf-8")
        .partition("## Layout")[2]
        .partition("\n## ")[0]
    )
    rows = [re.findall(r"`(\w+)", cell) for cell in re.findall(r"(?m)^\| (`[^|]*)", table)]
    level = {name: number for number, row in enumerate(rows) for name in row} | {"__init__": len(rows)}
    upwards = [
        (module, imported)
        for module, tree in MODULES.items()
        for imported in own_imports(module, tree)
        if level[imported[0]] < level[module[0]]
    ]
    assert upwards == []


def test_no_import_is_late_or_goes_in_a_circle():
    late = [
        (module, imported)
        for module, tree in MODULES.items()
        for node in tree.body
        if not isinstance(node, ast.ImportFrom)
        for imported in own_imports(module, node)
    ]
    assert late == []
    graph = {module: set(own_imports(module, tree)) for module, tree in MODULES.items()}
    assert set(TopologicalSorter(graph).static_order()) >= MODULES.keys()  # it raises on a circle


def test_the_students_tags_have_one_home():
    tags = r"</?(think|tool_call|tool_response)>|<(function|parameter)=|<\|im_"
    assert modules_that_spell(tags) == [("templates", "qwen35")]


def test_a_steps_id_is_spelled_in_one_place():
    assert modules_that_spell(r"^_step$") == [("turns",)]
