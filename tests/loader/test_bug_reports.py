"""What people have reported against `datasets` on data like this. The trainers' reports are tested with the exports."""

import json

import pytest

import mm_toolsandbox_traces as mmts
from tests.invented import call, read_jsonl, record, turns, write_dataset


def tool(**properties):
    return [{"type": "function", "function": {"name": "f", "parameters": {"properties": properties}}}]


@pytest.mark.parametrize(
    "tools",
    [
        pytest.param([tool(a={}), tool(b={})], id="trl 5118: padded with nulls"),
        pytest.param(
            [tool(time={"default": "noon"}), tool(time={"default": 1690876800})], id="axolotl 3136: two types"
        ),
        pytest.param([tool(d={"default": "2025-08-01"}), tool(d={"default": "5"})], id="dates and digits"),
        pytest.param([tool(z={"default": 0.7}), tool(y={"default": 1e-15})], id="ms-swift 10216: floats"),
        pytest.param([tool(a={}, b={}), tool(b={}, a={})], id="key order"),
    ],
)
def test_tools_come_back_as_written(tmp_path, tools):
    folder = write_dataset(tmp_path, [record(rep=rep, tools=each) for rep, each in enumerate(tools)])
    assert list(mmts.load_dataset(folder, split="train")["tools"]) == list(map(json.dumps, tools))


def test_a_first_file_of_nulls_and_empty_lists(tmp_path):
    """datasets 7092 and 7222, and LLaMA-Factory 6223."""
    late = record(model="z", image=["cafe.png"], conversations=turns(("user", "<ImageHere>"), ("assistant", "Hm.")))
    late["meta"]["bucket"] = "1"
    folder = write_dataset(tmp_path, [*(record(rep=rep) for rep in range(1001)), late])
    rows = mmts.load_dataset(folder, split="train", image_dir=mmts.SAMPLE_IMAGES / "receipts/images")
    rows = rows.map(lambda rep: {"next": rep + 1}, input_columns="rep")
    assert [(row["bucket"], len(row["images"])) for row in rows.select([0, 1001])] == [(None, 0), ("1", 1)]


def test_an_array_whose_fields_change_type(tmp_path):
    """datasets 7322, and LLaMA-Factory 5883 and 7547."""
    said = turns(("human", "<ImageHere>"), ("gpt", "Hm."))
    records = [{"id": 1, "image": "a.jpg", "tools": " "}, {"id": "a", "image": ["b.jpg"], "tools": tool()}]
    (tmp_path / "a.json").write_text(json.dumps([each | {"conversations": said} for each in records]))
    rows = mmts.load_dataset(tmp_path / "a.json", split="train")
    assert [(row["id"], row["image"], row["tools"][:2]) for row in rows] == [
        ("1", ["a.jpg"], "[]"),
        ("a", ["b.jpg"], "[{"),
    ]


def test_to_json_reads_back_as_the_same_traces(tmp_path):
    """datasets 8116."""
    said = turns(("user", "Go."), ("function_call", call(z=0.7, d="2025-08-01")))
    folder = write_dataset(tmp_path, [record(conversations=said, tools=tool(z={"default": 0.7}))])
    mmts.load_dataset(folder, split="train").to_json(tmp_path / "saved.jsonl")
    [before], [after] = mmts.read_traces(folder), mmts.read_traces(tmp_path / "saved.jsonl")
    assert (after.turns, after.tools, after.meta) == (before.turns, before.tools, before.meta)
    assert read_jsonl(tmp_path / "saved.jsonl")[0]["conversations"] == said
