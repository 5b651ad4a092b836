"""The benchmark's scenario files, which say what id each image has."""

from collections.abc import Collection
from pathlib import Path

import msgspec

from ..problems import RecordFault, TraceError, UsageError
from ..reading.addresses import address_fault, relative_path

_WHICH_FOLDER = "Give --scenario-dir the folder of the scenarios' files, such as scenarios/nominal in the benchmark."


class _Scenario(msgspec.Struct):
    image_paths: list[str] | None = None


class ScenarioFiles:
    """A folder with a file `<scenario>.json` for each scenario. Each is read once, when an id is asked for."""

    def __init__(self, folder: str | None) -> None:
        """A run that was imported from the benchmark states its ids, so it needs no folder."""
        self._folder = folder
        self._files: dict[str, Path] = {}
        self._paths: dict[str, list[str]] = {}
        if folder is not None:
            self._files = {file.stem: file for file in Path(folder).expanduser().glob("*.json")}

    def check_has_any(self, scenarios: Collection[str]) -> None:
        """Raise `UsageError` if the folder has none of these scenarios, since it is then the wrong one."""
        if self._folder is not None and scenarios and self._files.keys().isdisjoint(scenarios):
            raise UsageError(f"{self._folder} has no file such as {min(scenarios)}.json. {_WHICH_FOLDER}")

    def image_id(self, scenario: str, path: str) -> int:
        """Return the id of one of the scenario's images. Raises `RecordFault` if the files do not have it."""
        if self._folder is None:
            raise UsageError(f"--harness needs the id of each image, which the records do not state. {_WHICH_FOLDER}")
        if scenario not in self._files:
            raise RecordFault("its scenario has no file in --scenario-dir")
        if scenario not in self._paths:
            self._paths[scenario] = _read_image_paths(self._files[scenario])
        if _comparable(path) not in self._paths[scenario]:
            raise RecordFault(f"the image {path[:200]!r} is not among the image_paths of its scenario")
        return self._paths[scenario].index(_comparable(path))


def _read_image_paths(file: Path) -> list[str]:
    try:
        scenario = msgspec.json.decode(file.read_text(encoding="utf-8-sig"), type=_Scenario)
    except (OSError, ValueError) as error:
        raise TraceError(f"{file} is not a scenario's file ({error}). Take it from the benchmark again.") from None
    return [_comparable(path) for path in scenario.image_paths or ()]


def _comparable(path: str) -> str:
    return path if address_fault(path) else relative_path(path)
