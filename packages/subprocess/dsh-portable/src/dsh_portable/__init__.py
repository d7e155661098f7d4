"""Runs dsh's own Python in a world where none of it is installed."""

from dsh_portable._program import Program

__all__ = ["Program"]
