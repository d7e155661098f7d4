"""The `dsh` command. It depends on no provider: a profile picks those."""

from dsh_cli._main import SHIPPED_PROFILES, main

__all__ = ["SHIPPED_PROFILES", "main"]
