import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

import mm_toolsandbox_traces as mmts

ROOT = Path(__file__).parent.parent
SLOW_FIXTURES = {"hub", "make_replica"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Keep the tests out of the user's caches and off the Hub. The libraries read these as they are imported."""
    home = tempfile.mkdtemp(prefix="mmts-tests-")
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
    os.environ.update(HF_DATASETS_CACHE=f"{home}/datasets", HF_ASSETS_CACHE=f"{home}/assets")
    os.environ.update(
        HF_DATASETS_DISABLE_PROGRESS_BARS="1", HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0"
    )
    os.environ.pop("MMTS_IMAGE_DIR", None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if not SLOW_FIXTURES.isdisjoint(item.fixturenames):
            item.add_marker("slow")


@pytest.fixture(scope="session")
def real():
    """Other people's real traces, which may not be committed. CI must have them."""
    folder = os.environ.get("MMTS_REAL_DATA")
    if not folder and not os.environ.get("CI"):
        pytest.skip("MMTS_REAL_DATA is not set")
    assert folder and Path(folder).is_dir(), "MMTS_REAL_DATA must name the folder of real traces"
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def make_replica(tmp_path_factory):
    """The invented stand-in for the dataset, with its real row counts and short texts. Do not change it."""
    made = {}

    def make(dialect="card", scale=0.02, scenarios=30):
        options = ("--dialect", dialect, "--scale", str(scale), "--scenarios", str(scenarios), "--images", "small")
        if options not in made:
            folder = made[options] = tmp_path_factory.mktemp(f"replica-{dialect}")
            subprocess.run([sys.executable, ROOT / "benchmarks/replica.py", folder, *options], check=True)
        return made[options]

    return make


@pytest.fixture(scope="session")
def replica(make_replica):
    return make_replica()


@pytest.fixture
def sample_copy(tmp_path):
    """A copy of the bundled sample that a test may change."""
    return Path(shutil.copytree(mmts.SAMPLE, tmp_path / "traces"))


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run `mmts` in this process. The result has `returncode`, `stdout` and `stderr`."""
    from mm_toolsandbox_traces.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["mmts", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return subprocess.CompletedProcess(arguments, stop.value.code or 0, *capsys.readouterr())

    return run
