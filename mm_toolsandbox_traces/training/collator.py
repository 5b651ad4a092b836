"""`Collator`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..problems import Problem, RecordFault, TraceError, UsageError, counted, warn
from ..records.convert import row_to_trace
from ..steps.context import served_chat
from ..templates.chat import Chat, to_chat
from ..templates.probed import Template
from .labels import labels_for, mark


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
        self._processor, self._tokenizer = processor, getattr(processor, "tokenizer", processor)
        if not (getattr(processor, "chat_template", None) and getattr(self._tokenizer, "is_fast", False)):
            raise UsageError(
                f"This {type(processor).__name__} has no chat template, or no fast tokenizer. "
                "Load an instruction-tuned model's with AutoProcessor.from_pretrained."
            )
        is_visual = self._tokenizer is not processor and getattr(processor, "image_token", None)
        self._image_token = str(processor.image_token) if is_visual else None
        special = {token.content for token in self._tokenizer.added_tokens_decoder.values() if token.special}
        special |= {self._image_token} if self._image_token else set()
        self._template = Template(processor, "|".join(map(re.escape, sorted(special, key=len, reverse=True))) or "(?!)")
        self._announced: set[str] = set()

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> Any:
        texts, spans, images = zip(*map(self._render, rows), strict=True)
        tokenizer = self._tokenizer
        batch = self._processor(
            text=list(texts),
            **({"images": list(images)} if any(images) else {}),
            padding=True,
            padding_side="right",
            truncation=False,
            add_special_tokens=False,  # the template writes them
            return_tensors="pt",
        )
        image_id, labels = tokenizer.convert_tokens_to_ids(self._image_token) if self._image_token else -1, []
        for text, trained, expanded in zip(texts, spans, batch["input_ids"].tolist(), strict=True):
            plain = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
            marks = mark(plain["offset_mapping"], trained, len(text))
            labels.append(labels_for(expanded, plain["input_ids"], marks, image_id))
        batch["labels"] = batch["input_ids"].new_tensor(labels)
        return batch

    def _render(self, row: Mapping[str, Any]) -> tuple[str, list[tuple[int, int]], list[Any]]:
        if "image" not in row:  # TRL reads that column as one image, so its rows have only `images`
            row = {**row, "image": [""] * len(row.get("images") or ())}
        chat = _chat(row)
        if chat.images and not self._image_token:
            raise UsageError(
                f"The row {chat.id} has images, and a tokenizer cannot take them. Load the model's processor with "
                "AutoProcessor.from_pretrained, or filter out such rows."
            )
        text, spans = self._template.render(chat)
        if self._image_token and (shown := text.count(self._image_token)) != len(chat.images):
            raise UsageError(
                f"The chat template shows {shown} of the {counted(len(chat.images), 'image')} of {chat.id}. "
                "Give the processor another template."
            )
        for change in chat.changes:
            if change not in self._announced:
                self._announced.add(change)
                warn(f"In {chat.id}, and any later row like it, {change}.")
        images = row["images"][: len(chat.images)] if chat.images else []
        return text, spans, [image.convert("RGB") for image in images]


def _chat(row: Mapping[str, Any]) -> Chat:
    if missing := [name for name in ("id", "system", "tools", "conversations", "step") if name not in row]:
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
    if len(images) != len(row["image"]) or not all(hasattr(image, "convert") for image in images):
        raise UsageError(f"The row {row['id']} lacks its decoded images. Load the dataset with image_dir.")
    try:
        trace = row_to_trace(row)
        return to_chat(trace) if row.get("loss") is None else served_chat(trace, _steps(row, len(trace.steps)))
    except RecordFault as fault:
        message = f"It cannot be trained on: {fault.message}. Filter it out."
        raise TraceError.of(Problem("error", message, id=row["id"])) from None


def _steps(row: Mapping[str, Any], count: int) -> list[int]:
    numbers = [int(number) for number in row["loss"]]
    if not all(0 <= number < count for number in numbers):
        raise UsageError(f"The row {row['id']} has {counted(count, 'step')}, but its loss is {numbers}. Count from 0.")
    return numbers
