"""Write a row in the ShareGPT dialect that LLaMA-Factory keeps: strictly alternating, with tools as JSON text.

It has no loss flag on a turn. So a reply without loss is written, with its markup, into the prompt after it.
"""

import contextlib
import importlib.util
import sys
from collections.abc import Sequence
from pathlib import PurePath

from ...jsontext import Json, dumps
from ...templates import qwen35
from ...templates.chat import Changes, Chat, Exchange
from ...templates.qwen35 import ToolPrompt
from ...training.examples import Example
from ...turns import IMAGE_MARKER, Tool
from ..plain_rows import ChatCache
from .folding import folded_prompts
from .target import OUR_WORDS, ChatFormat, Recipe

# It counts the media tags in every turn, and fills `{{idx}}` with the turn's number.
_MARKUP = rf"{qwen35.CONTROL_TOKEN}|<(?:image|video|audio)>|\{{\{{idx\}}\}}"
_OPENING = (
    f"LLaMA-Factory also puts loss on the {qwen35.THINK} that opens a reply with reasoning. It cannot mask that tag."
)
_KTO_IMAGES = (
    "KTO with images needs transformers 5.2.0 in LLaMA-Factory 0.9.5. With 5.5 it stops for mm_token_type_ids."
)
_LENGTH = (
    "LLaMA-Factory makes logits for every position, so by our estimate a row over 20,000 tokens does not fit an "
    "80 GB GPU. Set --max-row-tokens, or use TRL or ms-swift."
)
_MERGING = "The run leaves a LoRA adapter. The top of the recipe has the commands that merge it and serve it."
_NOTES = (_OPENING, _LENGTH, _MERGING)
_STAGE_COLUMNS = {"kto": {"kto_tag": "label"}, "dpo": {"chosen": "chosen", "rejected": "rejected"}}


def _sft(example: Example, tool_prompt: ToolPrompt | None) -> Json:
    """Write the tools into the system prompt, because LLaMA-Factory's own tool prompt differs from the template's."""
    chat = example.chat
    if chat.tools and tool_prompt is None:
        chat.changes.note(OUR_WORDS)
    system = chat.changes.escape(qwen35.system_text(chat.system, chat.tools, tool_prompt), qwen35.CONTROL_TOKEN)
    return {"id": chat.id, "images": chat.images, "system": system, "tools": "", "conversations": _folded_turns(chat)}


def _kto(example: Example, tool_prompt: ToolPrompt | None) -> Json:
    return _sft(example, tool_prompt) | {"label": example.label}


def _dpo(example: Example, tool_prompt: ToolPrompt | None) -> Json:
    assert example.rejected
    row = _sft(example, tool_prompt)
    *prompt, chosen = row["conversations"]
    return row | {"conversations": prompt, "chosen": chosen, "rejected": _reply(example.rejected, example.chat)}


def _folded_turns(chat: Chat) -> list[Json]:
    """Write a pair of turns for each step with loss. All that comes between two such steps is one prompt."""
    turns = []
    for number, prompt in folded_prompts(chat, _MARKUP, kept=chat.loss_steps):
        turns += [{"from": "user", "value": _with_image_tags(prompt)}, _reply(chat.exchanges[number], chat)]
    return turns


def _reply(exchange: Exchange, chat: Chat) -> Json:
    """LLaMA-Factory itself adds an empty think block, without loss, to a reply that has none."""
    text = exchange.reply(chat.changes, with_think_block=bool(exchange.reasoning), markup=_MARKUP)
    return {"from": "assistant", "value": text}


def _plain_row(chat: Chat, is_per_step: bool, cache: ChatCache) -> Json:
    """Write calls and results in their own roles, unless a whole run has a step without loss."""
    if is_per_step or len(chat.loss_steps) == len(chat.exchanges):
        turns = [turn for exchange in chat.exchanges for turn in cache.exchange(_plain_turns, exchange, chat)]
    else:
        turns = _folded_turns(chat)
    return {"id": chat.id, "images": chat.images, **cache.head(_plain_head, chat), "conversations": turns}


def _plain_head(system: str, tools: list[Tool], changes: Changes) -> Json:
    tools_text = changes.escape(dumps(tools), qwen35.CONTROL_TOKEN) if tools else ""
    return {"system": changes.escape(system, qwen35.CONTROL_TOKEN), "tools": tools_text}


def _plain_turns(exchange: Exchange, changes: Changes) -> tuple[Json, Json]:
    if exchange.results:
        prompt = {"from": "observation", "value": _escaped(qwen35.BETWEEN_RESULTS.join(exchange.results), changes)}
    else:
        prompt = {"from": "user", "value": _escaped(exchange.prompt, changes)}
    said = changes.escape(exchange.reasoning_and_text(changes), _MARKUP)
    if not exchange.calls:
        return prompt, {"from": "assistant", "value": said}
    if exchange.text:
        said += "\n\n"
    calls = dumps([{"name": call.name, "arguments": call.arguments} for call in exchange.calls])
    # With the JSON escape, no tag in an argument is seen until the calls are parsed, which restores it.
    calls = qwen35.CALL + changes.escape(calls, qwen35.CONTROL_TOKEN).replace("<", "\\u003c") + qwen35.END_CALL
    # It parses the first wrapper that it finds, and renders the calls after the rest, wherever that stood.
    value = calls + said if qwen35.CALL in said else said + calls
    return prompt, {"from": "function_call", "value": value}


def _escaped(text: str, changes: Changes) -> str:
    """Keep LLaMA-Factory's markup as text, and write each placeholder as its image tag."""
    return _with_image_tags(changes.escape(text, _MARKUP))


def _with_image_tags(text: str) -> str:
    return text.replace(IMAGE_MARKER, "<image>")


def _installed_tool_prompt() -> ToolPrompt | None:
    """Read Qwen3.5's words on tools from LLaMA-Factory, if it is installed."""
    if importlib.util.find_spec("llamafactory") is None:
        return None
    try:
        with contextlib.redirect_stdout(sys.stderr):  # it logs there
            formatter = importlib.import_module("llamafactory.data.tool_utils").get_tool_utils("qwen3_5")
    except (ImportError, ValueError):  # a broken install, or one from before Qwen3.5
        return None
    probe = {"name": "probe"}
    before, _, after = formatter.tool_formatter([probe]).partition(dumps(probe))
    return before.lstrip(), after


def _dataset_info(data_files: Sequence[str], stage: str | None) -> dict[str, str]:
    registrations = {PurePath(name).stem: _registration(name, stage) for name in data_files}
    return {"dataset_info.json": dumps(registrations, indent=2) + "\n"}


def _registration(file_name: str, stage: str | None) -> Json:
    """Write the file's entry in `dataset_info.json`."""
    columns = {"messages": "conversations", "system": "system", "tools": "tools", "images": "images"}
    return {
        "file_name": file_name,
        "formatting": "sharegpt",
        **({"ranking": True} if stage == "dpo" else {}),
        "columns": columns | _STAGE_COLUMNS.get(str(stage), {}),
        "tags": {
            "role_tag": "from",
            "content_tag": "value",
            "user_tag": "user",
            "assistant_tag": "assistant",
            "observation_tag": "observation",
            "function_tag": "function_call",
        },
    }


TARGET = ChatFormat(
    plain_row=_plain_row,
    staged_rows={"sft": _sft, "kto": _kto, "dpo": _dpo},
    recipe=Recipe("llamafactory.yaml", "llamafactory-cli train", _dataset_info, globs_paths=True),
    notes={"sft": _NOTES, "kto": (*_NOTES, _KTO_IMAGES), "dpo": _NOTES},
    find_tool_prompt=_installed_tool_prompt,
)
