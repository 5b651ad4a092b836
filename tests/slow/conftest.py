"""Fixtures that the trainers' tests share."""

import pytest

import mm_toolsandbox_traces as mmts
from tests.shapes import write_shapes


@pytest.fixture(scope="session")
def sources(real, tmp_path_factory):
    shapes = write_shapes(tmp_path_factory.mktemp("shapes"))
    return {"sample": mmts.SAMPLE, "shapes": shapes, "airline": real / "airline-traces"}
