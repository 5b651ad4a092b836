"""The real SFTTrainer and its collator, as the exported script makes them. Only the model is a stand-in."""

import re
import runpy
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoProcessor
from trl.trainer.sft_trainer import DataCollatorForVisionLanguageModeling

import mm_toolsandbox_traces as mmts
from tests.invented import read_jsonl
from tests.shapes import write_pair
from tests.slow.tiny import qwen_template, write_tiny_qwen
from tests.slow.trained import CASES, check_row, export_case, loss_runs

pytestmark = pytest.mark.filterwarnings("ignore::mm_toolsandbox_traces.TraceWarning")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_tiny_qwen(tmp_path_factory.mktemp("qwen"), qwen_template())


def batches(script, model):
    """The tokenizer, and the tokens and labels of each row as the trainer would feed them."""
    trainer = runpy.run_path(script)["make_trainer"](["--model_name_or_path", str(model)])
    assert type(trainer.data_collator) is DataCollatorForVisionLanguageModeling
    loader = trainer.get_test_dataloader(trainer.train_dataset)  # in order, unlike the one for training
    rows = (
        (tokens[mask == 1].tolist(), labels[mask == 1].tolist())
        for batch in loader
        for tokens, labels, mask in zip(batch["input_ids"], batch["labels"], batch["attention_mask"], strict=True)
    )
    return trainer.processing_class.tokenizer, rows


@pytest.mark.parametrize(("name", "config"), CASES)
def test_every_row_arrives_whole(sources, model, tmp_path, name, config):
    traces, altered = export_case(sources[name], config, "trl", tmp_path)
    tokenizer, rows = batches(tmp_path / f"train_{config}.py", model)
    for trace, (tokens, labels) in zip(traces, rows, strict=True):
        check_row(trace, sources[name], trace.id in altered, tokenizer, tokens, labels)
        assert not any(re.match(r"(<think>)?\s*</think>", run) for run in loss_runs(tokenizer, tokens, labels))


@pytest.mark.parametrize("config", ["per_step", "full"])
def test_the_text_is_what_the_template_makes_of_structured_tools_and_calls(sources, model, tmp_path, config):
    traces, _ = export_case(sources["shapes"], config, "trl", tmp_path)
    tokenizer, rows = batches(tmp_path / f"train_{config}.py", model)
    trace, (tokens, _) = [pair for pair in zip(traces, rows, strict=True) if "parallel_list" in pair[0].id][-1]
    first, last = trace.steps
    calls = [{"type": "function", "function": {"name": c.name, "arguments": c.arguments}} for c in first.calls]
    structured = [
        {"role": "system", "content": trace.system},
        {"role": "user", "content": trace.turns[0].text},
        {"role": "assistant", "content": "", "tool_calls": calls},
        *({"role": "tool", "content": result} for result in first.results),
        {"role": "assistant", "content": last.text},
    ]
    render = AutoProcessor.from_pretrained(model).apply_chat_template
    assert tokenizer.decode(tokens) == render(structured, tools=trace.tools, tokenize=False)


@pytest.mark.parametrize("template", [None, "{{ messages }}", "{{ tools | tojson }}{{ messages }}", "{{ 1 / 0 }}"])
def test_another_template_leaves_the_rows_as_they_are(sources, model, tmp_path, template):
    export_case(sources["shapes"], "full", "trl", tmp_path)
    processor = AutoProcessor.from_pretrained(model)
    processor.chat_template = template
    rows = runpy.run_path(tmp_path / "train_full.py")["load"]("full.jsonl", processor)
    written = [row["messages"][0]["content"][0]["text"] for row in read_jsonl(tmp_path / "full.jsonl")]
    assert [turns[0]["content"][0]["text"] for turns in rows["messages"]] == written


@pytest.mark.parametrize("config", ["per_step", "full"])
def test_the_script_takes_an_optimiser_step(model, tmp_path, config):
    out = tmp_path / "café [1] 'x'"
    mmts.export(write_pair(tmp_path / "in"), config, to="trl", out=out, holdout=0.5)
    options = ["--model_name_or_path", model, "--max_steps", "1", "--gradient_accumulation_steps", "1"]
    subprocess.run([sys.executable, out / f"train_{config}.py", *options], check=True)
    before, after = (load_file(folder / "model.safetensors") for folder in (model, out / "checkpoints" / config))
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert any("visual" in name for name in changed) and "lm_head.weight" in changed
    assert all(tensor.isfinite().all() for tensor in after.values())


def test_lengths_are_those_that_the_trainer_sees(model, tmp_path):
    done = mmts.export(mmts.SAMPLE, "full", to="trl", out=tmp_path, tokenizer=model)
    lengths = sorted(len(tokens) for tokens, _ in batches(tmp_path / "train_full.py", model)[1])
    spread = done.configs["full"].tokens
    assert done.image_tokens == "measured"
    assert (spread["min"], spread["median"], spread["max"]) == (lengths[0], lengths[21], lengths[-1])

    done = mmts.export(mmts.SAMPLE, "full", to="trl", out=tmp_path, tokenizer=model, max_tokens=lengths[21])
    kept = sorted(len(tokens) for tokens, _ in batches(tmp_path / "train_full.py", model)[1])
    assert kept == [length for length in lengths if length <= lengths[21]]
    assert sorted(row["tokens"] for row in done.configs["full"].dropped) == lengths[len(kept) :]
