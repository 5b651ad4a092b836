import json

import datasets
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mm_toolsandbox_traces as mmts
from tests.invented import call, record, turns, write_jsonl

pytestmark = pytest.mark.filterwarnings("ignore::mm_toolsandbox_traces.TraceWarning")


def rows_with(arguments, folder, **options):
    said = turns(("user", "Go."), ("function_call", call(**arguments)), ("observation", "ok"), ("assistant", "Done."))
    return mmts.load_dataset(write_jsonl(folder / "a.jsonl", [record(conversations=said)]), split="train", **options)


def arguments_of(rows):
    return next(iter(rows))["messages"][2]["tool_calls"][0]["function"]["arguments"]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("image_dir", [None, mmts.SAMPLE_IMAGES])
def test_the_rows_are_those_of_the_trace(streaming, image_dir):
    rows = mmts.load_dataset(mmts.SAMPLE, streaming=streaming, image_dir=image_dir)
    for row, converted in zip(rows["train"], mmts.to_messages(rows)["train"], strict=True):
        trace = mmts.Trace.from_row(row)
        assert json.dumps([converted["messages"], converted["tools"]]) == json.dumps([trace.to_messages(), trace.tools])
        assert converted["images"] == row.get("images", row["image"])
        assert converted.keys() == row.keys() - {"conversations", "system", "image"} | {"messages", "images"}


@settings(max_examples=8)
@given(
    st.lists(st.floats(1e-200, 1e200) | st.floats(-9, -0.1) | st.integers(-(2**63), 2**63), min_size=40, max_size=40)
)
def test_numbers_stay_intact(tmp_path_factory, numbers):
    arguments = {"n": [0.3, 18.4, 1.0, 1e-12, *numbers], "day": "2025-08-01", "on": True, "text": "\0😀/"}
    folder = tmp_path_factory.mktemp("numbers")
    converted = mmts.to_messages(rows_with(arguments, folder))
    converted.filter(lambda row: True).save_to_disk(folder / "saved")
    for rows in (converted, converted.map(lambda row: {"n": 1}), datasets.load_from_disk(folder / "saved")):
        assert repr(arguments_of(rows)) == repr(arguments)
    assert "images" not in converted.column_names


def test_a_number_that_a_dataset_cannot_hold_is_refused_and_a_stream_keeps_it(tmp_path):
    with pytest.raises(mmts.TraceError, match=f"s1_qwen_rep0.*{2**70}"):
        mmts.to_messages(rows_with({"n": 2**70}, tmp_path))
    assert arguments_of(mmts.to_messages(rows_with({"n": 2**70}, tmp_path, streaming=True))) == {"n": 2**70}


def test_images_go_into_their_parts():
    row = mmts.load_dataset(mmts.SAMPLE, split="train", image_dir=mmts.SAMPLE_IMAGES)[0]
    trace = mmts.Trace.from_row(row)
    parts = [part for message in trace.to_messages(images=row["images"]) for part in message["content"]]
    assert [part["image"] for part in parts if part["type"] == "image"] == row["images"] != []
    with pytest.raises(mmts.UsageError, match="Give one for each"):
        trace.to_messages(images=[])


def test_other_rows_are_refused():
    with pytest.raises(mmts.UsageError, match="no conversations"):
        mmts.to_messages(mmts.load_dataset(mmts.SAMPLE, "steps"))
