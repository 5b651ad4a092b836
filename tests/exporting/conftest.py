import warnings

import pytest

import mm_toolsandbox_traces as mmts
from tests.invented import read_jsonl
from tests.shapes import write_shapes


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return write_shapes(tmp_path_factory.mktemp("shapes"))


@pytest.fixture
def exported(shapes, tmp_path):
    """Export the shapes. It gives the rows, and the reasons of the altered ones, by the name of the shape."""

    def export(to, config="full"):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", mmts.TraceWarning)
            done = mmts.export(shapes, config, to=to, out=tmp_path / "out").configs[config]
        rows = read_jsonl(tmp_path / f"out/{config}.jsonl")
        return (
            {row["id"].replace("_qwen_rep0", ""): row for row in rows},
            {row["id"].replace("_qwen_rep0", ""): " | ".join(row["reasons"]) for row in done.altered},
        )

    return export
