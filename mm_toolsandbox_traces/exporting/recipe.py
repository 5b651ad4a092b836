"""The files that start a training run on an export."""

import inspect
import json
import re
import shlex
from collections.abc import Mapping
from pathlib import PurePath

import jinja2

from ..jsontext import dumps
from ..output import Output
from ..sources.sample import SAMPLE_NOTICE
from ..templates.markup import PLAIN_WORDING
from ..templates.tool_prompt import template_wording
from .formats.target import Recipe
from .manifest import Manifest

STUDENT = "Qwen/Qwen3.5-9B"


def write_recipes(output: Output, recipe: Recipe, manifest: Manifest, per_step: Mapping[str, bool]) -> None:
    """`per_step` says for each config whether a row has loss on its last step alone."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "recipes"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"python": repr, "shell": shlex.quote, "yaml": _yaml_text}
    names, stage = list[str](), manifest.options["stage"]
    for name, done in manifest.configs.items():
        data = done.files[: 2 if done.rows_holdout else 1]
        stem = PurePath(data[0]).stem
        names += data
        text = templates.get_template(f"{recipe.template}.jinja").render(
            name=stem,
            folder=str(output.target),
            checkpoints=str(output.target / "checkpoints" / stem),
            model=STUDENT,
            wording=PLAIN_WORDING,
            template_wording=inspect.getsource(template_wording),
            per_step=per_step.get(name, False),
            stage=stage,
            thinks=bool(done.steps and done.steps.with_reasoning),
            serving=[*manifest.notes, *manifest.serving],
            holdout=bool(done.rows_holdout),
            notice=SAMPLE_NOTICE if manifest.invented else None,
            relative_images=bool(manifest.images_missing),
        )
        done.files.append(f"train_{stem}{PurePath(recipe.template).suffix}")
        output.write(done.files[-1], text)
    for name, text in recipe.other_files(names, stage).items():
        output.write(name, text)


def _yaml_text(text: str) -> str:
    """A quoted scalar. YAML has JSON's escapes, but does not pair surrogates."""
    return re.sub(r"[\x7f-\x9f\u2028\u2029]", lambda match: json.dumps(match[0])[1:-1], dumps(text))
