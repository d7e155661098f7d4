"""The arguments, body and wording that shell tools share."""

from dsh_shell_tool._rendering import render, render_output
from dsh_shell_tool._tool import ShellArgs, shell_tool

__all__ = ["ShellArgs", "render", "render_output", "shell_tool"]
