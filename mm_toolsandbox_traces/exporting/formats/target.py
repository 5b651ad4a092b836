"""What an export format is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...images.paths import ImagePaths
from ...templates.chat import Changes, Chat, ChatMaker
from ...templates.markup import Wording
from ...trace import Trace
from ...training.examples import Example

Json = dict[str, Any]
OUR_WORDS = "the tools are explained in our words, and not in the model's"


@dataclass
class Setting:
    """What the rows of one export share."""

    image_paths: ImagePaths
    is_invented: bool
    wording: Wording | None
    """The model's own words on tools, where they are known."""
    chats: ChatMaker = field(default_factory=ChatMaker)


@dataclass
class Converted:
    row: Json
    changes: Changes
    chat: Chat | None = None
    """What the row holds, where it is a dialogue."""


@dataclass(frozen=True)
class Recipe:
    template: str
    """The file in `recipes/`."""
    runner: str
    """The command that runs it."""
    other_files: Callable[[Sequence[str], str | None], Mapping[str, str]] = lambda names, stage: {}
    """What else the trainer needs, from the names of the data files and the stage."""
    globs_paths: bool = False
    """Whether the trainer reads the folder's path as a pattern."""


@dataclass(frozen=True)
class Target:
    convert: Callable[[Trace, Setting], Converted]
    """For an export without a stage. It raises as `ChatMaker.chat` does."""
    stages: Mapping[str, Callable[[Setting, Example], Json]] = field(default_factory=dict)
    recipe: Recipe | None = None
    find_wording: Callable[[], Wording | None] | None = None
    """For a trainer whose staged rows must hold the model's own words on tools."""
    notes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By stage: where the trainer departs from the template, or needs care."""
    run_file: Callable[[Json], tuple[str, str]] | None = None
    """For a viewer, which takes whole runs: the suffix and the text of each run's own file."""
    run_name: Callable[[str], str] = str
    """The name of that file, from the run's id made safe for a path."""
    has_lines: bool = True
    """Whether the rows are also written as one JSON Lines file."""
    keeps_paths: bool = False
    """Whether its readers join each image path to a folder of their own."""
    advice: str = ""
    """What to do next. `{folder}` stands for the folder of the runs' own files."""


def dialogue(to_row: Callable[[Chat], Json]) -> Callable[[Trace, Setting], Converted]:
    def convert(trace: Trace, setting: Setting) -> Converted:
        chat = setting.chats.chat(trace)
        chat.images = setting.image_paths.of(chat.images)
        return Converted(to_row(chat), chat.changes, chat)

    return convert
