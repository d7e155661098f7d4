"""The arguments, body and wording that shell tools share."""

from dsh_shell_tool._rendering import render
from dsh_shell_tool._tool import shell_tool

__all__ = ["render", "shell_tool"]
