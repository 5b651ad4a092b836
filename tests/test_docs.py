"""The manual's examples give the output that it shows, and its links lead somewhere."""

import re

import pytest

from scripts import reference
from tests.conftest import ROOT

from .manual import PAGES, check_examples, examples_of, name_of

each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def links_of(page):
    """Each link inside the repository, as the file and the section that it names."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    return [((page.parent / target).resolve() if target else page, section) for target, section in links]


def sections_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)], ids=name_of)
def test_the_examples_give_the_output_shown(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    check_examples(page, cli)


@each_page
def test_every_output_is_that_of_an_example_that_runs(page):
    run = [example for example in examples_of(page) if not (example.comment or "").startswith("not run")]
    assert page.read_text(encoding="utf-8").count("```text") == sum(bool(example.output) for example in run)


@each_page
def test_the_links_lead_somewhere(page):
    for target, section in links_of(page):
        assert target.exists(), target
        assert not section or section in sections_of(target), (target, section)


def test_every_page_is_in_a_table_of_contents():
    tables = [ROOT / "README.md", ROOT / "docs/reference/README.md"]
    assert set(PAGES[1:]) <= {target for table in tables for target, _ in links_of(table)}


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_generated_pages_are_up_to_date(name):
    written = (reference.FOLDER / name).read_text(encoding="utf-8")
    assert written == reference.PAGES[name](), "Run python -m scripts.reference"
