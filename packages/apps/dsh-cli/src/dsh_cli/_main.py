"""Picks the subcommand, and turns whatever goes wrong into one message and an exit code."""

import errno
import logging
import os
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from typing_extensions import override

from dsh_cli._process import prepare_process, settle_streams
from dsh_command import FAILED, INTERRUPTED, USAGE, exit_code_for, note, printable

SHIPPED_PROFILES = (Path(__file__).parent / "profiles").resolve()

_BUILT_IN = {
    "run": "do one task and print the answer",
    "trust": "let this workspace's own settings, hooks and servers load",
    "login": "store a vendor's key",
    "logout": "forget a stored key",
    "models": "list the models that you can use",
    "demo": "watch a scripted model fix a test; needs no key",
    "doctor": "check what works here, and how to fix what does not",
    "sandbox": "run a command in the sandbox, with no model",
    "sessions": "list, show, rename, export, fork or delete sessions",
    "race": "show the attempts of a session's last race, or apply one",
    "worktrees": "list, merge or drop the worktrees of sessions",
    "profile": "list, show or check profiles",
    "plugins": "list, add or remove plugins and extras",
    "completion": "print the completion script for bash, zsh or fish",
}
# dsh's other commands are entry points of `dsh.commands`, and are listed even if not installed.
_ADD_ONS = {
    "undo": "take back the last turn and its changes to files",
    "skills": "list the skills, also broken and shadowed ones",
    "mcp": "list, add or remove MCP servers, and sign in to them",
    "approvals": "list or revoke the approvals that you kept",
    "workspaces": "list recent workspaces",
    "chat": "talk to an agent in this terminal; the default",
    "resume": "go on with a session in the chat",
    "web": "chat in the browser",
    "batch": "run many tasks, with verdicts and a report",
    "compare": "set batches side by side, with confidence intervals",
    "acp": "serve an editor over the Agent Client Protocol",
    "sdk": "serve the SDK protocol on stdin and stdout",
}
_IN_THE_CHAT = {"chat": "dsh_chat.command", "resume": "dsh_chat.resume"}
_WRITE_ERRORS = (errno.EPIPE, errno.ENOSPC)


class _Lines(logging.Handler):
    @override
    def emit(self, record: logging.LogRecord) -> None:
        note(self.format(record) if self.level == logging.DEBUG else record.getMessage(), "yellow")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    prepare_process()
    debug = False
    try:
        if "_ARGCOMPLETE" in os.environ:
            import_module("dsh_cli._completing").complete(_parser_to_complete, SHIPPED_PROFILES)
        options = _parse(arguments)
        debug = options.debug
        logging.getLogger("dsh").addHandler(_Lines(logging.DEBUG if debug else logging.WARNING))
        logging.getLogger("dsh").setLevel(logging.DEBUG)
        code: int = options.main(options)
        sys.stdout.flush()
        return code
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        if debug:
            raise
        return _report(error)
    finally:
        settle_streams()


def _parse(arguments: list[str]) -> Namespace:
    flags = arguments[: arguments.index("--")] if "--" in arguments else arguments
    prints = next((index for index, each in enumerate(flags) if each in ("-p", "--print")), None)
    first = arguments[0] if arguments else "-"
    is_named = not (first.startswith("-") or _is_a_task(first))
    if is_named and not (prints and first not in _summaries()):
        return _parser(first).parse_args(
            _with_stdin_flag(arguments[1:]) if first == "run" else arguments[1:]
        )
    if prints is None and flags[-1:] in (["-r"], ["--resume"]):
        return _parser("resume").parse_args(flags[:-1])
    if prints is not None:
        options = _parser("run").parse_args(
            [*arguments[:prints], "--stdin", *arguments[prints + 1 :]]
        )
        mistaken = options.task if is_named else None
    elif {"-h", "--help", "--version"}.intersection(flags):
        return _parser(_server_of_profile(arguments)).parse_args(arguments)
    else:
        options = _parser(_server_of_profile(arguments) or "chat").parse_args(arguments)
        mistaken = getattr(options, "task", None)
    if mistaken and not _is_a_task(mistaken):
        raise _no_such_command(mistaken)
    return options


def _is_a_task(word: str) -> bool:
    """One word may be a mistyped command, which must never become a paid request."""
    return len(word.split()) > 1 or not word.isascii() or word.startswith("/")


def _with_stdin_flag(arguments: list[str]) -> list[str]:
    """As a flag, `-` may stand anywhere beside the task."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return ["--stdin" if each == "-" and n < end else each for n, each in enumerate(arguments)]


def _parser_to_complete(words: list[str]) -> ArgumentParser:
    """Only the command that was typed is imported."""
    summaries, parser = _summaries(), ArgumentParser(prog="dsh")
    if words and words[0] not in summaries:
        return _parser("run" if {"-p", "--print"} & {*words} else "chat")
    commands = parser.add_subparsers()
    for name, summary in summaries.items():
        command = commands.add_parser(name, help=summary.replace("%", "%%"))
        if name in words[:1]:
            _load(name).add_arguments(command)
    return parser


def _server_of_profile(arguments: list[str]) -> str | None:
    """With `use = "NAME-server"` in its `server` slot, a profile runs the command NAME."""
    parser = ArgumentParser(prog="dsh", add_help=False, allow_abbrev=False)
    parser.add_argument("--profile")
    if (name := parser.parse_known_args(arguments)[0].profile) is None:
        return None
    from dsh_profile import Folders, load_profile
    from dsh_runtime import dsh_home

    profile = load_profile(name, Folders(dsh_home() / "profiles", SHIPPED_PROFILES))
    slot = {key: setting.value for key, setting in profile.slots.get("server", {}).items()}
    use: str = slot.get("use", "").removeprefix("dsh-")
    serves = use.endswith("-server") and slot.get("enabled", True)
    return use.removesuffix("-server") if serves else None


def _parser(name: str | None) -> ArgumentParser:
    if name is None:
        return _overview()
    command = _load(name)
    parser = ArgumentParser(prog=f"dsh {name}", description=command.__doc__, allow_abbrev=False)
    parser.add_argument("--debug", action="store_true", help="show tracebacks")
    parser.set_defaults(main=command.main, shipped_profiles=SHIPPED_PROFILES)
    command.add_arguments(parser)
    return parser


def _overview() -> ArgumentParser:
    parser = ArgumentParser(
        prog="dsh",
        description="A coding agent built from replaceable parts.",
        epilog='dsh "TASK" starts the chat on a task. dsh -p TASK is dsh run, with piped input.',
    )
    parser.add_argument("--version", action="store_true", help="print the version and the commit")
    parser.add_argument("--debug", action="store_true", help=SUPPRESS)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in _summaries().items():
        commands.add_parser(name, help=printable(summary).replace("%", "%%"))

    def show(options: Any) -> int:
        if options.version:
            print("dsh", import_module("dsh_launch").build().describe())
            return 0
        parser.print_help(sys.stderr)
        return USAGE

    parser.set_defaults(main=show)
    return parser


def _summaries() -> dict[str, str]:
    from dsh_profile import installed

    ours, others = _BUILT_IN | _ADD_ONS, sorted(installed("dsh.commands").items())
    return ours | {name: entry.summary for name, entry in others if name not in ours}


def _load(name: str) -> Any:
    if name in _BUILT_IN:
        return import_module(f"dsh_cli.commands.{name}")
    # Reading the entry points would delay the chat's start.
    if name in _IN_THE_CHAT and find_spec("dsh_chat"):
        return import_module(_IN_THE_CHAT[name])
    from dsh_kernel import DshError
    from dsh_profile import how_to_add, installed

    if entry := installed("dsh.commands").get(name):
        return entry.load()
    if name in _ADD_ONS:
        message = f"`dsh {name}` is not installed. {how_to_add('dsh.commands', [name])}"
        raise DshError("INVALID_COMMAND", message)
    raise _no_such_command(name)


def _no_such_command(name: str) -> Exception:
    from dsh_kernel import DshError
    from dsh_profile import suggestion

    if name in _summaries():
        return DshError("INVALID_COMMAND", f"The command comes first: dsh {name} ...")
    hint = f"{suggestion(name, _summaries())} A task goes in quotes, or after `dsh chat`."
    return DshError("INVALID_COMMAND", f'There is no command "{name}". {hint}')


def _report(error: Exception) -> int:
    from dsh_kernel import DshError, describe
    from dsh_launch import current_directory

    cause: Exception = error
    while isinstance(cause, ExceptionGroup):
        cause = cause.exceptions[0]
    if isinstance(cause, DshError):
        note(f"dsh: {describe(error)}", "red")
        return exit_code_for(cause.code)
    if isinstance(cause, FileNotFoundError) and not current_directory():
        note("dsh: The current directory has been deleted. Change to another.", "red")
        return USAGE
    if isinstance(cause, OSError) and cause.errno in _WRITE_ERRORS and not cause.filename:
        note(f"dsh: Not all of the output was written: {cause.strerror}.", "red")
        return FAILED
    note(f"dsh: {describe(error)}\nRun it again with --debug to see where this happened.", "red")
    return FAILED
