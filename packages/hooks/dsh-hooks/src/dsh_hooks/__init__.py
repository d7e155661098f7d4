"""Runs another product's command hooks at the points of a turn. A plugin supplies the dialect."""

from dsh_hooks._dialect import Dialect, ToolView
from dsh_hooks._points import serve_hooks
from dsh_hooks._runner import HookInvoked, HookResult
from dsh_hooks._world import HooksConfig, World

__all__ = [
    "Dialect",
    "HookInvoked",
    "HookResult",
    "HooksConfig",
    "ToolView",
    "World",
    "serve_hooks",
]
