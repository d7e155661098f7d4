"""Take back a session's last turn: its changes to files, and its part of the conversation."""

import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

import anyio

from dsh_checkpoint import Checkpoints, Kept, Workspace, shown, workspace_of
from dsh_command import (
    DONE,
    FAILED,
    add_profile_options,
    blueprint_from,
    chosen_session,
    note,
    paint,
    print_diff,
    print_table,
    run_until_signal,
)
from dsh_kernel import DshError, Events
from dsh_runtime import open_harness
from dsh_session import Session, Sessions
from dsh_undo._recovery import Recovery
from dsh_undo._rewind import Rewind, rest_of_last_undo


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "id", nargs="?", metavar="ID", help="an id, or its start or end; by default the newest here"
    )
    add("--redo", action="store_true", help="take back the last undo")
    add("--yes", action="store_true", help="do not ask; files edited since are kept")
    add("--overwrite", action="store_true", help="also restore what is marked as someone else's")
    add("--git", action="store_true", help="also HEAD, branches, index, stash and lost history")
    add("--turn", type=int, metavar="N", help="take back this turn and all after it")
    add("--only", choices=("files", "conversation"), help="leave the other as it is")
    add("--kept", action="store_true", help="list the files that undos have removed or replaced")
    add_profile_options(parser)


def main(options: Namespace) -> int:
    if options.redo and (options.turn is not None or options.only):
        message = "--redo takes back the last undo as a whole. Leave out --turn and --only."
        raise DshError("INVALID_USAGE", message)
    if options.git and options.only == "conversation":
        raise DshError("INVALID_USAGE", "--git goes with the files. Leave out --git or --only.")
    blueprint = blueprint_from(options)

    async def run() -> int:
        async with open_harness(blueprint, note) as harness:
            if (checkpoints := harness.scope.find(Checkpoints)) is None:
                message = f'"{options.profile}" keeps no checkpoints. Name the profile that does.'
                raise DshError("INVALID_USAGE", message)
            if options.kept and options.id is None:  # They outlast the sessions.
                return _list(await checkpoints.kept(await workspace_of(harness.scope, None)))
            session_id = str(await chosen_session(harness, options.id, latest=options.id is None))
            async with harness.get(Sessions).resume(session_id, Events()) as session:
                workspace = await workspace_of(harness.scope, session)
                if options.kept:
                    return _list(await checkpoints.kept(workspace))
                return await _undo(checkpoints, workspace, session, options)

    return run_until_signal(run)


def _list(kept: Sequence[Kept]) -> int:
    for each in kept:
        until = time.strftime("%Y-%m-%d", time.localtime(each.until))
        print(paint(f"{shown(each.directory)}, until {until}", "bold", sys.stdout))
        for path in each.paths:
            print(f"  {shown(path)}")
    if not kept:
        note("No undo has removed or replaced anything here.")
    return DONE


async def _undo(
    checkpoints: Checkpoints, workspace: Workspace, session: Session, options: Namespace
) -> int:
    parts, place = (checkpoints, workspace, session), f"of {session.id}, in {workspace.root}"
    recovery = Recovery(*parts, redo=options.redo)
    if recovery.title:
        note(f"{recovery.title} {place}", "bold")
        if not await _agrees(options):
            return FAILED
    said, is_all = await recovery.perform()
    for each in said:
        note(each)
    if is_all:
        return DONE
    rewind = None
    if options.git and not (options.redo or options.only or options.turn is not None):
        rewind = await rest_of_last_undo(*parts, overwrite=options.overwrite)
    if not rewind:
        rewind = Rewind(*parts, redo=options.redo, turn=options.turn, only=options.only)
        await rewind.prepare()
    return await _ask_and_perform(rewind, f"{rewind.title} {place}", options)


async def _ask_and_perform(rewind: Rewind, heading: str, options: Namespace) -> int:
    git, overwrite = options.git or options.redo, options.overwrite
    rows, diff = await rewind.preview(git=git)
    if diff and not options.yes:
        print_diff(diff, sys.stdout)
        print()
    if rows:
        print_table(["WILL", "PATH", "DETAIL"], rows)
    sys.stdout.flush()
    note(heading, "bold")
    # With --yes the outcome follows at once, and says the shortfalls.
    for remark in rewind.plan.remarks + ([] if options.yes else rewind.plan.shortfalls):
        note(remark, "yellow")
    if rewind.git and not git and not options.yes:
        note("Git stays as it is, unless you pass --git.", "yellow")
    if rewind.plan.doubts or (git and any(change.doubt for change in rewind.git)):
        fate = "overwritten" if overwrite else "kept, unless you pass --overwrite"
        note(f"What was edited since, or is otherwise marked, is {fate}.", "yellow")
    if not await _agrees(options):
        return FAILED
    note(await rewind.perform(overwrite=overwrite, git=git))
    return DONE


async def _agrees(options: Namespace) -> bool:
    if options.yes:
        return True
    if not sys.stdin.isatty():
        raise DshError("INVALID_USAGE", "There is no terminal to ask on. To go ahead, pass --yes.")
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.platform != "win32":  # So that Ctrl-C ends the wait.
        await anyio.wait_readable(sys.stdin.fileno())
    if not (agrees := sys.stdin.readline().strip().lower() in ("y", "yes")):
        note("Nothing was changed.")
    return agrees
