"""The scenarios that a plan keeps from training: those that are held out, and their twins."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import NamedTuple

from ...folders.files import LocalFile
from ...loader.images.folders import ImageFolders
from ...loader.tables.corpus import Corpus
from ...loader.tables.holdout import check_scenarios, held_out, scenarios_of
from ...trace.trace import Trace
from ...trace.turns import IMAGE_ID_LABEL, IMAGE_MARKER, UserTurn, count_placeholders
from .options import Options

# An image with its label, as the card or the benchmark writes it: `Image1: <ImageHere>.`, `image_id: 0<ImageHere>`
_LABELLED_IMAGE = rf"(?:Image\d+: ?|{IMAGE_ID_LABEL}\d+\n?)?{IMAGE_MARKER}\.?"


class _Opening(NamedTuple):
    """The first message of the user."""

    words: tuple[str, ...]
    images: tuple[str, ...]


def held_out_scenarios(corpus: Corpus, options: Options) -> frozenset[str]:
    """Return the held-out scenarios. Of a filtered `Dataset`, one that the filter removed may be named too."""
    holdout = options.holdout
    if holdout is None:
        return frozenset()
    removed = set(holdout) - set(scenarios_of(corpus.index)) if isinstance(holdout, tuple) else set()
    if isinstance(holdout, tuple) and removed and corpus.origin:
        check_scenarios(corpus.origin.index, removed)
        return frozenset(holdout)
    return frozenset(held_out(corpus.index, holdout, options.seed))


def twins_of(holdout: frozenset[str], corpus: Corpus, folders: ImageFolders) -> frozenset[str]:
    """Return the other scenarios that open as a held-out one does, in any run of any model.

    An opening that most scenarios share is a greeting, and makes no twins.
    """
    digest = cache(lambda path: _image_digest(path, folders))
    by_opening: dict[_Opening, set[str]] = {}
    for scenario, opening in _openings(corpus):
        by_content = opening._replace(images=tuple(map(digest, opening.images)))
        by_opening.setdefault(by_content, set()).add(scenario)
    count = len(set().union(*by_opening.values()))
    tasks = [scenarios for scenarios in by_opening.values() if len(scenarios) <= count / 2]
    return frozenset().union(*(scenarios for scenarios in tasks if scenarios & holdout)) - holdout


def _openings(corpus: Corpus) -> Iterator[tuple[str, _Opening]]:
    """Yield the opening of each run. A filter may have removed the held-out runs, so the origin's count too."""
    start = len(corpus.problems)
    for run in chain(corpus.runs(), corpus.origin.runs() if corpus.origin else ()):
        opening = _opening(run.trace(tools="[]"))
        if opening:
            yield run.verdict.scenario, opening
    corpus.keep_verdict_problems(start)


def _opening(trace: Trace) -> _Opening | None:
    """Return the words and the images of the first user message, or None if the user never speaks."""
    shown = 0
    for turn in trace.turns:
        arrived = count_placeholders([turn])
        if isinstance(turn, UserTurn) and not turn.is_result:
            words = re.sub(_LABELLED_IMAGE, " ", turn.text).casefold().split()
            return _Opening(tuple(words), tuple(trace.images[shown : shown + arrived]))
        shown += arrived
    return None


def _image_digest(path: str, folders: ImageFolders) -> str:
    """Hash an image's bytes. One that has no file goes by its path."""
    file = folders.look_up([path]).found.get(path)
    return LocalFile.at(file).digest() if file else path
