import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import mm_toolsandbox_traces as mmts

from .standin import TOKEN

PLAIN_COUNT = """
    import datasets
    datasets.config.USE_PARQUET_EXPORT = False  # that service is on another host
    result = len(datasets.load_dataset("org/traces", split="train"))
"""


def test_push_then_load_back_by_repo_id(hub, client, sample_build):
    assert client.mmts("push", sample_build, "org/traces").returncode == 0
    repo = hub.repos["org/traces"]
    assert repo.private and len(repo.commits) == 2  # the Hub's own first commit, and ours
    *loads, buckets = client.value("""
        import datasets
        datasets.config.USE_PARQUET_EXPORT = False  # that service is on another host
        result = [
            list(load("org/traces", "per_step_qwen", split="train", streaming=streaming))
            for load in (datasets.load_dataset, mmts.load_dataset)
            for streaming in (False, True)
        ]
        result.append(list(datasets.load_dataset("org/traces", "index", split="buckets")["bucket"]))
    """)
    assert loads == [mmts.load_dataset(mmts.SAMPLE, "per_step_qwen", split="train").to_list()] * 4
    assert buckets == list(mmts.load_dataset(mmts.SAMPLE, "buckets", split="train")["bucket"])


def test_a_second_push_removes_only_what_a_build_wrote(hub, client, sample_build, sample_copy, tmp_path):
    client.mmts("push", sample_build, "org/traces", "--public")
    repo = hub.repos["org/traces"]
    repo.commit(repo.files | {"notes.txt": b"mine", "data/other/00000.parquet": b"mine"})
    (sample_copy / "data/full/kimik3.jsonl").unlink()
    shutil.rmtree(sample_copy / "index")
    smaller = mmts.build(sample_copy, tmp_path / "smaller").folder
    before = dict(repo.files)
    planned = client.mmts("push", smaller, "org/traces", "--dry-run")
    assert "remove  data/full/kimik3/00000.parquet" in planned.stdout and repo.files == before
    assert client.mmts("push", smaller, "org/traces").returncode == 0
    stale = {"data/full/kimik3/00000.parquet", "data/per_step/kimik3/00000.parquet", "index/buckets.md"}
    assert before.keys() - repo.files.keys() == stale
    assert not repo.private and len(repo.commits) == 4


def test_a_foreign_file_in_the_repo_stays_out_of_the_data(hub, client, sample_build):
    client.mmts("push", sample_build, "org/traces")
    repo, foreign = hub.repos["org/traces"], "data/full/old/00000.parquet"
    repo.commit(repo.files | {foreign: repo.files["data/full/qwen/00000.parquet"]})
    done = client.mmts("push", sample_build, "org/traces")
    assert done.returncode == 2 and foreign in done.stderr and foreign in repo.files
    repo.commit({name: data for name, data in repo.files.items() if name != foreign})
    assert client.mmts("push", sample_build, "org/traces").returncode == 0
    assert repo.files["README.md"] == (sample_build / "README.md").read_bytes()
    assert client.value(PLAIN_COUNT) == 44


def test_only_a_private_repo_gets_the_note_on_the_viewer(hub, client, sample_build):
    assert "no dataset viewer" in client.mmts("push", sample_build, "org/closed").stdout
    assert "viewer" not in client.mmts("push", sample_build, "org/open", "--public").stdout


def test_the_printed_command_uploads_traces_for_the_viewer(hub, client, cli, tmp_path):
    out = tmp_path / "my traces"
    printed = cli("export", "sample", "--to", "hub-traces", "--out", out).stdout
    command = re.search(r": hf (upload .*)", printed)[1].replace("ORG/NAME", "org/runs")
    assert client.run(Path(sys.executable).with_name("hf"), *shlex.split(command)).returncode == 0
    repo, files = hub.repos["org/runs"], {path.name: path.read_bytes() for path in (out / "full").iterdir()}
    assert len(files) == 44 and repo.private
    assert {name: data for name, data in repo.files.items() if name != ".gitattributes"} == files


def test_a_dry_run_makes_no_repo(hub, client, sample_build):
    done = client.mmts("push", sample_build, "org/traces", "--dry-run")
    assert done.returncode == 0 and "private repo" in done.stdout and not hub.repos


def test_a_card_edited_on_the_hub_needs_overwrite(hub, client, sample_build):
    client.mmts("push", sample_build, "org/traces")
    repo = hub.repos["org/traces"]
    repo.commit(repo.files | {"README.md": repo.files["README.md"] + b"\nA note."})
    refused = client.mmts("push", sample_build, "org/traces")
    assert refused.returncode == 2 and "--overwrite" in refused.stderr and repo.files["README.md"].endswith(b"note.")
    assert client.mmts("push", sample_build, "org/traces", "--overwrite").returncode == 0
    assert repo.files["README.md"] == (sample_build / "README.md").read_bytes()


def test_a_build_can_join_the_repo_that_it_was_made_from(hub, client, sample_build):
    repo = hub.add("org/traces", mmts.SAMPLE)
    before = set(repo.files)
    assert client.mmts("push", sample_build, "org/traces").returncode == 0
    assert before < set(repo.files)
    assert client.mmts("validate", "org/traces").returncode == 0
    served = {name for name, _ in hub.served}
    assert "data/full/qwen.jsonl" in served and not any(name.endswith(".parquet") for name in served)


@pytest.mark.parametrize("token", [None, "hf_wrong", f"{TOKEN}\x7fé"])
def test_a_bad_token_is_explained_and_never_printed(hub, client, sample_build, token):
    done = client.mmts("push", sample_build, "org/traces", token=token)
    assert done.returncode == 2 and "HF_TOKEN" in done.stderr and "hf_wrong" not in done.stderr


def test_only_a_whole_build_is_pushed(hub, client, sample_build, tmp_path):
    assert "is not a build" in client.mmts("push", mmts.SAMPLE, "org/traces").stderr
    damaged = shutil.copytree(sample_build, tmp_path / "damaged")
    (damaged / "data/full/qwen/00000.parquet").write_bytes(b"PAR1")
    assert "has changed" in client.mmts("push", damaged, "org/traces").stderr
    edited = shutil.copytree(sample_build, tmp_path / "edited")
    (edited / "README.md").write_text("# Café", encoding="latin-1")
    assert "Save it as UTF-8" in client.mmts("push", edited, "org/traces").stderr
    assert not hub.repos
