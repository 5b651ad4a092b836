"""`show`: one run as HTML for a notebook. It needs no script, and holds its own images."""

import base64
import io
import os
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any, TypeGuard

from ...loader.images.copies import on_white, shrink
from ...loader.images.fileless import FilelessImages
from ...loader.images.folders import ImageFolders
from ...loader.sources.sample import SAMPLE_COMMIT, SAMPLE_NOTICE
from ...trace.problems import RecordFault, UsageError, counted, warn
from ...trace.trace import Trace
from ..signals import find_loops
from .pages import ASSETS, new_templates
from .trace_view import View, trace_view

if TYPE_CHECKING:
    from PIL import Image

_IMAGE_SIDE = 1024
"""The longest side of an image, as the agents saw it."""
_STYLES = ("colours.css", "run.css", "notebook.css")


@dataclass(frozen=True, repr=False)
class ShownRun:
    """A run that a notebook draws when it is a cell's last value."""

    id: str
    html: str

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return f"<The run {self.id!r} as HTML. In a terminal, `mmts show` prints a run.>"


def show(row_or_trace: Mapping[str, Any] | Trace, image_dir: str | os.PathLike[str] | None = None) -> ShownRun:
    """Show a run or a step in a notebook: its turns, calls, results and images, with long parts folded.

    Args:
        row_or_trace: A row of a full or per_step config or of `training_set`, or a `Trace`.
        image_dir: Where the images are, as in `load_dataset`. A row that has its `images` does not need it.
    """
    if isinstance(row_or_trace, Trace):
        trace = row_or_trace
        attached = None
    elif hasattr(row_or_trace, "keys"):
        trace = Trace.from_row(row_or_trace)
        attached = row_or_trace.get("images")
    else:
        raise UsageError(f"show cannot take a {type(row_or_trace).__name__}. Give one row, such as dataset[0].")

    if _are_decoded(attached, trace):
        urls = [_decoded_url(image) for image in attached]
    else:
        urls = _file_urls(trace, image_dir)
    view = trace_view(trace, urls, find_loops(trace.turns))
    template = new_templates().get_template("notebook.html")
    html = template.render(
        trace=trace,
        view=view,
        by_loop=_by_loop,
        has_image_dir=image_dir is not None or attached is not None,
        notice=SAMPLE_NOTICE if trace.meta["sandbox_commit"] == SAMPLE_COMMIT else None,
        styles=[(ASSETS / name).read_text(encoding="utf-8") for name in _STYLES],
    )
    return ShownRun(trace.id, html)


def _by_loop(steps: list[View]) -> list[tuple[View | None, list[View]]]:
    """Group the steps that repeat one loop. Steps outside any loop are grouped under None."""
    return [(loop, list(group)) for loop, group in groupby(steps, lambda step: step.get("loop"))]


def _are_decoded(attached: Any, trace: Trace) -> TypeGuard[list["Image.Image | None"]]:
    """Tell whether a row's `images` holds a PIL image for each path, or None for one that has no file."""
    from PIL import Image  # slow to import

    if not isinstance(attached, list) or len(attached) != len(trace.images):
        return False
    return all(image is None or isinstance(image, Image.Image) for image in attached)


def _decoded_url(image: "Image.Image | None") -> str | None:
    if image is None:
        return None
    smaller = on_white(image)
    smaller.thumbnail((_IMAGE_SIDE, _IMAGE_SIDE))
    jpeg = io.BytesIO()
    smaller.save(jpeg, "JPEG", quality=85)
    return _data_url(jpeg.getvalue())


def _file_urls(trace: Trace, image_dir: str | os.PathLike[str] | None) -> list[str | None]:
    """Read each image from its file. One that cannot be shown gets None, and a warning if a folder was given."""
    folders = ImageFolders.of(image_dir)
    fileless = FilelessImages(folders, is_complete=True).in_trace(trace)
    urls: dict[str, str] = {}
    found, missing, refused = folders.look_up(path for path in trace.images if path not in fileless)
    faults = list(refused.values())
    for path, file in found.items():
        try:
            urls[path] = _data_url(shrink(file, _IMAGE_SIDE))
        except RecordFault as fault:
            faults.append(fault.message)
    if missing and image_dir is not None:
        warn(f"The run is shown with stand-ins. {folders.missing_message(missing)}")
    if faults:
        warn(f"The run is shown with a stand-in for {counted(len(faults), 'unusable image')}. {faults[0]}")
    return [urls.get(path) for path in trace.images]


def _data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
