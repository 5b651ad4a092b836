"""On a scenario's page, keys and lists do what they say, and the reader keeps their place."""

import pytest
from playwright.sync_api import expect

import mm_toolsandbox_traces as mmts
from tests.invented import call, record, turns, write_dataset

from .test_reading import box, page_of
from .test_use import chosen


def test_a_key_keeps_its_action_in_a_list(page, site):
    page.goto(f"{site}/scenarios/sample_hours.html#a=opus55/0&b=qwen/0")
    page.get_by_label("Run A").press("k")
    expect(chosen(page)).to_contain_text(["opus55 · rep 0", "qwen · rep 0"])
    page.get_by_label("Run A").press("g")
    expect(page.locator("#grid")).to_be_visible()


def test_the_arrows_pass_over_the_other_sides_run(page, site):
    page.goto(f"{site}/scenarios/sample_receipts.html#a=opus55/0&b=opus55/1")
    page.get_by_label("Run A").press("ArrowDown")
    expect(chosen(page)).to_contain_text(["opus55 · rep 2", "opus55 · rep 1"])


def test_calls_of_one_tool_in_different_turns_stand_together(page, airline):
    page.goto(f"{airline}/scenarios/airline_14.html#a=gpt4o/1&b=qwen3_8b/0")
    names = page.locator("#marked-calls .name").all_text_contents()
    assert len(names) == 2 and len(set(names)) == 1


@pytest.mark.parametrize("joint", ["\n", ", "])
def test_the_one_place_in_which_long_values_differ_is_highlighted_and_in_view(page, tmp_path, joint):
    def run(model, value):
        text = joint.join([*(f"x{n} = {n}" for n in range(200)), f"y = {value}", *["z = 0"] * 200])
        dialogue = turns(("user", "Go."), ("function_call", call("save", text=text)), ("observation", value))
        return record(model=model, passed=model == "big", conversations=dialogue)

    page.goto(page_of(tmp_path, [run("big", "38.65"), run("qwen", "33.65")]))
    marks = page.locator("#marked-calls mark:visible")
    expect(marks).to_have_text(["38.65", "33.65"])
    expect(marks.last).to_be_in_viewport()


def test_after_scrolling_away_the_next_step_is_one_in_view(page, airline):
    page.goto(f"{airline}/scenarios/airline_17.html")
    page.keyboard.press("j")
    page.evaluate("scrollTo(0, 3000)")
    page.keyboard.press("j")
    assert 2000 < page.evaluate("scrollY") < 4000


@pytest.mark.parametrize(("key", "step"), [("a", "b30"), ("s", "a30")])
def test_a_run_that_stays_keeps_its_step_and_its_folds(page, site, key, step):
    page.goto(f"{site}/scenarios/sample_chart.html#a=opus55/0&b=qwen/0&step=b30")  # inside a loop's fold
    top = box(page, "#b30")["y"]
    page.keyboard.press(key)
    expect(page.locator(f"#{step}")).to_be_focused()
    assert box(page, f"#{step}")["y"] == pytest.approx(top, abs=2)
    assert page.url.endswith(f"step={step}")


def test_differences_and_p_values_show_beside_long_model_names(page, tmp_path):
    names = ["claude_opus_5_5_20261101", "qwen3_5_9b_instruct_sft2"]
    records = [record(f"s{n}", name, passed=n > names.index(name)) for name in names for n in range(4)]
    page.goto(mmts.report(write_dataset(tmp_path / "source", records), out=tmp_path / "report").as_uri())
    expect(page.locator(".paired td").last).to_be_in_viewport(ratio=1)


def test_previous_and_next_keep_their_places_on_a_phone(page, site):
    def places():
        return box(page, "[rel=prev]"), box(page, "[rel=next]")

    page.set_viewport_size({"width": 400, "height": 800})
    page.goto(f"{site}/scenarios/sample_chart.html")
    on_first_page = places()
    for name in ("sample_hours", "sample_parking", "sample_receipts"):
        page.get_by_role("link", name="Next").click()
        page.wait_for_url(f"**/{name}.html", wait_until="load")  # a page has its title before it has its styles
        expect(page.locator("h1")).to_contain_text(name)
        assert places() == on_first_page
    expect(page.locator("[rel=next]")).to_be_hidden()


def test_one_key_leads_to_the_mark(page, airline):
    page.goto(f"{airline}/scenarios/airline_17.html")
    page.keyboard.press("m")
    expect(page.locator(".column.b .first-difference")).to_be_focused()
    expect(page.locator(".column.b .first-difference")).to_be_in_viewport()


def test_a_steps_link_adds_nothing_to_the_history(page, site):
    page.goto(f"{site}/scenarios/sample_receipts.html")
    length = page.evaluate("history.length")
    page.locator("#b2 .number").click()
    expect(page.locator("#b2")).to_be_focused()
    assert page.evaluate("history.length") == length


def test_the_opening_messages_stand_level(page, tmp_path):
    pays = [("function_call", call("pay")), ("observation", "ok")]
    quick = record(model="big", conversations=turns(("user", "Pay mine."), *pays))
    slow = record(conversations=turns(("user", "Pay."), ("assistant", "Which?"), ("user", "Mine."), *pays))
    page.goto(page_of(tmp_path, [quick, slow]))
    assert box(page, ".said:has-text('Pay mine.')")["y"] == box(page, ".said:has-text('Pay.')")["y"]
    assert box(page, "#a0")["y"] == box(page, "#b1")["y"]
