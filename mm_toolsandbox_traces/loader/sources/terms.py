"""A source's own card, and the terms that go with anything made from it."""

import re

from ...trace.problems import Problem, RecordFault, TraceError
from .encoding import read_utf8
from .sample import SAMPLE_NOTICE
from .source import Source

_DATASET_TERMS = """\
- The traces are for non-commercial research.
- The outputs of commercial models stay under their providers' terms of use (Anthropic, OpenAI, Moonshot). These
  restrict the use of outputs to develop competing models.
- The benchmark, MM-ToolSandbox, is under the Apple License.
- The images are not included. Each is under the licence of the dataset that it comes from.
- Cite the benchmark: Ma et al., *MM-ToolSandbox: A Unified Framework for Evaluating Visual Tool-Calling Agents*,
  arXiv:2607.11818, 2026.
- Cite the format: Liu et al., *MMDU: A Multi-Turn Multi-Image Dialog Understanding Benchmark and Instruction-Tuning
  Dataset for LVLMs*, arXiv:2406.11833, 2024."""
_MAX_TEXT_BYTES = 64 << 20
COPIED_IMAGES = (
    "This folder also holds copies of the images. Each stays under the licence of the dataset that it comes from, so "
    "check those licences before you share the folder."
)

LICENSE_FILES = ("LICENSE", "LICENSE.md", "LICENSE.txt")

_FRONT_MATTER = r"\A\s*---[ \t]*\n(?P<yaml>.*?\n)??---[ \t]*(?:\n|\Z)"  # "---\nlicense: mit\n---\n"
_LICENSE_LINE = r"(?m)^license: *(\S.*)$"  # "license: cc-by-nc-4.0"
_BEFORE_HEADING = r"(?m)^(?=#{1,6} )"  # the start of the line "## Citation"
_TERMS_HEADING = r"(?i)#.*(?:licen[cs]|terms|citation)"  # "## Licensing", "# Terms of use"
_START_OF_LINE = r"(?m)^"


def source_text(source: Source, name: str) -> str:
    """Return the text of a file at the top of the source, or "" if there is none."""
    file = source.find(name)
    if not file:
        return ""
    try:
        with file.fetch().open() as stream:
            data = read_utf8(stream, _MAX_TEXT_BYTES)
    except RecordFault as fault:
        raise TraceError.of(Problem("error", fault.message, file.name)) from None
    return data.decode(errors="replace").replace("\r\n", "\n")


def split_card(card: str) -> tuple[str, str]:
    """Split a card into its YAML and its text."""
    front_matter = re.match(_FRONT_MATTER, card, re.DOTALL)
    if not front_matter:
        return "", card.strip()
    return front_matter["yaml"] or "", card[front_matter.end() :].strip()


def terms_of(source: Source) -> str:
    """Return the source's terms as Markdown, without a heading.

    It claims the published dataset's terms only where the card names that dataset.
    """
    if source.stamp:
        stamped_terms = source.stamp.details.get("terms")
        if isinstance(stamped_terms, str):
            return stamped_terms
    if source.is_invented:
        return f"{SAMPLE_NOTICE} The published MM-ToolSandbox Agent Traces have these terms:\n\n{_DATASET_TERMS}"
    paragraphs = _stated_terms(source)
    if paragraphs:
        return "\n\n".join(paragraphs)
    return (
        "The source states no terms: ask whoever made it. Model outputs stay under their providers' terms of use. "
        f"If these are the MM-ToolSandbox Agent Traces, their terms apply:\n\n{_DATASET_TERMS}"
    )


def _stated_terms(source: Source) -> list[str]:
    """Return a paragraph for each thing that the source's card and files say of its terms."""
    card_yaml, card_prose = split_card(source_text(source, "README.md"))
    paragraphs = []
    for licence in re.findall(_LICENSE_LINE, card_yaml):
        paragraphs.append(f"The source's card gives its licence as {licence}.")
    for section in re.split(_BEFORE_HEADING, card_prose):
        heading, _, body = section.partition("\n")
        if re.match(_TERMS_HEADING, heading) and body.strip():
            quotation = re.sub(_START_OF_LINE, "> ", body.strip())
            paragraphs.append(f"From the source's card:\n\n{quotation}")
    for name in LICENSE_FILES:
        if source.find(name):
            paragraphs.append(f"The source's file {name} holds its licence.")
    if "MM-ToolSandbox Agent Traces" in card_prose:
        paragraphs.append(f"The MM-ToolSandbox Agent Traces have these terms:\n\n{_DATASET_TERMS}")
    return paragraphs
