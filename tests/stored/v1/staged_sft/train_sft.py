# python train_sft.py [--model_name_or_path NAME] [--use_peft] [any other option of SFTConfig or ModelConfig]
# 2 steps with reasoning train the mode with thinking on, and 2 without train the mode with thinking off. To train one mode, name one teacher or add --reasoning drop.
# Send no earlier reasoning back.
# List a tool that a search registers only after that search, as the benchmark does.
import glob
from pathlib import Path

import torch
from datasets import Features, Image, List, Value, load_dataset
from transformers import AutoProcessor
from trl import SFTConfig, SFTTrainer, ModelConfig, TrlParser, get_peft_config

import mm_toolsandbox_traces as mmts

HERE = Path(__file__).resolve().parent
TEXT = Value("string")
FEATURES = Features(
    **dict.fromkeys(("id", "system", "tools", "extra"), TEXT),
    step=Value("int64"),
    conversations=List({"from": TEXT, "value": TEXT}),
    images=List(Image(mode="RGB")),
    loss=List(Value("int64")),
)


def load(name, processor):
    """The rows, with their tools in the words that the model meets at inference."""
    rows = load_dataset("json", data_files=glob.escape(str(HERE / name)), features=FEATURES, split="train")
    if hasattr(processor, "tokenizer"):
        return rows
    if any(rows.with_format("arrow")["images"].to_pylist()):
        raise SystemExit(f"{name} has images, and this model takes text only. Name a vision-language model.")
    return rows.remove_columns("images")


def make_trainer(arguments=None):
    parser = TrlParser((SFTConfig, ModelConfig))
    parser.set_defaults(
        model_name_or_path='Qwen/Qwen3.5-9B',
        # The data depends on these.
        max_length=None,  # so that no row is cut: set a limit with `mmts export --max-tokens`
        remove_unused_columns=False,
        # A starting point, not tuned.
        per_device_train_batch_size=1,
        gradient_accumulation_steps=8,
        num_train_epochs=1,
        per_device_eval_batch_size=1,
        eval_strategy="epoch",
        bf16=torch.cuda.is_available() and torch.cuda.is_bf16_supported(),
        output_dir=str(HERE / "checkpoints" / 'sft'),
    )
    config, model = parser.parse_args_and_config(arguments)
    config.model_init_kwargs = {"dtype": model.dtype, "revision": model.model_revision}
    model.lora_target_modules = model.lora_target_modules or "all-linear"  # PEFT has no default for Qwen3.5
    processor = AutoProcessor.from_pretrained(model.model_name_or_path, revision=model.model_revision)
    config.dataset_kwargs = {"skip_prepare_dataset": True}  # the collator renders each row
    trainer = SFTTrainer(
        model.model_name_or_path,
        args=config,
        data_collator=mmts.Collator(processor),
        train_dataset=load('sft.jsonl', processor),
        eval_dataset=load('sft.holdout.jsonl', processor),
        peft_config=get_peft_config(model),
    )
    return trainer


if __name__ == "__main__":
    trainer = make_trainer()
    trainer.train()
    trainer.save_model()
