"""Turn what the user names into a list of files, grouped by grain and model."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from ...folders.files import File, LocalFile
from ...folders.stamp import STAMP_NAME, ImportedModel, Stamp, imported_models, parse_stamp
from ...trace.problems import TraceError, UsageError
from .dataset import SavedDataset
from .origin import Origin, absolute
from .sample import SAMPLE

Grain = Literal["full", "per_step"]
GRAINS: tuple[Grain, ...] = ("full", "per_step")
TraceFiles = dict[Grain, dict[str, list[File]]]
"""The trace files of each grain, by model."""

JSON_SUFFIX = r"\.(?:jsonl|ndjson|json)(?:\.gz)?"
_PUBLISHED = rf"(?i)data/(?P<grain>full|per_step)/(?P<model>[^/]+?){JSON_SUFFIX}"
_BUILT = r"data/(?P<grain>full|per_step)/(?P<model>[^/]+)/\d+\.parquet"
_BUILDERS = ("json", "parquet")  # what `datasets` takes in place of a source
_NO_TRACES = (STAMP_NAME, "dataset_info.json", "manifest.json")
_LISTED = ("*", "index/*", "data/*/*", "data/*/*/*.parquet")


@dataclass(frozen=True)
class Source:
    """The files of a folder, a lone file, a Hub repo or a loaded `Dataset`. No record has been read yet."""

    label: str
    """What to call it in a message: the path or repo id as given."""
    files: dict[str, File]
    traces: TraceFiles = field(repr=False)
    folder: Path | None = None
    """The folder that is, or holds, the source or the origin of a `Dataset`. None for a Hub repo."""
    revision: str | None = None
    """The commit of a Hub repo."""
    stamp: Stamp | None = None
    is_lone_file: bool = False
    """True for one trace file, and for a build of one."""
    joined: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By model, where its per-step file has another name: that name, and what the records call the model."""
    dataset: SavedDataset | None = None
    """For a loaded `Dataset`, which is read as a lone file."""
    whole: "Source | None" = None
    """Where `data_files` chose only some of the trace files: the source with all of them."""

    @property
    def models(self) -> list[str]:
        return sorted({*self.traces["full"], *self.traces["per_step"]})

    @property
    def is_built(self) -> bool:
        """True if the rows are read from the Parquet files of a build."""
        files = (file for by_model in self.traces.values() for files in by_model.values() for file in files)
        return any(re.fullmatch(_BUILT, file.name) for file in files)

    @property
    def is_invented(self) -> bool:
        """True for the bundled sample and for builds of it."""
        if self.dataset:
            return self.dataset.is_invented
        if self.stamp and self.stamp.details.get("invented") is True:
            return True
        return self.folder is not None and self.folder.is_relative_to(SAMPLE.resolve())

    @property
    def stamped_student(self) -> str | None:
        """The student that a build was made with."""
        return self.stamp.details.get("student") if self.stamp else None

    @cached_property
    def imported(self) -> dict[str, ImportedModel]:
        """What `import` noted of each model."""
        return imported_models(self.stamp, self.label)

    @property
    def tuned(self) -> list[str]:
        """The models that were trained on an export. They are neither the student nor teachers."""
        return [model for model, noted in self.imported.items() if noted.stages]

    @property
    def name(self) -> str:
        """What to call it in output that is shared: the repo id or the last part of the path."""
        if self.folder is None:
            return self.label
        if self.is_lone_file and not self.stamp:
            return next(iter(self.files))
        return self.folder.name

    def as_origin(self, image_dir: str | os.PathLike[str] | None) -> Origin | None:
        """Say how to open this source again. Of a `Dataset`, that is the source that it came from."""
        if self.dataset and (self.dataset.origin or not self.dataset.saved_at):
            return self.dataset.origin
        return Origin(self.label if self.folder is None else absolute(self.label), self.revision, absolute(image_dir))

    def find(self, name: str) -> File | None:
        """Find a file by its path in the source, in any letter case."""
        similar = (file for key, file in self.files.items() if key.lower() == name.lower())
        return self.files.get(name) or next(similar, None)


SourceLike = str | os.PathLike[str] | Source


def list_source(
    source: str | os.PathLike[str],
    *,
    revision: str | None = None,
    token: str | bool | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
) -> Source:
    """List a folder, a lone file or a Hub repo. Nothing is downloaded but a stamp."""
    label = os.fspath(source)
    if not label:
        raise UsageError("The source is an empty string. Give a folder, a file or a Hub repo id.")
    path = Path(label).expanduser()
    if not path.exists():
        if not isinstance(source, str) or not is_repo_id(label):
            advice = "Give the file itself." if label in _BUILDERS else "Check the path, or give a Hub repo id."
            raise UsageError(f"There is no file or folder {label}. {advice}")
        from .hub import list_repo  # the Hub client is slow to import

        commit, remote = list_repo(label, revision, token, cache_dir)
        return _source_of_files(label, remote, None, commit)
    if revision is not None:
        raise UsageError(f"{label} is on this machine, and only a Hub repo has a revision. Leave it out.")
    if path.is_dir():
        folder = path.resolve()
        return _source_of_files(label, _list_folder(folder), folder, None)
    if not path.is_file():
        raise UsageError(f"{label} is a pipe or a device. Save it as a file first.")
    return _lone_file(label, path)


def _lone_file(label: str, path: Path) -> Source:
    file = LocalFile.at(path.absolute())
    stem = re.sub(rf"(?i)(?:{JSON_SUFFIX}|\.[^.]*)$", "", file.name) or file.name
    grain: Grain = "per_step" if file.path.parent.name == "per_step" else "full"
    traces: TraceFiles = {"full": {}, "per_step": {}}
    traces[grain][stem] = [file]
    return Source(label, {file.name: file}, traces, path.parent.resolve(), is_lone_file=True)


def dataset_source(saved: SavedDataset) -> Source:
    """Make a source of a `Dataset`, an `IterableDataset` or saved rows."""
    traces: TraceFiles = {"full": {"dataset": [saved.file]}, "per_step": {}}
    is_from_folder = saved.origin and saved.origin.revision is None
    origin = Path(saved.origin.location) if saved.origin and is_from_folder else saved.saved_at
    folder = origin and (origin.parent if origin.is_file() else origin).absolute()
    label = str(saved.saved_at or saved.file.name)
    return Source(label, {saved.file.name: saved.file}, traces, folder, is_lone_file=True, dataset=saved)


def is_repo_id(text: str) -> bool:
    """Say whether a text has the form ORG/NAME, and is not the path of a data file."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text)) and not re.search(rf"(?:{JSON_SUFFIX}|\.csv)$", text)


def _list_folder(folder: Path) -> Iterable[File]:
    for path in (path for pattern in _LISTED for path in folder.glob(pattern)):
        name = path.relative_to(folder).as_posix()
        if path.is_file():
            yield LocalFile.at(path, name)
        elif not path.exists() and re.fullmatch(_PUBLISHED, name) and not _is_litter(name):
            raise TraceError(f"{path} is a link to a file that is gone. Restore the file or remove the link.")


def _is_litter(name: str) -> bool:
    """Say whether a file is one that an editor, `datasets` or another of our commands left in the folder."""
    is_hidden = any(part.startswith((".", "~$")) for part in name.split("/"))
    return is_hidden or name.endswith((f"/{STAMP_NAME}", "/dataset_info.json"))


def _source_of_files(label: str, listed: Iterable[File], folder: Path | None, revision: str | None) -> Source:
    files = {file.name: file for file in sorted(listed, key=lambda file: file.name) if not _is_litter(file.name)}
    stamp = parse_stamp(files[STAMP_NAME].fetch().path.read_bytes(), label) if STAMP_NAME in files else None
    traces = _published_traces(label, files)
    is_lone_file = False
    if stamp and stamp.kind == "build" and stamp.files:
        if any(traces.values()):  # runs may have been added to these since the build
            _check_has_models_of_build(label, traces, stamp)
        else:
            traces = _built_traces(label, files, stamp)
            is_lone_file = stamp.details.get("lone_file") is True
    if not any(traces.values()):
        if stamp and stamp.kind != "build":
            raise UsageError(f"{label} was written by `mmts {stamp.kind}`, and has no runs. Give its source.")
        loose = [name for name in files if re.search(rf"{JSON_SUFFIX}$", name) and name not in _NO_TRACES]
        example = f", such as {label.rstrip('/')}/{loose[0]}" if loose and folder else ""
        raise UsageError(
            f"{label} has no data/full/<model>.jsonl or data/per_step/<model>.jsonl, and is not a build. "
            f"Give the folder that holds data/, or one trace file{example}."
        )
    return Source(label, files, traces, folder, revision, stamp, is_lone_file)


def _published_traces(label: str, files: dict[str, File]) -> TraceFiles:
    """Find the JSON Lines files of the card's layout. A model has one for each grain at most."""
    traces: TraceFiles = {"full": {}, "per_step": {}}
    for name, file in files.items():
        match = re.fullmatch(_PUBLISHED, name)
        if match:
            by_model = traces[_grain_of(match)]
            if match["model"] in by_model:
                raise TraceError(f"{label} has both {by_model[match['model']][0].name} and {name}. Remove one of them.")
            by_model[match["model"]] = [file]
    return traces


def _check_has_models_of_build(label: str, published: TraceFiles, stamp: Stamp) -> None:
    for model in stamp.details.get("models", {}).values():
        if not any(model in by_model for by_model in published.values()):
            raise TraceError(
                f"{label} holds both JSON Lines and a build, and only the build has the model {model}. "
                "Add that model's JSON Lines, or move one of the two away."
            )


def _built_traces(label: str, files: dict[str, File], stamp: Stamp) -> TraceFiles:
    """Find the Parquet files that a build's stamp lists."""
    for name in stamp.files:
        if name.endswith(".parquet") and name not in files:
            raise TraceError(f"The build {label} lacks {name}. Copy it whole, or run `mmts build` again.")
    models_by_folder = stamp.details.get("models", {})
    traces: TraceFiles = {"full": {}, "per_step": {}}
    for name in sorted(stamp.files):
        match = re.fullmatch(_BUILT, name)
        if match:
            model = models_by_folder.get(match["model"], match["model"])
            traces[_grain_of(match)].setdefault(model, []).append(files[name])
    return traces


def _grain_of(match: re.Match[str]) -> Grain:
    return "full" if match["grain"].lower() == "full" else "per_step"
