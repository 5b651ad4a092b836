"""The overview: searching runs, and keeping the filter on the way to a scenario and back."""

import pytest
from playwright.sync_api import expect

import mm_toolsandbox_traces as mmts
from tests.invented import call, record, turns, write_dataset

from .test_use import chosen, shown


def found(page):
    return page.locator("#grid tbody tr:visible .mark:not(.unmatched)")


def test_runs_are_found_by_text_in_calls_and_results_and_by_tool(page, site):
    page.goto(f"{site}/index.html")
    for text, runs in (("33.65", 1), ("calendar_move_event", 2), ("Must be YYYY", 1), ("YYYY must be", 0)):
        page.fill("[name=text]", text)
        expect(page.get_by_role("status")).to_contain_text(f"Found in {runs} run" if runs else "No scenario")
        expect(found(page)).to_have_count(runs)
    page.fill("[name=text]", "")
    page.select_option("[name=tool]", "notes_update")
    expect(found(page)).to_have_count(2)
    page.select_option("[name=signal]", "loop")  # another run of that scenario has one
    expect(shown(page)).to_have_count(0)


def test_text_is_found_behind_the_escapes_of_json(page, tmp_path):
    dialogue = turns(("user", "Go."), ("function_call", call()), ("observation", '{"name": "Caf\\u00e9"}'))
    source = write_dataset(tmp_path / "source", [record(conversations=dialogue), record("s2")])
    page.goto(mmts.report(source, out=tmp_path / "report").as_uri() + "#text=café")
    expect(shown(page)).to_have_text(["s1"])


def test_errors_by_tool_lead_to_their_runs(page, site):
    page.goto(f"{site}/index.html")
    expect(page.locator("#errors tbody tr").last.locator("td")).to_have_text(["0 of 6", "0 of 6", "1 of 7", "0 of 7"])
    page.locator("#errors").get_by_role("link", name="expenses_add").click()
    expect(found(page)).to_have_count(1)
    shown(page).click()
    expect(chosen(page).first).to_contain_text("gpt6sol · rep 2")


@pytest.mark.parametrize("way", ["link", "key", "back"])
def test_every_way_back_keeps_the_filter(page, site, way):
    page.goto(f"{site}/index.html")
    page.select_option("[name=signal]", "loop")
    page.get_by_role("link", name="Breakdowns").click()
    expect(page.locator("#breakdowns")).to_be_in_viewport()
    shown(page).click()
    expect(page.locator("#a0")).to_be_attached()
    page.keyboard.type("jb")
    ways = {"link": page.get_by_text("All scenarios").first.click, "key": lambda: page.keyboard.press("g")}
    ways.get(way, page.go_back)()
    expect(page.locator("[name=signal]")).to_have_value("loop")
    expect(shown(page)).to_have_text(["sample_chart"])


def test_a_scenario_opens_with_the_filters_teacher_and_next_keeps_to_the_filter(page, site):
    page.goto(f"{site}/index.html#teacher=gpt6sol&image_arrival=upfront")
    shown(page).first.click()
    expect(chosen(page).first).to_contain_text("gpt6sol")
    expect(page.get_by_role("link", name="Previous")).to_be_hidden()

    page.goto(f"{site}/index.html#teacher=gpt6sol&text=execute_code&dataset_type=charts")
    expect(page.get_by_role("status")).to_contain_text("Found in")
    page.get_by_label("qwen repetition 2: fail").first.click()
    expect(chosen(page)).to_contain_text(["gpt6sol · rep 0", "qwen · rep 2"])
    expect(page.locator("#place")).to_have_text("1 of 1 in the filter")

    page.goto(f"{site}/index.html#signal=tool+error")
    shown(page).first.click()
    expect(chosen(page).last).to_contain_text("qwen · rep 0")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("h1")).to_contain_text("sample_receipts")  # sample_parking lies between
    expect(chosen(page).first).to_contain_text("gpt6sol · rep 2")


def test_models_are_sorted_by_rate_and_p_values_show_on_a_phone(page, site):
    page.set_viewport_size({"width": 400, "height": 2000})
    page.goto(f"{site}/index.html")
    expect(page.locator(".chart").first.locator("tbody th")).to_contain_text(["kimik3", "opus55", "gpt6sol", "qwen"])
    expect(page.locator(".paired th", has_text="p-value")).to_be_in_viewport(ratio=1)
    expect(page.locator(".paired td", has_text="0.069")).to_be_in_viewport(ratio=1)


def test_real_runs_are_found(page, airline):
    page.goto(f"{airline}/index.html")
    for text, runs in (("cancel_reservation", 52), ("not found", 7)):
        page.fill("[name=text]", text)
        expect(found(page)).to_have_count(runs)
