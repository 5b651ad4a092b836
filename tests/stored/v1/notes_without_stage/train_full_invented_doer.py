# python train_full_invented_doer.py [--model_name_or_path NAME] [--use_peft] [any other option of SFTConfig or ModelConfig]
# On several GPUs: torchrun --nproc_per_node 4 train_full_invented_doer.py --use_peft
# Qwen3.5 needs `pip install flash-linear-attention causal-conv1d` on a GPU. Without them, most layers take a slow path.
import copy
import glob
import json
import shlex
from pathlib import Path
from typing import Any

import torch
from datasets import Features, Image, List, Value, load_dataset
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, AutoProcessor
from trl import SFTConfig, SFTTrainer, ModelConfig, TrlParser, get_peft_config, get_quantization_config

HERE = Path(__file__).resolve().parent
VLLM_OPTIONS = '--served-model-name student --max-model-len 65536 --enable-auto-tool-choice --tool-call-parser qwen3_coder --reasoning-parser qwen3'
# A server applies an adapter only to the language model.
NOT_LANGUAGE = r".*\.(visual|vision_\w+|audio_\w+|embed_vision|embed_audio|connector|multi_modal_projector)\..*"
TEXT = Value("string")
MESSAGE = {"role": TEXT, "content": List({"type": TEXT, "text": TEXT}), "reasoning_content": TEXT}
FEATURES = Features(
    id=TEXT,
    images=List(Image(mode="RGB")),
    messages=List(MESSAGE | {"loss": Value("bool")}),
)
# In the rows, this text stands before and after the tools.
BEFORE = 'Your tools, one on each line:\n\n<tools>\n'
AFTER = '\n</tools>\n\nTo use a tool, end your reply with a block like this one, with a parameter for each argument:\n\n<tool_call>\n<function=NAME>\n<parameter=ARGUMENT>\nVALUE\n</parameter>\n</function>\n</tool_call>'
# Qwen3.5's layout, with no loss on an empty think block, or on a reply that is marked so.

MASKING_TEMPLATE = r"""
{%- for message in messages %}
    {%- set text %}
        {%- for part in ([{"type": "text", "text": message.content}] if message.content is string else message.content) %}
            {{- part.text if part.type == "text" else "<|vision_start|><|image_pad|><|vision_end|>" }}
        {%- endfor %}
    {%- endset %}
    {%- set text = (text | trim) + ("\n\n" if text.endswith("</think>\n\n") else "") %}
    {{- "<|im_start|>" + message.role + "\n" }}
    {%- if message.role == "assistant" and not text.startswith("<think>") %}{{ "<think>\n\n</think>\n\n" }}{% endif %}
    {%- if message.role == "assistant" and message.loss is not false %}
        {%- generation %}{{ text + "<|im_end|>\n" }}{% endgeneration %}
    {%- else %}
        {{- text + "<|im_end|>\n" }}
    {%- endif %}
{%- endfor %}"""


def template_wording(processor: Any) -> tuple[str, str] | None:
    """The text before and after the tools in the model's system turn, if it teaches Qwen3.5's tags for calls."""
    tool = {"type": "function", "function": {"name": "probe"}}
    turns = [{"role": role, "content": [{"type": "text", "text": "PROBE"}]} for role in ("system", "user")]
    try:
        bare, listed = (
            processor.apply_chat_template(turns, tools=tools, tokenize=False).partition("PROBE")[0]
            for tools in (None, [tool])
        )
    except Exception:  # no template, or one that refuses a system turn or tools, with any error it likes
        return None
    before, _, after = listed.removeprefix(bare).partition(json.dumps(tool))
    return (before, after.removesuffix("\n\n")) if "<function=" in after else None


def reword(turns, before, after):
    first = turns[0]["content"][0]
    if turns[0]["role"] == "system" and first["text"].startswith(BEFORE):
        first["text"] = before + first["text"].removeprefix(BEFORE).replace(AFTER, after, 1)
    return {"messages": turns}


def as_strings(row):
    """A text model's template takes no lists of parts."""
    return {
        name: [turn | {"content": "".join(part["text"] for part in turn["content"])} for turn in row[name]]
        for name in ['messages']
    }


def load(name, processor):
    """The rows, with their tools in the words that the model meets at inference."""
    rows = load_dataset("json", data_files=glob.escape(str(HERE / name)), features=FEATURES, split="train")
    if (wording := template_wording(processor)) is not None:
        options = {"before": wording[0], "after": wording[1]}
        rows = rows.map(reword, input_columns="messages", fn_kwargs=options, features=FEATURES, writer_batch_size=50)
    if hasattr(processor, "tokenizer"):
        return rows
    if any(rows.with_format("arrow")["images"].to_pylist()):
        raise SystemExit(f"{name} has images, and this model takes text only. Name a vision-language model.")
    columns = ['messages']
    features = {k: List(v.feature | {"content": TEXT}) if k in columns else v for k, v in FEATURES.items() if k != "images"}
    return rows.remove_columns("images").map(as_strings, features=Features(features), writer_batch_size=50)


def parse(arguments):
    """The trainer's and the model's options. One that would do nothing is refused."""
    has_bfloat16 = torch.cuda.is_available() and torch.cuda.is_bf16_supported()
    parser = TrlParser((SFTConfig, ModelConfig))
    parser.set_defaults(
        model_name_or_path='Qwen/Qwen3.5-9B',
        # The data depends on these.
        max_length=None,  # so that no row is cut: set a limit with `mmts export --max-row-tokens`
        assistant_only_loss=True,
        # A starting point, not tuned.
        learning_rate=None,  # it depends on --use_peft, and is set below
        per_device_train_batch_size=1,
        gradient_accumulation_steps=8,
        num_train_epochs=1,
        per_device_eval_batch_size=1,
        eval_strategy="epoch",
        bf16=has_bfloat16,
        dtype="bfloat16" if has_bfloat16 else "float32",
        output_dir=str(HERE / "checkpoints" / 'full_invented_doer'),
    )
    config, model = parser.parse_args_and_config(arguments)
    if config.learning_rate is None:
        config.learning_rate = 1.0e-4 if model.use_peft else SFTConfig.learning_rate
    changed = [name for name, value in vars(model).items() if value != getattr(ModelConfig(), name)]
    need_peft = [name for name in changed if "lora" in name or name == "use_dora" or name.startswith("load_in_")]
    if need_peft and not model.use_peft:
        raise SystemExit(f"--{need_peft[0]} is for LoRA. Add --use_peft.")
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
    if template_wording(processor) is None:
        raise SystemExit(
            f"{model.model_name_or_path} is of another family than Qwen3.5, whose markup the rows have. "
            "For such a model, export with --stage sft --to trl, which uses the model's own template."
        )
    rows, masking = load('full_invented_doer.jsonl', processor), copy.deepcopy(processor)
    if "<think>" in str(processor.chat_template) and "<|im_start|>" in str(processor.chat_template):
        masking.chat_template = MASKING_TEMPLATE
    elif any(turn["loss"] is False for turns in rows["messages"] for turn in turns):
        raise SystemExit("Some replies must have no loss, and this template cannot mask them. Export with --stage sft.")
    trainer = SFTTrainer(
        model.model_name_or_path,
        args=config,
        processing_class=masking,
        train_dataset=rows,
        eval_dataset=load('full_invented_doer.holdout.jsonl', processor),
        quantization_config=get_quantization_config(model),
        peft_config=lora_config(model, processor),
    )
    trainer.processing_class = processor  # checkpoints keep the model's own template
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
