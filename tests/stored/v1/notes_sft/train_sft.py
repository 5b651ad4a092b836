# python train_sft.py [--model_name_or_path NAME] [--use_peft] [any other option of SFTConfig or ModelConfig]
# On several GPUs: torchrun --nproc_per_node 4 train_sft.py --use_peft
# Qwen3.5 needs `pip install flash-linear-attention causal-conv1d` on a GPU. Without them, most layers take a slow path.
# 3 steps with reasoning are trained with thinking on, and 3 without it with thinking off. To train only one mode, name one teacher or add --reasoning drop.
# Send each reply's reasoning back as reasoning_content. The template keeps it until the user speaks.
# List a tool that a search registers only after that search, as the benchmark does.
# vllm serve CHECKPOINT --served-model-name student --max-model-len 65536 --enable-auto-tool-choice --tool-call-parser qwen3_coder --reasoning-parser qwen3
import glob
import shlex
from pathlib import Path

import torch
from datasets import Features, Image, List, Value, load_dataset
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, AutoProcessor
from trl import SFTConfig, SFTTrainer, ModelConfig, TrlParser, get_peft_config, get_quantization_config

import mm_toolsandbox_traces as mmts

HERE = Path(__file__).resolve().parent
VLLM_OPTIONS = '--served-model-name student --max-model-len 65536 --enable-auto-tool-choice --tool-call-parser qwen3_coder --reasoning-parser qwen3'
# A server applies an adapter only to the language model.
NOT_LANGUAGE = r".*\.(visual|vision_\w+|audio_\w+|embed_vision|embed_audio|connector|multi_modal_projector)\..*"
# The collator makes the tokens and the labels, so these options would do nothing.
WITHOUT_EFFECT = (
    "assistant_only_loss chat_template_path completion_only_loss dataset_num_proc dataset_text_field eos_token "
    "eval_packing max_length packing packing_strategy pad_to_multiple_of padding_free shuffle_dataset truncation_mode"
).split()
TEXT = Value("string")
FEATURES = Features(
    **dict.fromkeys(("id", "system", "tools", "extra"), TEXT),
    step=Value("int64"),
    conversations=List({"from": TEXT, "value": TEXT}),
    images=List(Image(mode="RGB")),
    loss=List(Value("int64")),
)


def load(name, processor):
    """The rows, without the column of images if the model takes text only."""
    rows = load_dataset("json", data_files=glob.escape(str(HERE / name)), features=FEATURES, split="train")
    if hasattr(processor, "tokenizer"):
        return rows
    if any(rows.with_format("arrow")["images"].to_pylist()):
        raise SystemExit(f"{name} has images, and this model takes text only. Name a vision-language model.")
    return rows.remove_columns("images")


def parse(arguments):
    """The trainer's and the model's options. One that would do nothing is refused."""
    has_bfloat16 = torch.cuda.is_available() and torch.cuda.is_bf16_supported()
    parser = TrlParser((SFTConfig, ModelConfig))
    parser.set_defaults(
        model_name_or_path='Qwen/Qwen3.5-9B',
        # The data depends on these.
        max_length=None,  # so that no row is cut: set a limit with `mmts export --max-row-tokens`
        remove_unused_columns=False,
        pad_to_multiple_of=None,
        # A starting point, not tuned.
        learning_rate=None,  # it depends on --use_peft, and is set below
        per_device_train_batch_size=1,
        gradient_accumulation_steps=8,
        num_train_epochs=1,
        per_device_eval_batch_size=1,
        eval_strategy="epoch",
        bf16=has_bfloat16,
        dtype="bfloat16" if has_bfloat16 else "float32",
        output_dir=str(HERE / "checkpoints" / 'sft'),
    )
    usual = {name: parser.get_default(name) for name in WITHOUT_EFFECT}
    config, model = parser.parse_args_and_config(arguments)
    if config.learning_rate is None:
        config.learning_rate = 1.0e-4 if model.use_peft else SFTConfig.learning_rate
    changed = [name for name, value in vars(model).items() if value != getattr(ModelConfig(), name)]
    need_peft = [name for name in changed if "lora" in name or name == "use_dora" or name.startswith("load_in_")]
    if need_peft and not model.use_peft:
        raise SystemExit(f"--{need_peft[0]} is for LoRA. Add --use_peft.")
    for name, value in usual.items():
        if getattr(config, name, None) != value:
            advice = "Export with --max-row-tokens." if name == "max_length" else "Leave it out."
            raise SystemExit(f"--{name} has no effect here, because mmts.Collator makes the batches. {advice}")
    return config, model


def lora_config(model, processor):
    lora = get_peft_config(model)
    if lora is not None and model.lora_target_modules in (None, "all-linear") and not model.lora_target_parameters:
        lora.target_modules = "all-linear"  # PEFT has no default for Qwen3.5
        lora.exclude_modules = NOT_LANGUAGE if hasattr(processor, "tokenizer") else None
    return lora


def make_trainer(arguments=None):
    config, model = parse(arguments)
    source = {"revision": model.model_revision, "trust_remote_code": config.trust_remote_code}
    loading = {"dtype": model.dtype, "attn_implementation": model.attn_implementation}
    config.model_init_kwargs = source | loading | (config.model_init_kwargs or {})
    processor = AutoProcessor.from_pretrained(model.model_name_or_path, **source)
    config.dataset_kwargs = (config.dataset_kwargs or {}) | {"skip_prepare_dataset": True}
    collator = mmts.Collator(processor)
    for part in (processor, getattr(processor, "tokenizer", processor)):
        part.chat_template = collator.chat_template  # it is saved with the checkpoint, so a server writes the same prompts
    trainer = SFTTrainer(
        model.model_name_or_path,
        args=config,
        data_collator=collator,
        processing_class=processor,
        train_dataset=collator.split(load('sft.jsonl', processor)),
        eval_dataset=collator.split(load('sft.holdout.jsonl', processor)),
        quantization_config=get_quantization_config(model),
        peft_config=lora_config(model, processor),
    )
    return trainer


def merge_adapter(trainer):
    """Add the saved adapter to the model, on the CPU. Any server can load the result, and not all take an adapter."""
    from peft import PeftModel

    adapter = Path(trainer.args.output_dir)
    processor = trainer.processing_class
    loader = AutoModelForImageTextToText if hasattr(processor, "tokenizer") else AutoModelForCausalLM
    options = {name: trainer.args.model_init_kwargs[name] for name in ("dtype", "revision", "trust_remote_code")}
    base = loader.from_pretrained(trainer.model.peft_config["default"].base_model_name_or_path, **options)
    PeftModel.from_pretrained(base, adapter).merge_and_unload().save_pretrained(adapter / "merged")
    processor.save_pretrained(adapter / "merged")
    return adapter / "merged"


def say_how_to_serve(folder, model_type):
    folder = shlex.quote(str(folder))
    if model_type.startswith('qwen3_5'):
        print(f"To serve the model: vllm serve {folder} {VLLM_OPTIONS}")
    else:
        print(f"To serve the model: transformers serve {folder}")
        print("That server leaves earlier reasoning, and the text beside a call, out of its prompts. vLLM keeps them.")


if __name__ == "__main__":
    trainer = make_trainer()
    trainer.train(resume_from_checkpoint=trainer.args.resume_from_checkpoint)
    trainer.save_model()
    if trainer.is_world_process_zero():
        has_adapter = hasattr(trainer.model, "peft_config")
        say_how_to_serve(merge_adapter(trainer) if has_adapter else trainer.args.output_dir, trainer.model.config.model_type)
