"""The formats that can be imported, and which of them a path is in."""

from pathlib import Path

from ..problems import UsageError
from .formats import atif, holo4, mm_toolsandbox, openai, tau2, toolsandbox
from .input_files import first_object, json_files, listed

# Tried in order: an MM-ToolSandbox folder would pass for a ToolSandbox one.
FORMATS = {
    "mm-toolsandbox": mm_toolsandbox.FORMAT,
    "toolsandbox": toolsandbox.FORMAT,
    "holo4": holo4.FORMAT,
    "atif": atif.FORMAT,
    "tau2": tau2.FORMAT,
    "openai": openai.FORMAT,
}
_SIMULATOR_SIDE = "user_conversation.json"


def detect(path: Path) -> str | None:
    """Raises `UsageError` for the simulated user's side of a run, which would pass for a chat, and for Inspect."""
    if path.name == _SIMULATOR_SIDE or (path / _SIMULATOR_SIDE).exists():
        raise UsageError(
            f"{path} is part of one MM-ToolSandbox run, and holds the simulated user's script. "
            "Give the run folder: the one with result_summary.json and trajectories/."
        )
    found = next((name for name, format in FORMATS.items() if format.recognises(path)), None)
    if found is None and _is_inspect_log(path):
        raise UsageError(
            f"{path} is an Inspect log, which is not read. Save each sample's messages as OpenAI chat messages, or "
            f"convert it to ATIF. The formats are: {', '.join(FORMATS)}."
        )
    return found


def describe(path: Path) -> str:
    """What is at a path that is in no format, and what to do."""
    advice = f"Check the path, or name the format (--from): {', '.join(FORMATS)}."
    if not path.is_dir():
        keys = list(first_object(path))
        found = f"Its first record has the keys {', '.join(keys)[:200]}." if keys else "It is empty, or not valid JSON."
        return f"The format of {path} is not known. {found} {advice}"
    if (path / "data/full").is_dir():
        return f"{path} is in the card's layout, and needs no import. Give it to the other commands as it is."
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    if inner := [entry for entry in entries[:50] if toolsandbox.recognises(entry)]:
        return f"{path} holds run folders: {_names(inner)}. Import each by itself."
    return f"The format of {path} is not known. It holds {_names(entries) or 'nothing'}. {advice}"


def _is_inspect_log(path: Path) -> bool:
    if path.suffix == ".eval" or (path.is_dir() and listed(path, "*.eval")):
        return True
    return any(first_object(file).keys() >= {"version", "status", "eval"} for file in json_files(path)[:20])


def _names(paths: list[Path]) -> str:
    return ", ".join(path.name for path in paths[:8]) + (f" and {len(paths) - 8:,} more" if len(paths) > 8 else "")
