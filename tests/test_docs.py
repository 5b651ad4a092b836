"""Runs the examples of each page in order, in an empty folder: Python blocks, and `mmts` lines of shell blocks."""

import re
import runpy
import shlex

import pytest

from tests.conftest import ROOT

from .scoring.server import Server

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = r"(?ms)^(<!-- not run: [^\n]+ -->\n)?```(python|bash)\n(.*?)^```"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server() as running:
        yield running


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, cli, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for excuse, language, code in re.findall(BLOCK, page.read_text(encoding="utf-8")):
        if language == "python":
            compiled = compile(code, page.name, "exec")
            if not excuse:
                exec(compiled, names)
        elif not excuse:
            for line in re.findall(r"(?m)^mmts (.*)", code.replace("\\\n", " ")):
                done = cli(*shlex.split(line.replace("http://localhost:8000/v1", server.url), comments=True))
                assert done.returncode == 0, f"mmts {line}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_name_real_sections(page):
    for target, section in re.findall(r"\]\(([\w./-]*)#([\w-]+)\)", page.read_text(encoding="utf-8")):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / target if target else page).read_text(encoding="utf-8"))
        assert section in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], target


def test_the_reference_is_that_of_the_docstrings():
    script = runpy.run_path(str(ROOT / "scripts/reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "Run python scripts/reference.py"
