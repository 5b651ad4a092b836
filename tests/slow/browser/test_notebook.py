"""The HTML of `show`, inside another page."""

from playwright.sync_api import expect

import mm_toolsandbox_traces as mmts

from .test_text_stays_text import marked
from .test_use import images_load


def open_beside_other_text(page, shown, folder):
    file = folder / "notebook.html"
    file.write_text(f'<meta charset="utf-8"><p id="other" class="text step">Other</p>{shown._repr_html_()}', "utf-8")
    page.goto(file.as_uri())


def test_images_load_and_a_loop_is_folded_and_the_styles_stay_inside(page, tmp_path):
    trace = next(each for each in mmts.read_traces(mmts.SAMPLE) if each.id == "sample_chart_qwen_rep0")
    open_beside_other_text(page, mmts.show(trace, mmts.SAMPLE_IMAGES), tmp_path)
    assert images_load(page) == len(trace.images)
    expect(page.get_by_text("step 30", exact=True)).to_be_hidden()
    page.locator(".loop > summary").click()
    expect(page.get_by_text("step 30", exact=True)).to_be_visible()
    expect(page.locator(".mmts-run .step").first).to_have_css("display", "grid")
    expect(page.locator("#other")).to_have_css("display", "block")


def test_markup_in_every_field_shows_as_text(page, tmp_path):
    fields = ["id", "system", "tool", "image", "user", "reasoning", "text", "name", "key", "value", "result"]
    text = {field: marked(field) for field in fields}
    call = mmts.Call(text["name"], {text["key"]: text["value"]})
    step = mmts.Step(reasoning=text["reasoning"], text=text["text"], calls=[call], results=[text["result"]])
    turns = [mmts.UserTurn(text["user"] + "<ImageHere>"), step]
    text["image"] = "<b class=x>.png"
    trace = mmts.Trace(text["id"], turns, text["system"], [{"name": text["tool"]}], [text["image"]])
    open_beside_other_text(page, mmts.show(trace), tmp_path)
    assert page.locator("b, .x, [onclick], script").count() == 0
    assert [field for field in fields if text[field] not in page.locator(".mmts-run").text_content()] == []
