import copy
import html
import pickle

import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader
from transformers import AutoModelForImageTextToText, AutoProcessor

import mm_toolsandbox_traces as mmts
from tests.invented import write_dataset
from tests.shapes import ASK, CALL, DONE, shaped, write_images, write_pair
from tests.slow.served import CASES, check_served, export_stage
from tests.slow.trained import check_row, loss_runs, reply_text

pytestmark = pytest.mark.filterwarnings("ignore::mm_toolsandbox_traces.TraceWarning")


def load(source, config):
    return mmts.load_dataset(source, config, split="train", image_dir=source / "images")


def collated(processor, dataset):
    for batch in DataLoader(dataset, batch_size=3, collate_fn=mmts.Collator(processor)):
        for tokens, labels, mask in zip(batch["input_ids"], batch["labels"], batch["attention_mask"], strict=True):
            assert (labels[mask == 0] == -100).all()
            yield tokens[mask == 1].tolist(), labels[mask == 1].tolist()


def row_named(dataset, name):
    return next(row for row in dataset if row["scenario"] == name)


@pytest.mark.parametrize(("name", "config"), [("sample", "full"), ("shapes", "full"), ("shapes", "per_step")])
def test_qwen_gets_everything_through_its_own_template(sources, qwen, name, config):
    source = sources[name]
    for trace, (tokens, labels) in zip(
        mmts.read_traces(source, config), collated(qwen, load(source, config)), strict=True
    ):
        check_row(trace, source, True, qwen.tokenizer, tokens, labels)


def test_the_text_is_the_templates_own_where_that_drops_nothing(sources, qwen):
    row = row_named(load(sources["shapes"], "full"), "card")
    trace = next(trace for trace in mmts.read_traces(sources["shapes"]) if trace.id == row["id"])
    calls = [{"type": "function", "function": {"name": "f", "arguments": {"x": 1}}}]
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Please do it."},
        {"role": "assistant", "content": "On it.", "reasoning_content": "Use f.", "tool_calls": calls},
        {"role": "tool", "content": "first result"},
        {"role": "assistant", "content": "All done."},
    ]
    text = qwen.tokenizer.decode(mmts.Collator(qwen)([row])["input_ids"][0])
    assert text == qwen.apply_chat_template(messages, tools=trace.tools, tokenize=False)


@pytest.mark.parametrize("config", ["full", "per_step"])
def test_smolvlm_gets_tools_calls_and_reasoning_as_text(sources, smolvlm, config):
    source, tokenizer = sources["shapes"], smolvlm.tokenizer
    rows = collated(smolvlm, load(source, config))
    for trace, (tokens, labels) in zip(mmts.read_traces(source, config), rows, strict=True):
        steps = trace.steps if trace.step is None else trace.steps[-1:]
        wanted = [("<think>\n" if step.reasoning else "") + reply_text(step) + "<end_of_utterance>" for step in steps]
        assert [html.unescape(run).lstrip() for run in loss_runs(tokenizer, tokens, labels)] == wanted
        text = html.unescape(tokenizer.decode(tokens))
        assert all(f'"name": "{tool["function"]["name"]}"' in text for tool in trace.tools)
        results = (result for step in trace.steps[:-1] for result in step.results)
        assert all(result.partition("<ImageHere>")[0] in text for result in results)
        assert text.count("<global-img>") == len(trace.images) - (trace.step is None and "trailing_image" in trace.id)


def test_labels_stay_in_place_around_tiled_images(sources, smolvlm):
    tiling = AutoProcessor.from_pretrained(smolvlm.tokenizer.name_or_path, size={"longest_edge": 1024})
    batch = mmts.Collator(tiling)([row_named(load(sources["shapes"], "full"), "late_images")])
    tokens, labels = batch["input_ids"][0].tolist(), batch["labels"][0].tolist()
    assert tiling.tokenizer.decode(tokens).count("<row_2_col_2>") == 3
    assert loss_runs(tiling.tokenizer, tokens, labels) == [" All done.<end_of_utterance>"] * 2


def test_a_template_without_a_system_role_gets_the_prompt_in_the_user_turn(sources, smolvlm):
    strict = AutoProcessor.from_pretrained(smolvlm.tokenizer.name_or_path)
    strict.chat_template = "{{ raise_exception('no') if messages[0].role == 'system' }}" + strict.chat_template
    batch = mmts.Collator(strict)([row_named(load(sources["shapes"], "full"), "plain")])
    assert "Be brief.\n\nPlease do it." in strict.tokenizer.decode(batch["input_ids"][0])


def test_a_plain_loop_lowers_the_loss(qwen, qwen_folder, tmp_path):
    model = AutoModelForImageTextToText.from_pretrained(qwen_folder)
    optimiser = torch.optim.AdamW(model.parameters(), lr=0.01)
    collator = pickle.loads(pickle.dumps(mmts.Collator(qwen)))  # as a spawned worker gets it
    loader = DataLoader(load(write_pair(tmp_path), "per_step"), batch_size=2, collate_fn=collator, num_workers=1)
    losses = []
    for batch in loader:
        loss = model(**batch).loss
        loss.backward()
        assert model.model.visual.patch_embed.proj.weight.grad.abs().sum() > 0
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
    assert losses[1] < losses[0]


def test_a_change_is_announced_once(sources, qwen):
    row, collator = row_named(load(sources["shapes"], "full"), "broken_json"), mmts.Collator(qwen)
    with pytest.warns(mmts.TraceWarning, match="broken_json.*written as assistant text") as caught:
        collator([row, row])
    assert len(caught) == 1


def test_mistakes_say_what_to_do(qwen, tmp_path):
    write_images(tmp_path / "images")
    uneven = shaped("uneven", [("user", "<ImageHere>"), DONE], image=["a.png", "b.png"])
    source, collator = write_dataset(tmp_path, [uneven, shaped("silent", [ASK])]), mmts.Collator(qwen)
    rows = list(load(source, "full"))
    for row, message in [
        (rows[0], "2 images but 1 placeholder"),
        (rows[1], "never responds"),
        (mmts.load_dataset(source, split="train")[0], "image_dir"),
        ({"images": []}, "remove_unused_columns=False"),
    ]:
        with pytest.raises(mmts.TraceError, match=message):
            collator([row])
    with pytest.raises(mmts.TraceError, match="AutoProcessor"):
        mmts.Collator(qwen.image_processor)
    with pytest.raises(mmts.TraceError, match="with_format"):
        collator([load(source, "per_step").with_format("torch")[0]])
    with pytest.raises(mmts.TraceError, match="Its run has 2 images but 1 placeholder"):
        collator([load(source, "per_step")[0]])


@pytest.mark.parametrize(("name", "config", "options"), CASES[:-1])
def test_a_training_set_is_rendered_as_it_is_served(sources, qwen, tmp_path, name, config, options):
    manifest, ids = export_stage(sources[name], config, options, "sft", "trl", tmp_path / "out")
    dataset = mmts.training_set(sources[name], config, **options)
    rows = [(each, *row) for each, row in zip(ids, collated(qwen, dataset), strict=True)]
    check_served(sources[name], config, options, manifest, qwen.tokenizer, rows)


def test_a_tokenizer_is_enough_for_text(sources, qwen):
    tokenizer = copy.deepcopy(qwen.tokenizer)
    tokenizer.chat_template = qwen.chat_template
    dataset = mmts.training_set(sources["airline"], "full_qwen").select(range(9))
    assert list(collated(tokenizer, dataset)) == list(collated(qwen, dataset))
    assert list(collated(tokenizer, dataset.with_format("torch"))) == list(collated(qwen, dataset))
    with pytest.raises(mmts.TraceError, match="has images"):
        mmts.Collator(tokenizer)([mmts.training_set(mmts.SAMPLE)[0]])


@pytest.mark.parametrize("config", ["full_kimi", "full_opus"])
def test_with_all_reasoning_kept_a_row_is_the_whole_run(qwen, config):
    runs = load(mmts.SAMPLE, config).filter(bool, input_columns="pass")
    rows = mmts.training_set(mmts.SAMPLE, config, harness="none", reasoning="keep", tools="listed", skip=[])
    assert list(collated(qwen, rows)) == list(collated(qwen, runs))


def test_to_messages_goes_through_the_template(sources, qwen):
    row = row_named(load(sources["shapes"], "full"), "image_in_result")
    trace = mmts.Trace.from_row(row)
    text = qwen.apply_chat_template(trace.to_messages(), tools=trace.tools, tokenize=False)
    assert (
        qwen(text=[text], images=row["images"])["input_ids"][0] == mmts.Collator(qwen)([row])["input_ids"][0].tolist()
    )


@pytest.mark.parametrize(
    ("later", "image", "cause"),
    [("long " * 600, [], "context is 512"), ("<ImageHere>", ["thin.png"], "refuses its image of 1800 by 6")],
    ids=["long", "thin"],
)
def test_what_the_model_cannot_take_never_reaches_it(qwen, tmp_path, later, image, cause):
    Image.new("RGB", (1800, 6)).save(tmp_path / "thin.png")
    said = [ASK, CALL, ("observation", later), DONE]
    source = write_dataset(tmp_path, [shaped("s", said, image=image), shaped("fine", [ASK, DONE])])
    rows = mmts.training_set(source, "full", image_dir=tmp_path)
    collator = mmts.Collator(qwen, max_tokens=512)
    with pytest.raises(mmts.TraceError, match=f"id s_qwen_rep0_step1: .*{cause}"):
        collator(list(rows)[::-1])
    with pytest.warns(mmts.TraceWarning, match=r"Left out 1 step.*: s_qwen_rep0_step1"):
        fitting = collator.split(rows)
    assert list(fitting["loss"]) == [[0], [0]] and collator(list(fitting))["input_ids"].shape[1] <= 512


def test_the_context_is_that_of_the_models_config(qwen, tmp_path):
    source = write_dataset(tmp_path, [shaped("s", [("user", "long " * 66_000), DONE])])
    with pytest.raises(mmts.TraceError, match="context is 65,536"):
        mmts.Collator(qwen)(list(mmts.training_set(source, "full")))
