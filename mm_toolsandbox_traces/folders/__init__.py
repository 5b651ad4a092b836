"""Files on this machine: hash them, and write a folder so that it appears whole."""
