#!/usr/bin/env bash
# bash train_sft.sh [--model NAME] [any other option of `swift sft`]
# On several GPUs: NPROC_PER_NODE=4 bash train_sft.sh
# Qwen3.5 needs `pip install flash-linear-attention causal-conv1d` on a GPU. Without them, most layers take a slow path.
# Serve with thinking off (enable_thinking=false): no step has reasoning, so only that mode is trained.
# List a tool that a search registers only after that search, as the benchmark does.
# The benchmark shows smaller images. To train on those, add --max-image-side 1024.
# vllm serve CHECKPOINT --served-model-name student --max-model-len 65536 --enable-auto-tool-choice --tool-call-parser qwen3_coder --reasoning-parser qwen3 --default-chat-template-kwargs '{"enable_thinking": false}'
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
model=Qwen/Qwen3.5-9B

previous=
for word in "$@"; do
  [[ $previous != --model ]] || model=$word
  [[ $word != --model=* ]] || model=${word#*=}
  previous=$word
done
if [[ $model != Qwen/Qwen3.5-9B ]]; then
  config=$model/config.json
  [[ -f $config ]] || config=$(hf download --quiet "$model" config.json)
  if ! grep -q '"model_type": *"qwen3_5' "$config"; then
    echo "$model is of another family than Qwen3.5, whose markup the rows have." 'For such a model, export with --stage sft --to trl, which uses the model'"'"'s own template.' >&2
    exit 2
  fi
fi

# The data depends on these. Each message says whether it carries loss.
data=(
  --dataset "$here"/sft.jsonl
  --val_dataset "$here"/sft.holdout.jsonl --eval_strategy epoch
  --loss_scale default+ignore_empty_think+ignore_think_prefix  # the server writes these into the prompt
  --add_non_thinking_prefix false  # the rows have a think block wherever the template writes one
  --preserve_thinking true  # false removes the reasoning of earlier steps
  --strict true  # stop at a bad or over-long row, which would be skipped otherwise
  --truncation_strategy delete  # never cut through a row
)

cat >&2 <<'HOW_TO_SERVE'
The run leaves a LoRA adapter, and names its folder as last_model_checkpoint. To merge it and to serve the result:
  swift export --use_hf true --adapters ADAPTER --merge_lora true --output_dir MERGED
  vllm serve MERGED --served-model-name student --max-model-len 65536 --enable-auto-tool-choice --tool-call-parser qwen3_coder --reasoning-parser qwen3 --default-chat-template-kwargs '{"enable_thinking": false}'
HOW_TO_SERVE

# A starting point, not tuned. The model is loaded as it is stored, which is in bfloat16.
exec swift sft --model Qwen/Qwen3.5-9B --use_hf true --check_model false "${data[@]}" \
  --tuner_type lora --lora_rank 16 --lora_alpha 32 --freeze_vit true --freeze_aligner true \
  --learning_rate 1.0e-4 --num_train_epochs 1 \
  --per_device_train_batch_size 1 --gradient_accumulation_steps 8 \
  --report_to none --output_dir "$here"/checkpoints/sft "$@"
