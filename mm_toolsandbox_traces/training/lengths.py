"""How long a row is in Qwen3.5's layout: in tokens, images included, or in characters."""

import math
import os
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ..images.opening import open_image
from ..problems import RecordFault, TraceError, UsageError
from ..templates.chat import Chat
from ..templates.layout import turn_texts
from ..templates.markup import PLAIN_WORDING
from ..templates.tool_prompt import template_wording
from ..turns import IMAGE_MARKER

# Qwen3.5 gives a token to each square of 32 pixels, after scaling an image into this range of tokens.
_SIDE, _FEWEST, _MOST = 32, 64, 16384
# Qwen3.5's instructions on tools are longer than ours: by 147 of SmolLM2's tokens, and by 149 of GPT-2's.
_ROOM_FOR_INSTRUCTIONS = 150


class Size(NamedTuple):
    processed: int
    with_loss: int


class TokenCounter:
    def __init__(self, name: str, token: str | bool | None) -> None:
        self._processor = _load(name, token)
        self._tokenizer = getattr(self._processor, "tokenizer", self._processor)
        self.measures_images = hasattr(self._processor, "image_token") and self._tokenizer is not self._processor
        self.wording = template_wording(self._processor)
        # A per-step row repeats the turns of the row before it.
        self._text = lru_cache(1024)(self._count_text)
        self._image = cache(self._count_image)

    def size(self, chat: Chat) -> Size:
        """`chat.images` are files on this machine."""
        texts = list(turn_texts(chat, self.wording or PLAIN_WORDING))
        room = _ROOM_FOR_INSTRUCTIONS if chat.head.tools and not self.wording else 0
        pieces = (piece for turn, _ in texts for piece in turn.split(IMAGE_MARKER))
        total = room + sum(map(self._text, pieces)) + sum(map(self._image, chat.images))
        return Size(total, sum(self._text(trained) for _, trained in texts if trained))

    def _count_text(self, text: str) -> int:
        return len(self._tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def _count_image(self, file: str) -> int:
        try:
            with open_image(Path(file)) as opened:
                if not self.measures_images:
                    return _qwen_tokens(*opened.size) + 2
                image = opened.convert("RGB")
        except RecordFault as fault:
            raise TraceError(fault.message) from None
        # Some processors leave the tokens that open and close an image to the template.
        marks = 2 if hasattr(self._processor, "vision_start_token") else 0
        text = str(self._processor.image_token)
        return len(self._processor(text=[text], images=[[image]], add_special_tokens=False)["input_ids"][0]) + marks


def characters(chat: Chat) -> Size:
    """Without images."""
    texts = list(turn_texts(chat, PLAIN_WORDING))
    total = sum(len(turn) for turn, _ in texts) - len(IMAGE_MARKER) * len(chat.images)
    return Size(total, sum(len(trained) for _, trained in texts))


def open_counter(
    tokenizer: str | os.PathLike[str] | None, max_tokens: int | None, token: str | bool | None
) -> TokenCounter | None:
    if max_tokens is not None and (type(max_tokens) is not int or max_tokens < 1):
        raise UsageError(f"--max-tokens cannot be {max_tokens!r}. Give a number of tokens, such as 32768.")
    if max_tokens is not None and tokenizer is None:
        raise UsageError("--max-tokens needs a tokenizer to count with. Give --tokenizer too.")
    return None if tokenizer is None else TokenCounter(os.fspath(tokenizer), token)


def spread(lengths: Sequence[int]) -> dict[str, int]:
    """Nearest-rank percentiles."""
    ordered = sorted(lengths)
    ranks = {"min": 0, "median": 50, "p90": 90, "p99": 99, "max": 100}
    return {name: ordered[max(0, math.ceil(rank * len(ordered) / 100) - 1)] for name, rank in ranks.items()}


def _load(name: str, token: str | bool | None) -> Any:
    """The model's processor, or its tokenizer where it has no processor or that needs a missing library."""
    try:
        from transformers import AutoProcessor, AutoTokenizer
    except ImportError:
        raise UsageError("--tokenizer needs transformers. Run `pip install transformers`.") from None
    for loader in (AutoProcessor, AutoTokenizer):
        try:
            return loader.from_pretrained(name, token=token, trust_remote_code=False)
        except (OSError, ValueError, ImportError) as error:
            cause = " ".join(str(error).split())[:400]
    raise UsageError(f"Cannot load the tokenizer {name!r}: {cause} Name a model's repo id or folder.")


def _qwen_tokens(width: int, height: int) -> int:
    across, down = width / _SIDE, height / _SIDE
    tokens = round(across) * round(down)
    if _FEWEST <= tokens <= _MOST:
        return tokens
    limit, whole = (_MOST, math.floor) if tokens > _MOST else (_FEWEST, math.ceil)
    scale = math.sqrt(limit / (across * down))
    return max(1, whole(across * scale)) * max(1, whole(down * scale))
