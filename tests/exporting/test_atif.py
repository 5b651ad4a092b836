import json
import sys
from pathlib import Path

import pytest

import mm_toolsandbox_traces as mmts
from tests.invented import read_jsonl, record, write_dataset


@pytest.mark.skipif(sys.version_info < (3, 11), reason="the atif package needs Python 3.11")
@pytest.mark.filterwarnings("ignore::mm_toolsandbox_traces.TraceWarning")
@pytest.mark.parametrize("name", ["sample", "shapes", "airline"])
def test_the_atif_package_accepts_every_file(request, shapes, tmp_path, name):
    from atif import Trajectory

    source = request.getfixturevalue("real") / "airline-traces" if name == "airline" else shapes
    source = mmts.SAMPLE if name == "sample" else source
    mmts.export(source, to="atif", out=tmp_path)
    traces, lines = list(mmts.read_traces(source)), read_jsonl(tmp_path / "full.jsonl")
    assert len(list(tmp_path.glob("full/*.json"))) == len(traces) > 0
    for trace, line in zip(traces, lines, strict=True):
        text = (tmp_path / f"full/{trace.id}.json").read_text(encoding="utf-8")
        trajectory = Trajectory.model_validate_json(text)
        assert json.loads(text) == line and trajectory.session_id == trace.id
        assert ("invented" in (trajectory.notes or "")) == (name == "sample")
        assert all(str(Path(source, "images", path).resolve()) in text for path in trace.images)


def test_any_id_gives_a_file_of_its_own_inside_the_folder(tmp_path):
    names = ["../../escape", "same", "Same", "CON", "x" * 400]
    source = write_dataset(tmp_path / "in", [record(f"s{number}", id=name) for number, name in enumerate(names)])
    mmts.export(source, to="atif", out=tmp_path / "out")
    files = list((tmp_path / "out/full").iterdir())
    assert sorted(json.loads(file.read_text())["session_id"] for file in files) == sorted(names)
    assert len({file.name.lower() for file in files}) == len(names)
