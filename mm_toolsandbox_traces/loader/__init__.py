"""The loader. A line of a file becomes a row with its images in this order:

1. `opening.open_source` lists the files (`sources/`), and `sources/configs.py` says which belong to the config.
2. `builder.RowBuilder` has `datasets` cache or stream what `records.entries.scan` yields for each file.
3. `scan` cuts the file into records (`records/lines.py`), parses each (`decoding.py`), checks it (`schema.py`), and
   makes its row (`rows.py`). Per-step rows may then be cut from it (`steps.py`).
4. `images.attach.attach` adds the column `images`, with the files that `images/paths.py` finds.

`tables/` reads runs, verdicts and the index. A load of traces does not need it.
"""
