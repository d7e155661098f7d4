"""List, merge or drop the worktrees that --worktree made from this checkout."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from dsh_command import (
    DONE,
    FAILED,
    add_json_option,
    add_profile_options,
    blueprint_from,
    note,
    print_json,
    print_table,
    run_until_signal,
)
from dsh_command.worktrees import Ending, ask, has_terminal, sessions_in
from dsh_kernel import DshError
from dsh_runtime import Harness, open_harness
from dsh_worktree import Work, Worktrees


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("action", nargs="?", default="list", choices=["list", "merge", "drop"], help="what to do")
    add("name", nargs="?", metavar="NAME", help="the worktree to merge or drop")
    add("--yes", action="store_true", help="drop it without asking, also with unmerged work")
    add_json_option(parser)
    add_profile_options(parser)


def main(options: Namespace) -> int:
    if options.action != "list" and options.name is None:
        message = f"Say which: dsh worktrees {options.action} NAME. `dsh worktrees` lists them."
        raise DshError("INVALID_USAGE", message)
    blueprint = blueprint_from(options)

    async def run() -> int:
        async with open_harness(blueprint, note) as harness, harness.worktrees() as worktrees:
            if options.action == "list":
                await _list(harness, worktrees, as_json=options.json)
                return DONE
            async with worktrees.open(harness.cwd, options.name, "refuse") as worktree:
                return await _end(Ending(harness, worktrees, worktree, options), options)

    return run_until_signal(run)


async def _end(ending: Ending, options: Namespace) -> int:
    if (work := await ending.look()).is_empty:
        await ending.drop(None)
        return DONE
    ending.show(work)
    if options.action == "merge":
        if work.can_merge:
            await ending.merge(work, may_ask=has_terminal())
        await ending.advise()
        return DONE
    if not (options.yes or has_terminal()):
        raise DshError("INVALID_USAGE", "There is no terminal to ask on. To drop it, pass --yes.")
    if options.yes or await ask("Drop it for good? [y/N]") in ("y", "yes"):
        await ending.drop(work)
        return DONE
    note("Nothing was changed.")
    return FAILED


async def _list(harness: Harness, worktrees: Worktrees, *, as_json: bool) -> None:
    rows: list[list[str]] = []
    values: list[dict[str, object]] = []
    for each in await worktrees.list(harness.cwd):
        session = next((log.header.id for log in await sessions_in(harness, each)), None)
        value = {"name": each.name, "branch": each.branch, "path": each.path, "session": session}
        work = None
        try:
            work = await worktrees.work(each)
        except DshError as error:  # One that is damaged must not hide the others.
            note(str(error), "yellow")
        values.append({**value, "work": work and asdict(work)})
        rows.append([each.name, _summary(work) if work else "unknown", session or "-", each.path])
    if as_json:
        print_json(values)
    elif rows:
        print_table(["NAME", "UNMERGED", "SESSION", "PATH"], rows)
    else:
        note('This checkout has no worktrees. Start one: dsh run --worktree "Fix the failing test"')


def _summary(work: Work) -> str:
    parts = {"commits": work.commits, "uncommitted": work.uncommitted, "ignored": work.unmergeable}
    return ", ".join(f"{kind}: {len(names)}" for kind, names in parts.items() if names) or "nothing"
