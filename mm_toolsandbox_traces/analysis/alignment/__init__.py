"""Align two runs as a diff does, and find the first call in which they really differ. This is a heuristic.

Start at `align.align`. It takes two runs from `prepared`, where code gives the tool calls that it makes. It pairs
their calls with `pairing`, sets their segments and steps side by side with `levelling`, and marks the calls that
`difference` picks.
"""
