"""The part of the card that tells a reader where to start, how to load, and what the columns hold."""

from collections.abc import Sequence

_OPENING = "Agent runs as Parquet, written by `mmts build`."
_WHAT_A_ROW_IS = {
    "steps": "**To browse, choose the config `steps`.** It has a short row for each model response.",
    "calls": "**`calls`** has a row for each tool call, with its result.",
    "full": "`full` has a row for each run, with the whole conversation.",
    "per_step": "`per_step` is for training. Each row is a model response with the history up to it, so its rows "
    "look alike in the viewer.",
}
_LOAD = """\
## Load

`source` is the id of this repo on the Hub, or the path of this folder.

```python
import datasets

rows = datasets.load_dataset(source, "{config}", split="train")
```

The column `image` holds relative paths. The images are not included: for MM-ToolSandbox, its `download_images.py`
fetches them. The package `mm_toolsandbox_traces` attaches them:

```python
import mm_toolsandbox_traces as mmts

rows = mmts.attach_images(rows, image_dir, max_image_side=1024)
```

Drop the column `images` before `save_to_disk` or `push_to_hub`, which would embed the images."""
_QUERY = """\
## Query

Which tools fail most often, for each model? Run this in DuckDB, in this folder. For a repo on the Hub, put
`hf://datasets/`, the repo's id and a slash before the path.

```sql
SELECT model, tool, count(*) AS calls, count(*) FILTER (is_error) AS errors
FROM 'data/calls/*.parquet'
GROUP BY model, tool
ORDER BY errors DESC, calls DESC, model, tool
LIMIT 10;
```"""
_COLUMNS = """\
## Columns

Each config below has `scenario`, `model`, `rep` (the repetition), `pass` (the run's verdict) and `step`, which counts
from 0 and is null for a whole run."""
_STEP_TABLE_COLUMNS = {
    "steps": """\
- `steps`: `id`, `run`, `user_turn`, `user` (what the user said just before), `image` (paths of new images),
  `reasoning`, `text`, `called` (tool names), `has_error`, `in_loop` (it repeats the steps before it) and
  `prompt_chars` (the length of its history).""",
    "calls": """\
- `calls`: `run`, `position` (within the step), `tool`, `arguments` (JSON text), `result` (null if none came),
  `is_error`, `is_unknown_tool`, `is_broken` (the arguments cannot be read), `is_repeat` (an equal call came earlier in
  the run), `in_loop` and `code_calls` (the tools that its code calls).""",
}
_TRACE_COLUMNS = """\
- `full` and `per_step`: `id`, `bucket`, `image` (paths), `system`, `tools` (JSON text), `conversations` (turns, each
  with `from` and `value`), `meta` and `extra` (any other keys, as JSON text)."""


def guide_sections(configs: Sequence[str]) -> list[str]:
    """Return the sections of the guide, for the configs that the build has."""
    example = "per_step_qwen" if "per_step_qwen" in configs else configs[0]
    row_notes = [f"- {text}" for name, text in _WHAT_A_ROW_IS.items() if name in configs]
    column_notes = [text for name, text in _STEP_TABLE_COLUMNS.items() if name in configs]
    column_notes.append(_TRACE_COLUMNS)

    sections = [_OPENING, "\n".join(row_notes), _LOAD.format(config=example)]
    if "calls" in configs:
        sections.append(_QUERY)
    sections += [_COLUMNS, "\n".join(column_notes)]
    return sections
