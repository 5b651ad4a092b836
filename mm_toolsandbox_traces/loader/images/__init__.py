"""Images on this machine: finding, checking and shrinking them."""
