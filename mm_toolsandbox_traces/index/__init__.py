"""The index of a source: its tables, how their rows match the records, the judge's reasons, and the holdout."""
