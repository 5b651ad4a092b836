import base64
import json
import signal
import subprocess
import sys
import threading

import pytest

import mm_toolsandbox_traces as mmts
from tests.invented import read_jsonl
from tests.scoring.server import Server

KEY = "sk-invented-secret"


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def replay(server, tmp_path):
    def run(configs="full_kimi", **options):
        return mmts.replay(mmts.SAMPLE, configs, **{"url": server.url, "model": "m", "out": tmp_path / "out"} | options)

    return run


def trained_ids(configs, **options):
    rows = mmts.training_set(mmts.SAMPLE, configs, **options).select_columns(["id", "loss"])
    return sorted(f"{row['id'].rpartition('_step')[0]}_step{number}" for row in rows for number in row["loss"])


def test_it_asks_for_the_steps_of_the_training_set(replay, server):
    done = replay(None, holdout=0.25, seed=1, samples=2, sampling_seed=7, temperature=0.5, extra_body={"top_k": 3})
    wanted, lines = trained_ids(None, holdout=0.25, seed=1, split="holdout"), read_jsonl(done.path)
    assert sorted((line["id"], line["sample"]) for line in lines) == [(name, n) for name in wanted for n in (0, 1)]
    for run in {name.rpartition("_step")[0] for name in wanted}:
        order = [int(line["id"].rpartition("_step")[2]) for line in lines if line["id"].startswith(run)]
        assert order == sorted(order)
    assert {(body["seed"], body["temperature"], body["top_k"]) for body in server.requests} == {
        (7, 0.5, 3),
        (8, 0.5, 3),
    }
    assert mmts.score(mmts.SAMPLE, done.path.parent)["predictions"][0]["steps"] == len(wanted) == done.steps
    assert server.keys == {f"Bearer {KEY}"} and all(KEY not in file.read_text() for file in done.path.parent.iterdir())


def test_a_request_holds_the_steps_context(replay, server):
    replay(limit=2, concurrency=1, harness="none")
    trace, (first, second) = next(mmts.read_traces(mmts.SAMPLE, "full_kimi")), server.requests
    assert (len(first["tools"]), second["tools"], second["chat_template_kwargs"]) == (
        2,
        trace.tools,
        {"enable_thinking": True},
    )
    _, user, reply, result = second["messages"]
    urls = [part["image_url"]["url"] for part in user["content"] if part["type"] == "image_url"]
    assert [base64.b64decode(url.partition(",")[2]) for url in urls] == [
        (mmts.SAMPLE_IMAGES / p).read_bytes() for p in trace.images
    ]
    step, (sent,) = trace.steps[0], reply["tool_calls"]
    assert (reply["reasoning_content"], json.loads(sent["function"]["arguments"])) == (
        step.reasoning,
        step.calls[0].arguments,
    )
    assert result == {"role": "tool", "tool_call_id": sent["id"], "content": step.results[0]}


def test_retries_and_a_refused_step(replay, server):
    script = {
        0: "drop",
        1: (429, {}),
        2: (503, {}),
        4: "drop",
        5: (400, {"error": {"message": f"Too long for {KEY}."}}),
    }
    server.script = lambda number, _: script.get(number)
    with pytest.warns(mmts.TraceWarning, match=r"refused 1 request.*Too long"):
        done = replay(limit=3, concurrency=1)
    assert ["error" in line for line in read_jsonl(done.path)] == [False, True, False]
    assert len(server.requests) == 7 and KEY not in done.path.read_text()


def test_a_step_that_keeps_failing_is_asked_for_next_time(replay, server):
    server.script = lambda _, body: (500, {}) if len(body["messages"]) == 2 else None
    with pytest.raises(mmts.TraceError, match=r"1 request got no reply.*500"):
        replay(limit=3)
    server.script = lambda *_: None
    assert (replay(limit=3).asked, replay(limit=3).resumed) == (1, 3)


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        ((401, {"error": {"message": f"Bad key {KEY}"}}), "OPENAI_API_KEY"),
        ((404, {"error": {"message": "The model `m` does not exist."}}), "does not exist.*--model"),
        ((400, {"detail": "Server is pinned to 'other'; requested 'm'."}), "--model"),
        ((400, {"message": '"auto" tool choice requires --enable-auto-tool-choice'}), "tool parser"),
        ((200, "<html>"), "not answer with a chat completion"),
    ],
)
def test_a_wrong_key_model_or_address_stops_at_once(replay, server, answer, advice):
    server.script = lambda *_: answer
    with pytest.raises(mmts.UsageError, match=advice) as caught:
        replay(concurrency=1)
    assert len(server.requests) == 1 and KEY not in str(caught.value)
    server.script = lambda *_: None
    assert replay(model="right", limit=1).asked == 1  # the folder has no reply yet, so it takes other settings


def test_no_server(replay):
    with Server() as gone:
        pass
    with pytest.raises(mmts.UsageError, match="No answer from"):
        replay(url=gone.url)


def test_other_settings_and_other_folders_are_refused(replay, tmp_path):
    before = replay(limit=1).path.read_bytes()
    for other in ({"model": "other"}, {"temperature": 1.0}, {"reasoning": "drop"}, {"configs": "full_opus"}):
        with pytest.raises(mmts.UsageError, match=f"holds replies for {next(iter(other))}"):
            replay(**other)
    assert (tmp_path / "out/predictions.jsonl").read_bytes() == before
    with pytest.raises(mmts.UsageError, match="did not write"):
        replay(out=tmp_path)
    with pytest.raises(mmts.UsageError, match="--reasoning last"):
        mmts.export(
            mmts.SAMPLE, stage="dpo", predictions=tmp_path / "out", reasoning="drop", to="trl", out=tmp_path / "x"
        )


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_it_resumes_and_asks_for_nothing_twice(server, cli, tmp_path, stop):
    arguments = [
        "replay",
        "sample",
        "full_kimi",
        "--url",
        server.url,
        "--model",
        "m",
        "--out",
        tmp_path,
        "--concurrency",
        "1",
    ]
    reached, stopped = threading.Event(), threading.Event()

    def script(number, _):
        if number == 5:
            reached.set()
            stopped.wait(60)

    server.script = script
    # A shell that runs the tests in the background has its children ignore Ctrl-C.
    command, heed = (
        [sys.executable, "-m", "mm_toolsandbox_traces", *arguments],
        lambda: signal.signal(2, signal.SIG_DFL),
    )
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        assert reached.wait(60)
        assert "Another replay" in cli(*arguments).stderr
        process.send_signal(stop)
        assert ("run the same command" in process.communicate()[1]) == (stop == signal.SIGINT)
    stopped.set()
    with (tmp_path / "predictions.jsonl").open("a") as file:
        file.write('{"id": "cut o')
    wanted = trained_ids("full_kimi")
    assert f"{len(wanted) - 5} new, 5 already saved" in cli(*arguments).stdout
    assert sorted(line["id"] for line in read_jsonl(tmp_path / "predictions.jsonl")) == wanted
    assert len(server.requests) == len(wanted) + 1  # the one that never got its reply
