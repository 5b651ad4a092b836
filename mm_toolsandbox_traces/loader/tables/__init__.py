"""The runs of a source with their verdicts, and its index: the tables, the buckets and the holdout."""
