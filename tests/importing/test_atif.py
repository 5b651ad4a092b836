import json
import sys

import pytest
from hypothesis import assume, given, settings

import mm_toolsandbox_traces as mmts
from mm_toolsandbox_traces import Call, Step, Trace, UserTurn
from mm_toolsandbox_traces.exporting.formats.atif import to_atif
from mm_toolsandbox_traces.loader.records.entries import trace_of_record

from .strategies import records

pytestmark = pytest.mark.skipif(sys.version_info < (3, 11), reason="the atif package needs Python 3.11")


def accepted(trace):
    from atif import Trajectory

    document = to_atif(trace, trace.images)
    Trajectory.model_validate_json(json.dumps(document), strict=True)
    return document


def read_back(document):
    """The turns and the image paths of a trajectory."""
    turns, paths = [], []

    def text(content):
        parts = [{"text": content}] if isinstance(content, str) else content
        paths.extend(part["source"]["path"] for part in parts if "source" in part)
        return "".join(part.get("text", "<ImageHere>") for part in parts)

    for step in document["steps"]:
        message = text(step["message"])
        results = [text(result["content"]) for result in step.get("observation", {"results": []})["results"]]
        calls = [
            Call(call["function_name"], call.get("extra", {}).get("raw_arguments", call["arguments"]))
            for call in step.get("tool_calls", [])
        ]
        if step["source"] == "agent":
            turns.append(Step(step.get("reasoning_content", ""), message, calls, results))
        elif step["source"] == "user" or results:
            turns.append(UserTurn(*results, is_result=True) if results else UserTurn(message))
    return turns, paths


def assert_whole(source, runs):
    traces = list(mmts.read_traces(source))
    assert len(traces) == runs
    for trace in traces:
        document = accepted(trace)
        assert read_back(document) == (trace.turns, trace.images)
        assert document["steps"][0] == {"step_id": 1, "source": "system", "message": trace.system}
        assert document["extra"]["pass"] is trace.meta["pass"]


def test_the_sample_is_accepted_and_whole():
    assert_whole(mmts.SAMPLE, 44)


def test_real_traces_are_accepted_and_whole(real):
    assert_whole(real / "airline-traces", 247)


@settings(max_examples=100)
@given(records())
def test_every_record_shape_is_accepted(record):
    trace = trace_of_record(record)[0]
    assume(trace.placeholders == len(trace.images))
    document = accepted(trace)
    turns, paths = read_back(document)
    assert document["steps"]
    assert paths == trace.images
    assert [turn.calls for turn in turns if isinstance(turn, Step)] == [step.calls for step in trace.steps]


def test_a_step_spelled_out():
    calls = [Call("crop", {"id": 0}, {"id": "x"}), Call("add", '{"a": ', {"id": "x"})]
    step = Step("Look.", "On it.", calls, ["Done <ImageHere>", "Bad", "More"])
    trace = Trace("run", [step], tools=[{"name": "crop"}], images=["a.JPG"], meta={"model": "m"}, extra={"/x": 1})
    document = accepted(trace)
    assert document["agent"]["tool_definitions"] == [{"type": "function", "function": {"name": "crop"}}]
    assert document["extra"]["extra"] == {"/x": 1}
    assert document["steps"][0]["tool_calls"][1] == {
        "tool_call_id": "call_1_1",
        "function_name": "add",
        "arguments": {},
        "extra": {"id": "x", "raw_arguments": '{"a": '},
    }
    image = {"type": "image", "source": {"media_type": "image/jpeg", "path": "a.JPG"}}
    assert document["steps"][0]["observation"]["results"] == [
        {"source_call_id": "call_1_0", "content": [{"type": "text", "text": "Done "}, image]},
        {"source_call_id": "call_1_1", "content": "Bad"},
        {"content": "More"},
    ]


@pytest.mark.parametrize(("files", "message"), [([], "0 images but 1 placeholder"), (["a.bmp"], "Convert it")])
def test_images_that_cannot_be_written_are_refused(files, message):
    with pytest.raises(mmts.TraceError, match=f"id run.*{message}"):
        to_atif(Trace("run", [UserTurn("<ImageHere>")], images=files), files)
