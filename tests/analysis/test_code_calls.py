"""The tools that code calls, as the table `calls` lists them."""

import pytest

import mm_toolsandbox_traces as mmts
from tests.invented import call, record, turns, write_dataset

CODES = {
    "print(pay(amount=5))": ["pay"],
    "pay(amount=get_bill()['total'])\nship()": ["get_bill", "pay", "ship"],
    "for bill in get_bills():\n    pay(amount=bill)": ["get_bills", "pay"],
    "import json\nfrom math import floor\nprint(json.dumps(floor(len('a'.strip()))))": [],
    "def helper():\n    return pay()\nhelper()": ["pay"],
    "helper()": [],  # the code before defined it
    "apps.listed_tool(1)": ["listed_tool"],
    "print('pay(amount=5)')  # ship()": [],
    "pay(amount=": [],
    "pay(" * 5000: [],
    "\0": [],
}


def calls_of(folder, codes):
    steps = [
        turn for code in codes for turn in (("function_call", call("execute_code", code=code)), ("observation", "1"))
    ]
    dialogue = turns(("user", "Go."), *steps, ("function_call", call("save_note", code="pay()")))
    source = write_dataset(folder / "source", [record(conversations=dialogue, tools=[{"name": "listed_tool"}])])
    return mmts.load_dataset(source, "calls", split="train")


@pytest.mark.filterwarnings("ignore::mm_toolsandbox_traces.TraceWarning")
def test_each_call_lists_the_tools_that_its_code_calls(tmp_path):
    assert list(calls_of(tmp_path, CODES)["code_calls"]) == [*CODES.values(), []]


@pytest.mark.filterwarnings("ignore::mm_toolsandbox_traces.TraceWarning")
def test_code_is_never_run(tmp_path):
    made = tmp_path / "made"
    assert calls_of(tmp_path, [f"pay(note=open({str(made)!r}, 'w').write('x'))"])[0]["code_calls"] == ["pay"]
    assert not made.exists()
