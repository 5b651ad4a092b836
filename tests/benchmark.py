"""An invented run of MM-ToolSandbox: as its agent sends it, as it logs it, and as the dataset's card records it.

The requests are built from a description of the benchmark's source, and use none of the product's code.
"""

import base64
import io
import json
import re
from itertools import islice

from PIL import Image

import mm_toolsandbox_traces as mmts
from tests.importing.sources import write_files
from tests.invented import record, turns, write_dataset

SCENARIO = "scenario_0001"
SYSTEM = "Help the user."
PATHS = ["signs/a.png", "signs/b.png", "charts/c.png"]
CROPPED = "made/crop.png"
FOUND = "\"Successfully registered 1 tools: ['crop_image']\""
NAMES = ("search", "crop_image", "view_image", "show_image_to_user")
TOOLS = [
    {
        "type": "function",
        "function": {"name": name, "description": "Does it.", "parameters": {"type": "object", "properties": {}}},
    }
    for name in NAMES
]

# A user's or a tool's message has the ids of its images. The agent's has its reasoning and its calls.
STORY = [
    ("user", "Read these.", [2, 0]),
    ("agent", "", "Find a tool.", [("search", {"query": "crop"})]),
    ("tool", FOUND, []),
    ("agent", "One moment.", "Crop it.", [("crop_image", {"image_id": 2}), ("view_image", {"image_id": 0})]),
    ("tool", '"ImageResult(image_id=3)"', [3]),
    ("tool", '"ImageResult(image_id=0)"', [0]),
    ("agent", "They say OPEN.", "", []),
    ("user", "And this one?", [1]),
    ("user", "Be quick.", []),
    ("agent", "", "Show it.", [("show_image_to_user", {"image_id": 1})]),
    ("shown", "Here it is."),
    ("tool", "null", []),
    ("agent", "It says CLOSED.", "Easy.", []),
]
"""`shown` is what a tool says to the user. The card's record is given none, as it is not known how it would look."""


def png(image_id):
    """Its width tells which image it is."""
    buffer = io.BytesIO()
    Image.new("RGB", (256 + 32 * image_id, 256)).save(buffer, "PNG")
    return buffer.getvalue()


def size_of(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).size


def _image_parts(image_ids, image_of=png):
    parts = []
    for image_id in image_ids:
        url = f"data:image/png;base64,{base64.b64encode(image_of(image_id)).decode()}"
        parts += [{"type": "text", "text": f"image_id: {image_id}"}, {"type": "image_url", "image_url": {"url": url}}]
    return parts


def _content(text, image_ids, image_of=png):
    return [{"type": "text", "text": text}, *_image_parts(image_ids, image_of)] if image_ids else text


def _agent_message(text, calls, position):
    tool_calls = [
        {"id": f"id{position}_{number}", "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for number, (name, given) in enumerate(calls)
    ]
    return {"role": "assistant", "content": text} | ({"tool_calls": tool_calls} if calls else {})


def requests(route, thinks):
    """For each step that is trained, the body of its request and the reply. With thinking on, it needs reasoning."""
    messages = [{"role": "system", "content": SYSTEM}]
    waiting, shown, tool_images = [], [], []
    for position, (sender, text, *rest) in enumerate(STORY):
        if sender == "shown":
            shown += [{"role": "assistant", "content": text}] * (route == "imported")
        elif sender == "tool":
            messages.append({"role": "tool", "tool_call_id": waiting.pop(0), "content": text})
            tool_images += rest[0]
        else:
            messages += shown + [{"role": "user", "content": _image_parts(tool_images)}] * bool(tool_images)
            shown, tool_images = [], []
            if sender == "user":
                messages.append({"role": "user", "content": _content(text, rest[0])})
                continue
            reasoning, calls = rest
            reply = _agent_message(text, calls, position)
            was_found = any(message["content"] == FOUND for message in messages)
            tools = [tool for tool in TOOLS if was_found or tool["function"]["name"] != "crop_image"]
            if reasoning or not thinks:
                yield {"messages": [*messages], "tools": tools}, reply | {"reasoning_content": reasoning * thinks}
            messages.append(reply)
            waiting = [call["id"] for call in reply.get("tool_calls", ())]


def requests_of_teachers(folder):
    """For each sound step of the replica's passed teachers: its request with thinking off, and the reply."""
    calls = mmts.load_dataset(folder, "calls", split="train")
    bad = {(each["run"], each["step"]) for each in calls if each["is_error"] or each["in_loop"]}
    for run in mmts.read_traces(folder):
        if not run.meta["pass"] or run.meta["model"] == "qwen":
            continue
        listed = json.loads((folder / f"scenarios/nominal/{run.meta['scenario']}.json").read_text())["image_paths"]
        arriving = iter(run.images)
        messages = [{"role": "system", "content": run.system}]
        for position, turn in enumerate(run.turns):
            if isinstance(turn, mmts.UserTurn):
                text, count = re.subn(r"Image\d+: <ImageHere>\. ", "", turn.text)
                shown = {listed.index(path): _as_shown(folder / "images" / path) for path in islice(arriving, count)}
                messages.append({"role": "user", "content": _content(text, list(shown), shown.get)})
                continue
            reply = _agent_message(turn.text, [(each.name, each.arguments) for each in turn.calls], position)
            if (run.id, turn.number) not in bad:
                yield {"messages": [*messages], "tools": run.tools}, reply | {"reasoning_content": ""}
            ids = [each["id"] for each in reply.get("tool_calls", ())]
            results = [{"role": "tool", "tool_call_id": ids[n], "content": text} for n, text in enumerate(turn.results)]
            messages += [reply, *results]


def _as_shown(file):
    """A blank image of the size that the benchmark shows: it stores 2048 pixels at most, and then scales to 1024."""
    with Image.open(file) as image:
        image.thumbnail((2048, 2048))
    scale = min(1, 1024 / max(image.size))
    buffer = io.BytesIO()
    Image.new("1", (int(image.width * scale), int(image.height * scale))).save(buffer, "PNG")
    return buffer.getvalue()


def card_record():
    said, images = [], []

    def labels(image_ids):
        first = len(images) + 1
        images.extend([*PATHS, CROPPED][image_id] for image_id in image_ids)
        return [f"Image{number}: <ImageHere>." for number in range(first, len(images) + 1)]

    for sender, text, *rest in STORY:
        if sender == "user":
            said.append(("user", " ".join([*labels(rest[0]), text])))
        elif sender == "tool":
            said.append(("observation", " ".join([text, *labels(rest[0])])))
        elif sender == "agent":
            said.append(("assistant", f"<think>{rest[0]}</think> " * bool(rest[0]) + text))
            said += [("function_call", json.dumps({"name": name, "arguments": given})) for name, given in rest[1]]
    return record(SCENARIO, "teacher", conversations=turns(*said), image=images, system=SYSTEM, tools=TOOLS)


def _logged_messages():
    yield {"role": "system", "content": SYSTEM}
    for position, (sender, text, *rest) in enumerate(STORY):
        if sender == "agent":
            reply = _agent_message(text, rest[1], position)
            waiting = [call["id"] for call in reply.get("tool_calls", ())]
            yield reply | {"extras_assistant": {"reasoning_trace": rest[0] or None, "finish_reason": "stop"}}
        elif sender == "shown":
            yield {"role": "assistant", "content": text, "extras_assistant": {"finish_reason": None}}
        elif sender == "tool":
            yield {"role": "tool", "tool_call_id": waiting.pop(0), "content": _content(text, rest[0])}
        else:
            yield {"role": "user", "content": _content(text, rest[0])}


def write_run(folder, route):
    """Write the run as a `card` record or as an `imported` folder. Return the source, and the harness's options."""
    for image_id, path in enumerate([*PATHS, CROPPED]):
        (folder / "data" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "data" / path).write_bytes(png(image_id))
    files = {
        f"scenarios/{SCENARIO}.json": {"name": SCENARIO, "image_paths": PATHS},
        "run/result_summary.json": {"per_scenario_results": [{"name": SCENARIO, "judge_result": {"result": True}}]},
        f"run/trajectories/{SCENARIO}/conversation.json": {"messages": list(_logged_messages()), "tools": TOOLS},
    }
    write_files(folder, files)
    if route == "card":
        write_dataset(folder / "source", [card_record()])
    else:
        mmts.import_runs(folder / "run", out=folder / "source", model="teacher", scenario_dir=folder / "scenarios")
    options = {"harness": "mm-toolsandbox", "scenario_dir": folder / "scenarios", "image_dir": folder / "data"}
    return folder / "source", options
