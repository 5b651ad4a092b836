"""The kind of each failure, as `stats` gives it."""

from collections import Counter

import pytest

import mm_toolsandbox_traces as mmts
from tests.invented import record, turns, write_dataset

from . import airline
from .test_alignment import PAY, REPLY, code, step, two_runs

KINDS = {
    "a loop": (PAY, step("get") * 3, "loop"),
    "a loop that it leaves": (PAY, step("get") * 3 + step("pay", amount=6), "wrong_value"),
    "another value": (PAY, step("pay", amount=6), "wrong_value"),
    "another value in code": (code("pay(amount=5)"), code("pay(amount=6)"), "wrong_value"),
    "one more change": (PAY, PAY + step("ship"), "extra_action"),
    "a second try that works": (step("pay", "Error: no") + PAY, PAY + step("pay", amount=6), "extra_action"),
    "a change left out": (PAY + step("ship"), PAY, "missing_action"),
    "the same calls": (PAY, PAY, "unknown"),
    "only another lookup": (step("get", "1", n=1), step("get", "2", n=2), "unknown"),
}


@pytest.mark.parametrize(("teacher", "student", "kind"), KINDS.values(), ids=KINDS)
def test_the_rules(tmp_path, teacher, student, kind):
    document = mmts.stats(two_runs(tmp_path, teacher, student))
    assert [run["failure"] for run in document["runs"]] == [None, kind]
    assert +Counter(document["failures"]["qwen"]) == {kind: 1}


@pytest.mark.parametrize(
    ("said", "kind"),
    [("Pay this. <ImageHere>", "image_value"), ("Pay 5. <ImageHere>", "wrong_value"), ("Pay this.", "wrong_value")],
)
def test_a_value_is_from_an_image_only_if_no_text_holds_it(tmp_path, said, kind):
    images = ["bill.png"] * said.count("<ImageHere>")
    records = [
        record(model="big", image=images, conversations=turns(("user", said), *PAY, *REPLY)),
        record(passed=False, image=images, conversations=turns(("user", said), *step("pay", amount=6), *REPLY)),
    ]
    assert mmts.stats(write_dataset(tmp_path, records))["runs"][1]["failure"] == kind


def test_without_a_passing_run_the_kind_is_unknown(tmp_path):
    assert mmts.stats(write_dataset(tmp_path, [record(passed=False)]))["runs"][0]["failure"] == "unknown"


def test_the_samples_misread_receipts_are_image_values():
    runs = mmts.stats(mmts.SAMPLE)["runs"]
    kinds = [run["failure"] for run in runs if (run["scenario"], run["model"]) == ("sample_receipts", "qwen")]
    assert kinds == ["image_value", "extra_action", "image_value"]


def test_the_kinds_of_the_airline_runs_against_the_truth(real):
    truths = airline.truths(real)
    runs = [run for run in mmts.stats(real / "airline-traces")["runs"] if run["failure"] and run["id"] in truths]
    assert Counter((truths[run["id"]][0], run["failure"]) for run in runs) == {
        ("wrong", "extra_action"): 30,
        ("wrong", "wrong_value"): 12,
        ("wrong", "unknown"): 43,
        ("omitted", "missing_action"): 28,
        ("omitted", "wrong_value"): 1,
        ("omitted", "loop"): 1,
        ("omitted", "unknown"): 25,
        ("neither", "unknown"): 5,
    }


def test_every_breakdown_has_intervals_and_one_is_by_the_number_of_images():
    breakdowns = mmts.stats(mmts.SAMPLE)["breakdowns"]
    assert {value: group["scenarios"] for value, group in breakdowns["images"].items()} == {"1": 2, "2": 2}
    rate = breakdowns["images"]["1"]["models"]["qwen"]
    assert rate["interval"][0] < rate["pass_rate"] < rate["interval"][1]
