"""Public reports of tool-call data that a trainer lost or refused, each with its smallest input.

These hold the exported rows to the rule that each report broke. `tests/slow` runs the same inputs through the
trainers.
"""

import json
import re

import datasets
import pytest

import mm_toolsandbox_traces as mmts
from tests.invented import read_jsonl, write_dataset
from tests.shapes import ARGUMENTS, ASK, DONE, shaped, write_late_image


def load_json(path):
    return datasets.load_dataset("json", data_files=str(path), split="train")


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
    assert roles == ["user", "assistant"] * (len(roles) // 2)
    assert set(roles) <= set(json.loads((tmp_path / "out/dataset_info.json").read_text())["sft"]["tags"].values())


@pytest.mark.parametrize("name", ["tight_think", "text_then_bare", "tags_in_reply"])
def test_a_call_is_written_out_whatever_stands_before_it(exported, name):
    """LlamaFactory 9610. Its own parser of calls is never used."""
    turn = exported("llamafactory", reasoning="keep" if "think" in name else "drop")[0][name]["conversations"][1]
    assert turn["from"] == "assistant"
    assert turn["value"].endswith(
        "<tool_call>\n<function=f>\n<parameter=x>\n1\n</parameter>\n</function>\n</tool_call>"
    )


def test_blank_tools_are_no_tools(tmp_path):
    """LlamaFactory 7547."""
    source = write_dataset(tmp_path / "in", [shaped("s", [ASK, DONE], tools=" ")])
    mmts.export(source, "full", to="llamafactory", out=tmp_path / "out")
    (row,) = read_jsonl(tmp_path / "out/sft.jsonl")
    assert (row["tools"], row["system"]) == ("", "Be brief.")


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
    done = mmts.export(source, "full", to="llamafactory", out=tmp_path / "out").configs["sft"]
    assert done.moved_first == ["late_qwen_rep0_step0"]
    ids = list(load_json(tmp_path / "out/sft.jsonl")["id"])
    assert ids == [*done.moved_first, *(f"s{number}_qwen_rep0_step0" for number in range(rows))]


@pytest.mark.parametrize("to", ["llamafactory", "swift", "mmdu"])
def test_the_json_loader_gives_back_every_row_as_written(exported, tmp_path, to):
    """Padded tools (trl 5118), one argument of two types (axolotl 3136), mixed ids and buckets (datasets 7322)."""
    exported(to)
    (file,) = (tmp_path / "out").glob("*.jsonl")
    assert load_json(file).to_list() == read_jsonl(file)


@pytest.mark.parametrize(("to", "stage"), [("llamafactory", "sft"), ("swift", "sft"), ("trl", "kto")])
def test_numbers_and_dates_survive_the_json_loader(exported, tmp_path, to, stage):
    """ms-swift 10216."""
    exported(to, stage)
    rows = load_json(tmp_path / f"out/{stage}.jsonl")
    text = json.dumps(next(row for row in rows if row["id"] == "arguments_qwen_rep0_step1"))
    assert all(f">\\n{ARGUMENTS[name]}\\n</parameter>" in text for name in ("ratio", "tiny", "digit", "day", "big"))
    assert re.search(r"minimum\W+1e-12", text)


def test_a_grown_source_is_read_anew(tmp_path):
    """datasets 7448: a trainer must not get the rows of the earlier export."""
    for count in (1, 2):
        source = write_dataset(tmp_path / "in", [shaped(f"s{number}", [ASK, DONE]) for number in range(count)])
        mmts.export(source, "full", to="swift", out=tmp_path / "out")
        assert len(load_json(tmp_path / "out/sft.jsonl")) == count
