"""Read a run folder of ToolSandbox, the text-only benchmark that MM-ToolSandbox grew from."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from ..imported_run import Format, ImportedRun, Options, reaches
from ..input_files import Reader, shaped
from ..run_folder import SUMMARY, chat_keys, conversations, read_run_folder


class _Scores(Struct):
    similarity: float | None = None
    milestone_similarity: float | None = None
    minefield_similarity: float | None = None
    categories: list[str] = []


def recognises(path: Path) -> bool:
    return (path / SUMMARY).is_file() or bool(conversations(path))


def read(path: Path, options: Options, reader: Reader) -> Iterator[ImportedRun]:
    def add_scores(run: ImportedRun, row: dict[str, Any], where: str) -> None:
        scores = asdict(shaped(row, _Scores, where))
        run.strata = {"categories": " ".join(scores.pop("categories"))}
        run.measures |= scores
        run.passed = reaches(scores["similarity"], options.pass_at)

    def add_dialogue(run: ImportedRun, conversation: Any) -> None:
        run.trace = reader.chat({"messages": chat_keys(shaped(conversation, list[dict[str, Any]]))})

    return read_run_folder(path, reader, add_scores, add_dialogue)


FORMAT = Format(recognises, read, options=("pass_at",))
