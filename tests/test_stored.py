"""Folders that releases wrote from invented chats. Add one for each format version, and never remake one."""

import json
import shutil

import pytest

import mm_toolsandbox_traces as mmts
from mm_toolsandbox_traces import Call, Step
from mm_toolsandbox_traces.sources.stamp import FORMAT_VERSION
from tests.conftest import ROOT

CALLING = Step("Use the tool.", "", [Call("add", {"a": 2, "b": 3})], ["5"])


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    return shutil.copytree(ROOT / f"tests/stored/v{request.param}", tmp_path / "stored")


@pytest.mark.parametrize("kind", ["imported", "built"])
def test_it_opens_whole(stored, kind):
    assert mmts.validate(stored / kind).problems == []
    assert [trace.steps for trace in mmts.read_traces(stored / kind)] == [[CALLING, Step(text=t)] for t in ("5.", "6.")]
    assert len(mmts.load_dataset(stored / kind, "per_step", split="train")) == 4
    index = mmts.load_dataset(stored / kind, "index")
    assert (list(index["runs"]["reward"]), list(index["buckets"]["bucket"])) == ([1.0, 0.0], ["1"])


def test_an_export_opens_and_can_be_written_again(stored):
    assert [trace.steps for trace in mmts.read_traces(stored / "exported/full.jsonl")] == [
        [Step(text=t)] for t in ("5.", "6.")
    ]
    assert mmts.export(stored / "built", "full", to="mmdu", out=stored / "exported").configs["full"].rows_out == 2
    assert mmts.build(stored / "imported", stored / "built").configs["full"] == 2


def test_a_replay_is_scored_and_resumed(stored, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (scored,) = mmts.score(stored / "sums", stored / "replayed")["predictions"]
    assert (scored["steps"], scored["call_steps"], scored["action_match"]) == (8, 4, 0.5)
    # Every reply is saved, so the server of that time is not asked.
    url = json.loads((stored / "replayed/mmts.json").read_text())["details"]["settings"]["url"]
    done = mmts.replay(stored / "sums", url=url, model="invented_student", out=stored / "replayed")
    assert (done.resumed, done.asked) == (8, 0)


@pytest.mark.parametrize(("stage", "to"), [("sft", "trl"), ("dpo", "swift")])
def test_a_staged_export_is_written_again_with_the_same_rows(stored, stage, to):
    folder = stored / f"staged_{stage}"
    before = {path.name: path.read_bytes() for path in folder.glob("*.jsonl")}
    options = {"predictions": stored / "replayed"} if stage == "dpo" else {"reasoning": "last"}
    mmts.export(stored / "sums", stage=stage, to=to, holdout=0.5, out=folder, **options)
    assert len(before) == 2
    assert {path.name: path.read_bytes() for path in folder.glob("*.jsonl")} == before
