"""`read_prompts` through Qwen3.5's own template."""

import pytest

import mm_toolsandbox_traces as mmts
from tests.slow.served import served_steps


@pytest.mark.parametrize("options", [{"reasoning": "served"}, {"reasoning": "last", "tools": "listed"}])
def test_each_prompt_is_the_one_that_is_served(qwen, options):
    prompts = mmts.read_prompts(mmts.SAMPLE, harness="none", **options)
    for prompt, (_, messages, tools) in zip(prompts, served_steps(mmts.SAMPLE, None, **options), strict=True):
        asking = {"tokenize": False, "add_generation_prompt": True}
        ours = qwen.apply_chat_template(prompt.messages, tools=prompt.tools, enable_thinking=prompt.thinking, **asking)
        thinks = bool(messages[-1]["reasoning_content"])
        assert ours == qwen.apply_chat_template(messages[:-1], tools=tools, enable_thinking=thinks, **asking)
        assert ours.count("<|image_pad|>") == len(prompt.images)


def test_steps_that_do_not_fit_are_left_out_on_every_route(qwen_folder, tmp_path):
    options = {"tokenizer": qwen_folder, "holdout": ["sample_receipts"], "out": tmp_path, "stage": "sft", "to": "trl"}
    whole = mmts.export(mmts.SAMPLE, "full_opus", **options).configs["sft"]
    limit = whole.tokens["median"]
    short = mmts.export(mmts.SAMPLE, "full_opus", max_tokens=limit, **options).configs["sft"]
    assert 0 < short.steps.held_out < whole.steps.held_out

    chosen = {"tokenizer": qwen_folder, "max_tokens": limit, "holdout": ["sample_receipts"], "split": "holdout"}
    rows = mmts.training_set(mmts.SAMPLE, "full_opus", **chosen)
    ids = [f"{row['id'].rpartition('_step')[0]}_step{number}" for row in rows for number in row["loss"]]
    assert len(ids) == short.steps.held_out
    assert [prompt.id for prompt in mmts.read_prompts(mmts.SAMPLE, "full_opus", **chosen)] == ids
    assert [prompt.id for prompt in mmts.read_prompts(mmts.SAMPLE, like=tmp_path)] == ids
