"""Read the content of one chat message: a text, or a list of parts in any vendor's spelling."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..jsontext import dumps, loads
from ..problems import RecordFault
from ..turns import IMAGE_MARKER, Call
from .addresses import address_fault
from .replies import calls_of, split_action

# What a part of each `type` is, and the keys under which it may hold its content.
PARTS = {
    **dict.fromkeys(("text", "input_text", "output_text", "refusal"), ("text", ("text", "value", "refusal"))),
    **dict.fromkeys(("image", "image_url", "input_image"), ("image", ("image_url", "image", "url", "path", "value"))),
    **dict.fromkeys(("reasoning", "thinking"), ("reasoning", ("thinking", "reasoning", "text", "value", "content"))),
    **dict.fromkeys(("tool_call", "tool_use", "function_call"), ("call", ("value",))),
    **dict.fromkeys(("tool_result", "function_call_output"), ("result", ("content", "output"))),
}
_MEDIA = ("video", "audio", "file", "document")


@dataclass
class Message:
    role: str
    """As the card spells it, or `system`."""
    text: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    images: list[str | None] = field(default_factory=list)
    """The address behind each placeholder. None where it is in the record's own list of images."""
    answers: Any = None
    """The id of the call whose result this is."""
    loss: bool = True
    rest: dict[str, Any] = field(default_factory=dict)
    """The keys and parts that were not placed."""


class ContentReader:
    def __init__(self, image_tag: bool, joiner: str = "\n") -> None:
        """`image_tag` says that `<image>` is a placeholder. `joiner` stands between two parts."""
        self._image_tag, self._joiner = image_tag, joiner
        self.warnings: dict[str, str] = {}
        """The JSON path of the first place, by message."""

    def warn(self, path: str, message: str) -> None:
        self.warnings.setdefault(message, path)

    def read(self, message: Message, content: Any, path: str) -> Iterator[Message]:
        """Fill the message. The results that stand among its parts come first, as messages of their own."""
        parts = self._parts(message, content, path)
        lines, has_results = [], False
        for number, part in enumerate(parts):
            kind, keys = PARTS.get(str(part.get("type")), (None, ()))
            value, where = next((part[key] for key in keys if part.get(key)), None), f"{path}[{number}]"
            if kind == "text" and isinstance(value, str | None):
                lines.append(self._text(message, value or ""))
            elif kind == "image":
                lines.append(self._image(message, value or part.get("source"), where))
            elif kind == "reasoning" and message.role == "assistant":
                said = reasoning_text(value or part.get("summary"))
                message.reasoning = "\n\n".join(filter(None, [message.reasoning, said]))
            elif kind == "call" and message.role in ("assistant", "function_call"):
                message.calls += read_calls(value or {key: part[key] for key in part if key != "type"}, where)
            elif kind == "result":
                has_results = True
                result = Message("observation", answers=part.get("tool_use_id", part.get("call_id")))
                if part.get("is_error"):
                    result.rest["is_error"] = True
                    self.warn(where, "`is_error` is kept in `extra`. Only a result's text makes it count as an error.")
                yield from self.read(result, value, where)
            else:
                name = dumps(part.get("type"))[:60]
                self.warn(
                    where, f"A part of type {name} is not read, and is kept in `extra`. Make it text or an image."
                )
                message.rest.setdefault("unread_parts", []).append(part)
        message.text = self._joiner.join(lines)
        if lines or message.rest.get("unread_parts") or message.calls or not has_results:
            yield message

    def _parts(self, message: Message, content: Any, path: str) -> list[dict[str, Any]]:
        """A value that is no list of parts, as a tool returns, is one text part of JSON."""
        if content is None or isinstance(content, str):
            return [{"type": "text", "text": content}]
        items = content if isinstance(content, list) else [content]
        parts = [{"type": "text", "text": item} if isinstance(item, str) else item for item in items]
        kinds = [str(item["type"]) for item in items if isinstance(item, dict) and "type" in item]
        is_typed = all(isinstance(part, dict) and "type" in part for part in parts)
        if message.role != "observation" and is_typed and (kinds or not items):
            return parts
        if (
            is_typed
            and content is items
            and any(kind in PARTS or any(word in kind for word in _MEDIA) for kind in kinds)
        ):
            return parts
        if message.role != "observation":
            self.warn(
                path, "The content is neither text nor a list of parts, and is read as JSON text. Write it as text."
            )
        return [{"type": "text", "text": dumps(content)}]

    def _text(self, message: Message, text: str) -> str:
        if message.role == "system":
            return text
        text = text.replace("<image>", IMAGE_MARKER) if self._image_tag else text
        message.images += [None] * text.count(IMAGE_MARKER)
        return text

    def _image(self, message: Message, address: Any, path: str) -> str:
        """The placeholder. An address that cannot be used stays as text, so that the run still loads."""
        if isinstance(address, dict):
            data = address.get("data") and f"data:{address.get('media_type')};base64,{address['data']}"
            address = data or address.get("url") or address.get("path") or dumps(address)
        if address is not None and address_fault(address := str(address)):
            self.warn(
                path,
                "An image is a URL (never fetched), damaged data or a path out of its folder, and stays as the text "
                "[image: ...]. To keep the image, give a data URL or a relative path.",
            )
            return f"[image: {address}]"
        message.images.append(address)
        return IMAGE_MARKER


def reasoning_text(value: Any) -> str:
    """Reasoning given as a text, or as blocks that each hold some."""
    if isinstance(value, list):
        return "\n\n".join(filter(None, map(reasoning_text, value)))
    if isinstance(value, dict):
        return reasoning_text([value.get(key) for key in ("text", "thinking", "summary", "content")])
    return value.strip() if isinstance(value, str) else ""


def read_calls(value: Any, path: str) -> list[Call]:
    """One call or several, as objects or as JSON text. Raises `RecordFault`."""
    if isinstance(value, str):
        try:
            value = loads(value) if value.strip() else None
        except RecordFault:
            return split_action(value)[2]  # kept as a broken call
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return [call for item in value for call in read_calls(item, path)]
    if value and not (calls := calls_of(value)):
        raise RecordFault(f"A call needs a name, and {dumps(value)[:80]} has none. Correct it.", path)
    for call in calls if value else ():
        name = call.extra.get("call_id", call.extra.get("id"))
        call.extra = {} if name is None else {"id": name}
    return calls if value else []
