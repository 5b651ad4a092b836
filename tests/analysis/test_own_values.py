"""What each run was given, such as the time, is no difference. What it chose is one."""

import pytest

import mm_toolsandbox_traces as mmts
from tests.invented import call, record, turns, write_dataset


def mark_of(folder, passing, failing):
    """Each run is a list of calls with their results."""

    def run(exchanges, model):
        said = [turn for made, result in exchanges for turn in (("function_call", made), ("observation", result))]
        return record(
            "s", model, 0, model == "big", conversations=turns(("user", "Go."), *said, ("assistant", "Done."))
        )

    (failed,) = (
        each
        for each in mmts.stats(write_dataset(folder, [run(passing, "big"), run(failing, "qwen")]))["runs"]
        if not each["pass"]
    )
    found = failed["first_difference"]
    return found and (found["tool"], found["is_minor"], failed["failure"])


@pytest.mark.parametrize("copy", [float, int, str])
def test_the_clock_and_a_new_id_are_passed_on(tmp_path, copy):
    def run(now, new_id, text):
        return [
            (call("get_time"), str(now)),
            (call("create_note", at=copy(now)), f'{{"id": "{new_id}"}}'),
            (call("pin_note", note=new_id), "ok"),
            (call("send", text=text), text),
        ]

    assert mark_of(tmp_path, run(1755.25, "a-1", "Milk"), run(1799.5, "b-2", "Eggs")) == ("send", False, "wrong_value")


def test_a_wrong_choice_from_one_result_is_marked_though_a_later_result_echoes_it(tmp_path):
    def run(card):
        return [(call("get_cards"), '["c1", "c2"]'), (call("pay", card=card), "ok"), (call("get_payment"), card)]

    assert mark_of(tmp_path, run("c1"), run("c2")) == ("pay", False, "wrong_value")


@pytest.mark.parametrize(
    ("made", "result", "is_minor"),
    [
        (call("between", start=1, end=9.5), "{'days': 0, 'seconds': 8}", True),
        (call("unit_conversion", amount=3, unit="km"), "1.9", True),
        (call("withdraw", amount=50), "950", False),
        (call("transfer", account_id=1, amount=50), "950", False),
        (call("set_range", low=1, high=9), "8", False),
    ],
)
def test_a_call_that_only_computes_is_no_change(tmp_path, made, result, is_minor):
    assert mark_of(tmp_path, [], [(made, result)])[1:] == (is_minor, "unknown" if is_minor else "extra_action")
