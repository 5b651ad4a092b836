"""Predictions for a source whose per-step rows are numbered in another way than `steps`."""

import pytest

import mm_toolsandbox_traces as mmts
from tests.invented import call, read_jsonl, record, turns, write_dataset, write_jsonl

SAID = turns(
    ("user", "Book three rooms."),
    ("assistant", "First the first."),
    ("function_call", call(room=0)),
    ("observation", "ok"),
    ("function_call", call(room=1)),
    ("observation", "ok"),
    ("function_call", call(room=2)),
)
RUN = record(model="teacher", conversations=SAID)
FROM_ONE = {1: 3, 2: 5, 3: 7}
FOR_EACH_TURN = {0: 2, 1: 3, 2: 5, 3: 7}


def source(folder, ends=FROM_ONE):
    """`ends` has the number of turns of each per-step row, by the number in its id."""
    rows = [RUN | {"id": f"{RUN['id']}_step{number}", "conversations": SAID[:end]} for number, end in ends.items()]
    write_jsonl(folder / "data/per_step/teacher.jsonl", rows)
    return write_dataset(folder, [RUN])


def answer(number, room, **more):
    return {"id": f"{RUN['id']}_step{number}", "text": f"<tool_call>{call(room=room)}</tool_call>", **more}


def exact(folder, *lines):
    return mmts.score(folder, write_jsonl(folder / "p.jsonl", lines))["predictions"][0]["exact"]


@pytest.mark.parametrize(
    "lines",
    [
        [answer(1, 0), answer(3, 2)],  # only a row is called step3
        [answer(0, 0), answer(1, 1)],  # only a step is called step0
        [answer(1, 0, step=0), answer(2, 1)],
        [answer(1, 1, step=1), answer(2, 2)],
    ],
)
def test_a_right_answer_is_right_under_either_id(tmp_path, lines):
    assert exact(source(tmp_path), *lines) == 1


@pytest.mark.parametrize("lines", [[answer(1, 0), answer(2, 1)], [answer(0, 0), answer(3, 2)]])
def test_ids_that_fit_both_or_neither_are_refused(tmp_path, lines):
    with pytest.raises(mmts.TraceError, match="not clear which steps"):
        exact(source(tmp_path), *lines)


def test_pairs_are_made_for_the_step_that_was_answered(tmp_path):
    predictions = write_jsonl(tmp_path / "p.jsonl", [answer(1, 0), answer(2, 1), answer(3, 99)])
    mmts.export(source(tmp_path / "in"), stage="dpo", predictions=predictions, to="trl", out=tmp_path / "out")
    assert [row["id"] for row in read_jsonl(tmp_path / "out/dpo.jsonl")] == [f"{RUN['id']}_step2_sample0"]


def test_validate_tells_a_count_from_one_from_a_row_for_each_turn(tmp_path):
    (problem,) = mmts.validate(source(tmp_path / "a")).problems
    assert "counts steps from 1" in problem.message
    assert mmts.validate(source(tmp_path / "b", FOR_EACH_TURN)).problems == []


@pytest.mark.parametrize("order", [list, reversed])
def test_a_row_for_each_turn_still_makes_one_run(tmp_path, order):
    rows = read_jsonl(source(tmp_path, FOR_EACH_TURN) / "data/per_step/teacher.jsonl")
    file = write_jsonl(tmp_path / "steps.jsonl", order(rows))
    assert list(mmts.load_dataset(file, "steps", split="train")["called"]) == [["f"]] * 3


def test_two_rows_of_one_step_are_not_both_scored(tmp_path):
    with pytest.raises(mmts.TraceError, match="Give each step one id"):
        exact(source(tmp_path, FOR_EACH_TURN), answer(0, 0), answer(1, 0), answer(3, 2))
