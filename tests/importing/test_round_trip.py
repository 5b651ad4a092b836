from hypothesis import example, given, settings

from mm_toolsandbox_traces.importing.trace_records import trace_to_record
from mm_toolsandbox_traces.loader.records.entries import trace_of_record
from tests.invented import turns

from .strategies import records


def call_extras(trace):
    return [call.extra for step in trace.steps for call in step.calls]


@settings(max_examples=250)
@given(records())
@example({"conversations": [], "extra": {"note": 1}})
@example({"conversations": [{"from": "user", "value": "", "weight": 0}], "extra": "mine"})
@example({"conversations": turns(("function_call", '<tool_call>{"x": 1}</tool_call>'))})
@example({"conversations": turns(("function_call", '{"name": null, "x": "</tool_call>"}'))})
def test_record_to_trace_to_record_to_trace_loses_nothing(record):
    trace = trace_of_record(record)[0]
    written = trace_to_record(trace)
    again = trace_of_record(written)[0]
    assert again == trace
    assert call_extras(again) == call_extras(trace)
    assert trace_to_record(again) == written
