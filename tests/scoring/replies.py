"""A step as a model would have replied it, written without the package."""

import json


def as_markup(step, has_tag=False):
    calls = []
    for call in step.calls:
        calls += ["<tool_call>", f"<function={call.name}>"]
        for name, value in call.arguments.items():
            text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else str(value)
            calls += [f"<parameter={name}>", text, "</parameter>"]
        calls += ["</function>", "</tool_call>"]
    said = "\n\n".join(filter(None, [step.text, "\n".join(calls)]))
    return "<think>\n" * has_tag + f"{step.reasoning}\n</think>\n\n{said}" if step.reasoning or has_tag else said


def as_message(step):
    calls = [
        {"type": "function", "function": {"name": c.name, "arguments": json.dumps(c.arguments)}} for c in step.calls
    ]
    return {"role": "assistant", "content": step.text or None, "reasoning_content": step.reasoning, "tool_calls": calls}


_X = "<parameter=x>\n1\n</parameter>\n"
_Y = "<parameter=y>\n2\n</parameter>\n"
_ONE = f"<tool_call>\n<function=f>\n{_X}</function>\n</tool_call>"
_TWO = _ONE.replace(_X, _X + _Y)
SLIPS = {
    "cut inside a value": _TWO.partition("2")[0],
    "no closing function tag": _ONE.replace("</function>\n", ""),
    "no closing call tag": _ONE.removesuffix("</tool_call>"),
    "no opening call tag": _ONE.removeprefix("<tool_call>"),
    "no closing parameter tag": _TWO.replace("</parameter>\n", "", 1),
    "a blank line between parameters": _ONE.replace(_X, f"{_X}\n{_Y}"),
    "a value on the line of its closing tag": _TWO.replace("1\n", "1"),
    "a space after a parameter": _ONE.replace("</parameter>", "</parameter> ") + "\n" + _ONE,
    "two functions in one call": _ONE.replace("</tool_call>", _ONE.removeprefix("<tool_call>\n")),
    "a call drafted in the reasoning": f"Maybe {_ONE}\n</think>\n\n{_ONE}",
    "reasoning that is never closed": f"<think>\nUse f.\n\n{_ONE}",
    "text after a call": f"{_ONE}\nDone.",
    "a second closing think tag": f"Why.\n</think>\n\nSo.</think>{_ONE}",
    **{
        f"{tag} in a value": _ONE.replace("1", f"a{tag}b")
        for tag in ("</parameter>", "<parameter=y>", "</function>", "</think>")
    },
}
"""Raw replies with the slips that models make in Qwen3.5's markup."""
