"""A running harness: a profile's plugins, and conversations with its agents."""

from dsh_runtime._blueprint import Blueprint, dsh_home
from dsh_runtime._conversation import Conversation, RunResult, StreamItem, TurnStream
from dsh_runtime._functions import function_tool
from dsh_runtime._harness import Harness, open_harness, open_models
from dsh_runtime._models import (
    account_named,
    choose_model,
    credentials_of,
    record_choice,
    remember_model,
)
from dsh_runtime._queue import withdraw
from dsh_runtime._workspace import is_local

__all__ = [
    "Blueprint",
    "Conversation",
    "Harness",
    "RunResult",
    "StreamItem",
    "TurnStream",
    "account_named",
    "choose_model",
    "credentials_of",
    "dsh_home",
    "function_tool",
    "is_local",
    "open_harness",
    "open_models",
    "record_choice",
    "remember_model",
    "withdraw",
]
