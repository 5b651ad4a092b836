"""A trace file as people really save it gives the clean file's rows, or a message that names the cause."""

import gzip
import json
import math
import shutil

import pytest

import mm_toolsandbox_traces as mmts
from tests.invented import call, record, turns, write_dataset, write_jsonl

RECORDS = [record(rep=n, system='Caf\xe9 \u2028 \x85 "{東京}" \\ 🙂') for n in range(3)]
LINES = [json.dumps(each, ensure_ascii=False) for each in RECORDS]
CLEAN = "\n".join(LINES) + "\n"
SAVED = {
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a BOM": CLEAN.encode("utf-16-be"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "blank lines": ("\n \n" + "\n\n".join(LINES) + "\n\t\n").encode(),
    "no last newline": CLEAN.strip().encode(),
    "joined files": b"".join(f"{line}\n".encode("utf-8-sig") for line in LINES),
    "escaped": "\n".join(map(json.dumps, RECORDS)).encode(),
    "compact": "\n".join(json.dumps(each, separators=(",", ":")) for each in RECORDS).encode(),
    "pretty": "\n".join(json.dumps(each, indent=2) for each in RECORDS).encode(),
    "array": json.dumps(RECORDS).encode(),
    "pretty array": json.dumps(RECORDS, indent="\t").replace("\n", "\r\n").encode("utf-8-sig"),
    "gzip": gzip.compress(CLEAN.encode()),
}
REFUSED = {
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    "not UTF-8": json.dumps(record(system="Caf\xe9"), ensure_ascii=False).encode("cp1252"),
    "gzip data is cut off": gzip.compress(CLEAN.encode())[:-20],
    "cut off or broken": json.dumps(RECORDS)[:-30].encode(),
    "web page": b"<!DOCTYPE html><html></html>",
    "not valid JSON": repr(record()).encode(),
}


def saved(folder, data):
    file = write_dataset(folder, RECORDS) / "data/full/qwen.jsonl"
    file.write_bytes(data)
    return folder


def rows(source, name="per_step", **options):
    return list(mmts.load_dataset(source, name, split="train", **options))


@pytest.mark.parametrize("way", SAVED)
def test_the_clean_result(tmp_path, way):
    clean, folder = write_dataset(tmp_path / "clean/traces", RECORDS), saved(tmp_path / "traces", SAVED[way])
    assert rows(folder) == rows(folder, streaming=True) == rows(clean)
    assert mmts.validate(folder) == mmts.validate(clean)
    assert mmts.stats(folder)["models"] == mmts.stats(clean)["models"]


@pytest.mark.parametrize("cause", REFUSED)
def test_the_cause_is_named(tmp_path, cause):
    folder = saved(tmp_path, REFUSED[cause])
    assert cause in mmts.validate(folder).problems[0].message
    for use in (rows, mmts.stats):
        with pytest.raises(mmts.TraceError, match=f"data/full/qwen.jsonl.*{cause}"):
            use(folder)


def test_what_json_dumps_writes(tmp_path):
    big, arguments = 2**70 + 1, {"nan": math.nan, "tiny": 1e-15}
    odd = record(n=big, conversations=turns(("user", "cut \ud83d"), ("function_call", call(big=big, **arguments))))
    odd["tools"][0]["function"]["parameters"] |= {"maximum": big, "default": math.inf}
    with pytest.warns(mmts.TraceWarning, match="surrogate"):
        [row], [trace] = rows(write_dataset(tmp_path, [odd]), "full"), mmts.read_traces(tmp_path)
    assert row["conversations"][0]["value"] == "cut \ufffd"
    assert row["tools"] == json.dumps(odd["tools"]) and trace.extra == {"/n": big}
    assert repr(trace.steps[0].calls[0].arguments) == repr({"big": big, **arguments})


@pytest.mark.parametrize("data", [b"", b"\n\n", b"[]"])
def test_an_empty_file_has_no_rows_and_says_so(tmp_path, data):
    folder = saved(tmp_path, data)
    for options in ({}, {"streaming": True}, {"image_dir": tmp_path}, {"num_proc": 2, "cache_dir": tmp_path / "c"}):
        with pytest.warns(mmts.TraceWarning, match="empty"):
            assert rows(folder, **options) == []


def test_litter_odd_folder_names_and_a_read_only_source(tmp_path):
    folder = shutil.copytree(mmts.SAMPLE, tmp_path / "Données [v2] (copy) *::a")
    (folder / "data/full/._qwen.jsonl").write_bytes(b"\0\5\26\7")
    write_jsonl(folder / "data/full/.ipynb_checkpoints/qwen-checkpoint.jsonl", RECORDS)
    before = sorted(folder.rglob("*"))
    for path in [folder, *before]:
        path.chmod(0o555)
    assert mmts.get_config_names(folder) == mmts.get_config_names(mmts.SAMPLE)
    assert rows(folder, cache_dir=tmp_path / "caché [1]") == rows(folder, streaming=True) == rows(mmts.SAMPLE)
    assert rows(folder, "full", image_dir=folder / "images")[0]["images"][0].size == (380, 512)
    assert sorted(folder.rglob("*")) == before


def test_a_compressed_file_beside_its_plain_twin_is_refused(tmp_path):
    (write_dataset(tmp_path, RECORDS) / "data/full/qwen.jsonl.gz").write_bytes(SAVED["gzip"])
    with pytest.raises(mmts.TraceError, match="both"):
        rows(tmp_path)
