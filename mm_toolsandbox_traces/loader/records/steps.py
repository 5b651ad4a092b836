"""Per-step rows: cut from a whole run, or as a file stores them. Each lists only the images that have arrived."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ...trace.trace import Row, scenario_of, unplaced_mark
from ...trace.turns import NO_FILE, step_id
from .rows import Checked


class RunImages(NamedTuple):
    steps: int
    images: int
    placeholders: int
    omits_tool_images: bool = False


ImagesByRun = dict[tuple[str, int | None], RunImages]
"""By scenario and repetition."""


def cut_into_steps(row: Row, checked: Checked) -> Iterator[Row]:
    """Yield a row for each step of a whole run, in the run's own dialect."""
    images = row["image"]
    turns = row["conversations"]
    first_user_turn = next((position for position, turn in enumerate(turns) if turn["from"] == "user"), 0)
    mark = unplaced_mark(len(images), checked.placeholders)  # or the early steps of such a run would look sound
    for step, (end, arrived) in enumerate(checked.step_ends):
        if not checked.placeholders and end > first_user_turn:  # all the images open the first user turn
            arrived = len(images)
        yield row | {
            "id": step_id(row["id"], step),
            "step": step,
            "image": images[:arrived],
            "conversations": turns[:end],
            "extra": checked.extra_text(end, mark),
        }


def with_arrived_images(row: Row, checked: Checked, images_by_run: Callable[[], ImagesByRun]) -> Row:
    """Cut the images of a stored per-step row that lists all of its run's. The whole list goes into `extra`.

    `images_by_run` reads a file, so it is called only where the row alone cannot tell.
    """
    listed = row["image"]
    may_list_more = len(listed) > checked.placeholders - len(checked.result_placeholders)
    if not may_list_more or checked.is_saved:
        return row
    run = images_by_run().get(_run_key(checked.row), RunImages(0, len(listed), checked.placeholders))
    images = with_gaps(listed, checked) if run.omits_tool_images else listed
    if not run.placeholders or len(images) <= checked.placeholders:
        return row
    more = {"/image": listed} | unplaced_mark(run.images, run.placeholders)
    extra = checked.extra_text(len(row["conversations"]), more)
    return row | {"image": images[: checked.placeholders], "extra": extra}


def count_images_by_run(records: Iterable[Checked]) -> ImagesByRun:
    """Count the images and placeholders of each run, in its record with the most steps."""
    found: ImagesByRun = {}
    for checked in records:
        key = _run_key(checked.row)
        omits = omits_tool_images(checked.row, checked)
        images = checked.placeholders if omits else len(checked.row["image"])
        counts = RunImages(len(checked.step_ends), images, checked.placeholders, omits)
        found[key] = max(counts, found.get(key, counts))
    return found


def _run_key(row: Row) -> tuple[str, int | None]:
    return scenario_of(row), row["rep"]


def omits_tool_images(row: Row, checked: Checked) -> bool:
    """Tell whether the row has a path for each placeholder but those in results."""
    in_results = len(checked.result_placeholders)
    return in_results > 0 and len(row["image"]) == checked.placeholders - in_results


def with_gaps(paths: list[str], checked: Checked) -> list[str]:
    """Return the paths with `NO_FILE` put in for each placeholder in a result."""
    paths = paths.copy()
    for position in checked.result_placeholders:
        paths.insert(position, NO_FILE)
    return paths
