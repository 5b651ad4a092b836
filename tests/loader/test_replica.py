"""The invented stand-in, which has the dataset's real row counts, verdicts and image paths."""

import csv
import json
import shutil

import pytest

import mm_toolsandbox_traces as mmts
from tests.conftest import ROOT
from tests.invented import read_jsonl

STEPS = {"qwen": 2304, "gpt6sol": 1979, "opus55": 1283, "kimik3": 900}
DIALECTS = pytest.mark.parametrize("dialect", ["card", "alternating"])


def rows(source, name):
    return mmts.load_dataset(source, name, split="train").to_list()


@DIALECTS
def test_every_row_equals_its_line_and_derived_rows_equal_published_ones(make_replica, dialect, tmp_path):
    replica = make_replica(dialect)
    shutil.copytree(replica / "data/full", tmp_path / "data/full")
    for model, count in STEPS.items():
        for grain in ("full", "per_step"):
            loaded = rows(replica, f"{grain}_{model}")
            for row, line in zip(loaded, read_jsonl(replica / f"data/{grain}/{model}.jsonl"), strict=True):
                tools = row["tools"] if dialect == "alternating" else json.loads(row["tools"])
                assert {key: row[key] for key in line} | {"tools": tools} == line
        assert len(loaded) == count
        assert [row["step"] for row in loaded] == [int(row["id"].rpartition("step")[2]) for row in loaded]
        assert rows(tmp_path, f"per_step_{model}") == loaded


@DIALECTS
def test_validate_finds_no_problem(make_replica, dialect):
    result = mmts.validate(make_replica(dialect), image_dir=make_replica(dialect) / "images")
    assert (result.ok, result.records, result.problems) == (True, 323 + sum(STEPS.values()), [])


def test_both_dialects_give_equal_traces(make_replica):
    assert list(mmts.read_traces(make_replica("card"))) == list(mmts.read_traces(make_replica("alternating")))


def test_the_ninety_buckets_are_computed(replica, tmp_path):
    with (ROOT / "benchmarks/facts/buckets.csv").open() as file:
        facts = {(row["scenario"], key[10:]): row[key] for row in csv.DictReader(file) for key in list(row)[1:]}
    shutil.copytree(replica / "data/full", tmp_path / "data/full")
    for source, reasons in ((replica, 87), (tmp_path, 0)):
        table = mmts.load_dataset(source, "index", split="buckets")
        assert {(row["scenario"], row["teacher"]): row["bucket"] for row in table} == facts
        assert len(table) == 90 and sum(row["reason"] is not None for row in table) == reasons
