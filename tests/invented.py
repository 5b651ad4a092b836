"""Small invented records, and ways to save them."""

import json

TEMPLATE = """\
<|im_start|>system
{% if tools %}
Invented words before the tools.
{% for tool in tools %}
{{ tool | tojson }}
{% endfor %}
Invented words on <function=NAME>.

{% endif %}
{{ messages[0].content[0].text }}
"""
"""A chat template that lays out its system turn as Qwen3.5's does."""


def turns(*pairs):
    return [{"from": role, "value": value} for role, value in pairs]


def call(name="f", **arguments):
    return json.dumps({"name": name, "arguments": arguments})


def record(scenario="s1", model="qwen", rep=0, passed=True, **fields):
    """A run of two steps, as the card writes it."""
    return {
        "id": f"{scenario}_{model}_rep{rep}",
        "image": [],
        "system": "Be brief.",
        "tools": [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}],
        "conversations": turns(
            ("user", "Add one."),
            ("assistant", "<think>Use f.</think> On it."),
            ("function_call", call(x=1)),
            ("observation", "2"),
            ("assistant", "It is 2."),
        ),
        "meta": {"scenario": scenario, "model": model, "rep": rep, "pass": passed},
        **fields,
    }


def write_jsonl(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(each) + "\n" for each in records), encoding="utf-8")
    return path


def read_jsonl(path):
    with path.open("rb") as lines:
        return [json.loads(line) for line in lines]


def write_dataset(folder, records):
    """A folder in the card's layout, with a full file for each model."""
    for model in {each["meta"]["model"] for each in records}:
        write_jsonl(folder / f"data/full/{model}.jsonl", [r for r in records if r["meta"]["model"] == model])
    return folder
