"""Every chat template that TRL ships: a step is trained behind the prompt that it is served, or the row is refused."""

import copy
import os
import re
from itertools import groupby
from pathlib import Path

import pytest
from transformers import AutoTokenizer

import mm_toolsandbox_traces as mmts
from tests.invented import call, record, turns, write_dataset
from tests.slow.tiny import VOCABULARY

pytestmark = pytest.mark.filterwarnings("ignore::mm_toolsandbox_traces.TraceWarning")

TEMPLATES = {path.stem: path for path in sorted(Path(os.environ["MMTS_QWEN_TEMPLATE"]).parent.glob("*.jinja"))}
MARKER = r"</?[|｜]?[\w▁]+[|｜]?>|\[/?[A-Z_]+\]"
SCHEMA = {"type": "object", "properties": {"x": {"type": "integer", "description": "Any."}}, "required": ["x"]}
TOOL = {"type": "function", "function": {"name": "f", "description": "Finds it.", "parameters": SCHEMA}}

# For the families that must work: a call with x = 1 in their own markup, and the tokens at which they stop.
HERMES = '<tool_call>\n{"name": "f", "arguments": {"x": 1}}\n</tool_call>'
QWEN = "<tool_call>\n<function=f>\n<parameter=x>\n1\n</parameter>\n</function>\n</tool_call>"
FAMILIES = {
    r"qwen3_([568]|coder)|smollm2": (QWEN, "<|im_end|>", "<|im_end|>"),
    r"qwen3": (HERMES, "<|im_end|>", "<|im_end|>"),
    r"gemma4_v[26]": ("<|tool_call>call:f{x:1}<tool_call|>", "<turn|>", "<turn|>"),
    r"gemma4": ("<|tool_call>call:f{x:1}<tool_call|>", "<|tool_response>", "<turn|>"),
    r"glm": ("<arg_key>x</arg_key>", "<|observation|>", "<|user|>"),
    r"llama3_1_v2": (QWEN, "<|eot_id|>", "<|eot_id|>"),  # this revision has no tools
    r"llama3_1": ('{"name": "f", "parameters": {"x": 1}}', "<|eot_id|>", "<|eot_id|>"),
    r"phi3": (QWEN, "<|end|>", "<|end|>"),
    r"smolvlm": (QWEN, "<end_of_utterance>", "<end_of_utterance>"),
}


def family_of(name):
    return next((markup for pattern, markup in FAMILIES.items() if re.match(pattern, name)), None)


def dialogue(thinks):
    def think(text):
        return f"<think>{text}</think> " * thinks

    return turns(
        ("user", "Go."),
        ("function_call", think("Use f.") + call(x=1)),
        ("observation", "first"),
        ("assistant", think("Once more.") + "One moment."),
        ("function_call", call(x=1)),
        ("observation", "second"),
        ("assistant", think("That is all.") + "Done."),
        ("user", "Again."),
        ("function_call", think("As before.") + call(x=1)),
        ("observation", "third"),
        ("assistant", think("Enough.") + "Done again."),
    )


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """The rows and the prompts of one run, with thinking on, off, and on without earlier reasoning."""
    made = []
    for thinks, reasoning in [(True, "served"), (False, "served"), (True, "last")]:
        run = record(model="teacher", conversations=dialogue(thinks), tools=[TOOL], system="Be brief.")
        source = write_dataset(tmp_path_factory.mktemp("run"), [run])
        made.append(
            (mmts.training_set(source, reasoning=reasoning), list(mmts.read_prompts(source, reasoning=reasoning)))
        )
    return made


@pytest.fixture(scope="module")
def vocabulary():
    """SmolLM2's, with a token for each marker of any family."""
    tokenizer = AutoTokenizer.from_pretrained(VOCABULARY)
    tokenizer.add_tokens(
        sorted({marker for path in TEMPLATES.values() for marker in re.findall(MARKER, path.read_text())})
    )
    return tokenizer


@pytest.fixture
def tokenizer_with(vocabulary):
    def make(name):
        tokenizer = copy.copy(vocabulary)
        tokenizer.chat_template = TEMPLATES[name].read_text()
        return tokenizer

    return make


def trained(tokenizer, batch):
    """For each stretch of tokens with loss, the text up to its end, and its own text."""
    for tokens, labels in zip(batch["input_ids"].tolist(), batch["labels"].tolist(), strict=True):
        for has_loss, places in groupby(range(len(labels)), lambda place, labels=labels: labels[place] != -100):
            start, *_ = places = list(places)
            if has_loss:
                yield tokenizer.decode(tokens[: places[-1] + 1]), tokenizer.decode(tokens[start : places[-1] + 1])


def served(tokenizer, template, prompt):
    """Like a server, give the template texts or lists of parts, whichever it reads."""
    parts = [
        each if each["role"] == "tool" else each | {"content": [{"type": "text", "text": each["content"]}]}
        for each in prompt.messages
    ]
    options = {"tools": prompt.tools, "enable_thinking": prompt.thinking, "add_generation_prompt": True}
    try:
        text = tokenizer.apply_chat_template(prompt.messages, chat_template=template, tokenize=False, **options)
    except Exception:
        text = ""
    if "Go." in text:
        return text
    return tokenizer.apply_chat_template(parts, chat_template=template, tokenize=False, **options)


@pytest.mark.parametrize("name", TEMPLATES)
def test_each_served_prompt_opens_the_trained_text_or_the_row_is_refused(tokenizer_with, sets, name):
    tokenizer = tokenizer_with(name)
    collator = mmts.Collator(tokenizer)
    family = family_of(name)
    for rows, prompts in sets:
        try:
            steps = list(trained(tokenizer, collator(list(rows))))
        except mmts.TraceError as error:
            assert not family and re.search(r"s1_teacher_rep0_step\d.*the chat template", str(error)), error
            continue
        for (text, reply), prompt in zip(steps, prompts, strict=True):
            asked = served(tokenizer, collator.chat_template, prompt)
            assert "Finds it." in asked and "Be brief." in asked
            assert text.startswith(asked) and text.removeprefix(asked).strip() == reply.strip()
            assert re.search(f"({MARKER})$", reply)
            if family and prompt.reply.calls:
                assert family[0] in reply and reply.endswith(family[1])
            elif family:
                assert prompt.reply.text in reply and reply.endswith(family[2])


def test_a_row_that_needs_several_sequences_can_be_split_beforehand(tokenizer_with, sets):
    """Qwen3 writes an empty think block only on the last reply."""
    tokenizer = tokenizer_with("qwen3")
    collator = mmts.Collator(tokenizer)
    rows, _ = sets[1]
    with pytest.warns(mmts.TraceWarning, match="several sequences"):
        batch = collator(list(rows))
    parts = collator.split(rows)
    assert list(parts["loss"]) == [[0], [1], [2], [3], [4]]
    assert collator(list(parts))["labels"].equal(batch["labels"])


@pytest.mark.parametrize(("name", "is_own"), [("qwen3_5_think", True), ("gemma4", True), ("smollm2", False)])
def test_the_processor_is_left_with_the_template_to_serve_with(tokenizer_with, sets, tmp_path, name, is_own):
    tokenizer = tokenizer_with(name)
    collator = mmts.Collator(tokenizer)
    assert (collator.chat_template == TEMPLATES[name].read_text()) == is_own
    tokenizer.save_pretrained(tmp_path)
    saved = AutoTokenizer.from_pretrained(tmp_path)
    assert saved.chat_template == collator.chat_template == mmts.Collator(saved).chat_template
    rows = list(sets[0][0])
    assert mmts.Collator(saved)(rows)["labels"].equal(collator(rows)["labels"])


def test_what_a_template_leaves_out_is_named(tokenizer_with, sets):
    with pytest.warns(mmts.TraceWarning, match="leaves out the text of a reply with calls"):
        mmts.Collator(tokenizer_with("llama3_1"))(list(sets[1][0]))


def test_a_row_that_the_template_refuses_is_named_with_the_cause(tokenizer_with, tmp_path):
    said = turns(("user", "Go."), *[("function_call", call(x=1))] * 2)
    rows = mmts.training_set(write_dataset(tmp_path, [record(model="teacher", conversations=said, tools=[TOOL])]))
    with pytest.raises(mmts.TraceError, match=r"s1_teacher_rep0_step0.*only supports single tool-calls"):
        mmts.Collator(tokenizer_with("llama3_1"))(list(rows))


@pytest.mark.parametrize("name", [name for name in TEMPLATES if family_of(name) and "training" not in name])
@pytest.mark.parametrize("thinks", [True, False])
def test_a_whole_run_has_loss_on_the_same_replies_as_its_training_set(tokenizer_with, sets, tmp_path, name, thinks):
    tokenizer = tokenizer_with(name)
    collator = mmts.Collator(tokenizer)
    run = record(model="teacher", conversations=dialogue(thinks), tools=[TOOL], system="Be brief.")
    whole = mmts.load_dataset(write_dataset(tmp_path, [run]), split="train")
    kept, served = (list(trained(tokenizer, collator(list(rows)))) for rows in (whole, sets[not thinks][0]))
    assert [reply for _, reply in kept] == [reply for _, reply in served]
    assert not any(re.search(r"(<think>|<\|channel>thought)\s*\1", text) for text, _ in kept)
