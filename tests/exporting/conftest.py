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
    """Export every step of the shapes. It gives each shape's last row, and the reasons of its altered ones."""

    def export(to, stage="sft", **options):
        if to != "mmdu":
            options = {"stage": stage, "skip": "none"} | options
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", mmts.TraceWarning)
            (done,) = mmts.export(shapes, "full", to=to, out=tmp_path / "out", **options).configs.values()
        altered = {}
        for row in done.altered:
            altered[shape_of(row)] = " | ".join([altered.get(shape_of(row), ""), *row["reasons"]])
        return {shape_of(row): row for row in read_jsonl(tmp_path / "out" / done.files[0])}, altered

    return export


def shape_of(row):
    return row["id"].partition("_step")[0].removesuffix("_qwen_rep0")
