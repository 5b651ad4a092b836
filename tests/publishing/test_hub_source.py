import json

import pytest

import mm_toolsandbox_traces as mmts

COUNT = "result = sum(1 for _ in mmts.read_traces('org/traces', 'full_qwen'{}))"


def test_a_repo_loads_only_what_the_config_needs_and_then_works_offline(hub, client):
    hub.add("org/traces", mmts.SAMPLE)
    code = "result = mmts.load_dataset('org/traces', 'per_step_qwen', split='train').to_list()"
    expected = mmts.load_dataset(mmts.SAMPLE, "per_step_qwen", split="train").to_list()
    assert client.value(code) == expected
    assert [name for name, _ in hub.served] == ["README.md", "data/full/qwen.jsonl"]  # the card has the terms
    hub.repos.clear()
    assert client.value(code, offline=True) == expected
    uncached = client.mmts("info", "org/traces", offline=True)
    assert uncached.returncode == 1 and "HF_HUB_OFFLINE" in uncached.stderr


def test_streaming_reads_ranges_and_downloads_nothing(hub, client, replica, sample_build, tmp_path):
    hub.add("org/traces", replica)
    hub.add("org/built", sample_build)
    first, *streams = client.value("""
        def stream(repo, name):
            return mmts.load_dataset(repo, name, split="train", streaming=True)
        result = [next(iter(stream("org/traces", "per_step_qwen")))["id"]]
        result += [list(stream("org/traces", "full_kimik3")), list(stream("org/built", "per_step"))]
    """)
    assert first == "scenario_0006_qwen_rep0_step0"
    assert streams[0] == mmts.load_dataset(replica, "full_kimik3", split="train").to_list()
    assert streams[1] == mmts.load_dataset(mmts.SAMPLE, "per_step", split="train").to_list()
    name = "data/per_step/qwen.jsonl"
    assert sum(size for path, size in hub.served if path == name) < (replica / name).stat().st_size / 10
    assert not [path for path in (tmp_path / "home").rglob("*") if path.suffix in (".jsonl", ".parquet")]


def test_a_revision_is_one_commit_for_the_whole_load(hub, client):
    repo = hub.add("org/traces", mmts.SAMPLE)
    first, name = repo.head, "data/full/qwen.jsonl"
    hub.after_listing = lambda: repo.commit(repo.files | {name: repo.files[name].split(b"\n", 1)[1]})
    assert client.value(COUNT.format("")) == 12
    assert client.value(COUNT.format("")) == 11
    assert client.value(COUNT.format(f", revision={first!r}")) == 12


@pytest.mark.parametrize(
    ("options", "arguments", "said"),
    [
        ({}, ["org/other"], "no such dataset"),
        ({"private": True}, ["org/traces"], "private"),
        ({"gated": True}, ["org/traces"], "gated"),
        ({}, ["org/traces", "--revision", "v9"], "no revision 'v9'"),
    ],
)
def test_a_refusal_says_why(hub, client, options, arguments, said):
    hub.add("org/traces", mmts.SAMPLE, **options)
    done = client.mmts("validate", *arguments, token=None)
    assert done.returncode == 2 and said in done.stderr


def test_a_token_opens_a_private_repo(hub, client):
    hub.add("org/traces", mmts.SAMPLE, private=True)
    assert client.value(COUNT.format(", token='hf_inventedTokenForTests'"), token=None) == 12


def test_half_a_download_is_never_read(hub, client):
    """A recent client retries by itself. One before 1.0 fails, and then the same command works."""
    hub.add("org/traces", mmts.SAMPLE)
    hub.faults = [("GET .*qwen.jsonl", "drop")]
    done = client.mmts("validate", "org/traces", "--json")
    if "safe to try again" in done.stderr:
        done = client.mmts("validate", "org/traces", "--json")
    assert json.loads(done.stdout) == {"ok": True, "records": 44, "problems": [], "not_exportable": []}
    assert not hub.faults


def test_a_stream_survives_a_dropped_connection(hub, client):
    hub.add("org/traces", mmts.SAMPLE)
    hub.faults = [("GET .*qwen.jsonl", "drop"), ("GET .*qwen.jsonl", 503)]
    code = "result = len(list(mmts.load_dataset('org/traces', 'full_qwen', split='train', streaming=True)))"
    assert client.value(code) == 12
    assert not hub.faults


def test_a_lasting_rate_limit_is_named_and_the_cache_serves(hub, client):
    hub.add("org/traces", mmts.SAMPLE)
    assert client.mmts("validate", "org/traces").returncode == 0
    hub.faults = [("GET /api/datasets", 429)] * 50
    done = client.mmts("validate", "org/traces")
    assert done.returncode == 0 and "429" in done.stderr and "cached commit" in done.stderr


def test_every_command_takes_a_repo(hub, client, sample_build, tmp_path):
    hub.add("org/traces", mmts.SAMPLE)
    hub.add("org/built", sample_build)
    for repo in ("org/traces", "org/built"):
        result = client.value(f"""
            repo, out = {repo!r}, {str(tmp_path / repo)!r}
            mmts.export(repo, "full_qwen", to="mmdu", out=out + "/export")
            mmts.report(repo, out=out + "/report")
            result = [mmts.build(repo, out + "/build").configs["per_step"], mmts.stats(repo)["models"]["qwen"]["runs"]]
        """)
        assert result == [321, 12]
        assert hub.repos[repo].head in (tmp_path / repo / "export/manifest.json").read_text()
        assert (tmp_path / repo / "report/index.html").is_file()


def test_the_students_words_on_tools_come_from_its_template_on_the_hub(hub, client, students_template, tmp_path):
    export = ["export", "sample", "--to", "llamafactory", "--out", tmp_path / "out"]
    refused = client.mmts(*export)
    assert refused.returncode == 2 and "cannot be fetched" in refused.stderr and not (tmp_path / "out").exists()
    hub.add("Qwen/Qwen3.5-9B", students_template.parent)
    for offline in (False, True):
        assert client.mmts(*export, offline=offline).returncode == 0
        assert '"system": "Invented words before the tools.' in (tmp_path / "out/sft.jsonl").read_text()
