#!/usr/bin/env bash
# bash train_dpo.sh [--model NAME] [any other option of `swift rlhf`]
# Serve with thinking off (enable_thinking=false): no step has reasoning, so only that mode is trained.
# List a tool that a search registers only after that search, as the benchmark does.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

# The data depends on these. Each message says whether it carries loss.
data=(
  --dataset "$here"/dpo.jsonl
  --val_dataset "$here"/dpo.holdout.jsonl --eval_strategy epoch
  --rlhf_type dpo
  --loss_scale default+ignore_empty_think+ignore_think_prefix  # the server writes these into the prompt
  --add_non_thinking_prefix false  # the rows have a think block wherever the template writes one
  --preserve_thinking true  # false removes the reasoning of earlier steps
  --strict true  # stop at a bad or over-long row, which would be skipped otherwise
  --truncation_strategy delete  # never cut through a row
)

# A starting point, not tuned.
exec swift rlhf --model Qwen/Qwen3.5-9B --use_hf true --check_model false "${data[@]}" \
  --tuner_type lora --learning_rate 5e-6 --num_train_epochs 1 \
  --per_device_train_batch_size 1 --gradient_accumulation_steps 8 \
  --report_to none --output_dir "$here"/checkpoints/dpo "$@"
