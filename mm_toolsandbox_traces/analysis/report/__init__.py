"""Draw runs as HTML: the report's static site, which shows any two side by side, and one run for a notebook."""
