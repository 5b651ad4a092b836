"""The instructions of a cold load of the replica's `per_step_qwen`, against the same at a release. It needs valgrind.

Unlike a time, the count is the same in every run, so it shows a change of one percent.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from release import RELEASE, ROOT, unpack_release

LOAD = """
import os, sys
from mm_toolsandbox_traces import load_dataset
if len(sys.argv) > 1:
    assert len(load_dataset(sys.argv[1], "per_step_qwen", split="train", cache_dir=sys.argv[2])) == 2304
os._exit(0)
"""


def measure(replica: Path, work: Path) -> list[tuple[str, str, str]]:
    alternating = work / "alternating"
    script = Path(__file__).with_name("replica.py")
    subprocess.run([sys.executable, script, alternating, "--dialect", "alternating"], check=True)
    checkouts = (ROOT, unpack_release(work))
    for code in checkouts:  # the first import may write bytecode
        subprocess.run([sys.executable, "-c", LOAD], cwd=code, check=True)
    imports = {code: _count(code) for code in checkouts}
    rows = []
    for dialect, folder in (("card", replica), ("alternating", alternating)):
        now, then = (_count(code, folder, tempfile.mkdtemp(dir=work)) - imports[code] for code in checkouts)
        name = f"Instructions of a cold load / the same at {RELEASE}, `{dialect}` dialect"
        rows.append((name, f"{now / then:.3f} ({now / 1e6:,.0f} M / {then / 1e6:,.0f} M)", "at most 1.0"))
    return rows


def _count(code: Path, *arguments: object) -> int:
    """Count the instructions of one process that uses the package in the folder `code`."""
    valgrind = ["valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={os.devnull}"]
    environment = os.environ | {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}
    command = [*valgrind, sys.executable, "-c", LOAD, *map(str, arguments)]
    done = subprocess.run(command, cwd=code, env=environment, capture_output=True, text=True, check=True)
    return int(re.search(r"I +refs: +([\d,]+)", done.stderr)[1].replace(",", ""))
