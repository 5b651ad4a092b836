import json
import re
import sys
import tempfile
from pathlib import Path

import pytest

import mm_toolsandbox_traces as mmts
from tests.invented import call, record, turns, write_dataset

CAFE = "receipts/images/cafe.png"


def runs_of(index, scenario):
    page = (index.parent / f"scenarios/{scenario}.html").read_text("utf-8")
    return {run["key"]: run for run in json.loads(re.search(r'id="runs">(.*)</script>', page)[1])}


def first_images(run):
    return run["trace"]["turns"][0]["said"][0]["images"]


def showing(*images, **fields):
    dialogue = turns(("user", "<ImageHere>" * len(images)), ("assistant", "Seen."))
    return record(image=list(images), conversations=dialogue, **fields)


def test_every_run_has_a_link_to_a_page_that_holds_it(replica, tmp_path):
    index = mmts.report(replica, out=tmp_path / "report")
    links = re.findall(r'href="scenarios/([^"]+)\.html#[ab]=([^"]+)"', index.read_text("utf-8"))
    runs = {name: runs_of(index, name) for name in {name for name, _ in links}}
    assert len(set(links)) == 323
    assert all(runs[name][key]["trace"] for name, key in links)
    assert index.stat().st_size < 1_000_000


def test_images_are_linked_and_copied_only_on_request(tmp_path):
    linked = mmts.report(mmts.SAMPLE, out=tmp_path / "linked")
    url = first_images(runs_of(linked, "sample_receipts")["qwen/0"])[0]["url"]
    assert url == (mmts.SAMPLE_IMAGES.resolve() / CAFE).as_uri()
    assert {path.suffix for path in linked.parent.rglob("*.*")} == {".html", ".css", ".js", ".json"}

    copied = mmts.report([mmts.SAMPLE], out=tmp_path / "copied", copy_images=True)
    url = first_images(runs_of(copied, "sample_receipts")["qwen/0"])[0]["url"]
    assert (copied.parent / "scenarios" / url).read_bytes() == (mmts.SAMPLE_IMAGES / CAFE).read_bytes()
    assert len(list((copied.parent / "images").iterdir())) == 6


def test_missing_images_are_a_warning_only_if_images_were_asked_for(tmp_path):
    source = write_dataset(tmp_path / "source", [showing(CAFE, "gone/a.png")])
    index = mmts.report(source, out=tmp_path / "report")
    assert [image["url"] for image in first_images(runs_of(index, "s1")["qwen/0"])] == [None, None]
    with pytest.warns(mmts.TraceWarning, match="gone: 1 missing"):
        mmts.report(source, out=tmp_path / "report", image_dir=mmts.SAMPLE_IMAGES)
    assert [bool(image["url"]) for image in first_images(runs_of(index, "s1")["qwen/0"])] == [True, False]


def test_nothing_but_images_inside_the_image_folder_is_copied(tmp_path):
    source = write_dataset(
        tmp_path / "source", [showing("../outside.png", "notes.txt", "https://example.invalid/a.png")]
    )
    (source / "images").mkdir()
    (source / "images/notes.txt").write_text("private")
    (source / "outside.png").write_bytes((mmts.SAMPLE_IMAGES / CAFE).read_bytes())
    with pytest.warns(mmts.TraceWarning, match="3 unusable images"):
        index = mmts.report(source, out=tmp_path / "report", copy_images=True)
    assert not (index.parent / "images").exists()


def test_a_image_stands_with_the_step_whose_result_brought_it(tmp_path):
    dialogue = turns(("user", "<ImageHere>"), ("function_call", call()), ("observation", "Cut: <ImageHere>"))
    records = [record(image=["a", "b"], conversations=dialogue), record(rep=1, image=["a"], conversations=dialogue)]
    records.append(record(rep=2, image=["a", "b", "c"], conversations=dialogue))
    runs = runs_of(mmts.report(write_dataset(tmp_path / "source", records), out=tmp_path / "report"), "s1")
    (step,) = runs["qwen/0"]["trace"]["turns"][0]["steps"]
    assert (step["results"][0]["text"], step["images"][0]["path"]) == ("Cut: [image 2]", "b")
    assert [image["path"] for image in first_images(runs["qwen/1"])] == ["a"]
    assert first_images(runs["qwen/2"]) == []
    assert [image["path"] for image in runs["qwen/2"]["trace"]["unplaced"]] == ["a", "b", "c"]


def test_no_scenario_name_leads_out_of_the_folder_or_onto_another_page(tmp_path):
    names = ["../../escape", "/absolute", "Twin", "twin", "con", "x" * 500, "a\0b"]
    source = write_dataset(tmp_path / "source", [record(name) for name in names])
    index = mmts.report(source, out=tmp_path / "deep/report")
    pages = set(tmp_path.rglob("*.html")) - {index}
    assert {page.parent for page in pages} == {index.parent / "scenarios"}
    assert len({page.name.lower() for page in pages}) == len(names)


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such names")
def test_a_folder_name_that_is_not_utf8(tmp_path):
    index = mmts.report(write_dataset(tmp_path / "caf\udce9", [record()]), out=tmp_path / "report")
    assert ["source", "caf?"] in runs_of(index, "s1")["qwen/0"]["details"]


def test_the_judges_reason_is_the_runs_own_or_else_labelled_as_the_scenarios(sample_copy, tmp_path):
    runs = runs_of(mmts.report(sample_copy, out=tmp_path / "report"), "sample_receipts")
    assert "$57.05 is right" in runs["opus55/0"]["reason"]
    (sample_copy / "index/results.csv").unlink()
    runs = runs_of(mmts.report(sample_copy, out=tmp_path / "report", student="gpt6sol"), "sample_receipts")
    assert runs["qwen/0"]["reason"] is None
    assert "$33.65" in runs["qwen/0"]["scenarioReason"]
    assert runs["gpt6sol/1"]["scenarioReason"] is None


def test_every_page_of_the_sample_says_that_it_is_invented(tmp_path):
    pages = list(mmts.report(mmts.SAMPLE, out=tmp_path / "report").parent.rglob("*.html"))
    assert [("Invented data" in page.read_text("utf-8")) for page in pages] == [True] * 5


def test_a_second_report_replaces_the_first_and_a_failed_one_does_not(tmp_path, cli):
    out, source = tmp_path / "report", write_dataset(tmp_path / "source", [record()])
    assert cli("report", "sample", "--out", out, "--copy-images").stdout == f"Open {out / 'index.html'}\n"
    assert cli("report", source, "--out", out).returncode == 0
    (source / "data/full/qwen.jsonl").write_text("{oops\n")
    assert cli("report", source, "--out", out).returncode == 1
    assert [page.name for page in (out / "scenarios").iterdir()] == ["s1.html"]
    assert not (out / "images").exists()


def test_a_folder_of_the_users_is_refused(sample_copy, cli):
    result = cli("report", sample_copy, "--out", sample_copy)
    assert result.returncode == 2
    assert "did not write" in result.stderr


def test_demo_ends_with_a_report_and_leaves_the_working_directory_alone(tmp_path, cli, monkeypatch):
    (tmp_path / "here").mkdir(mode=0o555)
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for options in ([], [], ["--out", tmp_path / "named"], ["--out", tmp_path / "named"]):
        page = Path(cli("demo", *options).stdout.splitlines()[-1].removeprefix("Open "))
        assert "sample_receipts" in page.read_text("utf-8")
    assert page == tmp_path / "named/index.html"
    assert not list(Path.cwd().iterdir())
