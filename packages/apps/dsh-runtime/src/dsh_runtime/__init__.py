"""A running harness: a profile's plugins, and conversations with its agents."""

from dsh_runtime._blueprint import Blueprint, dsh_home
from dsh_runtime._conversation import Conversation, RunResult, StreamItem, TurnStream
from dsh_runtime._functions import function_tool
from dsh_runtime._harness import Harness, open_harness

__all__ = [
    "Blueprint",
    "Conversation",
    "Harness",
    "RunResult",
    "StreamItem",
    "TurnStream",
    "dsh_home",
    "function_tool",
    "open_harness",
]
