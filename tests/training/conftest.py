import pytest

from tests.scoring.server import Server


@pytest.fixture(scope="session")
def running_server():
    with Server() as running:
        yield running


@pytest.fixture
def server(running_server, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    running_server.requests.clear()
    return running_server
