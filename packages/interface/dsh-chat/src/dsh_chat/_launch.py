"""From the command line to a running chat, and back."""

import logging
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from typing_extensions import override

from dsh_chat._chat import Chat
from dsh_chat._editor import Editor
from dsh_chat._formatting import KEYS
from dsh_chat._history import PromptHistory
from dsh_chat._screen import Screen
from dsh_command import DONE, place_from
from dsh_runtime import Blueprint, open_harness
from dsh_slash import Frontend, SlashCommand, SlashCommands


class Launcher:
    def __init__(self, blueprint: Blueprint, options: Namespace) -> None:
        self.wants_demo = False
        self._blueprint, self._options = blueprint, options
        self._screen = Screen(Editor(PromptHistory(blueprint.launch.home / "chat-history.jsonl")))

    async def run(self) -> int:
        screen, options = self._screen, self._options
        demo = SlashCommand("demo", "leave, and watch a scripted model fix a test", self._demo)
        keys = SlashCommand("keys", "list the keys", _show_keys)
        with _logging_to(screen):
            async with (
                open_harness(self._blueprint, screen.warn) as harness,
                place_from(harness, options) as (resume, worktree),
            ):
                commands = harness.get(SlashCommands)
                with commands.register(keys), commands.register(demo):
                    await Chat(harness, screen, options, worktree).run(resume)
        return DONE

    async def _demo(self, frontend: Frontend, _: str) -> None:
        self.wants_demo = True
        frontend.quit()


async def _show_keys(frontend: Frontend, _: str) -> None:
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
