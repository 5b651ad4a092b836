"""Train SmolLM2-135M-Instruct on ToolSandbox runs with the guide's commands, and score it before and after.

Run `python benchmarks/proof.py FOLDER` in the TRL environment of `.ci/trainers`, with MMTS_REAL_DATA set. It takes
about three hours on one core. If it is stopped after the training, the same command goes on from there.
"""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

import mm_toolsandbox_traces as mmts

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FEWEST_HELD_OUT = 25
WORDS_OF_A_FAMILY = 2
"""Scenarios whose names start with the same words are variants of one task, such as all `search_message_*`."""

# These were fixed before any held-out step was scored.
SEED = 0
TRAINING = "--use_peft --lora_dropout 0 --learning_rate 1e-3 --gradient_accumulation_steps 2"
ON_A_CPU = "--use_cpu --bf16 false --gradient_checkpointing false --eval_strategy no"
REPLAY = "--temperature 0 --max-reply-tokens 128"


def held_out_scenarios(source: Path) -> list[str]:
    """Draw whole families of scenarios, until enough scenarios with a passing run are held out."""
    steps = mmts.load_dataset(source, "steps", split="train").to_pandas()
    passed = set(steps[steps["pass"]].scenario)
    families: dict[tuple[str, ...], list[str]] = {}
    for scenario in sorted(set(steps.scenario)):
        families.setdefault(tuple(scenario.split("_")[:WORDS_OF_A_FAMILY]), []).append(scenario)

    held_out: list[str] = []
    for family in random.Random(SEED).sample(list(families.values()), len(families)):
        held_out += family
        if len(passed.intersection(held_out)) >= FEWEST_HELD_OUT:
            break
    return held_out


def python(*arguments: object) -> None:
    """Run a command, and print how long it took."""
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True)
    print(f"({(time.perf_counter() - start) / 60:.1f} minutes)", flush=True)


def main(folder: Path) -> None:
    source = Path(os.environ["MMTS_REAL_DATA"], "toolsandbox-traces").resolve()
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    command = ("-m", "mm_toolsandbox_traces")
    checkpoint = Path("sft/checkpoints/sft/merged")

    if not checkpoint.exists():
        holdout = [f"--holdout-scenario={name}" for name in held_out_scenarios(source)]
        python(*command, "export", source, "--to", "trl", *holdout, "--out", "sft")
        python("sft/train_sft.py", "--model_name_or_path", MODEL, *TRAINING.split(), *ON_A_CPU.split())
    for name, model in {"after": checkpoint, "before": MODEL}.items():
        if not Path(name, ".finished").exists():
            python(*command, "replay", source, "--like", "sft", "--model", model, *REPLAY.split(), "--out", name)
            Path(name, ".finished").touch()
    python(*command, "score", source, "before", "after")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
