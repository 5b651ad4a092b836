"""The benchmark's scenario files, which say what id each image has."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import msgspec

from ...loader.sources.source import Source
from ...trace.addresses import address_fault, relative_path, without_version
from ...trace.problems import RecordFault, TraceError, UsageError
from .options import Options

_IN_CHECKOUT = "scenarios/nominal"
_HOW_TO_GIVE = (
    f"Give --image-dir the data/ folder of a checkout of MM-ToolSandbox, or give --scenario-dir its {_IN_CHECKOUT}. "
    "If the model will not run in that benchmark, add --harness none."
)


class _Scenario(msgspec.Struct):
    image_paths: list[str] | None = None


class ScenarioFiles:
    """The file `<scenario>.json` of each scenario. An imported run states its ids, so none is looked for early."""

    def __init__(self, source: Source, options: Options) -> None:
        self._source = source
        self._options = options
        self._paths: dict[str, list[str]] = {}

    def image_id(self, scenario: str, path: str) -> int:
        """Return the id of one of the scenario's images. Raises `RecordFault` if its file does not list it."""
        if scenario not in self._paths:
            self._paths[scenario] = _read_image_paths(self._file_of(scenario))
        if _comparable(path) not in self._paths[scenario]:
            raise RecordFault(f"the image {path[:200]!r} is not among the image_paths of its scenario")
        return self._paths[scenario].index(_comparable(path))

    def _file_of(self, scenario: str) -> Path:
        if scenario in self._files:
            return self._files[scenario]
        where = self._options.scenario_dir or f"a folder {_IN_CHECKOUT} beside the images or in the source"
        raise UsageError(
            f"MM-ToolSandbox labels each image with its id, which the records do not state, and {scenario[:200]}.json "
            f"is not in {where}. {_HOW_TO_GIVE}"
        )

    @cached_property
    def _files(self) -> dict[str, Path]:
        """By scenario. Of two folders that have one, the nearer counts."""
        folders = list(dict.fromkeys(self._folders()))
        return {file.stem: file for folder in reversed(folders) for file in folder.glob("*.json")}

    def _folders(self) -> Iterator[Path]:
        """Yield the folder that the user named, or else each place where a checkout would have one."""
        if self._options.scenario_dir is not None:
            yield Path(self._options.scenario_dir).expanduser()
            return
        places: list[str | Path | None] = [self._options.image_dir]
        dataset = self._source.dataset
        if dataset:
            places += [dataset.origin and dataset.origin.image_dir, next(iter(dataset.image_files.values()), None)]
        for place in filter(None, [*places, self._source.folder]):
            typed = Path(place).expanduser().absolute()
            for path in (typed, typed.resolve()):  # the checkout may hold only a link to the images
                yield from (folder / _IN_CHECKOUT for folder in (path, *path.parents))


def _read_image_paths(file: Path) -> list[str]:
    try:
        scenario = msgspec.json.decode(file.read_text(encoding="utf-8-sig"), type=_Scenario)
    except (OSError, ValueError) as error:
        raise TraceError(f"{file} is not a scenario's file ({error}). Take it from the benchmark again.") from None
    return [_comparable(path) for path in scenario.image_paths or ()]


def _comparable(path: str) -> str:
    return path if address_fault(path) else relative_path(without_version(path))
