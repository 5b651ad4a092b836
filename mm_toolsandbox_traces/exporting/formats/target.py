"""The two kinds of export format: rows of chats for a trainer, and a file for each run for a viewer."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ...images.paths import ImagePaths
from ...jsontext import Json
from ...templates.chat import Changes, Chat
from ...templates.qwen35 import ToolPrompt
from ...trace import Trace
from ...training.examples import Example
from ..plain_rows import ChatCache, PlainRow

OUR_WORDS = "the tools are explained in our words, and not in the model's"
"""The change that is noted on a row which needs the model's own tool prompt and did not get it."""

StagedRow = Callable[[Example, ToolPrompt | None], Json]
"""Writes an example as a row. It is given the model's own tool prompt, where that is known."""


@dataclass(frozen=True)
class Recipe:
    """The script or config that starts a trainer on an export."""

    template: str
    """The file in `recipes/`."""
    runner: str
    """The command that runs it."""
    other_files: Callable[[Sequence[str], str | None], Mapping[str, str]] | None = None
    """What else the trainer needs, from the names of the data files and the stage."""
    options: str = ""
    """What to add to the command, so that it fits one GPU."""
    globs_paths: bool = False
    """Whether the trainer reads the folder's path as a pattern."""


@dataclass(frozen=True)
class ChatFormat:
    """A format whose rows are chats, in one JSON Lines file."""

    plain_row: Callable[[Chat, bool, ChatCache], Json]
    """Writes a row of the export without a stage. The flag says that only the last step has loss."""
    staged_rows: Mapping[str, StagedRow] = field(default_factory=dict)
    """By stage."""
    recipe: Recipe | None = None
    notes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By stage: where the trainer departs from the template, or needs care."""
    find_tool_prompt: Callable[[], ToolPrompt | None] | None = None
    """For a trainer whose staged rows must hold the model's own tool prompt."""
    collated_stages: tuple[str, ...] = ()
    """The stages whose rows go through `Collator`, and so suit any model. All other rows are in Qwen3.5's markup."""
    own_chat: Callable[[PlainRow], Chat] | None = None
    """For a format that holds only a part of a row: it makes the chat of that part."""
    keeps_paths: bool = False
    """Whether its readers join each image path to a folder of their own."""


@dataclass(frozen=True)
class ViewerFormat:
    """A format with a file for each whole run."""

    convert: Callable[[Trace, ImagePaths, bool], tuple[Json, Changes]]
    """Makes a run's document. The flag says that the run is invented."""
    suffix: str
    file_text: Callable[[Json], str]
    file_name: Callable[[str], str] = str
    """Makes the name of a run's file from its id, which is safe for a path already."""
    has_lines: bool = True
    """Whether the documents are also written as one JSON Lines file."""
    image_sources: Callable[[Json], Iterable[Json]] | None = None
    """For a viewer that shows images: finds each object of a document whose `path` names one."""
    advice: str = ""
    """What to do next. `{folder}` stands for the folder of the runs' files."""


Target = ChatFormat | ViewerFormat
