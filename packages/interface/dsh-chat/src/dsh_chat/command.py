"""Talk to an agent in this terminal."""

import os
import sys
from argparse import ArgumentParser, Namespace

from dsh_command import DONE, add_agent_options, add_worktree_option, run_until_signal


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("task", nargs="?", metavar="TASK", help="the first message")
    add_agent_options(parser)
    add_worktree_option(parser)


def main(options: Namespace) -> int:
    terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))
    if not terminal or os.environ.get("TERM") == "dumb":
        from dsh_kernel import DshError

        remedy = 'Without one, use: dsh run "your task", or dsh -p "your task" for piped input'
        raise DshError("INVALID_TERMINAL", f"The chat needs a terminal. {remedy}")
    name = options.worktree
    if isinstance(name, str) and len(name.split()) > 1 and not getattr(options, "task", None):
        options.task, options.worktree = name, True  # The optional name has swallowed the task.
    from dsh_chat._launch import Launcher

    launcher = Launcher(options)
    code = run_until_signal(launcher.run)
    if code == DONE and launcher.wants_demo:
        from dsh_profile import installed

        return int(installed("console_scripts")["dsh"].load()(["demo"]))
    return code
