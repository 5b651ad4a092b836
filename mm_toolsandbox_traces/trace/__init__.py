"""What a run is: its turns, steps and calls, and how the card writes them. Every other package builds on this."""
