"""Write a row in the ShareGPT dialect that LLaMA-Factory keeps: strictly alternating, with tools as JSON text.

It has no loss flag on a turn. So a reply without loss is written, with its markup, into the prompt after it.
"""

import contextlib
import importlib.util
import sys
from collections.abc import Sequence
from pathlib import PurePath

from ...jsontext import dumps
from ...templates.chat import CONTROL_TOKEN, Changes, Chat, Exchange, Head
from ...templates.layout import AGENT_TO_USER, USER_TO_AGENT, prompt_text, reply_text
from ...templates.markup import PLAIN_WORDING, Wording, system_text
from ...training.examples import Example
from ...turns import IMAGE_MARKER
from .target import OUR_WORDS, Json, Recipe, Setting, Target, dialogue

# It counts the media tags in every turn, and fills `{{idx}}` with the turn's number.
_MARKUP = rf"{CONTROL_TOKEN}|<(?:image|video|audio)>|\{{\{{idx\}}\}}"
_BETWEEN_RESULTS = "\n</tool_response>\n<tool_response>\n"
_OPENING = "LLaMA-Factory also puts loss on the <think> that opens a reply with reasoning. It cannot mask that tag."
_KTO_IMAGES = (
    "KTO with images needs transformers 5.2.0 in LLaMA-Factory 0.9.5. With 5.5 it stops for mm_token_type_ids."
)
_STAGE_COLUMNS = {"kto": {"kto_tag": "label"}, "dpo": {"chosen": "chosen", "rejected": "rejected"}}


def to_llamafactory(chat: Chat) -> Json:
    if chat.is_per_step or len(chat.trained) == len(chat.exchanges):
        turns = [turn for exchange in chat.exchanges for turn in chat.rendered(_turns, exchange)]
    else:
        turns = _folded_turns(chat)
    return {"id": chat.id, "images": chat.images, **chat.rendered(_head, chat.head), "conversations": turns}


def registration(file_name: str, stage: str | None = None) -> Json:
    """The file's entry in `dataset_info.json`."""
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


def installed_wording() -> Wording | None:
    """LLaMA-Factory has Qwen3.5's words on tools, but puts them after the system prompt and unwraps each tool."""
    if importlib.util.find_spec("llamafactory") is None:
        return None
    try:
        with contextlib.redirect_stdout(sys.stderr):  # it logs there
            formatter = importlib.import_module("llamafactory.data.tool_utils").get_tool_utils("qwen3_5")
    except (ImportError, ValueError):  # a broken install, or one from before Qwen3.5
        return None
    before, _, after = formatter.tool_formatter([probe := {"name": "probe"}]).partition(dumps(probe))
    return before.lstrip(), after


def _head(head: Head, changes: Changes) -> Json:
    tools = changes.escape(dumps(head.tools), CONTROL_TOKEN) if head.tools else ""
    return {"system": changes.escape(head.system, CONTROL_TOKEN), "tools": tools}


def _turns(exchange: Exchange, changes: Changes) -> tuple[Json, Json]:
    role, text = (
        ("observation", _BETWEEN_RESULTS.join(exchange.results)) if exchange.results else ("user", exchange.user)
    )
    prompt = {"from": role, "value": changes.escape(text, _MARKUP).replace(IMAGE_MARKER, "<image>")}
    said = changes.escape(exchange.said(changes), _MARKUP)
    if not exchange.calls:
        return prompt, {"from": "assistant", "value": said}
    calls = dumps([{"name": call.name, "arguments": call.arguments} for call in exchange.calls])
    # With the JSON escape, no tag in an argument is seen until the calls are parsed, which restores it.
    wrapped = "<tool_call>" + changes.escape(calls, CONTROL_TOKEN).replace("<", "\\u003c") + "</tool_call>"
    said += "\n\n" if exchange.text else ""
    # It parses the first wrapper that it finds, and renders the calls after the rest, wherever that stood.
    return prompt, {"from": "function_call", "value": wrapped + said if "<tool_call>" in said else said + wrapped}


def _folded_turns(chat: Chat) -> list[Json]:
    turns, prompt = [], ""
    for number, exchange in enumerate(chat.exchanges):
        prompt += chat.changes.escape(prompt_text(exchange), _MARKUP).replace(IMAGE_MARKER, "<image>")
        if number in chat.trained:
            turns += [{"from": "user", "value": prompt}, _reply(exchange, chat)]
            prompt = ""
        else:
            reply = reply_text(exchange, chat.changes, thinks=number >= chat.thinks_from, markup=_MARKUP)
            prompt += USER_TO_AGENT + reply + AGENT_TO_USER
    return turns


def _reply(exchange: Exchange, chat: Chat) -> Json:
    """LLaMA-Factory itself adds an empty think block, without loss, to a reply that has none."""
    text = reply_text(exchange, chat.changes, thinks=bool(exchange.reasoning), markup=_MARKUP)
    return {"from": "assistant", "value": text}


def _sft(setting: Setting, example: Example) -> Json:
    chat = example.chat
    if chat.head.tools and setting.wording is None:
        chat.changes.note(OUR_WORDS)
    system = system_text(chat.head.system, chat.head.tools, setting.wording or PLAIN_WORDING)
    row = {"id": chat.id, "images": chat.images, "system": chat.changes.escape(system, CONTROL_TOKEN), "tools": ""}
    return row | {"conversations": _folded_turns(chat)}


def _kto(setting: Setting, example: Example) -> Json:
    return _sft(setting, example) | {"label": example.label}


def _dpo(setting: Setting, example: Example) -> Json:
    assert example.rejected
    row = _sft(setting, example)
    *prompt, chosen = row["conversations"]
    return row | {"conversations": prompt, "chosen": chosen, "rejected": _reply(example.rejected, example.chat)}


def _dataset_info(names: Sequence[str], stage: str | None) -> dict[str, str]:
    datasets = {PurePath(name).stem: registration(name, stage) for name in names}
    return {"dataset_info.json": dumps(datasets, indent=2) + "\n"}


TARGET = Target(
    dialogue(to_llamafactory),
    {"sft": _sft, "kto": _kto, "dpo": _dpo},
    Recipe("llamafactory.yaml", "llamafactory-cli train", _dataset_info, globs_paths=True),
    find_wording=installed_wording,
    notes={"sft": (_OPENING,), "kto": (_OPENING, _KTO_IMAGES), "dpo": (_OPENING,)},
)
