"""The truth about tau-bench's airline runs, from the actions that each task expects, and the same runs as code."""

import json

from tests.invented import read_jsonl, write_dataset

FILES = {"gpt4o": "gpt-4o-airline.json", "qwen3_8b": "qwen3-8b-airline.json"}
WRITES = ("book_", "cancel_", "update_", "send_")


def keywords(arguments):
    return ", ".join(f"{name}={value!r}" for name, value in arguments.items())


def with_variables(name, arguments):
    lines = [f"the_{key} = {value!r}" for key, value in arguments.items()]
    return "\n".join([*lines, f"{name}({', '.join(f'{key}=the_{key}' for key in arguments)})"])


STYLES = [
    lambda name, arguments: f"r = {name}({keywords(arguments)}); print(r)",
    lambda name, arguments: f"import json\nprint(json.dumps({name}(**{arguments!r})))",
    lambda name, arguments: f"args = json.loads({json.dumps(arguments)!r})\nout = {name}(**args)\nprint(out.strip())",
    lambda name, arguments: f"try:\n    print({name}({keywords(arguments)}))\nexcept Exception as e:\n    print(e)",
    with_variables,
]


def truths(real):
    """For each run: `("wrong", step of its first write that works and is not expected)`, `omitted` or `neither`."""
    found = {}
    for model, file in FILES.items():
        for run in json.loads((real / "tau-bench" / file).read_text()):
            if run["traj"]:
                found[f"airline_{run['task_id']:02}_{model}_rep{run['trial']}"] = truth(run)
    return found


def truth(run):
    actions = run["info"]["task"]["actions"] if "task" in run["info"] else []
    expected = [(each["name"], each["kwargs"]) for each in actions if each["name"].startswith(WRITES)]
    results = iter(message["content"] for message in run["traj"] if message["role"] == "tool")
    steps = [message for message in run["traj"] if message["role"] == "assistant"]
    for number, step in enumerate(steps):
        for call in step.get("tool_calls") or []:
            made = (call["function"]["name"], json.loads(call["function"]["arguments"]))
            if next(results, "Error").startswith("Error") or not made[0].startswith(WRITES):
                continue
            match = next((each for each in expected if each[0] == made[0] and holds(made[1], each[1])), None)
            if match is None:
                return "wrong", number
            expected.remove(match)
    return ("omitted" if expected else "neither"), None


def holds(made, expected):
    """A flight may have more keys than the expected one, which the tools ignore."""
    if isinstance(expected, dict):
        return all(key in made and holds(made[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(made) == len(expected) and all(map(holds, made, expected))
    return made == expected


def as_code(real, folder):
    """Write the runs again with each call inside `execute_code`. The style changes from one call to the next."""
    records = [each for model in FILES for each in read_jsonl(real / f"airline-traces/data/full/{model}.jsonl")]
    turns = [turn for each in records for turn in each["conversations"] if turn["from"] == "function_call"]
    for number, turn in enumerate(turns):
        calls = json.loads(turn["value"])
        calls = calls if isinstance(calls, list) else [calls]
        codes = [STYLES[number % len(STYLES)](call["name"], call["arguments"]) for call in calls]
        turn["value"] = json.dumps([{"name": "execute_code", "arguments": {"code": code}} for code in codes])
    return write_dataset(folder, records)
