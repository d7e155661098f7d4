"""Starts the helper over any byte stream, multiplexes calls to it, and reconnects."""

from dsh_remote_channel._link import Link
from dsh_remote_channel._pipe import SHELL, Pipe, Route, printable

__all__ = ["SHELL", "Link", "Pipe", "Route", "printable"]
