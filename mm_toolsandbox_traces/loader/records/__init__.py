"""From the bytes of a trace file to checked rows."""
