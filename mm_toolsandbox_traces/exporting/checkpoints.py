"""Notice when a new holdout has scenarios that the checkpoints in the export's folder were trained on."""

import os
from collections.abc import Set
from pathlib import Path

import msgspec

from ..problems import counted, warn

CHECKPOINTS = "checkpoints"
"""The folder inside an export to which its recipe saves."""


class _EarlierExport(msgspec.Struct):
    holdout_scenarios: frozenset[str]


def seen_by_checkpoints(out: str | os.PathLike[str], holdout: Set[str]) -> Set[str]:
    """Return the scenarios of a new holdout that the folder's earlier export did not keep from its checkpoints."""
    folder = Path(out).expanduser()
    if not (folder / CHECKPOINTS).is_dir():
        return set()
    try:
        earlier = msgspec.json.decode((folder / "manifest.json").read_bytes(), type=_EarlierExport)
    except (OSError, ValueError):
        return holdout  # nothing shows that they were held out
    return holdout - earlier.holdout_scenarios


def warn_of_checkpoints(folder: Path, seen: Set[str]) -> None:
    if seen:
        warn(
            f"The models in {folder / CHECKPOINTS} may have been trained on {counted(len(seen), 'scenario')} that "
            f"this export now holds out, such as {min(seen)}. Train again before you score them on it."
        )
