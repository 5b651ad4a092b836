"""How long a chat is as its trainer gets it: in tokens, images included, or in characters."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ..images.image_file import open_image
from ..problems import RecordFault, TraceError, UsageError
from ..templates import qwen35
from ..templates.chat import Chat
from ..templates.qwen35 import ToolPrompt
from ..templates.sequences import ChatRenderer, can_be_collated
from ..turns import IMAGE_MARKER

_PERCENTILES = {"min": 0, "median": 50, "p90": 90, "p99": 99, "max": 100}


class Size(NamedTuple):
    processed: int
    with_loss: int
    longest: int
    """Of its sequences. It has several only under a template that does not let its steps share one."""


class TokenCounter:
    """Counts with a model's tokenizer, and measures images with its processor if that loads."""

    def __init__(self, name: str, token: str | bool | None, *, is_collated: bool) -> None:
        """`is_collated` says that the model's own template will render the rows. Others are in Qwen3.5's layout."""
        self._processor = _load_processor(name, token)
        self._tokenizer = getattr(self._processor, "tokenizer", self._processor)
        self.measures_images = hasattr(self._processor, "image_token") and self._tokenizer is not self._processor
        self.tool_prompt = qwen35.template_wording(self._processor)
        self._renderer = ChatRenderer(self._processor) if is_collated and can_be_collated(self._processor) else None
        self.is_of_other_family = bool(getattr(self._processor, "chat_template", None)) and not self.tool_prompt
        # A per-step row repeats the turns of the row before it.
        self._text_tokens = lru_cache(1024)(self._count_text)
        self._image_tokens = cache(self._count_image)

    def size(self, chat: Chat) -> Size:
        """Count the tokens of a chat whose images are files on this machine."""
        if self._renderer and (self.measures_images or not chat.images):
            return self._collated_size(chat, self._renderer)
        return self._size_in_qwens_layout(chat)

    def _collated_size(self, chat: Chat, renderer: ChatRenderer) -> Size:
        lengths = []
        with_loss = 0
        for sequence in renderer.render(chat):
            images = chat.images[: chat.images_before(sequence.steps[-1])]
            # The text has one token for each image, which the processor replaces.
            lengths.append(self._count_text(sequence.text) - len(images) + sum(map(self._image_tokens, images)))
            with_loss += sum(self._count_text(sequence.text[start:end]) for start, end in sequence.spans)
        return Size(sum(lengths), with_loss, max(lengths))

    def _size_in_qwens_layout(self, chat: Chat) -> Size:
        processed = 0
        with_loss = 0
        for turn, generated in _turn_texts(chat, self.tool_prompt):
            processed += sum(map(self._text_tokens, turn.split(IMAGE_MARKER)))
            if generated:
                with_loss += self._text_tokens(generated)
        processed += sum(map(self._image_tokens, chat.images))
        if hasattr(self._processor, "vision_start_token") or not self.measures_images:  # the template writes the frame
            processed += qwen35.IMAGE_FRAME_TOKENS * len(chat.images)
        if chat.tools and not self.tool_prompt:
            processed += qwen35.EXTRA_TOOL_PROMPT_TOKENS
        return Size(processed, with_loss, processed)

    def _count_text(self, text: str) -> int:
        return len(self._tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def _count_image(self, file: str) -> int:
        try:
            with open_image(Path(file)) as opened:
                if not self.measures_images:
                    return qwen35.image_tokens(*opened.size)
                image = opened.convert("RGB")
        except RecordFault as fault:
            raise TraceError(fault.message) from None
        batch = self._processor(text=[str(self._processor.image_token)], images=[[image]], add_special_tokens=False)
        return len(batch["input_ids"][0])


def size_in_characters(chat: Chat) -> Size:
    """Count the characters of a chat, without its images."""
    texts = list(_turn_texts(chat, None))
    processed = sum(len(turn) for turn, _ in texts) - len(IMAGE_MARKER) * len(chat.images)
    return Size(processed, sum(len(generated) for _, generated in texts), processed)


def percentiles(lengths: Sequence[int]) -> dict[str, int]:
    """Sum up lengths by the nearest-rank method."""
    ordered = sorted(lengths)
    ranks = {name: math.ceil(percent * len(ordered) / 100) for name, percent in _PERCENTILES.items()}
    return {name: ordered[max(rank, 1) - 1] for name, rank in ranks.items()}


def _turn_texts(chat: Chat, tool_prompt: ToolPrompt | None) -> Iterator[tuple[str, str]]:
    """Yield the text of each turn, and the part of it that carries loss."""
    system = qwen35.system_text(chat.system, chat.tools, tool_prompt)
    if system:
        yield qwen35.turn("system", system), ""
    for number, exchange in enumerate(chat.exchanges):
        for text in exchange.prompt_turns:
            yield qwen35.turn("user", text), ""
        action = exchange.action
        has_block = chat.has_think_block(number)
        reasoning = exchange.reasoning if has_block else ""
        block = qwen35.think_text(reasoning) if has_block else ""
        generated = qwen35.generated_text(reasoning, action) if number in chat.loss_steps else ""
        yield qwen35.turn("assistant", block + action), generated


def _load_processor(name: str, token: str | bool | None) -> Any:
    """Load the model's processor, or its tokenizer where it has no processor or that needs a missing library."""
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
