import tracemalloc

import datasets
import polars
import pytest

import mm_toolsandbox_traces as mmts
from tests.invented import record, write_dataset


@pytest.fixture(scope="module")
def outcomes():
    return mmts.load_dataset(mmts.SAMPLE, "outcomes", split="train")


def test_a_row_has_what_stats_and_the_index_say(outcomes):
    (row,) = (row for row in outcomes if row["run"] == "sample_receipts_qwen_rep0")
    (listed,) = (
        run
        for run in mmts.load_dataset(mmts.SAMPLE, "runs")["train"]
        if run.items() >= {"scenario": "sample_receipts", "model": "qwen", "rep": 0}.items()
    )
    assert (row["pass"], row["failure"], row["bucket_vs_opus55"], row["images"]) == (False, "image_value", "1", 2)
    assert row["tokens"] == listed["tokens"] and row["challenge_type"] and "38.65" in row["reason"]
    assert sum(outcomes["steps"]) == 321 and sum(outcomes["calls"]) == 235


def test_pass_rates_are_those_of_stats_and_of_the_card(replica):
    rows, document = mmts.load_dataset(replica, "outcomes", split="train"), mmts.stats(replica)
    rates = {row["model"]: row for row in mmts.pass_rates(rows, by="model")}
    assert sorted(round(row["pass_rate"], 3) for row in rates.values()) == [0.011, 0.389, 0.472, 0.556]
    for name, model in document["models"].items():
        assert list(rates[name].values())[1:] == [
            *(model[key] for key in ("runs", "passes", "pass_rate", "stderr")),
            *model["interval"],
        ]
    for stratum, groups in document["breakdowns"].items():
        for row in mmts.pass_rates(rows, by=[stratum, "model"]):
            figures = groups[str(row[stratum])]["models"][row["model"]]
            assert (row["pass_rate"], [row["low"], row["high"]]) == (
                figures["pass_rate"],
                figures["interval"] or [None, None],
            )


def test_kinds_of_failure_are_those_of_stats(real):
    rows = mmts.load_dataset(real / "airline-traces", "outcomes", split="train")
    runs = mmts.stats(real / "airline-traces")["runs"]
    assert [(row["run"], row["failure"]) for row in rows] == [(run["id"], run["failure"]) for run in runs]


def test_memory_holds_the_traces_of_one_scenario(tmp_path):
    def peak(scenarios):
        records = [record(f"s{number}", passed=False, system="x" * 500_000) for number in range(scenarios)]
        source = write_dataset(tmp_path / str(scenarios), records)
        tracemalloc.start()
        mmts.load_dataset(source, "outcomes")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(40) < 1.5 * peak(4)


def test_a_build_and_every_kind_of_frame_give_the_same(outcomes, tmp_path):
    built = datasets.load_dataset(str(mmts.build(mmts.SAMPLE, tmp_path).folder), "outcomes", split="train")
    assert built.to_list() == outcomes.to_list()
    expected = mmts.pass_rates(outcomes, ["failure", "model"]).to_list()
    assert expected[-1]["failure"] is None
    frame = outcomes.to_pandas()
    for rows in (frame[::-1], polars.from_arrow(outcomes.data.table), outcomes.to_iterable_dataset()):
        assert mmts.pass_rates(rows, ["failure", "model"]).to_list() == expected
    assert len(mmts.pass_rates(frame[frame["steps"] < 0])) == 0


def test_only_judged_runs_have_a_row_and_a_crash_has_one(tmp_path):
    source = write_dataset(tmp_path, [record(), record(rep=1, passed=None)])
    (source / "index").mkdir()
    (source / "index/runs.csv").write_text("scenario,model,rep,error\ns1,qwen,2,Timeout\n")
    rows = mmts.load_dataset(source, "outcomes", split="train")
    assert [(row["rep"], row["pass"], row["steps"]) for row in rows] == [(0, True, 2), (2, False, None)]


def test_other_rows_are_refused(outcomes):
    with pytest.raises(mmts.UsageError, match="no column 'colour'"):
        mmts.pass_rates(outcomes, by="colour")
    with pytest.raises(mmts.UsageError, match="holds 'True'"):
        mmts.pass_rates(outcomes.to_pandas().astype({"pass": str}))
    with pytest.raises(mmts.UsageError, match="several rows"):
        mmts.pass_rates(mmts.load_dataset(mmts.SAMPLE, "steps", split="train"))
