"""What was released stays. `released.json` only grows: add to it at a release, and never remove from it."""

import json

import pytest

from tests.conftest import ROOT

from . import surface

RELEASED = json.loads((ROOT / "tests/released.json").read_text())
NEW_DEFAULTS = {
    # The released default gave a wrong result: it trained on replies that were cut off inside their reasoning.
    "*, skip=('errors', 'loops', 'broken')": "*, skip=('errors', 'loops', 'broken', 'empty')",
    # None still means `served`, unless the call names a harness, which no released program does.
    "*, reasoning='served'": "*, reasoning=None",
    "*, url": "*, url=None",
    "**_": "**columns",  # no caller can use this name
}


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_released_name_takes_what_it_took(name):
    then, now = RELEASED["names"][name], surface.names()[name]
    assert set(then.get("members", [])) <= set(now.get("members", []))
    old = [NEW_DEFAULTS.get(each, each) for each in then.get("parameters", [])]
    new = now.get("parameters", [])
    assert set(old) <= set(new)
    assert all("=" in added for added in set(new) - set(old))
    positional = [each for each in old if not each.startswith("*")]
    assert new[: len(positional)] == positional


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_released_command_takes_what_it_took(name):
    then, now = RELEASED["commands"][name], surface.commands()[name]
    assert set(then) <= set(now)
    assert [each for each in now if each[0] != "-"] == [each for each in then if each[0] != "-"]
