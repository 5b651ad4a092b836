"""How the card names a split's files: by one pattern, since the Hub's code snippets use only the first of a list."""

import json
import re
from collections.abc import Collection

from ..output import file_name
from ..problems import warn
from ..sources.terms import split_card

# A line of the card's YAML such as `    path: data/full/*/*.parquet`, with or without a dash and quotes.
_PATH_LINE = r"""(?m)^(?P<label> *(?:- )?path: )['"]?(?P<pattern>data/[\w./*-]+\.parquet)['"]?(?=\r?$)"""


def model_folder(model: str) -> str:
    """Return the name of the folder for a model's files.

    Under a pattern, `datasets` passes over a folder that starts with two underscores.
    """
    name = file_name(model)
    if name.startswith("__"):
        return f"model{name}"
    return name


def pattern_of(files: list[str]) -> str:
    """Return a lone file's name, or a pattern for files that lie equally deep, such as `data/full/*/*.parquet`."""
    if len(files) == 1:
        return files[0]
    folders_of_files = [file.split("/")[:-1] for file in files]
    levels = []
    for names in zip(*folders_of_files, strict=True):
        is_shared = len(set(names)) == 1
        levels.append(names[0] if is_shared else "*")
    return "/".join(levels) + "/*.parquet"


def exclude_foreign_files(card: str, own: Collection[str], foreign: Collection[str], where: str) -> str:
    """Return the card with a list of the build's own files in place of each pattern that would also take others."""
    excluded: list[str] = []

    def list_own_files(line: re.Match[str]) -> str:
        own_matches = _files_matching(line["pattern"], own)
        foreign_matches = _files_matching(line["pattern"], foreign)
        if not (own_matches and foreign_matches):
            return line.group()
        excluded.extend(foreign_matches)
        return line["label"] + json.dumps(own_matches)

    unix_card = card.replace("\r\n", "\n")
    old_yaml, _ = split_card(unix_card)
    new_yaml = re.sub(_PATH_LINE, list_own_files, old_yaml)
    if not excluded:
        return card
    warn(
        f"{where} holds {excluded[0]}, which is not part of this build. To keep such files out of the data, the card "
        "lists the build's files one by one. The Hub's pandas and Polars snippets then load only the first. "
        "To avoid that, remove the file and run the command again."
    )
    return unix_card.replace(old_yaml, new_yaml, 1)


def _files_matching(pattern: str, files: Collection[str]) -> list[str]:
    """Return the files that match, in order. A `*` stands for any text without a slash."""
    regex = re.compile(re.escape(pattern).replace(r"\*", "[^/]*"))
    return sorted(file for file in files if regex.fullmatch(file))
