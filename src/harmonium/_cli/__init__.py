"""The `harmonium` command."""

from harmonium._cli.app import main

__all__ = ["main"]
