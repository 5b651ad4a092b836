"""The reference pages that are made from the code. `python -m scripts.reference` writes them."""

from pathlib import Path

from . import commands, python_names, rows

FOLDER = Path(__file__).parents[2] / "docs/reference"
PAGES = {"commands.md": commands.page, "python.md": python_names.page, "rows.md": rows.page}
