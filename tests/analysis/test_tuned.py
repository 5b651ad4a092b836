"""A tuned model is judged by the scenarios that it was not trained on."""

import random
import shutil

import pytest

import mm_toolsandbox_traces as mmts
from mm_toolsandbox_traces.analysis.estimators import Tally
from mm_toolsandbox_traces.analysis.tuned import _compare
from tests.invented import record, write_dataset, write_jsonl
from tests.tuned import import_tuned

pytestmark = pytest.mark.filterwarnings("ignore::mm_toolsandbox_traces.TraceWarning")


def test_a_model_that_only_memorised_shows_no_gain(replica, tmp_path):
    mine, trained = import_tuned(replica, tmp_path, lambda name, trained: name in trained, bucket=1, holdout=0.3)
    before, document = mmts.stats(replica), mmts.stats(replica, mine)
    tuned = document["tuned"]["qwen_sft"]
    unseen = tuned["unseen"]
    assert (tuned["base"], unseen["scenarios"], unseen["after"], unseen["fixed"]) == ("qwen", 30 - len(trained), 0, [])
    assert unseen["difference"] <= 0 and unseen["interval"][0] <= 0 <= unseen["interval"][1]
    assert set(tuned["trained"]["fixed"]) == trained and tuned["trained"]["after"] == 1
    assert (document["buckets"], document["student"]) == (before["buckets"], "qwen")
    assert [run for run in document["runs"] if run["model"] == "qwen"] == [
        run for run in before["runs"] if run["model"] == "qwen"
    ]
    pairs = {pair["minus"]: pair for pair in document["differences"] if pair["model"] == "qwen_sft"}
    assert (pairs["qwen"]["scenarios"], pairs["qwen"]["difference"]) == (unseen["scenarios"], unseen["difference"])


@pytest.fixture
def folder(tmp_path):
    """One imported folder. The tuned model was trained on t, fixes a and b, breaks c, and alone ran z."""
    passing = {"big": "tabcd", "qwen": "c", "qwen_sft": "tabz"}
    runs = {
        model: [record(name, model, 0, name in names) for name in ("tabcdz" if "z" in names else "tabcd")]
        for model, names in passing.items()
    }
    mmts.export(write_dataset(tmp_path / "in", runs["big"]), to="trl", out=tmp_path / "sft", scenario="t")
    for model, own in runs.items():
        like = tmp_path / "sft" if model == "qwen_sft" else None
        mmts.import_runs(write_jsonl(tmp_path / f"{model}.jsonl", own), model=model, like=like, out=tmp_path / "all")
    return tmp_path / "all"


def test_the_figures(folder, cli):
    document = mmts.stats(folder)
    unseen = document["tuned"]["qwen_sft"]["unseen"]
    assert [unseen[key] for key in ("scenarios", "before", "after", "difference")] == [4, 0.25, 0.5, 0.25]
    assert [unseen[key] for key in ("fixed", "broken", "teacher", "gap_closed")] == [["a", "b"], ["c"], "big", 1 / 3]
    assert list(document["models"]) == ["big", "qwen_sft", "qwen"] and not document["models"]["big"]["partial"]
    printed = cli("stats", folder).stdout
    assert printed.index("unseen  ") < printed.index("trained  ") < printed.index("PASS RATE")
    assert "unseen, broken: c" in printed and "33%" in printed


def test_it_is_neither_student_nor_teacher_anywhere(folder, tmp_path):
    built = mmts.build(folder, tmp_path / "built").folder
    for source in (folder, built):
        assert mmts.validate(source).problems == []
        assert {(row["teacher"], row["student"]) for row in mmts.load_dataset(source, "buckets")["train"]} == {
            ("big", "qwen")
        }
        assert set(mmts.training_set(source)["model"]) == {"big"}
        assert set(mmts.training_set(mmts.load_dataset(source, split="train"))["model"]) == {"big"}
        assert [row["model"] for row in mmts.load_dataset(source, "outcomes")["train"] if row["trained"]] == [
            "qwen_sft"
        ]
    assert mmts.stats(built)["tuned"] == mmts.stats(folder)["tuned"]
    mmts.import_runs(tmp_path / "qwen_sft.jsonl", model="qwen_sft", out=folder, overwrite=True)
    assert mmts.stats(folder, student="qwen")["tuned"] == {}


def test_a_checkpoint_brings_all_its_stages(folder, tmp_path):
    mmts.export(tmp_path / "in", to="trl", out=tmp_path / "second", scenario="a")
    mmts.record_training(tmp_path / "first", tmp_path / "sft")
    mmts.record_training(tmp_path / "last", tmp_path / "second", base=tmp_path / "first")
    shutil.rmtree(tmp_path / "sft")
    mmts.import_runs(tmp_path / "qwen_sft.jsonl", model="qwen_sft", like=tmp_path / "last", out=folder, overwrite=True)
    assert mmts.stats(folder)["tuned"]["qwen_sft"]["trained"]["fixed"] == ["a", "t"]
    with pytest.raises(mmts.UsageError, match="folder of an export"):
        mmts.import_runs(tmp_path / "qwen_sft.jsonl", model="other", like=tmp_path / "in", out=folder)


@pytest.mark.parametrize(("scenarios", "reps"), [(6, 3), (10, 1), (20, 3), (228, 1)])
@pytest.mark.parametrize("shape", [(0.1, 2), (0.5, 0.5), (2, 2)], ids=["rare", "steady", "even"])
def test_without_a_true_gain_the_interval_covers_0(scenarios, reps, shape):
    generator = random.Random(0)
    names = list(map(str, range(scenarios)))
    draws = 2000 if scenarios < 100 else 400
    covered = 0
    for _ in range(draws):
        chances = {name: generator.betavariate(*shape) for name in names}
        before, after = (
            {
                name: Tally(reps, sum(generator.random() < chance for _ in range(reps)))
                for name, chance in chances.items()
            }
            for _ in range(2)
        )
        low, high = _compare(names, before, after, {})["interval"]
        covered += low <= 0 <= high
    assert covered / draws >= 0.93


def test_a_base_beside_the_tuned_model_is_pointed_out_and_the_datasets_student_is_no_teacher(folder, tmp_path):
    mine = tmp_path / "mine"
    mmts.import_runs(write_jsonl(tmp_path / "base.jsonl", [record("c", passed=False)]), model="base", out=mine)
    mmts.import_runs(write_jsonl(tmp_path / "new.jsonl", [record("c")]), model="new", like=tmp_path / "sft", out=mine)
    with pytest.warns(mmts.TraceWarning, match="add --student base"):
        mmts.stats(tmp_path / "qwen.jsonl", mine)
    unseen = mmts.stats(tmp_path / "qwen.jsonl", mine, student="base")["tuned"]["new"]["unseen"]
    assert (unseen["difference"], unseen["gap_closed"]) == (1, None)
