"""Make room in a record's list of images for those that tools made, where it lists only the others."""

from ...trace.trace import Row
from ...trace.turns import NO_FILE
from .rows import Checked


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
