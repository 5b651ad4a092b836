"""Starting a real server on loopback."""

import socket
import time
import urllib.request
from contextlib import suppress

import pytest

TRIES = 3600  # in CI a server starts in the processor time that other tests leave


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until_healthy(server, port):
    """Return when the process answers at /health. Fail if it ends, or never answers."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(TRIES):
        assert server.poll() is None
        with suppress(OSError), opener.open(f"http://127.0.0.1:{port}/health"):
            return
        time.sleep(0.5)
    pytest.fail(f"The server did not answer on port {port}.")
