"""Take back a session's last turn: its changes to files, and its part of the conversation."""

import sys
from argparse import ArgumentParser, Namespace

import anyio

from dsh_checkpoint import Checkpoints
from dsh_command import (
    DONE,
    FAILED,
    Style,
    add_profile_options,
    blueprint_from,
    chosen_session,
    note,
    paint,
    print_table,
    printable,
    run_until_signal,
)
from dsh_kernel import DshError, Events
from dsh_runtime import open_harness
from dsh_session import Sessions
from dsh_undo._recorder import workspace_of
from dsh_undo._rewind import Rewind

_DIFF_STYLES: dict[str, Style] = {"+": "green", "-": "red", "@": "cyan"}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "id", nargs="?", metavar="ID", help="an id, or its start or end; by default the newest here"
    )
    add("--redo", action="store_true", help="take back the last undo")
    add("--yes", action="store_true", help="do not ask; files edited since are kept")
    add("--overwrite", action="store_true", help="also restore the files edited since")
    add_profile_options(parser)


def main(options: Namespace) -> int:
    blueprint = blueprint_from(options)

    async def run() -> int:
        async with open_harness(blueprint, note) as harness:
            if (checkpoints := harness.scope.find(Checkpoints)) is None:
                message = f'"{options.profile}" keeps no checkpoints. Name the profile that does.'
                raise DshError("INVALID_USAGE", message)
            session_id = str(await chosen_session(harness, options.id, latest=options.id is None))
            async with harness.get(Sessions).resume(session_id, Events()) as session:
                workspace = await workspace_of(harness.scope, session)
                rewind = Rewind(checkpoints, workspace, session, redo=options.redo)
                await rewind.prepare()
                heading = f"{rewind.title} of {session.id}, in {workspace.root}"
                return await _ask_and_perform(rewind, heading, options)

    return run_until_signal(run)


async def _ask_and_perform(rewind: Rewind, heading: str, options: Namespace) -> int:
    rows, diff = await rewind.preview()
    if diff and not options.yes:
        for line in printable(diff).split("\n"):
            style = (
                "bold" if line.startswith(("diff ", "--- ", "+++ ")) else _DIFF_STYLES.get(line[:1])
            )
            print(paint(line, style, sys.stdout))
        print()
    if rows:
        print_table(["WILL", "PATH", "DETAIL"], rows)
    sys.stdout.flush()
    note(heading, "bold")
    for remark in rewind.files.remarks:
        note(remark, "yellow")
    if rewind.files.edited:
        fate = "overwritten" if options.overwrite else "kept, unless you pass --overwrite"
        note(f"What was edited since is {fate}.", "yellow")
    if not (options.yes or await _agrees()):
        note("Nothing was changed.")
        return FAILED
    note(await rewind.perform(overwrite=options.overwrite))
    return DONE


async def _agrees() -> bool:
    if not sys.stdin.isatty():
        raise DshError("INVALID_USAGE", "There is no terminal to ask on. To go ahead, pass --yes.")
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.platform != "win32":  # So that Ctrl-C ends the wait.
        await anyio.wait_readable(sys.stdin.fileno())
    return sys.stdin.readline().strip().lower() in ("y", "yes")
