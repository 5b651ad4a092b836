"""The `mmts` command. It calls the public functions as `mmts.NAME`, so each is imported only when it runs."""

from .app import main

__all__ = ["main"]
