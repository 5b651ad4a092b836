"""Fixtures that the trainers' tests share."""

import pytest

import mm_toolsandbox_traces as mmts
from tests.shapes import write_shapes


@pytest.fixture(scope="session")
def sources(airline, tmp_path_factory):
    shapes = write_shapes(tmp_path_factory.mktemp("shapes"))
    return {"sample": mmts.SAMPLE, "shapes": shapes, "airline": airline}


@pytest.fixture(scope="session")
def small_replica(make_replica):
    """One scenario of the replica, with images of the real size."""
    return make_replica(scenarios=1, images="full")
