"""Whole invented datasets, written as the card's author may have written them, give the results of the plain one."""

import warnings
from contextlib import contextmanager

import pytest

import mm_toolsandbox_traces as mmts
from tests.analysis.report.test_report import runs_of
from tests.invented import read_jsonl

SCENARIOS = 4
NO_PATH = "An image has no path"
NO_FILE = "An image that a tool made has no file"
OTHER_NAME = "the file's name says"
FROM_ONE = "Its id counts steps from 1"
TRUE_WARNINGS = {
    "tagged": (NO_PATH, NO_FILE),
    "lines": (NO_FILE, OTHER_NAME, FROM_ONE),
    "doubled": (NO_PATH, NO_FILE, FROM_ONE),
}


@pytest.fixture(scope="module")
def plain(make_replica):
    return make_replica("card", scenarios=SCENARIOS)


@pytest.fixture(params=TRUE_WARNINGS)
def dialect(request):
    return request.param


@pytest.fixture
def source(make_replica, dialect):
    return make_replica(dialect, scenarios=SCENARIOS)


@contextmanager
def few_true_warnings(dialect):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    lines = [line for each in caught if each.category is mmts.TraceWarning for line in str(each.message).splitlines()]
    check_warnings([line for line in lines if not line.endswith(" warnings:")], dialect)


def check_warnings(messages, dialect):
    assert len(messages) <= 5
    assert [message for message in messages if not any(text in message for text in TRUE_WARNINGS[dialect])] == []


def table(source, config):
    """A table's rows by run, step and position. A model goes by its file's name, which is a dialect's choice."""
    rows = mmts.load_dataset(source, config, split="train").remove_columns("model")
    return {(row["run"], row["step"], row.get("position")): row for row in rows}


def steps_with_a_tools_image(source):
    """The number of the step whose result shows the image, by run."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        calls = table(source, "calls").values()
    return {call["run"]: call["step"] for call in calls if "ImageResult" in (call["result"] or "")}


def test_validate(source, plain, dialect):
    result = mmts.validate(source, image_dir=source / "images")
    assert (result.ok, result.records, result.not_exportable) == (True, mmts.validate(plain).records, [])
    check_warnings([problem.message for problem in result.problems], dialect)


def test_every_config_has_its_rows(source, plain, dialect):
    def sizes(folder):
        for config in mmts.get_config_names(folder):
            has_images = config.startswith(("full", "per_step", "steps"))
            with few_true_warnings(dialect):
                splits = mmts.load_dataset(folder, config, image_dir=folder / "images" if has_images else None)
            yield sorted(splits.num_rows.items())

    assert sorted(sizes(source)) == sorted(sizes(plain))


def test_calls_results_and_error_flags(source, plain, dialect):
    with few_true_warnings(dialect):
        calls = table(source, "calls")
    wanted = table(plain, "calls")
    shown = steps_with_a_tools_image(source)
    for run, step in shown.items():
        wanted[run, step, 0]["result"] = '"ImageResult(image_id=9)" Image9: <ImageHere>.'
    assert calls == wanted
    assert shown and any(call["is_error"] and call["position"] for call in calls.values())


def test_reasoning_and_text(source, plain, dialect):
    def said(folder):
        return {key: (row["reasoning"], row["text"], row["has_error"]) for key, row in table(folder, "steps").items()}

    with few_true_warnings(dialect):
        assert said(source) == said(plain)


def test_stats(source, plain, dialect):
    def figures(stats):
        rates = sorted((model["runs"], model["passes"]) for model in stats["models"].values())
        strata = {
            name: {value: row["scenarios"] for value, row in rows.items()} for name, rows in stats["breakdowns"].items()
        }
        return rates, strata

    with few_true_warnings(dialect):
        assert figures(mmts.stats(source)) == figures(mmts.stats(plain))


def test_the_report_has_the_judges_reasons(source, plain, dialect, tmp_path):
    def reasons(folder, out):
        index = mmts.report(folder, image_dir=folder / "images", out=out)
        pages = (runs_of(index, page.stem) for page in index.parent.glob("scenarios/*.html"))
        return {dict(run["details"])["id"]: run["reason"] for page in pages for run in page.values()}

    with few_true_warnings(dialect):
        shown = reasons(source, tmp_path / "source")
    assert shown == reasons(plain, tmp_path / "plain") and all(shown.values())


def test_a_build_has_the_same_calls(source, dialect, tmp_path):
    with few_true_warnings(dialect):
        built = mmts.build(source, tmp_path / "built").folder
    with few_true_warnings(dialect):
        assert table(built, "calls") == table(source, "calls")


def test_the_same_steps_are_trained_but_those_after_a_tools_image(source, plain, dialect, tmp_path):
    def trained(folder, out):
        mmts.export(folder, stage="sft", to="trl", image_dir=folder / "images", out=out)
        rows = read_jsonl(out / "sft.jsonl")
        return {(row["id"].rpartition("_step")[0], step) for row in rows for step in row["loss"]}

    with few_true_warnings(dialect):
        steps = trained(source, tmp_path / "source")
    shown = steps_with_a_tools_image(source)
    all_steps = trained(plain, tmp_path / "plain")
    assert steps == {(run, step) for run, step in all_steps if step <= shown.get(run, step)}
    assert steps < all_steps
