"""From the command line to a running chat, and back. The prompt is up before all else loads."""

import logging
import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup
from typing_extensions import override

from dsh_chat._editor import Editor
from dsh_chat._history import PromptHistory
from dsh_chat._screen import Occupant, Screen
from dsh_chat._style import styled
from dsh_command import DONE, blueprint_from, note, offer_trust, one_line, place_from
from dsh_project import setup_files

if TYPE_CHECKING:
    from dsh_runtime import Blueprint
    from dsh_slash import Frontend


class _Starting(Occupant):
    """Keeps what is sent before there is an agent."""

    def __init__(self, options: Namespace) -> None:
        self.typed: list[str] = []
        self._options = options

    @override
    def live_lines(self, width: int) -> list[str]:
        return [styled(f"  ↳ {one_line(text, width - 4)}", "cyan") for text in self.typed]

    @override
    def status_line(self, width: int) -> str:
        return styled("  starting" + " · plan" * bool(self._options.plan), "dim")

    @override
    def submit(self, text: str) -> None:
        self.typed.append(text)

    @override
    def on_key(self, action: str) -> None:
        if action == "plan":  # What was sent in plan mode must stay in it.
            self._options.plan = bool(self.typed) or not self._options.plan


class Launcher:
    def __init__(self, options: Namespace) -> None:
        self.wants_demo = False
        self._options = options
        self._blueprint: Blueprint | None = None
        home = Path(os.environ.get("DSH_HOME") or "~/.dsh").expanduser()
        self._starting = _Starting(options)
        self._screen = Screen(Editor(PromptHistory(home / "chat-history.jsonl")), self._starting)
        # The question comes before the prompt takes the terminal.
        if options.resume or setup_files(Path(os.path.expanduser(options.cwd))):
            self._blueprint = offer_trust(options)

    async def run(self) -> int:
        failure: Exception | None = None
        with _logging_to(self._screen):
            async with anyio.create_task_group() as tasks:
                try:
                    await self._converse(tasks)
                except Exception as error:  # As itself, and not in a group.
                    failure = error
                tasks.cancel_scope.cancel()
        if failure:
            editor = self._screen.editor
            for text in filter(None, [*self._starting.typed, editor.unfolded(editor.buffer.text)]):
                note(f"Not sent: {text}", "cyan")
            raise failure
        return DONE

    async def _converse(self, tasks: TaskGroup) -> None:
        screen, options = self._screen, self._options
        # A worktree is prepared with plain output, and may ask a question.
        if not (options.worktree or options.resume or options.latest):
            await screen.open(tasks)
            await to_thread.run_sync(import_module, "dsh_chat._chat")
        from dsh_chat._chat import Chat
        from dsh_interactive import interactive, race_command
        from dsh_runtime import open_harness
        from dsh_slash import SlashCommand, SlashCommands

        blueprint = interactive(self._blueprint or blueprint_from(options))
        await to_thread.run_sync(blueprint.mounts)  # Its imports would hold up the keys.
        demo = SlashCommand("demo", "leave, and watch a scripted model fix a test", self._demo)
        keys = SlashCommand("keys", "list the keys", _show_keys)
        async with (
            open_harness(blueprint, screen.warn) as harness,
            place_from(harness, options) as (resume, worktree),
        ):
            commands = harness.get(SlashCommands)
            race = race_command(lambda _: harness)
            with commands.register(keys), commands.register(demo), commands.register(race):
                chat = Chat(harness, screen, options, worktree)
                try:
                    await screen.open(tasks)
                    await chat.run(resume, self._starting.typed)
                finally:
                    await screen.aclose()

    async def _demo(self, frontend: "Frontend", _: str) -> None:
        self.wants_demo = True
        frontend.quit()


async def _show_keys(frontend: "Frontend", _: str) -> None:
    from dsh_chat._formatting import KEYS

    frontend.show_table(KEYS)


@contextmanager
def _logging_to(screen: Screen) -> Iterator[None]:
    """A line written straight to stderr would land in the middle of the prompt."""

    class Handler(logging.Handler):
        @override
        def emit(self, record: logging.LogRecord) -> None:
            screen.warn(self.format(record) if self.level == logging.DEBUG else record.getMessage())

    logger = logging.getLogger("dsh")
    before = logger.handlers
    logger.handlers = [Handler(handler.level) for handler in before]
    try:
        yield
    finally:
        logger.handlers = before
