"""Find the judge's line on the student for each scenario in `index/buckets.md`. The card does not give its layout.

A text counts only if all that stands above it agrees that it is such a line. The best labelled one wins.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto

from .cells import NO_VALUE
from .labels import LABEL, MARKUP, Label, Models
from .outline import Passage, passages

_STATUS_WORDS = set(
    """pass passes passed fail fails failed stable unstable pending other bucket run runs rep reps all of in no data
    none true false yes vs and score every times three not upfront progressive late mixed""".split()  # noqa: SIM905
)
_SHORT_TITLE_WORDS = 4
_STRATUM_WORDS = 2  # as in "goal change"

# Patterns for titles.
_BUCKET = r"(?i)\bbucket\b"
_SORTS_SCENARIOS = r"(?i)\bbuckets?\b|\bboth\b"  # "Bucket 1: Qwen fails" or "Both fail"
_WHY = r"(?i)\bwhy\b"
_HAS_SUBJECT = r"(?i)\b(?:why|fails|failed|failures)\b"  # "Why X fails", but not "Failure analysis"
_PROMISES_EXPLANATION = "(?i)reason|why|rational|explan"  # "Rationale", but not "Judge"
_WORD_BUT_REP = r"(?i)(?!rep|run)\b[^\W\d_]{3}"  # found in "Note", but not in "Rep 0"

# Patterns for texts.
# A label at the start, or after a full stop, a dash, `<br>` or the like: "Qwen: " in "It passed. Qwen: It looped."
_INNER_LABEL = rf"(?:^|(?<=[.;|—–\"”)] )|(?<= - )|<br */?> *){LABEL}"
_DASH_OR_BAR = " [—–|-] "
# The opening of a task: "The user wants", or "Christina is preparing".
_TASK = r"[\"“*_]*(?:The user|(?!It |The )[A-Z]\w+(?: [A-Z]\w+)?) (?:is \w+ing|are \w+ing|is an?|wants|needs|asks)\b"
_JUDGES_WORD = r"(?i)\b(?:agent|assistant|but)\b"  # "The user wants a sum, but the agent looped."
# The names and values of the card's strata, such as goal_change.
_STRATA = r"(?i)\b(?:dataset|challenge|arrival|upfront|progressive|goal.change|state.mutation|error.correction)\b"
_NAMES_BUCKET = r"(?i)bucket (?:\d|other)"  # "bucket 1 against both teachers"
_LIST_SEPARATOR = r"[/,;·|]"
_WORD = r"[^\W\d_]{2,}"  # two letters or more
_NO_SPACES = "[\u3040-\u9fff]{4}"  # Chinese and Japanese


@dataclass
class Reasons:
    """What the file gives for each scenario."""

    found: dict[str, str] = field(default_factory=dict)
    """The judge's line."""
    unclear: dict[str, int] = field(default_factory=dict)
    """The scenarios with several texts, or one that may be about another model, each with a line of the file."""
    blank: set[str] = field(default_factory=set)
    """Those whose place for a reason is empty."""


class _Rank(IntEnum):
    """How clearly its labels mark a text as the judge's line on the student. Greater is clearer."""

    BARE = auto()  # no label
    HINTED = auto()  # "Failure mode: ..."
    LABELLED = auto()  # "Reason: ..." or "Qwen: ..."
    NAMED = auto()  # "Why Qwen fails: ..."


def read_reasons(
    markdown: str,
    scenarios: Collection[str],
    models: Models,
    facts: Mapping[str, Collection[str]],
    never_failed: Collection[str],
) -> Reasons:
    """Read the judge's line on each scenario.

    `facts` has each scenario's task and strata. `never_failed` are the scenarios that the student did not fail.
    """
    texts = [piece for passage in passages(markdown, scenarios) for piece in _split_at_labels(passage, models)]
    student_has_section = _student_has_section(texts, models)
    with_teachers_line = {passage.scenario for passage in texts if _is_teachers_line(passage, models)}

    reasons = Reasons()
    candidates: dict[str, dict[_Rank, list[Passage]]] = {}
    for passage in texts:
        scenario = str(passage.scenario)
        rank = _rank(passage, models, student_has_section)
        if rank is None:
            continue
        if not _says_enough(passage, rank, models):
            if rank > _Rank.BARE and _is_blank(passage.text):
                reasons.blank.add(scenario)
            continue
        if rank is _Rank.BARE and scenario in with_teachers_line:
            continue  # Where a teacher's line is labelled, the student's would be too.
        if not (models.is_own or _names_student((*passage.labels, *passage.context), models)):
            continue
        if _is_about_something_else(passage, rank, models, facts.get(scenario, ())):
            continue
        if scenario in never_failed and not _names_student(passage.labels, models):
            reasons.unclear[scenario] = passage.line
        else:
            candidates.setdefault(scenario, {}).setdefault(rank, []).append(passage)

    for scenario, by_rank in candidates.items():
        best = by_rank[max(by_rank)]
        text = _agreed_text(best)
        if text is None:
            reasons.unclear[scenario] = best[-1].line
        else:
            reasons.found[scenario] = text
            reasons.unclear.pop(scenario, None)
    return reasons


def _agreed_text(candidates: list[Passage]) -> str | None:
    """Return the longest text, if each of the others only repeats it or its start."""
    longest = max((passage.text for passage in candidates), key=len)
    if all(_gist(longest).startswith(_gist(passage.text)) for passage in candidates):
        return longest
    return None


def _split_at_labels(passage: Passage, models: Models) -> Iterator[Passage]:
    """Split a text at labels of its own, as in "docvqa / late. Opus: ... Qwen: ...". A reason's own colons stay."""
    place = passage
    start = 0
    for match in re.finditer(_INNER_LABEL, passage.text):
        title = match["title"]
        label = models.label(title)
        names_model = _is_short(title) and (label.names_teacher or (label.names_student and label.is_known))
        is_opening = _is_short(title) and match.start() == 0
        is_label = is_opening or label.says_facts or _announces_reason(label)
        if not names_model and (not is_label or _has_reason_label(place, models)):
            continue
        before = passage.text[start : match.start()].rstrip(";|—–- ")
        if before:
            yield replace(place, text=before)
        # What follows a teacher's label is about that teacher, until another model is named.
        if names_model or not _names_teacher(place.labels, models):
            place = passage
        place = place.under(title)
        start = match.end()
    rest = passage.text[start:]
    if not place.labels:
        rest = _without_leading_strata(rest)
    yield replace(place, text=rest)


def _without_leading_strata(text: str) -> str:
    """Return "It looped." for "docvqa / late — It looped."."""
    pieces = re.split(_DASH_OR_BAR, text, maxsplit=1)
    while len(pieces) > 1 and _is_strata(pieces[0]):
        text = pieces[1]
        pieces = re.split(_DASH_OR_BAR, text, maxsplit=1)
    return text


def _student_has_section(texts: list[Passage], models: Models) -> bool:
    """Tell whether some heading says only the student's name, so that the file is ordered by model."""
    for title in {title for passage in texts for title in passage.context}:
        label = models.label(title)
        says_more = label.names_teacher or label.says_failure or label.says_reason or not label.is_known
        if label.names_student and not says_more:
            return True
    return False


def _is_teachers_line(passage: Passage, models: Models) -> bool:
    return _is_sentence(passage.text, min_words=2) and _names_teacher(passage.labels, models)


def _rank(passage: Passage, models: Models, student_has_section: bool) -> _Rank | None:
    """Rank a text by its labels. Return None if they or the headings show that it is, or may be, something else."""
    labels = [models.label(title) for title in passage.labels]
    if any(label.names_teacher or not label.is_known for label in labels):
        return None
    names_student = any(label.names_student for label in labels)
    says_reason = any(label.says_reason for label in labels)
    if not names_student and _context_rules_out(passage.context, models, says_reason, student_has_section):
        return None
    if says_reason:
        if _may_be_verdict(passage):
            return _Rank.HINTED
        return _Rank.NAMED if names_student else _Rank.LABELLED
    if any(label.says_failure for label in labels):
        return _Rank.HINTED
    if names_student:
        return _Rank.LABELLED
    if any(re.search(_WORD_BUT_REP, title) for title in passage.labels):
        return None
    return _Rank.BARE


def _context_rules_out(context: tuple[str, ...], models: Models, says_reason: bool, student_has_section: bool) -> bool:
    """Tell whether the headings make a text one on the task or on another model. The nearest that says so decides.

    `says_reason` is whether the text's own labels call it a reason.
    """
    # A teacher's name may head the buckets against it, or the reasons why it fails.
    lists_buckets = not student_has_section and any(re.search(_BUCKET, title) for title in context)
    for title in reversed(context):
        label = models.label(title)
        if label.says_facts and _is_short(title) and not says_reason:
            return True
        may_ask_about_teacher = label.names_teacher and re.search(_WHY, title)
        if label.names_student and not may_ask_about_teacher:
            return False
        heads_reasons = (label.says_reason or label.says_failure) and not re.search(_SORTS_SCENARIOS, title)
        heads_buckets = lists_buckets or " vs" in title
        if label.names_teacher and (heads_reasons or not heads_buckets):
            return True
        if heads_reasons and not label.is_known and re.search(_HAS_SUBJECT, title):  # of a model that we do not know
            return True
    return False


def _may_be_verdict(passage: Passage) -> bool:
    """Tell whether a text may be the judge's verdict and not its reason, as in "Judge: incomplete"."""
    if any(re.search(_PROMISES_EXPLANATION, title) for title in passage.labels):
        return False
    return not _is_sentence(passage.text, min_words=3)


def _says_enough(passage: Passage, rank: _Rank, models: Models) -> bool:
    """Tell whether a text is long enough for a reason. One word will do where it is labelled as the reason."""
    if rank >= _Rank.LABELLED and _has_reason_label(passage, models):
        return _is_sentence(passage.text, min_words=1)
    return _is_sentence(passage.text, min_words=2)


def _is_about_something_else(passage: Passage, rank: _Rank, models: Models, facts: Collection[str]) -> bool:
    """Tell whether its own words show a text to be about the strata, a teacher or the task."""
    text = passage.text
    if _is_strata(text) and not _has_reason_label(passage, models):
        return True
    opening = " ".join(text.split()[:2])
    if models.label(opening).names_teacher:
        return True
    if rank >= _Rank.LABELLED:
        return False
    is_task = bool(re.match(_TASK, text)) and not re.search(_JUDGES_WORD, text)
    repeats_fact = any(_gist(fact).startswith(_gist(text)) for fact in facts)
    return is_task or repeats_fact or models.label(text).names_teacher


def _names_student(titles: tuple[str, ...], models: Models) -> bool:
    return any(models.label(title).names_student for title in titles)


def _names_teacher(titles: tuple[str, ...], models: Models) -> bool:
    return any(models.label(title).names_teacher for title in titles)


def _has_reason_label(passage: Passage, models: Models) -> bool:
    return any(_announces_reason(models.label(title)) for title in passage.labels)


def _announces_reason(label: Label) -> bool:
    return label.says_reason and label.is_known


def _is_short(title: str) -> bool:
    return len(title.split()) <= _SHORT_TITLE_WORDS


def _is_blank(text: str) -> bool:
    """Tell whether the text is empty, a dash, or a placeholder such as `n/a`."""
    return text.strip("-–— ").lower() in {"", *NO_VALUE}


def _is_sentence(text: str, min_words: int) -> bool:
    """Tell whether the text says more than a verdict or a count does."""
    if re.search(_NO_SPACES, text):
        return True
    words = [word for word in re.findall(_WORD, text.lower()) if word not in _STATUS_WORDS]
    return len(words) >= min_words and text.strip().lower() not in NO_VALUE


def _is_strata(text: str) -> bool:
    """Tell whether the text only lists names or figures, such as `docvqa / none / late`."""
    if len(re.findall(_STRATA, text)) > 1 or re.match(_NAMES_BUCKET, text):
        return True
    if re.search(_NO_SPACES, text):
        return False
    entries = [entry.split() for entry in re.split(_LIST_SEPARATOR, text.strip(MARKUP + "()[]."))]
    if len(entries) == 1:
        return len(entries[0]) <= 1
    return all(len(words) <= _STRATUM_WORDS or words[0].isdigit() for words in entries)


def _gist(text: str) -> str:
    """Return the text without the quotes, markup and dots around it, so that a shortened copy matches its start."""
    return " ".join(text.strip(MARKUP + '"“”.…').split())
