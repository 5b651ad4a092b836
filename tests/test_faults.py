"""Kills, full disks and crowds: the next run is right, and earlier output is whole."""

import itertools
import json
import multiprocessing
import os
import resource
import shutil
import signal
import sys

import pytest
from PIL import Image

import mm_toolsandbox_traces as mmts
from tests.invented import record, turns, write_dataset, write_jsonl

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")]
FORK = multiprocessing.get_context("fork")


def in_child(work):
    child = FORK.Process(target=work)
    child.start()
    child.join()
    return child.exitcode


def killed_at(moment, folder, work):
    """Whether the work came to its n-th touch of the folder, and was killed there."""

    def run():
        touches = itertools.count()

        def hook(event, arguments):
            is_touch = event in ("os.rename", "os.remove", "shutil.rmtree") or (
                event == "open" and "w" in str(arguments[1])
            )
            if is_touch and str(folder) in str(arguments[0]) and next(touches) == moment:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(hook)
        work()

    code = in_child(run)
    assert code in (0, -signal.SIGKILL)
    return code != 0


def fails_on_a_full_disk(work, room):
    def run():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        try:
            work()
        except OSError:
            os._exit(28)

    return in_child(run) == 28


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files if ".mmts-work" not in path.parts}


@pytest.fixture
def load(tmp_path):
    said = turns(("user", "<ImageHere>"), ("assistant", "Noise."))
    source = write_dataset(
        tmp_path / "traces", [record(rep=rep, image=["a.png"], conversations=said) for rep in range(5)]
    )
    Image.effect_noise((400, 400), 80).save(source / "a.png")

    def load(cache):
        rows = mmts.load_dataset(source, split="train", image_dir=source, max_image_side=300, cache_dir=cache)
        return [(row["id"], row["images"][0].tobytes()) for row in rows]

    return load


def test_a_load_killed_at_any_moment(load, tmp_path):
    expected = load(tmp_path / "clean")
    for moment in itertools.count():
        cache = tmp_path / f"cache{moment}"
        if not killed_at(moment, cache, lambda cache=cache: load(cache)):
            break
        assert load(cache) == expected
    assert moment > 5


@pytest.mark.parametrize("room", [10, 1000, 20_000])
def test_a_load_on_a_full_disk(load, tmp_path, room):
    expected = load(tmp_path / "clean")
    assert fails_on_a_full_disk(lambda: load(tmp_path / "cache"), room)
    assert load(tmp_path / "cache") == expected


def test_eight_processes_load_one_cold_config(replica, tmp_path):
    def ids(cache):
        return list(mmts.load_dataset(replica, "per_step_kimi", split="train", cache_dir=cache)["id"])

    expected, start = ids(tmp_path / "clean"), FORK.Barrier(8)

    def check():
        start.wait()
        assert ids(tmp_path / "shared") == expected

    children = [FORK.Process(target=check) for _ in range(8)]
    for action in ("start", "join"):
        for child in children:
            getattr(child, action)()
    assert [child.exitcode for child in children] == [0] * 8


@pytest.fixture(params=["build", "export", "import", "report"])
def write(request, tmp_path):
    """Writes the output of a source with this many runs."""

    def write(runs, out):
        source = write_dataset(tmp_path / "traces", [record(rep=rep) for rep in range(runs)])
        chat = {"messages": [{"role": "user", "content": "Hi" * 200}, {"role": "assistant", "content": "Hello"}]}
        chats = write_jsonl(tmp_path / "chats.jsonl", [chat] * runs)
        return {
            "build": lambda: mmts.build(source, out=out),
            "export": lambda: mmts.export(source, "full", to="trl", out=out),
            "import": lambda: mmts.import_runs(chats, model="qwen", out=out, overwrite=True),
            "report": lambda: mmts.report(source, out=out),
        }[request.param]

    return write


def test_output_is_old_or_new_or_refused_after_a_kill_or_a_full_disk(write, tmp_path):
    out, saved = tmp_path / "work/out", tmp_path / "saved"
    write(1, out)()
    (out / "notes.json").write_text(json.dumps("mine"))
    old, again = contents(shutil.copytree(out, saved)), write(3, out)
    assert fails_on_a_full_disk(again, 500) and contents(out) == old
    again()
    new = contents(out)
    for moment in itertools.count():
        shutil.rmtree(out)
        shutil.copytree(saved, out)
        if not killed_at(moment, out.parent, again):
            break
        if contents(out) not in (old, new):
            with pytest.raises(mmts.TraceError, match="has not finished writing"):
                mmts.validate(out)
        again()
        assert contents(out) == new and not (out / ".mmts-work").exists()
    assert moment > 4 and contents(out) == new != old
    assert list(out.parent.iterdir()) == [out]
