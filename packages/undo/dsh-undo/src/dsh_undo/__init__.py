"""Undo and redo of a turn's files and conversation."""

from collections.abc import AsyncIterator
from contextlib import ExitStack
from functools import partial

from dsh_checkpoint import Checkpoints
from dsh_kernel import Config, Events, plugin, task_group
from dsh_session import SESSION_EVENT
from dsh_slash import Frontend, SlashCommand, SlashCommands
from dsh_tools import EXECUTE, Invocation
from dsh_undo._recorder import Recorder, UndoStarted

__all__ = ["UndoConfig", "UndoStarted", "undo"]

_SUMMARIES = {"undo": "take back the last turn and its changes", "redo": "take back an undo"}


class UndoConfig(Config):
    harmless: frozenset[str] = frozenset(
        {"read", "read_image", "glob", "grep", "skill", "web_search", "web_fetch", "todo_write"}
    )
    """Tools that need no checkpoint. Unless it is set, tools that say they only read need none."""

    def skips(self, call: Invocation) -> bool:
        # Of other kinds, one may wait for a job that writes, or be an MCP server's own claim.
        only_reads = call.traits.read_only and call.traits.kind != "other"
        return call.name in self.harmless if "harmless" in self.model_fields_set else only_reads


@plugin
async def undo(
    config: UndoConfig, checkpoints: Checkpoints, events: Events, commands: SlashCommands | None
) -> AsyncIterator[None]:
    async with task_group() as tasks:
        recorder = Recorder(checkpoints, config.skips, tasks)

        async def run(frontend: Frontend, _: str, *, redo: bool) -> None:
            from dsh_undo._slash import ask_and_rewind

            await recorder.settled(frontend.agent.id)
            await ask_and_rewind(frontend, checkpoints, redo=redo)

        with ExitStack() as registered:
            registered.enter_context(events.around(EXECUTE, recorder.before_call))
            registered.enter_context(events.on(SESSION_EVENT, recorder.watch))
            if commands:
                for name, summary in _SUMMARIES.items():
                    action = partial(run, redo=name == "redo")
                    command = SlashCommand(name, summary, action, needs_idle=True)
                    registered.enter_context(commands.register(command))
            yield
