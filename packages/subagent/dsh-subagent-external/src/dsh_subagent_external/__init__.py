"""Runs another agent's program as a subagent: confined, with a deadline and only its own keys."""

from dsh_subagent_external._program import Program, offer
from dsh_subagent_external._run import MAX_MESSAGE_BYTES, Run, text_of, unexpected, usage_of
from dsh_subagent_external._world import ProgramConfig, World

__all__ = [
    "MAX_MESSAGE_BYTES",
    "Program",
    "ProgramConfig",
    "Run",
    "World",
    "offer",
    "text_of",
    "unexpected",
    "usage_of",
]
