"""Public reports of tool-call data that a trainer lost or refused, each with its smallest input.

These hold the exported rows to the rule that each report broke. `tests/slow` runs the same inputs through the
trainers.
"""

import json
import re

import datasets
import pytest

import mm_toolsandbox_traces as mmts
from tests.invented import read_jsonl, record, write_dataset
from tests.shapes import ARGUMENTS, ASK, DONE, TOOLS, shaped, write_late_image

PROMPT, REPLY = ("user", "observation"), ("assistant", "function_call")


def load_json(path):
    return datasets.load_dataset("json", data_files=str(path), split="train")


def calls_in(turn):
    """As LLaMA-Factory finds them."""
    return json.loads(re.search("<tool_call>(.*?)</tool_call>", turn["value"], re.DOTALL)[1])


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("card", id="LlamaFactory 9107: text, then a call"),
        pytest.param("parallel_turns", id="LlamaFactory 10178: two results in a row"),
        pytest.param("ends_on_result", id="LlamaFactory 10178: a result at the end"),
        pytest.param("starts_with_agent", id="LlamaFactory 6926: the agent speaks first"),
        pytest.param("other_roles", id="LlamaFactory 2529: other role names"),
    ],
)
def test_roles_alternate_under_the_registered_tags(exported, tmp_path, name):
    roles = [turn["from"] for turn in exported("llamafactory")[0][name]["conversations"]]
    assert len(roles) % 2 == 0 and set(roles[::2]) <= set(PROMPT) and set(roles[1::2]) <= set(REPLY)
    assert set(roles) <= set(json.loads((tmp_path / "out/dataset_info.json").read_text())["full"]["tags"].values())


@pytest.mark.parametrize("name", ["tight_think", "text_then_bare", "tags_in_reply"])
def test_a_call_parses_whatever_stands_before_it(exported, name):
    """LlamaFactory 9610."""
    assert calls_in(exported("llamafactory")[0][name]["conversations"][1]) == [{"name": "f", "arguments": {"x": 1}}]


def test_blank_tools_are_no_tools(tmp_path):
    """LlamaFactory 7547."""
    mmts.export(write_dataset(tmp_path / "in", [record(tools=" ")]), "full", to="llamafactory", out=tmp_path / "out")
    assert read_jsonl(tmp_path / "out/full.jsonl")[0]["tools"] == ""


def test_images_are_a_list_as_long_as_the_count_of_markers(exported):
    """LlamaFactory 6135, 5329 and 5883."""
    rows, _ = exported("llamafactory")
    assert [len(rows[name]["images"]) for name in ("no_placeholders", "image_as_string", "image_and_tag")] == [
        3,
        1,
        3,
    ]
    for row in rows.values():
        assert sum(turn["value"].count("<image>") for turn in row["conversations"]) == len(row["images"])


@pytest.mark.parametrize(("rows", "padding"), [(1001, ""), (110, "x" * 100_000)], ids=["rows", "bytes"])
def test_a_late_first_image_opens_the_file(tmp_path, rows, padding):
    """LlamaFactory 6223, datasets 7092."""
    source = write_late_image(tmp_path / "in", rows, padding)
    done = mmts.export(source, "full", to="llamafactory", out=tmp_path / "out").configs["full"]
    assert done.moved_first == ["late_qwen_rep0"]
    ids = list(load_json(tmp_path / "out/full.jsonl")["id"])
    assert ids == [*done.moved_first, *(f"s{number}_qwen_rep0" for number in range(rows))]


@pytest.mark.parametrize("to", ["llamafactory", "swift", "mmdu"])
def test_the_json_loader_gives_back_every_row_as_written(exported, tmp_path, to):
    """Padded tools (trl 5118), one argument of two types (axolotl 3136), mixed ids and buckets (datasets 7322)."""
    rows, _ = exported(to)
    assert load_json(tmp_path / "out/full.jsonl").to_list() == list(rows.values())


def test_numbers_and_dates_survive_the_json_loader(exported, tmp_path):
    """ms-swift 10216."""

    def loaded(to):
        exported(to)
        return next(row for row in load_json(tmp_path / "out/full.jsonl") if row["id"] == "arguments_qwen_rep0")

    row = loaded("llamafactory")
    assert calls_in(row["conversations"][1])[0]["arguments"] == ARGUMENTS and json.loads(row["tools"]) == TOOLS
    assert json.loads(loaded("swift")["messages"][2]["content"])["arguments"] == ARGUMENTS
    text = loaded("trl")["messages"][2]["content"][0]["text"]
    assert all(f">\n{value}\n</parameter>" in text for value in ("0.7", "1e-12", "5", "2026-04-16"))


def test_a_grown_source_is_read_anew(tmp_path):
    """datasets 7448: a trainer must not get the rows of the earlier export."""
    for count in (1, 2):
        source = write_dataset(tmp_path / "in", [shaped(f"s{number}", [ASK, DONE]) for number in range(count)])
        mmts.export(source, "full", to="swift", out=tmp_path / "out")
        assert len(load_json(tmp_path / "out/full.jsonl")) == count
