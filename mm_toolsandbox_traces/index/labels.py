"""Tell what a heading, a column's title or a label in `buckets.md` says about the text under it."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from .model_names import LETTERS_OR_DIGITS

MARKUP = "*_` "
"""What may stand around a name or a title."""
MARKS = r"[*_`]{0,4}"
"""A pattern for the marks that open or close emphasis or code."""

_LABEL_PIECE = (
    r"[^\s:.\"“(]"  # a plain character
    r"|\.(?=\d)"  # the point in 3.5
    r"|\([^()]{0,80}\)"  # a note such as (rep: 0)
    r"| (?![—–-] )"  # a space, but not the one before a dash
)
LABEL = rf"{MARKS}(?P<title>(?:{_LABEL_PIECE}){{1,60}}?){MARKS} ?:{MARKS}(?: +|$)"
"""A pattern for the label before a text, such as `Judge: ` or `**Qwen3.5 (rep 0):** `."""

_REASON_WORDS = {"reason", "reasons", "reasoning", "why", "rationale", "rationales", "explanation", "judge"}
_FAILURE_WORDS = {"fail", "fails", "failed", "failing", "failure", "failures", "wrong"}
_HARMLESS_WORDS = set(
    """the for from its was did does one line short brief summary quote quoted quotes excerpt snippet first last rep
    reps repetition run runs mode modes main common typical representative example truncated model agent says said
    what went where not pass note notes comment comments verdict feedback text value per each scenario scenarios task
    completion and they""".split()  # noqa: SIM905
)
_KNOWN_WORDS = _REASON_WORDS | _FAILURE_WORDS | _HARMLESS_WORDS
_TEACHER_WORDS = ("teacher", "teachers", "opus", "gpt", "kimi")  # the card's, even where a source lacks their files
_SOME_TEACHER = ""  # stands for a model that is not the student, where the source has no name for it
_SHORTEST_PREFIX = 4  # by which a model may be named

_WORD = r"[^\W\d_]{3,}"  # three letters or more
_NOTE = r"\([^)]*\)"  # (sonnet)
_OTHER_SCENARIO = r"\b(?!rep|run)(?:[a-z]+|scenario )[0-9]"  # s9 or scenario 9, but not rep0
_COMPARED = r"\b(?:vs|versus|against|compared (?:to|with))\b\.?[^:,;()|]*"  # vs. opus 5.5
_SCENARIO_FACTS = (  # task or strata, but not the stratum "goal change"
    r"(?i)\b(?:tasks?|descriptions?|strat(?:a|um)|goals?(?! change)|requests?|prompts?)\b"
)


@dataclass(frozen=True)
class Label:
    """What a title announces. A model that is only compared with does not count as named."""

    names_student: bool
    names_teacher: bool
    """Any model but the student is a teacher."""
    says_reason: bool
    says_failure: bool
    says_facts: bool
    """Whether it announces tasks or strata."""
    is_known: bool
    """False if it has a word that may change its meaning, as in "Judge score" or "Why this bucket"."""


@dataclass(frozen=True)
class Models:
    """The models that the titles may name."""

    student: str
    names: Collection[str]
    is_own: bool = True
    """Whether the file was written about this student, so that a line need not name it."""

    def label(self, title: str) -> Label:
        """Read what the title announces."""
        text = re.sub(_COMPARED, " ", title.lower().replace("_", " "))
        named_in_full, text = self._take_full_names(text)
        named_in_short, text = self._take_short_names(text)
        named = named_in_full | named_in_short

        words = _words(text)
        says_failure = bool(words & _FAILURE_WORDS)
        says_facts = bool(re.search(_SCENARIO_FACTS, text)) and not (says_failure or "judge" in words)
        means_own_thoughts = bool(named) and "reasoning" in words and "judge" not in words  # "Qwen's reasoning"
        return Label(
            names_student=self.student in named,
            names_teacher=bool(named - {self.student}),
            says_reason=bool(words & _REASON_WORDS),
            says_failure=says_failure,
            says_facts=says_facts,
            is_known=not (says_facts or means_own_thoughts or "judge model" in text or _has_unknown_word(text)),
        )

    def _take_full_names(self, text: str) -> tuple[set[str], str]:
        """Return the models whose whole name is in the text, and the text without them."""
        named = set()
        for name in sorted({*self.names, self.student}, key=len, reverse=True):
            pieces = re.findall(LETTERS_OR_DIGITS, name.lower())
            if not pieces:
                continue
            spelling = r"[\W_]*".join(pieces)  # opus55 matches "opus 5.5" too
            # No letter or digit may stand before it, and no letter after it.
            text, count = re.subn(rf"(?<![^\W_]){spelling}(?![^\W\d_])", " ", text)
            if count:
                named.add(name)
        return named, text

    def _take_short_names(self, text: str) -> tuple[set[str], str]:
        """Return the models that single words of the text mean, and the text without those words."""
        named = set()
        for word in _words(text) - _KNOWN_WORDS:
            meant = self._meant_by(word)
            if meant:
                named |= meant
                text = re.sub(rf"(?<![^\W\d_]){word}(?![^\W\d_])", " ", text)  # with no letter next to it
        return named, text

    def _meant_by(self, word: str) -> set[str]:
        """Return the models that the word may mean. If it fits both a teacher and the student, it means the teacher."""
        teachers = {name for name in self.names if name != self.student and _is_short_for(word, name)}
        if teachers:
            return teachers
        if _is_short_for(word, self.student) or (word == "student" and self.is_own):
            return {self.student}
        if word in (*_TEACHER_WORDS, "student"):
            return {_SOME_TEACHER}
        return set()


def _words(text: str) -> set[str]:
    return set(re.findall(_WORD, text))


def _has_unknown_word(text: str) -> bool:
    """Tell whether the text has, outside brackets, a word that we do not know or what looks like a scenario's name."""
    text = re.sub(_NOTE, " ", text)
    return bool(_words(text) - _KNOWN_WORDS or re.search(_OTHER_SCENARIO, text))


def _is_short_for(word: str, name: str) -> bool:
    """Tell whether the word is one of the name's words, or the start of one."""
    if len(word) < _SHORTEST_PREFIX:
        return word in _words(name.lower())
    return any(part.startswith(word) for part in _words(name.lower()))
