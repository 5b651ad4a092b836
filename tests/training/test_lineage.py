"""A checkpoint is asked for no step that it, or the model that it started from, was trained on."""

import json
import shutil

import pytest

import mm_toolsandbox_traces as mmts
from tests.invented import write_dataset
from tests.training.runs import exported_steps, replayed_ids, run

pytestmark = pytest.mark.filterwarnings("ignore:The steps to score come from only")


@pytest.fixture
def source(tmp_path):
    return write_dataset(tmp_path / "in", [run(f"s{number}", model) for number in range(6) for model in "ab"])


@pytest.fixture
def trained(source, tmp_path):
    """Exports a set, and gives the folder in it to which a recipe saves."""

    def export(name, holdout, **options):
        mmts.export(source, to="trl", holdout=holdout, out=tmp_path / name, **options)
        (tmp_path / name / "checkpoints/run").mkdir(parents=True)
        return tmp_path / name / "checkpoints/run"

    return export


@pytest.fixture
def asked(source, server, tmp_path):
    """Gives the scenarios that a replay asks for."""

    def replay(model, **options):
        shutil.rmtree(tmp_path / "replies", ignore_errors=True)
        mmts.replay(source, url=server.url, model=model, out=tmp_path / "replies", **options)
        return sorted({name[:2] for name in replayed_ids(tmp_path / "replies")})

    return replay


def test_a_checkpoint_gets_the_held_out_steps_and_the_prompts_of_its_export(trained, asked, server, tmp_path):
    checkpoint = trained("sft", ["s0", "s1"], configs="full_a", tools="none")
    asked(checkpoint)
    assert replayed_ids(tmp_path / "replies") == sorted(exported_steps(tmp_path / "sft", "sft.holdout.jsonl"))
    assert asked(checkpoint, configs="full_b") == ["s0", "s1"]
    assert not any("tools" in request for request in server.requests)
    with pytest.raises(mmts.UsageError, match="trained on every one"):
        asked(checkpoint, scenario="s2")


def test_the_training_side_is_asked_for_only_on_purpose(trained, asked, source, tmp_path):
    assert asked(trained("sft", ["s0", "s1"]), split="train") == ["s2", "s3", "s4", "s5"]
    with pytest.warns(mmts.TraceWarning, match="--split train"):
        mmts.score(source, tmp_path / "replies")
    pairs = trained("dpo", ["s0", "s1"], stage="dpo", predictions=tmp_path / "replies")
    assert asked(pairs) == ["s0", "s1"]


@pytest.mark.parametrize("route", ["recorded", "adapter"])
def test_a_second_stage_remembers_the_first(trained, asked, tmp_path, route):
    first = trained("sft", ["s0", "s1"])
    second = trained("grpo", ["s1", "s2"], stage="grpo")
    if route == "adapter":
        (second / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": str(first)}))
    else:
        mmts.record_training(second, tmp_path / "grpo", base=first)
        second = second.rename(tmp_path / "moved")
        for name in ("sft", "grpo"):
            shutil.rmtree(tmp_path / name)
    with pytest.warns(mmts.TraceWarning, match="Left out 1 held-out scenario, such as s2"):
        assert asked(second) == ["s1"]


def test_a_stage_without_a_holdout_leaves_nothing_to_score(trained, asked, tmp_path):
    trained("sft", ["s0"])
    checkpoint = trained("grpo", None, stage="grpo")
    for options in ({}, {"like": tmp_path / "sft"}):
        with pytest.raises(mmts.UsageError, match="trained on every one"):
            asked(checkpoint, **options)


def test_the_twin_of_a_trained_scenario_is_not_asked_for(source, trained, asked):
    checkpoint = trained("sft", ["s0"])
    runs = [run(f"s{number}", "a") for number in range(7)]
    write_dataset(source, [*runs, run("s7", "a", conversations=runs[1]["conversations"])])
    assert asked(checkpoint, configs="full_a") == ["s0", "s6"]
