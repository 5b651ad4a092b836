"""vLLM 0.29's own parser: a reply with a slip is read as it reads it, or is broken."""

import json

import pytest
from transformers import AutoTokenizer
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.parser.qwen3 import Qwen3Parser

import mm_toolsandbox_traces as mmts
from tests.scoring.replies import SLIPS, as_markup
from tests.shapes import tool
from tests.slow.tiny import qwen_template, write_tiny_qwen

TOOLS = [tool("f", x={"type": "string"}, y={"type": "integer"})]


@pytest.fixture(scope="module")
def vllm_calls(tmp_path_factory):
    tokenizer = AutoTokenizer.from_pretrained(write_tiny_qwen(tmp_path_factory.mktemp("qwen"), qwen_template()))

    def parse(text, tools):
        request = ChatCompletionRequest(messages=[], model="m", tools=tools, tool_choice="auto")
        _, _, calls = Qwen3Parser(tokenizer, request.tools).parse(text, request, enable_auto_tools=True)
        return [mmts.Call(call.name, json.loads(call.arguments)) for call in calls or ()]

    return parse


@pytest.mark.parametrize("name", SLIPS)
def test_a_slip(vllm_calls, name):
    text = SLIPS[name] if "think>" in SLIPS[name].partition("<tool_call>")[0] else f"Why.\n</think>\n\n{SLIPS[name]}"
    calls = mmts.parse_reply(text, TOOLS).calls
    assert calls and (any(call.is_broken for call in calls) or calls == vllm_calls(text, TOOLS))


def test_the_samples_replies(vllm_calls):
    for trace in mmts.read_traces(mmts.SAMPLE, "full_kimi"):
        for step in trace.steps:
            text = as_markup(step, False)
            assert mmts.parse_reply(text, trace.tools).calls == vllm_calls(text, trace.tools) == step.calls
