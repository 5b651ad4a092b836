"""The rules across the fields of one record. A record that breaks them still loads."""

from collections.abc import Iterator

from ..jsontext import loads
from ..problems import counted
from ..sources.configs import Part
from ..templates.chat import misplacement
from ..trace import UNPLACED
from ..turns import IMAGE_MARKER
from .rows import Checked, Row


def record_warnings(checked: Checked, row: Row, part: Part) -> Iterator[tuple[str, str]]:
    """The JSON path and the message of each warning. `row` is the record's, with its id, step and images."""
    is_step, steps = part.grain == "per_step", len(checked.step_ends)
    yield from checked.warnings
    yield from image_warnings(row, checked.placeholders)
    if part.in_dataset and row["model"] not in (part.model, part.stated_model):
        advice = "Configs and verdicts follow the file's name. Rename the file."
        yield "$.meta.model", f"The record says {row['model']!r} and the file's name says {part.model!r}. {advice}"
    if part.in_dataset and not is_step and row["id"].endswith(f"_step{steps - 1}"):
        yield "$.id", "It is named like a per-step row, and is read as a whole run. Move the file to data/per_step/."
    stated = row["meta"]["n_steps"]
    if stated is not None and (stated < steps if is_step else stated != steps):
        yield "$.meta.n_steps", f"n_steps is {stated}, but the turns hold {counted(steps, 'step')}. Correct it."
    if not steps:
        yield f"$.{checked.key}", "The agent never responds, so there is no step. Remove the record if it is empty."
    for step, position in checked.broken_calls:
        if not is_step or step == steps - 1:  # earlier steps have rows of their own
            message = "The arguments are not a JSON object, and are kept as raw text. The model may have written them."
            yield f"$.{checked.key}[{position + checked.offset}]", message


def image_warnings(row: Row, placeholders: int) -> Iterator[tuple[str, str]]:
    if refusal := misplaced_images(row, placeholders):
        yield "$.image", refusal
    elif row["image"] and not placeholders:
        images = counted(len(row["image"]), "image")
        advice = "Add placeholders to put them elsewhere."
        yield "$.image", f"There is no {IMAGE_MARKER} for its {images}, so images open the first user turn. {advice}"


def misplaced_images(row: Row, placeholders: int) -> str | None:
    """Why the row's images cannot be placed, if they cannot."""
    extra = loads(row["extra"]) if UNPLACED in (row["extra"] or "") else {}
    return misplacement(len(row["image"]), placeholders or len(row["image"]), extra)
