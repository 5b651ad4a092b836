"""Decide where the report's links lead: to the pages of scenarios, to runs, and to images."""

import os
import shutil
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

from ...folders.output import Output, file_name
from ...loader.images.fileless import FilelessImages
from ...loader.images.folders import ImageFolders
from ...loader.images.image_file import check_image
from ...loader.sources.source import Source
from ...loader.tables.verdicts import Verdict
from ...trace.problems import RecordFault, counted, warn
from ...trace.trace import Trace

_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".gif", ".webp", ".bmp", ".avif")


def page_names(scenarios: Collection[str]) -> dict[str, str]:
    """Return the path of each scenario's page.

    Names that differ only in case would be one file on macOS and Windows, so they get a hash.
    """
    spellings = Counter(scenario.lower() for scenario in scenarios)
    pages = {}
    for scenario in scenarios:
        name = scenario
        if spellings[scenario.lower()] > 1:
            name += "~"  # `file_name` adds a hash to a name that has such a character
        pages[scenario] = f"scenarios/{file_name(name)}.html"
    return pages


def run_anchor(verdict: Verdict) -> str:
    """Return what stands for a run in a link to its scenario's page."""
    return f"{verdict.model}/{verdict.rep}"


def outcome(verdict: Verdict) -> str:
    """Return the word by which the pages and their styles know a verdict."""
    if verdict.passed is None:
        return "unjudged"
    if verdict.passed:
        return "pass"
    return "fail"


class ImageLinks:
    """Finds the URL of each image, and copies the image into the report if `copy_to` is given.

    Each source has its own `images/`, so one path may be two images.
    """

    def __init__(
        self, sources: Iterable[Source], image_dir: str | os.PathLike[str] | None, copy_to: Output | None
    ) -> None:
        self._folders_by_source = {source.folder: ImageFolders.of(image_dir, source.folder) for source in sources}
        self._all_folders = ImageFolders.of(image_dir, *self._folders_by_source)
        self._fileless_by_source = {
            folder: FilelessImages(folders, is_complete=True) for folder, folders in self._folders_by_source.items()
        }
        self._copy_to = copy_to
        self._images_are_wanted = image_dir is not None or copy_to is not None
        self._url_by_file: dict[Path, str] = {}
        self._url_by_source_and_path: dict[tuple[Path | None, str], str | None] = {}
        self._missing: set[str] = set()
        self._refusals: dict[str, str] = {}

    def urls(self, source: Source, trace: Trace) -> list[str | None]:
        """Return the URL of each image as seen from a scenario's page, or None for one that cannot be shown."""
        fileless = self._fileless_by_source[source.folder].in_trace(trace)
        return [None if path in fileless else self._url(source, path) for path in trace.images]

    def _url(self, source: Source, path: str) -> str | None:
        key = (source.folder, path)
        if key not in self._url_by_source_and_path:
            self._url_by_source_and_path[key] = self._look_up(self._folders_by_source[source.folder], path)
        return self._url_by_source_and_path[key]

    def announce(self) -> None:
        """Warn of the images that cannot be shown.

        Having no images at all is the usual case, so missing ones count only if the user asked for images. An
        image that a tool made never had a file, and its stand-in is no surprise.
        """
        for fileless in self._fileless_by_source.values():
            self._missing.update(fileless.doubtful())
        if self._missing and self._images_are_wanted:
            warn(f"The report shows stand-ins. {self._all_folders.missing_message(self._missing)}")
        if self._refusals:
            first = next(iter(self._refusals.values()))
            warn(f"The report shows a stand-in for {counted(len(self._refusals), 'unusable image')}. {first}")

    def _look_up(self, folders: ImageFolders, path: str) -> str | None:
        """Find the image's URL, or note why it has none."""
        found, missing, refused = folders.look_up([path])
        self._missing.update(missing)
        self._refusals |= refused
        file = found.get(path)
        if file is None:
            return None
        try:
            if file not in self._url_by_file:
                self._url_by_file[file] = self._link_or_copy(file)
        except RecordFault as fault:
            self._refusals[path] = fault.message
            return None
        return self._url_by_file[file]

    def _link_or_copy(self, file: Path) -> str:
        """Return the URL of the file where it lies, or of a new copy in the report."""
        if self._copy_to is None:
            return file.as_uri()
        # A report gets shared, so a record must not be able to carry any other kind of file into it.
        check_image(file)
        suffix = file.suffix.lower()
        if suffix not in _IMAGE_SUFFIXES:
            suffix = ".img"
        name = f"images/{len(self._url_by_file)}-{file_name(file.stem)}{suffix}"
        shutil.copyfile(file, self._copy_to.path(name))
        return f"../{name}"
