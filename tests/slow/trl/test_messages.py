"""The rows of `to_messages` in a real chat template and in TRL, and the column `length`."""

import json

import datasets
import pytest
import torch
from transformers import AutoProcessor
from trl import SFTConfig, SFTTrainer

import mm_toolsandbox_traces as mmts
from tests.odd_images import check_trainer_sees_the_pixels, write_odd_images
from tests.slow.tiny import qwen_template, write_tiny_qwen, write_tiny_text_model

pytestmark = pytest.mark.filterwarnings("ignore::mm_toolsandbox_traces.TraceWarning")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_tiny_qwen(tmp_path_factory.mktemp("qwen"), qwen_template())


@pytest.fixture(scope="module")
def processor(model):
    return AutoProcessor.from_pretrained(model)


def config(folder, **more):
    return SFTConfig(folder, max_steps=1, use_cpu=True, bf16=False, max_length=None, report_to=[], **more)


def text_of(processor, messages, tools):
    return processor.apply_chat_template(messages, tools=tools or None, tokenize=False)


def test_the_template_gives_the_text_of_the_trace(processor, real):
    for source in (mmts.SAMPLE, real / "toolsandbox-small", real / "toolsandbox-traces"):
        rows = mmts.to_messages(mmts.load_dataset(source, split="train"))
        for row, trace in zip(rows, mmts.read_traces(source), strict=True):
            assert text_of(processor, row["messages"], row["tools"]) == text_of(
                processor, trace.to_messages(), trace.tools
            )


def test_sft_trainer_takes_the_rows_for_a_text_model(model, processor, real, tmp_path):
    rows = mmts.load_dataset(real / "toolsandbox-small", split="train[:4]")
    text_model = write_tiny_text_model(tmp_path / "text", model)
    trainer = SFTTrainer(
        str(text_model), config(tmp_path, per_device_train_batch_size=1), train_dataset=mmts.to_messages(rows)
    )
    tokenizer = trainer.processing_class
    for row, trained in zip(rows, trainer.train_dataset, strict=True):
        trace = mmts.Trace.from_row(row)
        text = tokenizer.decode(trained["input_ids"])
        assert text == text_of(tokenizer, trace.to_messages(), trace.tools) and json.dumps(trace.tools[0]) in text
    assert trainer.train().training_loss > 0


def test_sft_trainer_batches_rows_of_like_length_with_the_collators_labels(model, processor, tmp_path):
    collator = mmts.Collator(processor)
    rows = collator.split(mmts.training_set(mmts.SAMPLE, "full_gpt", tokenizer=processor, max_image_side=128))
    assert list(rows["length"]) == [collator([row])["input_ids"].shape[1] for row in rows]
    options = {"remove_unused_columns": False, "dataset_kwargs": {"skip_prepare_dataset": True}}
    arguments = config(tmp_path, per_device_train_batch_size=2, train_sampling_strategy="group_by_length", **options)
    trainer = SFTTrainer(str(model), arguments, train_dataset=rows, data_collator=collator, processing_class=processor)
    batch = next(iter(trainer.get_train_dataloader()))
    assert batch["attention_mask"].sum(dim=1).max() == max(rows["length"])
    longest = collator([rows[list(rows["length"]).index(max(rows["length"]))]])
    assert torch.equal(batch["labels"][:1], longest["labels"]) and len(batch["pixel_values"])


def test_split_corrects_the_length_of_a_row_that_it_cuts(processor):
    rows = mmts.training_set(mmts.SAMPLE, "full_opus", tokenizer=processor, max_image_side=128)
    collator = mmts.Collator(processor, max_tokens=max(rows["length"]) - 1)
    cut = collator.split(rows)
    assert list(cut["length"]) == [collator([row])["input_ids"].shape[1] for row in cut] != list(rows["length"])


def test_odd_images_reach_trl_and_the_collator_right(processor, tmp_path):
    check_trainer_sees_the_pixels(
        tmp_path, "trl", lambda path: datasets.Image().decode_example({"path": path, "bytes": None})
    )
    collator = mmts.Collator(processor)
    pixels = [collator([row])["pixel_values"] for row in mmts.training_set(write_odd_images(tmp_path / "odd"))]
    assert all(torch.allclose(each, pixels[0], atol=0.05) for each in pixels)
