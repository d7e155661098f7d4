"""Talk to an agent in this terminal."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import cast

from dsh_command import (
    DONE,
    add_agent_options,
    add_worktree_option,
    blueprint_from,
    run_until_signal,
)
from dsh_interactive import interactive
from dsh_kernel import DshError
from dsh_profile import installed


def add_arguments(parser: ArgumentParser) -> None:
    add_agent_options(parser)
    add_worktree_option(parser)


def main(options: Namespace) -> int:
    terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))
    if not terminal or os.environ.get("TERM") == "dumb":
        message = 'The chat needs a terminal. Without one, use: dsh run "your task"'
        raise DshError("INVALID_TERMINAL", message)
    from dsh_chat._launch import Launcher

    launcher = Launcher(interactive(blueprint_from(options)), options)
    code = run_until_signal(launcher.run)
    if code == DONE and launcher.wants_demo:
        dsh = cast("Callable[[list[str]], int]", installed("console_scripts")["dsh"].load())
        return dsh(["demo"])
    return code
