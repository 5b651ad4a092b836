"""Each stage in the real TRL, as the exported script makes its trainer. Only the model is a stand-in."""

import runpy
from types import SimpleNamespace

import pytest
import torch
from transformers import AutoProcessor

import mm_toolsandbox_traces as mmts
from tests.shapes import write_judged, write_marked
from tests.slow.served import (
    CASES,
    check_harness,
    check_rejected,
    check_served,
    export_harness_run,
    export_stage,
    served_steps,
    served_text,
)
from tests.slow.tiny import VOCABULARY, qwen_template, write_tiny_qwen, write_tiny_text_model
from tests.slow.trained import loss_runs

pytestmark = pytest.mark.filterwarnings("ignore::mm_toolsandbox_traces.TraceWarning")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_tiny_qwen(tmp_path_factory.mktemp("qwen"), qwen_template())


@pytest.fixture(scope="module")
def text_model(tmp_path_factory, model):
    return write_tiny_text_model(tmp_path_factory.mktemp("text"), model)


def make_trainer(script, model, *options):
    return runpy.run_path(str(script))["make_trainer"](["--model_name_or_path", str(model), *options])


def collated(trainer):
    """For each row, the tokens and labels of each sequence that the trainer's collator makes of it."""
    for row in trainer.train_dataset:
        batch = trainer.data_collator([row])
        tokens = batch["input_ids"]
        labels = batch["labels"] if "labels" in batch else tokens.where(batch["completion_mask"] == 1, -100)
        masks = batch.get("attention_mask", torch.ones_like(tokens)) == 1
        yield [
            (one[mask].tolist(), other[mask].tolist()) for one, other, mask in zip(tokens, labels, masks, strict=True)
        ]


@pytest.mark.parametrize(
    ("stage", "name", "config", "options"),
    [
        *(("sft", *case) for case in CASES),
        ("kto", "shapes", "full", {}),
        ("kto", *CASES[1]),
        ("dpo", "sample", "full_kimi", {}),
    ],
)
def test_each_step_is_trained_behind_its_served_prompt(sources, model, tmp_path, stage, name, config, options):
    manifest, ids = export_stage(sources[name], config, options, stage, "trl", tmp_path / "out")
    trainer = make_trainer(tmp_path / f"out/train_{stage}.py", model)
    tokenizer, rows = trainer.processing_class.tokenizer, list(collated(trainer))
    firsts = [(each, *sides[0]) for each, sides in zip(ids, rows, strict=True)]
    check_served(sources[name], config, options, manifest, tokenizer, firsts)
    for sides in rows if stage == "dpo" else ():
        check_rejected(tokenizer, *sides)


@pytest.mark.parametrize(("stage", "route", "thinks"), [("sft", "card", True), ("kto", "imported", False)])
def test_each_step_is_trained_behind_the_benchmarks_request(model, tmp_path, stage, route, thinks):
    export_harness_run(tmp_path, stage, "trl", route, thinks)
    trainer = make_trainer(tmp_path / f"out/train_{stage}.py", model)
    check_harness(trainer.processing_class.tokenizer, [sides[0] for sides in collated(trainer)], route, thinks)


def test_grpo_prompts_are_the_served_ones(model, tmp_path):
    mmts.export(mmts.SAMPLE, "full_kimi", stage="grpo", to="trl", out=tmp_path)
    processor = AutoProcessor.from_pretrained(model)
    rows = runpy.run_path(str(tmp_path / "train_grpo.py"))["load"]("grpo.jsonl", processor)
    for row, step in zip(rows, served_steps(mmts.SAMPLE, "full_kimi"), strict=True):
        text = processor.apply_chat_template(row["prompt"], add_generation_prompt=True, tokenize=False)
        tokens = processor(text=[text], images=row["images"] or None)["input_ids"][0]
        prompt, reply = served_text(processor.tokenizer, mmts.SAMPLE, *step)
        assert processor.tokenizer.decode(tokens) == prompt
        assert mmts.reward([reply], reference=[row["reference"]]) == [1.0]


@pytest.mark.parametrize("images", [True, False], ids=["vision", "text"])
@pytest.mark.parametrize("stage", ["sft", "kto", "dpo", "grpo"])
def test_the_script_takes_a_step(model, text_model, tmp_path, monkeypatch, stage, images):
    rewarded, reward = [], mmts.graded_reward
    spy = lambda **given: rewarded.append(given["is_truncated"]) or reward(**given)  # noqa: E731
    monkeypatch.setattr(mmts, "graded_reward", spy, raising=False)
    export_stage(write_judged(tmp_path / "in", images), None, {"holdout": 0.5}, stage, "trl", tmp_path / "out")
    options = ["--max_steps", "1", "--gradient_accumulation_steps", "2", "--save_strategy", "no"]
    options += ["--num_generations", "2", "--max_completion_length", "4", "--per_device_eval_batch_size", "2"] * (
        stage == "grpo"
    )
    trainer = make_trainer(tmp_path / f"out/train_{stage}.py", model if images else text_model, *options)
    result = trainer.train()
    assert result.global_step == 1 and (stage == "grpo" or 0 < result.training_loss < 20)
    assert bool(rewarded) == (stage == "grpo") and all(cut_off == [True, True] for cut_off in rewarded)


@pytest.mark.parametrize("options", [{"stage": "sft"}, {}], ids=["sft", "per_step"])
def test_lora(model, tmp_path, options):
    mmts.export(write_judged(tmp_path / "in"), to="trl", out=tmp_path / "out", **options)
    (script,) = (tmp_path / "out").glob("train_*.py")
    trainer = make_trainer(script, model, "--use_peft", "--max_steps", "1", "--gradient_accumulation_steps", "1")
    trainer.train()
    assert any(weight.abs().sum() > 0 for name, weight in trainer.model.named_parameters() if "lora_B" in name)
    assert trainer.args.learning_rate == 1e-4
    assert all("language_model" in name for name, weight in trainer.model.named_parameters() if weight.requires_grad)


def test_no_option_is_ignored(model, tmp_path, monkeypatch):
    mmts.export(write_judged(tmp_path / "in"), stage="sft", to="trl", out=tmp_path / "out")
    script = tmp_path / "out/train_sft.py"
    options = ["--attn_implementation", "eager", "--model_init_kwargs", '{"dtype": "bfloat16"}']
    trainer = make_trainer(script, model, *options, "--use_peft", "--learning_rate", "2e-5")
    loaded = trainer.model.get_base_model()
    assert (loaded.config._attn_implementation, loaded.dtype) == ("eager", torch.bfloat16)
    assert trainer.args.learning_rate == 2e-5
    with pytest.raises(ImportError, match="bitsandbytes"):  # which is not installed, so the option did arrive
        make_trainer(script, model, "--use_peft", "--load_in_4bit")
    for option in (["--packing"], ["--max_length", "512"], ["--lora_r", "8"], ["--load_in_4bit"]):
        with pytest.raises(SystemExit, match=f"{option[0]} (has no effect|is for LoRA)"):
            make_trainer(script, model, *option)

    parse = runpy.run_path(str(script))["parse"]
    assert parse([])[1].dtype == "float32"
    gpu = SimpleNamespace(cuda=SimpleNamespace(is_available=lambda: True, is_bf16_supported=lambda: True))
    monkeypatch.setitem(parse.__globals__, "torch", gpu)
    config, options = parse(["--use_cpu"])
    assert (config.bf16, options.dtype) == (True, "bfloat16")


@pytest.mark.parametrize("options", [{"stage": "kto"}, {}], ids=["kto", "per_step"])
def test_rows_in_qwens_markup_refuse_another_family(tmp_path, options):
    with pytest.warns(mmts.TraceWarning, match="another family"):
        mmts.export(
            write_judged(tmp_path / "in", False), to="trl", out=tmp_path / "out", tokenizer=VOCABULARY, **options
        )
    (script,) = (tmp_path / "out").glob("train_*.py")
    with pytest.raises(SystemExit, match=r"another family.*--stage sft --to trl"):
        make_trainer(script, VOCABULARY)


@pytest.mark.parametrize("config", ["full", "per_step"])
@pytest.mark.parametrize("takes_images", [True, False], ids=["vision", "text"])
def test_a_plain_export_has_no_loss_on_a_marked_reply_or_an_empty_block(
    model, text_model, tmp_path, config, takes_images
):
    mmts.export(write_marked(tmp_path / "in"), config, to="trl", out=tmp_path / "out")
    trainer = make_trainer(tmp_path / f"out/train_{config}.py", model if takes_images else text_model)
    tokenizer = getattr(trainer.processing_class, "tokenizer", trainer.processing_class)
    (((tokens, labels),),) = collated(trainer)
    assert loss_runs(tokenizer, tokens, labels) == ["Right.<|im_end|>\n"] and "Wrong." in tokenizer.decode(tokens)
    assert trainer.processing_class.chat_template == qwen_template()


def test_a_text_model_refuses_images(text_model, tmp_path):
    mmts.export(write_judged(tmp_path / "in"), stage="sft", to="trl", out=tmp_path / "out")
    with pytest.raises(SystemExit, match="takes text only"):
        make_trainer(tmp_path / "out/train_sft.py", text_model)


def test_max_tokens_keeps_the_steps_that_fit(model, tmp_path):
    options = {"stage": "sft", "to": "trl", "out": tmp_path, "tokenizer": model}
    whole = mmts.export(mmts.SAMPLE, "full_kimi", **options).configs["sft"]
    rows = [sides[0] for sides in collated(make_trainer(tmp_path / "train_sft.py", model))]
    assert whole.cost.processed == sum(len(tokens) for tokens, _ in rows)
    assert whole.cost.with_loss == sum(label != -100 for _, labels in rows for label in labels)
    limit = whole.tokens["median"]
    ends = [n + 2 for _, ls in rows for n, label in enumerate(ls) if label != -100 and ls[n + 1] == -100]
    short = mmts.export(mmts.SAMPLE, "full_kimi", max_tokens=limit, **options).configs["sft"]
    assert 0 < short.steps.trained == sum(end <= limit for end in ends) < whole.steps.trained
    assert short.steps.skipped["too_long"] == whole.steps.trained - short.steps.trained
