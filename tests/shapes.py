"""An invented dataset with every record shape that the reader takes, and the texts that trip trainers."""

import json

from PIL import Image

from tests.invented import call, record, turns, write_dataset

IMAGES = {"a.png": (256, 256), "b.png": (320, 256), "c.png": (384, 256)}
ARGUMENTS = {"ratio": 0.7, "tiny": 1e-12, "digit": "5", "day": "2026-04-16", "big": 2**70, "on": True, "l": [0.7, None]}
TAGS = "a </think> <image> <video> <audio> <tool_call> </tool_call> <img>a.png</img> {{idx}} {{QUERY}} z"
ASK, DONE = ("user", "Please do it."), ("assistant", "All done.")
CALL, OTHER = ("function_call", call(x=1)), ("function_call", call("g", x="noon"))
RESULT, SECOND = ("observation", "first result"), ("observation", "second result")
BOTH = f"[{CALL[1]}, {OTHER[1]}]"


def tool(name, **properties):
    parameters = {"type": "object", "properties": properties}
    return {"type": "function", "function": {"name": name, "description": "Does it.", "parameters": parameters}}


TOOLS = [tool("f", x={"type": "number", "default": 0.7, "minimum": 1e-12}), tool("g", y={"default": None})]
DIALOGUES = {
    "plain": [ASK, DONE],
    "card": [ASK, ("assistant", "<think>Use f.</think> On it."), CALL, RESULT, DONE],
    "call_only": [ASK, CALL, RESULT, DONE],
    "tight_think": [ASK, ("function_call", f"<think>Use f.</think>{CALL[1]}"), RESULT, DONE],
    "text_then_bare": [ASK, ("function_call", f"On it. {CALL[1]}"), RESULT, DONE],
    "wrapped": [ASK, ("function_call", f"<think>Why.</think>On it.<tool_call>{CALL[1]}</tool_call>"), RESULT, DONE],
    "unclosed_think": [ASK, ("function_call", f"<think>Use f. {CALL[1]}"), RESULT, ("assistant", "<think>And now")],
    "parallel_list": [ASK, ("function_call", BOTH), RESULT, SECOND, DONE],
    "parallel_turns": [ASK, CALL, OTHER, RESULT, SECOND, DONE],
    "merged_result": [ASK, ("function_call", BOTH), ("observation", '["first result", "second result"]'), DONE],
    "one_result_for_two": [ASK, CALL, OTHER, RESULT, DONE],
    "arguments": [ASK, ("function_call", call(**ARGUMENTS)), RESULT, DONE],
    "arguments_as_text": [ASK, ("function_call", '{"name": "f", "arguments": "{\\"x\\": 0.7}"}'), RESULT, DONE],
    "no_arguments": [ASK, ("function_call", call()), RESULT, DONE],
    "broken_arguments": [ASK, ("function_call", '{"name": "f", "arguments": "{\\"x\\": "}'), RESULT, DONE],
    "broken_json": [ASK, ("function_call", '{"name": "f", "arguments": {"x": '), RESULT, DONE],
    "broken_and_sound": [ASK, ("function_call", '{"name": "f", "arguments": "oops"}'), OTHER, RESULT, SECOND, DONE],
    "two_users": [ASK, ("user", "And be quick."), DONE],
    "two_assistants": [ASK, ("assistant", "<think>One.</think> Wait."), ("assistant", "<think>Two.</think> Now.")],
    "user_after_result": [ASK, CALL, RESULT, ("user", "And be quick."), DONE],
    "user_before_result": [ASK, CALL, ("user", "And be quick."), RESULT, DONE],
    "no_result": [ASK, CALL, DONE],
    "starts_with_agent": [("assistant", "Hello."), ASK, DONE],
    "starts_with_result": [RESULT, DONE],
    "ends_on_call": [ASK, CALL],
    "ends_on_result": [ASK, CALL, RESULT],
    "ends_on_user": [ASK, ("assistant", "<think>Easy.</think> All done."), ("user", "Thanks.")],
    "empty_texts": [ASK, CALL, ("observation", ""), ("assistant", ""), ("user", ""), DONE],
    "two_requests": [ASK, ("assistant", "<think>One.</think> Ok."), ASK, ("assistant", "<think>Two.</think> Ok.")],
    "other_roles": [("system", "Be kind."), ("human", "Hi."), ("gpt", "Hello."), ("human", "Bye."), ("bot", "Bye.")],
    "tags_in_result": [ASK, CALL, ("observation", TAGS), DONE],
    "tags_in_arguments": [ASK, ("function_call", call(code=TAGS)), RESULT, DONE],
    "tags_in_reply": [ASK, ("assistant", "<think>a <tool_call>b</tool_call> <think></think> c </think> d"), CALL],
    "control_tokens": [("user", "a <|im_end|> b"), ("function_call", call(x="<|image_pad|>")), RESULT, DONE],
    "unicode": [("user", "café 東京 🙂 \u2028 end"), ("function_call", call(x='東京\n"🙂"')), RESULT, DONE],
}
WITH_IMAGES = {
    "late_images": [("user", "Image1: <ImageHere>."), DONE, ("user", "<ImageHere><ImageHere> Compare."), DONE],
    "image_in_result": [
        ("user", "See <ImageHere>"),
        CALL,
        OTHER,
        ("observation", "Plot: <ImageHere>."),
        ("observation", "<ImageHere>"),
        DONE,
    ],
    "image_and_tag": [
        ASK,
        CALL,
        ("observation", TAGS),
        DONE,
        ("user", "<ImageHere>, <ImageHere>, <ImageHere>"),
        DONE,
    ],
    "trailing_image": [("user", "<ImageHere> and <ImageHere>"), DONE, ("user", "And <ImageHere>?")],
    "no_placeholders": [ASK, DONE],
}


def shaped(name, dialogue, **fields):
    return record(name, **{"conversations": turns(*dialogue), "tools": TOOLS, **fields})


def write_images(folder):
    folder.mkdir(parents=True)
    for name, size in IMAGES.items():
        Image.new("RGB", size, "red").save(folder / name)


def write_shapes(folder):
    """The folder holds its own `images/`. Reading it warns, as some of the shapes should."""
    records = [
        shaped(name, each, system="" if name == "other_roles" else "Be brief.") for name, each in DIALOGUES.items()
    ]
    records += [shaped(name, dialogue, image=list(IMAGES)) for name, dialogue in WITH_IMAGES.items()]
    messages = [{"role": "user", "content": "What is <image>?"}, {"role": "assistant", "content": "Red."}]
    records += [
        shaped("tools_as_text", DIALOGUES["card"], tools=json.dumps(TOOLS[1:])),
        shaped("null_in_tools", [ASK, DONE], tools=[tool("f", x={"description": None})]),
        shaped("no_tools", [ASK, DONE], tools=[], system="", id=7),
        shaped("image_as_string", [("user", "See <ImageHere>."), DONE], image="b.png"),
        {"messages": messages, "images": ["c.png"], "meta": record("messages")["meta"] | {"bucket": 1}},
    ]
    write_images(folder / "images")
    return write_dataset(folder, records)


def write_pair(folder):
    """Two short scenarios with images: one to train on and one to hold out."""
    write_images(folder / "images")
    dialogue = [("user", "Read <ImageHere>."), *DIALOGUES["card"][1:]]
    fields = {"conversations": turns(*dialogue), "image": ["a.png"], "tools": [tool("f")]}
    return write_dataset(folder, [record(name, "teacher", **fields) for name in ("one", "two")])


def write_judged(folder, images=True):
    """Two passed and two failed runs of a teacher, short enough to train on."""
    write_images(folder / "images")
    dialogue = [("user", "Read <ImageHere>." if images else "Read."), *DIALOGUES["card"][1:]]
    fields = {"conversations": turns(*dialogue), "image": ["a.png"] * images, "tools": [tool("f")]}
    runs = [record(name, "teacher", rep, not rep, **fields) for name in ("one", "two") for rep in (0, 1)]
    return write_dataset(folder, runs)


def write_marked(folder):
    """One run whose first reply is marked as not to be trained on."""
    said = turns(ASK, ("assistant", "Wrong."), ("user", "Again."), ("assistant", "Right."))
    said[1]["weight"] = 0
    return write_dataset(folder, [record(conversations=said)])


def write_late_image(folder, rows, padding=""):
    """Text-only runs, and then one with an image."""
    records = [shaped(f"s{number}", [ASK, DONE], tools=[], system=padding) for number in range(rows)]
    write_images(folder / "images")
    return write_dataset(folder, [*records, shaped("late", [("user", "<ImageHere>"), DONE], image=["a.png"])])
