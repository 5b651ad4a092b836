import json

import mm_toolsandbox_traces as mmts
from tests.invented import record, turns


def test_over_two_gigabytes_of_text_in_a_thousand_rows(tmp_path):
    """In one batch, they would overflow Arrow's 32-bit offsets: LLaMA-Factory 7526, axolotl 1888."""
    text = "x" * 2_200_000
    line = json.dumps(record(id="ID", conversations=turns(("user", "Go."), ("assistant", text)))).encode()
    with (tmp_path / "large.jsonl").open("wb") as file:
        file.writelines(line.replace(b"ID", b"%d" % number, 1) + b"\n" for number in range(1000))
    rows = mmts.load_dataset(tmp_path / "large.jsonl", split="train", cache_dir=tmp_path / "cache")
    assert len(rows) == 1000 and rows.shuffle(seed=0)[999]["conversations"][1]["value"] == text
    for path in [tmp_path / "large.jsonl", *tmp_path.rglob("*.arrow")]:
        path.unlink()
