"""Invented runs whose every text says which run it is in, and the steps that each route chooses of them."""

import json

import mm_toolsandbox_traces as mmts
from tests.invented import call, read_jsonl, record, turns


def run(scenario="s1", model="teacher", rep=0, passed=True, tag=None, **fields):
    """A run of three steps, of which the second fails. `tag` stands in all its replies."""
    tag = tag or f"{scenario} {model} {rep}"
    said = turns(
        ("user", f"Do {scenario}."),
        ("function_call", call(run=tag, step=0)),
        ("observation", "ok"),
        ("function_call", call(run=tag, step=1)),
        ("observation", "Error: no."),
        ("function_call", call(run=tag, step=2)),
    )
    return record(scenario, model, rep, passed, **{"conversations": said} | fields)


def tag_of(step):
    return step.calls[0].arguments["run"]


def steps_of_rows(rows):
    """The tag of each step with loss in rows of `training_set` or of TRL's sft export, by the step's id."""
    found = []
    for row in rows:
        steps = mmts.Trace.from_row({"image": []} | row).steps
        found += [(f"{row['id'].rpartition('_step')[0]}_step{n}", tag_of(steps[n])) for n in row["loss"]]
    assert len(dict(found)) == len(found), "an id stands for two steps"
    return dict(found)


def exported_steps(folder, name="sft.jsonl"):
    return steps_of_rows(read_jsonl(folder / name))


def prompted_steps(*source, **options):
    return {prompt.id: tag_of(prompt.reply) for prompt in mmts.read_prompts(*source, **options)}


def replayed_ids(folder):
    return sorted(line["id"] for line in read_jsonl(folder / "predictions.jsonl"))


def answer_perfectly(file, steps):
    """Write the recorded reply for each id, given its tag."""
    lines = [
        {"id": name, "text": f"<tool_call>{call(run=tag, step=int(name.rpartition('_step')[2]))}</tool_call>"}
        for name, tag in steps.items()
    ]
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return file
