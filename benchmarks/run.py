"""Print every speed figure as a Markdown table: `python benchmarks/run.py [NAME...]`.

The names are loading, exporting, images and reporting (the default), and instructions, replaying and training,
which need more.

It needs Linux, about 12 GB of temporary space, and a machine that is doing nothing else.
"""

import importlib
import os
import platform
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path


def main() -> None:
    os.environ["HF_DATASETS_DISABLE_PROGRESS_BARS"] = "1"
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, datasets {version('datasets')}\n")
    print("| Measure | Result | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        replica = Path(folder, "replica")
        subprocess.run(
            [sys.executable, Path(__file__).with_name("replica.py"), replica, "--images", "full"], check=True
        )
        for name in sys.argv[1:] or ("loading", "exporting", "images", "reporting"):
            with tempfile.TemporaryDirectory(dir=folder) as work:
                for row in importlib.import_module(name).measure(replica, Path(work)):
                    print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
