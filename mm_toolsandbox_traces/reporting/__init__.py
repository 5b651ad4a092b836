"""Write the static site: an overview, and a page for each scenario that shows any two runs side by side."""
