"""The manual's examples that need torch, with tiny stand-ins for the models that they name."""

import pytest
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

from tests.manual import NEEDS_TORCH, PAGES, check_examples, examples_of, name_of
from tests.slow.tiny import qwen_template, write_tiny_qwen

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
PAGES_WITH_TORCH = [page for page in PAGES if any(each.comment == NEEDS_TORCH for each in examples_of(page))]


def write_tiny_smolvlm(folder):
    """SmolVLM's processor and classes, with one narrow, random layer in each part."""
    config = AutoConfig.from_pretrained(SMOLVLM)
    tiny = {"num_hidden_layers": 1, "hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config.vision_config.update(tiny)
    config.text_config.update(tiny | {"num_key_value_heads": 2, "head_dim": 16})
    AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    AutoProcessor.from_pretrained(SMOLVLM).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    return {
        SMOLVLM: write_tiny_smolvlm(tmp_path_factory.mktemp("smolvlm")),
        "Qwen/Qwen3.5-9B": write_tiny_qwen(tmp_path_factory.mktemp("qwen"), qwen_template()),
    }


@pytest.mark.parametrize("page", PAGES_WITH_TORCH, ids=name_of)
def test_the_examples_give_the_output_shown(page, cli, stand_ins, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    check_examples(page, cli, stand_ins)
