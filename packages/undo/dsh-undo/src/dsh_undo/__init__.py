"""Undo and redo of a turn's files and conversation."""

from collections.abc import AsyncIterator
from contextlib import ExitStack
from functools import partial

from dsh_agent import TURN
from dsh_checkpoint import BEFORE_CHANGE, Checkpoints
from dsh_kernel import Config, Events, plugin
from dsh_slash import Frontend, SlashCommand, SlashCommands
from dsh_tools import EXECUTE, Invocation
from dsh_undo._recorder import Recorder
from dsh_undo._records import CheckpointWarned, UndoEnded, UndoStarted

__all__ = ["CheckpointWarned", "UndoConfig", "UndoEnded", "UndoStarted", "undo"]

_COMMANDS = {
    "undo": ("take back the last turn and its changes", ""),
    "redo": ("take back an undo", ""),
    "rewind": ("go back to before an earlier turn: files, conversation or both", "[TURN]"),
}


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
    recorder = Recorder(checkpoints, config.skips)

    async def run(name: str, frontend: Frontend, arguments: str) -> None:
        from dsh_undo._slash import Dialogue

        await Dialogue(frontend, checkpoints).run(name, arguments.strip())

    with ExitStack() as registered:
        registered.enter_context(events.around(TURN, recorder.around_turn))
        registered.enter_context(events.around(EXECUTE, recorder.before_call))
        registered.enter_context(events.around(BEFORE_CHANGE, recorder.before_change))
        if commands:
            for name, (summary, arguments) in _COMMANDS.items():
                command = SlashCommand(
                    name, summary, partial(run, name), arguments, needs_idle=True
                )
                registered.enter_context(commands.register(command))
        yield
