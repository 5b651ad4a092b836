"""`Collator`: from rows to a batch with labels, through the model's own chat template."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..images.fileless import HAS_NO_FILE
from ..problems import Problem, RecordFault, TraceError, UsageError, counted, warn
from ..templates.chat import Chat, to_chat
from ..templates.probed import ProbedTemplate, Span
from ..trace import Trace, check_images, steps_with_loss
from .examples import context_of_row
from .labels import labels_for, tokens_in_spans

_NEEDED_COLUMNS = ("id", "system", "tools", "conversations", "step")
_MATCHES_NOTHING = "(?!)"


class Collator:
    """Turns rows of `training_set`, or of a trace config, into a batch for a `transformers` model.

    The batch is the processor's output, padded on the right and never cut, plus `labels`. Those cover the agent's
    tokens in the steps that the row's `loss` names. Without that column, they cover every step of a whole run, and
    the last step of a per-step row.

    Args:
        processor: From `AutoProcessor.from_pretrained`, with a chat template and a fast tokenizer. For rows without
            images, a tokenizer is enough.
    """

    def __init__(self, processor: Any) -> None:
        self._processor = processor
        self._tokenizer = getattr(processor, "tokenizer", processor)
        if not (getattr(processor, "chat_template", None) and getattr(self._tokenizer, "is_fast", False)):
            raise UsageError(
                f"This {type(processor).__name__} has no chat template, or no fast tokenizer. "
                "Load an instruction-tuned model's with AutoProcessor.from_pretrained."
            )
        takes_images = self._tokenizer is not processor and getattr(processor, "image_token", None)
        self._image_token = str(processor.image_token) if takes_images else None
        self._template = ProbedTemplate(processor, self._special_tokens_pattern())
        self._announced: set[str] = set()

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> Any:
        texts, spans, images = zip(*map(self._render, rows), strict=True)
        batch = self._processor(
            text=list(texts),
            **({"images": list(images)} if any(images) else {}),
            padding=True,
            padding_side="right",
            truncation=False,
            add_special_tokens=False,  # the template writes them
            return_tensors="pt",
        )
        labels = list(map(self._labels, texts, spans, batch["input_ids"].tolist()))
        batch["labels"] = batch["input_ids"].new_tensor(labels)
        return batch

    def _special_tokens_pattern(self) -> str:
        tokens = {token.content for token in self._tokenizer.added_tokens_decoder.values() if token.special}
        if self._image_token:
            tokens.add(self._image_token)
        longest_first = sorted(tokens, key=len, reverse=True)
        return "|".join(map(re.escape, longest_first)) or _MATCHES_NOTHING

    def _render(self, row: Mapping[str, Any]) -> tuple[str, list[Span], list[Any]]:
        """Return a row's text, the spans of it that carry loss, and its images."""
        if "image" not in row:  # TRL reads that column as one image, so its rows have only `images`
            row = {**row, "image": [""] * len(row.get("images") or ())}
        _check_columns(row)
        chat = _chat_of_row(row)
        if chat.images and not self._image_token:
            raise UsageError(
                f"The row {chat.id} has images, and a tokenizer cannot take them. Load the model's processor with "
                "AutoProcessor.from_pretrained, or filter out such rows."
            )
        if any(row["images"][number] is None for number in range(len(chat.images))):
            raise UsageError(
                f"{HAS_NO_FILE}, and the row {chat.id} shows it. Use mmts.training_set, which keeps the steps before "
                'it, or filter out the rows whose "images" hold None.'
            )
        text, spans = self._template.render(chat)
        shown = text.count(self._image_token) if self._image_token else 0
        if shown != len(chat.images):
            raise UsageError(
                f"The chat template shows {shown} of the {counted(len(chat.images), 'image')} of {chat.id}. "
                "Give the processor another template."
            )
        for change in chat.changes:
            if change not in self._announced:
                self._announced.add(change)
                warn(f"In {chat.id}, and any later row like it, {change}.")
        return text, spans, [row["images"][number].convert("RGB") for number in range(len(chat.images))]

    def _labels(self, text: str, spans: list[Span], input_ids: list[int]) -> list[int]:
        plain = self._tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        has_loss = tokens_in_spans(plain["offset_mapping"], spans, len(text))
        image_id = self._tokenizer.convert_tokens_to_ids(self._image_token) if self._image_token else -1
        return labels_for(input_ids, plain["input_ids"], has_loss, image_id)


def _check_columns(row: Mapping[str, Any]) -> None:
    missing = [name for name in _NEEDED_COLUMNS if name not in row]
    if missing:
        raise UsageError(
            f"The row lacks {', '.join(missing)}. Keep the columns of mmts.load_dataset: with a Trainer, set "
            "remove_unused_columns=False."
        )
    images = [] if row.get("images") is None else row["images"]
    if any(hasattr(image, "shape") for image in images):
        raise UsageError(
            f"The images of {row['id']} are tensors, as with_format('torch') makes them, and the processor needs "
            "the images themselves. Leave out with_format: the collator returns tensors."
        )
    are_decoded = all(image is None or hasattr(image, "convert") for image in images)
    if len(images) != len(row["image"]) or not are_decoded:
        raise UsageError(f"The row {row['id']} lacks its decoded images. Load the dataset with image_dir.")


def _chat_of_row(row: Mapping[str, Any]) -> Chat:
    """A row of `training_set` is laid out as it will be served, and a row of a trace config as it is stored."""
    try:
        trace = Trace.from_row(row)
        check_images(trace)
        if row.get("loss") is None:
            return to_chat(trace, steps_with_loss(trace.turns, is_per_step=trace.step is not None))
        return context_of_row(trace).chat(_loss_column(row, len(trace.steps)))
    except RecordFault as fault:
        message = f"It cannot be trained on: {fault.message}. Filter it out."
        raise TraceError.of(Problem("error", message, id=row["id"])) from None


def _loss_column(row: Mapping[str, Any], steps: int) -> list[int]:
    numbers = [int(number) for number in row["loss"]]
    if not all(0 <= number < steps for number in numbers):
        raise UsageError(f"The row {row['id']} has {counted(steps, 'step')}, but its loss is {numbers}. Count from 0.")
    return numbers
