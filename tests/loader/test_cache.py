"""The cache never serves old or damaged rows, and nothing is written outside it."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import datasets
import filelock
import pyarrow as pa
import pytest

import mm_toolsandbox_traces as mmts
from mm_toolsandbox_traces.loader import builder
from tests.invented import record, write_dataset


def load(folder, **options):
    return mmts.load_dataset(folder, "full_qwen", split="train", **options)


def test_a_warm_load_reads_no_record(tmp_path, monkeypatch):
    cold = load(write_dataset(tmp_path, [record()]))
    monkeypatch.delattr(builder, "scan")
    assert load(tmp_path).cache_files == cold.cache_files


def test_an_append(tmp_path):
    assert [len(load(write_dataset(tmp_path, [record(rep=n) for n in range(count)]))) for count in (1, 2)] == [1, 2]


def test_an_edit_that_keeps_size_and_time(tmp_path):
    load(write_dataset(tmp_path, [record(system="A")]))
    file = tmp_path / "data/full/qwen.jsonl"
    before = file.stat()
    write_dataset(tmp_path, [record(system="B")])
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size and load(tmp_path)[0]["system"] == "B"


def test_another_folder_of_the_same_name(tmp_path):
    for text in "AB":
        assert load(write_dataset(tmp_path / text / "traces", [record(system=text)]))[0]["system"] == text


def test_another_version_of_datasets(tmp_path, monkeypatch):
    before = load(write_dataset(tmp_path, [record()])).cache_files
    monkeypatch.setattr(datasets, "__version__", f"{datasets.__version__}.post1")
    assert load(tmp_path).cache_files != before


def changing(monkeypatch, change):
    """Change the source after it was hashed, and before it is read."""
    scan = builder.scan
    monkeypatch.setattr(builder, "scan", lambda shard: (change(), monkeypatch.undo(), scan(shard))[-1])


def test_a_file_that_grows_during_a_load(tmp_path, monkeypatch):
    one, two = [record(system="grows")], [record(system="grows"), record(rep=1)]
    changing(monkeypatch, lambda: write_dataset(tmp_path, two))
    assert len(load(write_dataset(tmp_path, one))) == 1
    assert len(load(tmp_path)) == 2
    assert len(load(write_dataset(tmp_path, one))) == 1


def test_a_file_that_is_rewritten_during_a_load(tmp_path, monkeypatch):
    old, new = ([record(system=f"{word} rewritten")] for word in ("old", "new"))
    write_dataset(tmp_path, old)
    changing(monkeypatch, lambda: write_dataset(tmp_path, new))
    with pytest.raises(mmts.TraceError, match="rewritten"):
        load(tmp_path)
    assert load(write_dataset(tmp_path, old))[0]["system"] == "old rewritten"


def cut_after_the_first_batch(file):
    with pa.OSFile(str(file)) as stream:
        pa.ipc.open_stream(stream).read_next_batch()
        end = stream.tell()
    os.truncate(file, end)


def overwrite(file, start, later):
    """Change a few bytes, and set the file's time to `later` seconds after what it was."""
    before = file.stat()
    with file.open("r+b") as stream:
        stream.seek(start(file.read_bytes()))
        stream.write(b"yyyy")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns + later * 10**9))


HARMS = {
    "cut between batches": cut_after_the_first_batch,
    "emptied": lambda file: os.truncate(file, 0),
    "deleted": Path.unlink,
    "written to": lambda file: overwrite(file, lambda data: data.index(b"x" * 9000) + 8000, 1),
    "info deleted": lambda file: file.with_name("dataset_info.json").unlink(),
    "problems lost": lambda file: file.with_name("problems.json").write_text("[]"),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_cache_is_made_again(tmp_path, monkeypatch, harm):
    monkeypatch.setattr(builder, "_BATCH_BYTES", 1)
    folder = write_dataset(tmp_path / "traces", [record(rep=rep, system="x" * 50_000) for rep in (0, 1, 2, 3, 0)])
    with pytest.warns(mmts.TraceWarning, match="Duplicate id"):
        first = load(folder, cache_dir=tmp_path)
    rows = first.to_list()
    HARMS[harm](Path(first.cache_files[0]["filename"]))
    with pytest.warns(mmts.TraceWarning, match="Duplicate id"):
        assert load(folder, cache_dir=tmp_path).to_list() == rows


def test_a_cache_that_datasets_cannot_open_is_named(tmp_path):
    rows = Path(load(mmts.SAMPLE, cache_dir=tmp_path).cache_files[0]["filename"])
    os.truncate(rows.with_name("dataset_info.json"), 50)
    with pytest.raises(mmts.TraceError, match=f"{rows.parent.name} is damaged. Remove"):
        load(mmts.SAMPLE, cache_dir=tmp_path)


def test_a_prepared_builder_checks_its_cache_again(tmp_path):
    made = mmts.TraceBuilder(data_dir=mmts.SAMPLE, config_name="full_kimi", cache_dir=tmp_path)
    os.truncate(made.as_dataset("train").cache_files[0]["filename"], 0)
    assert len(made.as_dataset("train")) == 8


@pytest.mark.parametrize(("output_dir", "file_format"), [("out", "arrow"), ("out", "parquet"), (None, "parquet")])
def test_preparing_other_output_leaves_the_cache_as_it_is(tmp_path, monkeypatch, output_dir, file_format):
    monkeypatch.chdir(tmp_path)
    rows = load(mmts.SAMPLE, cache_dir="cache").to_list()
    made = mmts.TraceBuilder(data_dir=mmts.SAMPLE, config_name="full_qwen", cache_dir="cache")
    made.download_and_prepare(output_dir, file_format=file_format)
    [written] = Path(output_dir or made.cache_dir).glob(f"*.{file_format}")
    assert (
        getattr(datasets.Dataset, "from_file" if file_format == "arrow" else "from_parquet")(str(written)).num_rows
        == 12
    )
    monkeypatch.delattr(builder, "scan")
    assert load(mmts.SAMPLE, cache_dir="cache").to_list() == rows


@pytest.mark.parametrize("source", ["traces", "traces/data/full/qwen.jsonl"])
def test_a_builder_remembers_its_folders(tmp_path, monkeypatch, source):
    write_dataset(tmp_path / "traces", [record()])
    monkeypatch.chdir(tmp_path)
    made = mmts.TraceBuilder(data_dir=source, cache_dir="cache")
    assert Path(made.cache_dir).is_relative_to(tmp_path / "cache")
    monkeypatch.chdir(tmp_path / "traces")
    assert len(made.as_dataset("train")) == len(list(made.as_streaming_dataset("train"))) == 1
    assert Path(made.as_dataset("train").cache_files[0]["filename"]).is_relative_to(tmp_path / "cache")


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file sizes")
def test_a_full_disk_is_named_with_workers_too(tmp_path):
    code = f"""
import resource, mm_toolsandbox_traces as mmts
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
mmts.load_dataset(mmts.SAMPLE, "per_step", num_proc=2, cache_dir={str(tmp_path)!r})
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "\nOSError: [Errno 27]" in done.stderr and "DatasetGenerationError" not in done.stderr
    assert not list(tmp_path.rglob("*.arrow"))


def test_a_stream_needs_no_cache(tmp_path):
    (tmp_path / "file").touch()  # nobody can make a folder in it, not even root
    options = {"streaming": True, "holdout": 0.5, "image_dir": mmts.SAMPLE_IMAGES}
    assert list(load(mmts.SAMPLE, cache_dir=tmp_path / "file/cache", **options))


@pytest.mark.parametrize("cache_dir", [None, "", "../cache"])
def test_nothing_is_written_or_locked_outside_the_cache(tmp_path, monkeypatch, cache_dir):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    locked, acquire = [], filelock.FileLock.acquire

    def spy(lock, *args, **options):
        locked.append(Path(lock.lock_file).resolve())
        return acquire(lock, *args, **options)

    monkeypatch.setattr(filelock.FileLock, "acquire", spy)
    for streaming in (False, True):
        options = {"image_dir": mmts.SAMPLE_IMAGES, "max_image_side": 16, "holdout": 0.5, "cache_dir": cache_dir}
        assert list(pickle.loads(pickle.dumps(load(mmts.SAMPLE, streaming=streaming, **options))))
    cache = Path(cache_dir or datasets.config.HF_DATASETS_CACHE).resolve()
    assert locked and [path for path in locked if not path.is_relative_to(cache)] == []
    assert list(Path().iterdir()) == []


def test_a_url_is_not_a_cache():
    with pytest.raises(mmts.UsageError, match="cache_dir cannot be the URL"):
        load(mmts.SAMPLE, cache_dir="memory://cache")
