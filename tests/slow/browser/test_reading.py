"""A scenario's page: aligned steps, images, the address, folds and keys."""

import pytest
from PIL import Image
from playwright.sync_api import expect

import mm_toolsandbox_traces as mmts
from tests.invented import call, record, turns, write_dataset

from .test_use import chosen


def page_of(tmp_path, records):
    index = mmts.report(write_dataset(tmp_path / "source", records), out=tmp_path / "report")
    return (index.parent / "scenarios/s1.html").as_uri()


def box(page, selector):
    return page.locator(selector).bounding_box()


def test_the_marked_steps_stand_level_or_next_to_each_other_and_their_calls_at_the_top(page, site):
    page.goto(f"{site}/scenarios/sample_receipts.html")
    assert box(page, "#a1")["y"] == box(page, "#b2")["y"]
    expect(page.locator("#difference")).to_contain_text("heuristic")
    expect(page.locator("#marked-calls mark")).to_have_text(["38.65", "33.65"])
    expect(page.locator("#marked-calls")).to_be_in_viewport(ratio=1)
    page.keyboard.press("s")
    expect(page.locator("#marked-calls mark")).to_have_text(["33.65", "38.65"])
    page.set_viewport_size({"width": 400, "height": 800})
    above = box(page, "#a2")
    assert 0 < box(page, "#b1")["y"] - above["y"] - above["height"] < 40


@pytest.mark.parametrize("name", ["sample", "airline-traces"])
def test_the_page_marks_the_steps_that_stats_gives(page, request, tmp_path, name):
    source = mmts.SAMPLE if name == "sample" else request.getfixturevalue("real") / name
    site = mmts.report(source, out=tmp_path / "report").parent.as_uri()
    runs = [run for run in mmts.stats(source)["runs"] if run["first_difference"] and "qwen" in run["model"]]
    assert runs
    for run in runs:
        page.goto("about:blank")
        page.goto(f"{site}/scenarios/{run['scenario']}.html#b={run['model']}/{run['rep']}")
        marked = page.locator(".first-difference").evaluate_all("(all) => all.map((card) => card.id)")
        steps = {"a": run["first_difference"]["against"]["step"], "b": run["first_difference"]["step"]}
        assert sorted(marked) == [f"{side}{step}" for side, step in steps.items() if step is not None]


def test_among_very_many_runs_a_pair_that_is_not_aligned_says_so(page, tmp_path):
    address = page_of(tmp_path, [record(rep=rep, passed=rep < 20) for rep in range(41)])
    page.goto(address)
    expect(page.locator("#difference")).to_contain_text("the same calls")
    page.goto(f"{address}#a=qwen/7&b=qwen/30")
    expect(page.locator("#difference")).to_contain_text("too many runs")
    expect(page.locator(".step")).to_have_count(4)


def test_a_large_image_opens_at_its_top_and_at_full_size(page, tmp_path):
    (tmp_path / "source/images").mkdir(parents=True)
    Image.new("RGB", (2000, 4000)).save(tmp_path / "source/images/tall.png")
    dialogue = turns(("user", "<ImageHere>"), ("assistant", "Seen."))
    page.goto(page_of(tmp_path, [record(image=["tall.png"], conversations=dialogue)]))
    for _ in range(2):
        page.locator(".zoom").click()
        expect(page.locator("#viewer img")).to_have_css("width", "2000px")
        assert box(page, "#viewer img")["y"] > 0
        page.locator("#viewer .canvas").evaluate("(canvas) => canvas.scrollTo(500, 2000)")
        assert box(page, "#viewer img")["y"] < -1000
        page.get_by_role("button", name="Fit to width").click()
        assert box(page, "#viewer img")["width"] < 1280
        page.get_by_role("button", name="Close").click()


def test_the_address_follows_the_keys_and_the_history_does_not(page, site):
    page.goto(f"{site}/scenarios/sample_receipts.html")
    length = page.evaluate("history.length")
    for key, step in zip("jjkd", ("a0", "b0", "a0", "a1"), strict=True):
        page.keyboard.press(key)
        assert page.evaluate("location.hash") == f"#a=opus55/0&b=qwen/0&step={step}"
    assert page.evaluate("history.length") == length


@pytest.mark.parametrize(("fragment", "said"), [("b=qwen/9&step=b1", "no run qwen/9"), ("step=b99", "no step b99")])
def test_a_link_to_something_missing_says_so(page, site, fragment, said):
    page.goto(f"{site}/scenarios/sample_receipts.html#{fragment}")
    expect(page.get_by_role("alert")).to_contain_text(said)
    expect(page.get_by_role("alert")).to_be_in_viewport()
    page.keyboard.press("b")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_hiding_reasoning_keeps_folds_and_the_place(page, site):
    page.goto(f"{site}/scenarios/sample_chart.html#step=b30")
    before = box(page, "#b30")["y"]
    for count in (0, 1):
        page.keyboard.press("r")
        expect(page.locator("#b30 .reasoning:visible")).to_have_count(count)
        assert box(page, "#b30")["y"] == pytest.approx(before, abs=2)


@pytest.mark.parametrize(
    ("results", "tags"),
    [
        (["1"] * 4, ["same results"]),
        (["1", "2", "2", "2"], ["results differ"]),
        (["1", "1", "Error: no", "Error: no"], ["results differ", "2 calls fail"]),
    ],
)
def test_a_folded_loop_says_if_its_results_differ_or_fail(page, tmp_path, results, tags):
    steps = [turn for result in results for turn in (("function_call", call()), ("observation", result))]
    page.goto(page_of(tmp_path, [record(conversations=turns(("user", "Go."), *steps))]))
    expect(page.locator(".loop > summary .tag")).to_have_text(tags)


def test_one_run_is_never_on_both_sides(page, site):
    page.goto(f"{site}/scenarios/sample_receipts.html#a=opus55/0&b=opus55/1")
    page.keyboard.press("a")
    expect(chosen(page)).to_contain_text(["opus55 · rep 2", "opus55 · rep 1"])
    page.goto(f"{site}/scenarios/sample_receipts.html#a=qwen/0&b=qwen/0")
    expect(chosen(page)).to_contain_text(["qwen · rep 0", "qwen · rep 1"])
