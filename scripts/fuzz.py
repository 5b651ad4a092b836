"""Fuzz the reader or the turn parser: `python -m scripts.fuzz reader|turns -max_total_time=600`.

It needs `atheris` and the test dependencies. Any exception is a finding.
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["mm_toolsandbox_traces"]):
    from mm_toolsandbox_traces.trace.dialogue import Dialogue, flatten
    from tests.invented import record
    from tests.loader.records.test_properties import PIECES, lines, read


def reader(data: bytes) -> None:
    read(data, shards=1 + len(data) % 3, derive_steps=bool(len(data) % 2))


def turns(data: bytes) -> None:
    roles = ("function_call", "assistant", "observation", "user")
    values = data.decode(errors="replace").split("\0")
    dialogue = Dialogue({"from": roles[len(value) % 4 * bool(n)], "value": value} for n, value in enumerate(values))
    Dialogue(flatten(dialogue.grouped())).grouped()


def main() -> None:
    said = record()["conversations"]
    said[0]["value"] = long = "Long enough to be reused. " * 11
    steps = [record(system=long, conversations=said[:end]) for end in (3, 5)]
    chat = {"messages": [{"role": "system", "content": "S"}, {"role": "user", "content": "<image>"}], "images": ["a"]}
    seeds = [lines(steps), lines([chat]), json.dumps(steps, indent=1).encode(), gzip.compress(lines(steps))]
    seeds += [lines(steps).decode().encode("utf-16"), *(turn["value"].encode() for turn in steps[1]["conversations"])]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate([*seeds, "".join(PIECES).encode()]):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], corpus, *sys.argv[2:]], {"reader": reader, "turns": turns}[sys.argv[1]])
        atheris.Fuzz()


if __name__ == "__main__":
    main()
