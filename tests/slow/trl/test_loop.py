"""The whole loop, for real and on loopback: export, train, serve, replay, score. It proves the plumbing, not a gain."""

import json
import os
import re
import runpy
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from transformers import AutoProcessor

import mm_toolsandbox_traces as mmts
from tests.conftest import ROOT
from tests.invented import read_jsonl
from tests.slow.tiny import qwen_template, write_tiny_qwen

IMAGES = {"image_dir": mmts.SAMPLE_IMAGES, "max_image_side": 64}


@contextmanager
def served(folder):
    """`transformers serve`, which loads whichever folder a request names."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(
        [*command, "--device", "cpu"], cwd=folder, env=os.environ | {"HF_HUB_OFFLINE": "1"}
    ) as server:
        try:
            for _ in range(600):
                assert server.poll() is None
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def train(script, before, after):
    """The script's model, rows and collator. Logits are made only where there is loss, which is far quicker."""
    trainer = runpy.run_path(str(script))["make_trainer"](["--model_name_or_path", str(before)])
    model, batches = trainer.model.train(), [trainer.data_collator([row]) for row in trainer.train_dataset]
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-2)
    for _ in range(200):
        losses = []
        for batch in batches:
            places = (batch["labels"][0, 1:] != -100).nonzero()[:, 0]
            hidden = model.model(**{key: batch[key] for key in batch if key != "labels"}).last_hidden_state
            losses.append(
                torch.nn.functional.cross_entropy(model.lm_head(hidden[0, places]), batch["labels"][0, places + 1])
            )
        sum(losses).backward()
        optimiser.step()
        optimiser.zero_grad()
        if max(losses) < 0.01:
            break
    trainer.save_model(after)


def with_one_tool(row):
    """The tools are most of a prompt, and so of the time that it takes to learn it."""
    return {"tools": json.dumps(json.loads(row["tools"])[:1])}


def prompt_lengths(processor, dataset):
    """For each step with loss, how many tokens stand before it in training."""
    for row in dataset:
        has_loss = (mmts.Collator(processor)([row])["labels"][0] != -100).tolist()
        yield from (n for n in range(1, len(has_loss)) if has_loss[n] and not has_loss[n - 1])


def test_training_raises_the_score(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    before, after = write_tiny_qwen(tmp_path / "before", qwen_template(), width=32), tmp_path / "after"
    processor = AutoProcessor.from_pretrained(before)
    steps, thinking = (
        mmts.load_dataset(mmts.SAMPLE, f"per_step_{name}", split="train[:2]").map(with_one_tool)
        for name in ("opus", "kimi")
    )
    mmts.export(steps, stage="sft", to="trl", out=tmp_path / "sft", **IMAGES)
    train(tmp_path / "sft/train_sft.py", before, after)

    with served(tmp_path) as url:
        options = {"url": url, "temperature": 0.0, "concurrency": 1, **IMAGES}
        files = [
            mmts.replay(steps, model=str(m), out=tmp_path / f"{m.name}-replies", max_tokens=120, **options).path
            for m in (before, after)
        ]
        thought = mmts.replay(thinking, model=str(after), out=tmp_path / "thinking", max_tokens=1, **options).path
    untrained, trained = mmts.score(steps, *files)["predictions"]
    assert (untrained["errors"], trained["errors"], trained["steps"]) == (0, 0, 2)
    assert trained["exact"] > untrained["exact"]

    def counted(file):
        return [line["usage"]["prompt_tokens"] for line in read_jsonl(file)]

    # This server leaves out the text of an earlier reply that makes a call.
    first, second = prompt_lengths(processor, mmts.training_set(steps, **IMAGES))
    left_out = processor.tokenizer(mmts.Trace.from_row(steps[0]).steps[0].text + "\n\n")["input_ids"]
    assert counted(files[1]) == [first, second - len(left_out)]
    # It leaves out the earlier reasoning too, so it serves what `--reasoning last` trains.
    served_lengths, last_lengths = (
        list(prompt_lengths(processor, mmts.training_set(thinking, reasoning=mode, **IMAGES)))
        for mode in ("served", "last")
    )
    assert counted(thought) == last_lengths != served_lengths


def test_the_guides_training_command(cli, tmp_path, monkeypatch):
    guide = (ROOT / "docs/guide.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    assert cli(*re.search(r"(?m)^mmts (export .*)", guide)[1].split()).returncode == 0
    options = ["--model_name_or_path", write_tiny_qwen(tmp_path / "model", qwen_template()), "--max_steps", "1"]
    options += ["--gradient_accumulation_steps", "1", "--eval_strategy", "no"]
    subprocess.run([sys.executable, *re.search(r"(?m)^python (.*)", guide)[1].split(), *options], check=True)
    assert (tmp_path / "sft/checkpoints/sft/adapter_config.json").is_file()
