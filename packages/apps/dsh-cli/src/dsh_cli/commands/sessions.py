"""List, search, show, rename, export, fork or delete sessions, or make a batch task of one."""

import os
import re
import shlex
import sys
import time
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import anyio
from pydantic.alias_generators import to_camel
from pydantic_core import from_json

from dsh_attachments import Attachments
from dsh_checkpoint import Checkpoints, CheckpointSaved, Workspace
from dsh_command import (
    DONE,
    add_json_option,
    blueprint_from,
    expand_session_id,
    mounts_providing,
    note,
    one_line,
    paint,
    positive,
    print_json,
    print_table,
    printable,
    run_until_signal,
)
from dsh_kernel import DshError, Scope, open_scope, well_formed
from dsh_launch import NOTICE, Launch
from dsh_sandbox import SandboxPolicy
from dsh_session import LogSummary, SessionPersistence, Sessions, StoredLog, TurnEnded, TurnStarted
from dsh_session_export import (
    FORMATS,
    format_for,
    save_images,
    subagent_logs,
    to_atif,
    transcript,
    write_new,
)
from dsh_session_query import Hit, SessionQuery

Action = Callable[[Scope, Namespace], Awaitable[None]]


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def add(name: str, action: Action) -> ArgumentParser:
        each = actions.add_parser(name, help=action.__doc__, allow_abbrev=False)
        each.set_defaults(action=action, cwd=".", model=None)
        each.add_argument("--profile", default="default", metavar="P", help="whose store to use")
        each.add_argument("--set", action="append", default=[], metavar="K=V", help="as in run")
        each.add_argument("--debug", action="store_true", default=SUPPRESS, help="show tracebacks")
        add_json_option(each)
        return each

    listing = add("list", _list)
    listing.add_argument("--all", action="store_true", help="include subagents' sessions")
    listing.add_argument("--limit", type=positive, metavar="N", help="only the newest N")
    search = add("search", _search)
    search.add_argument("text", nargs="+", metavar="TEXT")
    search.add_argument("--here", action="store_true", help="only this directory's sessions")
    search.add_argument("--all", action="store_true", help="include subagents' sessions")
    search.add_argument("--every", action="store_true", help="not only each session's best match")
    search.add_argument("--limit", type=positive, default=20, metavar="N", help="the best N (20)")
    add("show", _show).add_argument("id", metavar="ID")
    rename = add("rename", _rename)
    rename.add_argument("id", metavar="ID")
    rename.add_argument("title", nargs="+", metavar="TITLE")
    export = add("export", _export)
    export.add_argument("id", metavar="ID")
    export.add_argument("--format", choices=FORMATS, help="by default FILE's, or else markdown")
    export.add_argument("-o", "--output", type=Path, metavar="FILE", help="a new file to write")
    fork = add("fork", _fork)
    fork.add_argument("id", metavar="ID")
    fork.add_argument("--turn", type=positive, metavar="N", help="keep only the first N turns")
    fork.add_argument("--into", metavar="DIR", help="copy the files too, to a new directory")
    _add_task_options(add("task", _task))
    add("delete", _delete).add_argument("ids", nargs="+", metavar="ID")


def _add_task_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("id", metavar="ID")
    add("--into", type=Path, required=True, metavar="DIR", help="a folder of tasks, old or new")
    add("--turn", type=_turns, metavar="N[-M]", help="only this turn, or these")
    add("--verify", type=_text, metavar="COMMAND", help="by default the goal, or the last test run")
    add("--setup", type=_text, metavar="COMMAND", help="makes what git ignores, such as .venv")
    add("--allow-host", action="append", metavar="HOST", help="let the task's commands reach it")
    add("--prompt", type=_text, metavar="TEXT", help="in place of the session's own")
    add("--name", metavar="NAME", help="by default the session's id")
    add("--tag", type=_text, action="append", default=[], metavar="TAG", help="repeatable")
    add("--keep", action="append", default=[], metavar="GLOB", help="keep files such as .env")
    add("--no-trial", action="store_true", help="do not run the check first")


def _turns(text: str) -> range:
    found = re.fullmatch(r"([1-9]\d{0,8})(?:-(\d{1,9}))?", text)
    if found and (turns := range(int(found[1]), int(found[2] or found[1]) + 1)):
        return turns
    raise ArgumentTypeError("it takes a turn's number or a range, such as 2 or 2-4")


def _text(text: str) -> str:
    if not text.strip():
        raise ArgumentTypeError("it cannot be blank")
    return well_formed(text)


def main(options: Namespace) -> int:
    blueprint = blueprint_from(options)
    if options.action in (_search, _delete):
        blueprint = blueprint.with_defaults("recall")
    services: list[object] = [SessionPersistence, Sessions, SessionQuery]
    if options.action is _export and options.format == "atif":
        services.append(Attachments)
    mounts = mounts_providing(services, blueprint.mounts())

    async def act() -> int:
        async with open_scope(*mounts) as scope:
            await options.action(scope, options)
        return DONE

    return run_until_signal(act)


async def _list(scope: Scope, options: Namespace) -> None:
    """list sessions, newest first"""
    stored = await scope.get(SessionPersistence).list()
    shown = [each for each in stored if options.all or not each.header.delegation_depth]
    shown = shown[: options.limit]
    if options.json:
        print_json(
            [
                each.header.model_dump() | {"updatedAt": each.updated_at, "title": each.title}
                for each in shown
            ]
        )
    elif shown:
        print_table(["ID", "UPDATED", "WORKSPACE", "TITLE"], [_row(each) for each in shown])
    else:
        note('There are no sessions yet. Start one: dsh run "Fix the failing test"')


def _row(summary: LogSummary) -> list[str]:
    updated = _date(summary.updated_at)
    return [summary.header.id, updated, summary.header.cwd or "-", one_line(summary.title, 60)]


def _date(milliseconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(milliseconds / 1000))


async def _search(scope: Scope, options: Namespace) -> None:
    """find the sessions in which some words were said, best first"""
    with scope.events.on(NOTICE, partial(note, style="yellow")):
        hits = await scope.get(SessionQuery).search(
            " ".join(options.text),
            cwd=str(scope.get(Launch).cwd) if options.here else None,
            limit=options.limit,
            one_per_session=not options.every,
            subagents=options.all,
        )
    if options.json:
        print_json([{to_camel(key): value for key, value in asdict(hit).items()} for hit in hits])
    elif hits:
        print(*map(_hit_lines, hits), sep="\n")
    else:
        note("No message has all of those words.")


def _hit_lines(hit: Hit) -> str:
    heading = f"{hit.session_id}  {_date(hit.time)}  {hit.cwd or '-'}  {one_line(hit.title, 60)}"
    heading = paint(printable(heading.replace("\n", " ")), "bold", sys.stdout)
    return f"{heading}\n  {hit.kind}: {printable(hit.snippet)}"


async def _show(scope: Scope, options: Namespace) -> None:
    """print a session's conversation"""
    log = await _inspect(scope, options.id)
    if options.json:
        events = [from_json(event.to_json()) for event in log.events]
        print_json({"header": log.header.model_dump(), "events": events})
        return
    print(printable(f"Session {log.header.id} in {log.header.cwd or 'no workspace'}"))
    for kind, label, text in transcript(log):
        heading = paint(one_line(label, 100), "bold" if kind == "turn" else "cyan", sys.stdout)
        if kind == "turn":
            print(f"\n{heading}")
        elif kind in ("user", "assistant"):
            # Indented, so that no line of it can pass for a heading.
            print(f"{heading}:", *printable(text).split("\n"), sep="\n  ")
        else:
            print(f"{heading}: {one_line(text, 100)}".removesuffix(": "))


async def _export(scope: Scope, options: Namespace) -> None:
    """write a whole session as Markdown, JSON lines, one HTML page or an ATIF trajectory"""
    usual = "jsonl" if options.json else "markdown"
    by_name = format_for(options.output) if options.output else None
    log, name = await _inspect(scope, options.id), options.format or by_name or usual
    text = await _trajectory(scope, log, options.output) if name == "atif" else FORMATS[name](log)
    if options.output:
        write_new(options.output, text)
    elif sys.stdout.isatty():
        print(printable(text), end="")
    else:
        sys.stdout.buffer.write(text.encode())


async def _trajectory(scope: Scope, log: StoredLog, output: Path | None) -> str:
    subagents, images = await subagent_logs(scope.get(SessionPersistence), log), None
    if output and not output.exists() and (attachments := scope.find(Attachments)):
        folder = output.with_name(f"{output.stem}-images")
        if images := await save_images([log, *subagents], attachments, folder):
            note(f"The images are in {folder}. Keep it beside the trajectory.")
    return to_atif(log, subagents, images)


async def _rename(scope: Scope, options: Namespace) -> None:
    """give a session a title"""
    store = scope.get(SessionPersistence)
    session_id = _expand(options.id, [each.header.id for each in await store.list()])
    await store.rename(session_id, " ".join(options.title))
    if options.json:
        print_json({"renamed": session_id})


async def _fork(scope: Scope, options: Namespace) -> None:
    """copy a session, even a running or crashed one, and print the copy's id"""
    log = await _inspect(scope, options.id)
    boundary = _end_of_turn(log, options.turn) if options.turn else None
    cwd = None if options.into is None else await _copy_files(log, boundary, options)
    copy = await scope.get(Sessions).fork(log.header.id, boundary, cwd=cwd, close_turn=True)
    edges = [e.record for e in log.events if isinstance(e.record, TurnStarted | TurnEnded)]
    if boundary is None and edges and isinstance(edges[-1], TurnStarted):
        note(f"Turn {edges[-1].turn} has not ended. In the copy it counts as interrupted.")
    if options.json:
        print_json(copy.model_dump())
    else:
        print(copy.id)
        where = f" --cwd {shlex.quote(cwd)}" if cwd else ""
        note(f'Go on with it: dsh run{where} --resume {copy.id} "..."', "dim")


async def _copy_files(log: StoredLog, boundary: int | None, options: Namespace) -> str:
    root = log.header.cwd
    if root and await anyio.Path(root).is_dir():
        options.cwd = root  # The policy's relative paths start there.
    mounts = mounts_providing([Checkpoints, SandboxPolicy], blueprint_from(options).mounts())
    async with open_scope(*mounts) as world:
        checkpoints, policies = world.find(Checkpoints), world.find(SandboxPolicy)
        if not (checkpoints and root):
            message = "--into needs a session with a workspace, and a profile with checkpoints."
            raise DshError("INVALID_USAGE", message)
        workspace = Workspace.under(await policies.resolve() if policies else None, root)
        if (name := _checkpoint_at(log, boundary)) is None:
            await checkpoints.save(workspace, name := os.urandom(8).hex())
        copy = await checkpoints.export(workspace, name, str(Path(options.into).absolute()))
    note(f"The files are in {copy}, without .git and what is ignored or oversized.")
    return copy


def _checkpoint_at(log: StoredLog, boundary: int | None) -> str | None:
    """The end of that turn, or else the start of the next change. `None` means the present."""
    if boundary is None:
        return None
    start = max(e.seq for e in log.events[:boundary] if isinstance(e.record, TurnStarted))
    for event in log.events[start:]:
        if isinstance(saved := event.record, CheckpointSaved):
            if name := saved.name_at_end if event.seq < boundary else saved.name:
                return name
            message = "That turn's files were not recorded. Leave out --turn or --into."
            raise DshError("CHECKPOINT_MISSING", message)
    return None


def _end_of_turn(log: StoredLog, turn: int) -> int:
    ends = {e.record.turn: e.seq for e in log.events if isinstance(e.record, TurnEnded)}
    if turn not in ends:
        message = f"Turn {turn} of {log.header.id} has not ended. Turns that have: {len(ends)}."
        raise DshError("INVALID_BOUNDARY", f"{message} Leave out --turn to copy everything.")
    return ends[turn]


async def _task(scope: Scope, options: Namespace) -> None:
    """turn a session into a batch task, to see whether another model does it as well"""
    from dsh_cli._session_task import write_task

    await write_task(scope.get(SessionPersistence), await _inspect(scope, options.id), options)


async def _delete(scope: Scope, options: Namespace) -> None:
    """delete sessions for good"""
    from dsh_race import forget_races
    from dsh_runtime import dsh_home

    store = scope.get(SessionPersistence)
    known = [each.header.id for each in await store.list()]
    chosen = list(dict.fromkeys(_expand(part, known) for part in options.ids))
    try:
        for session_id in chosen:
            await store.delete(session_id)
            forget_races(dsh_home(), session_id)
            note(f"Deleted {session_id}")
    finally:
        if index := scope.find(SessionQuery):
            await index.forget(chosen)
    if options.json:
        print_json({"deleted": chosen})


async def _inspect(scope: Scope, part: str) -> StoredLog:
    store = scope.get(SessionPersistence)
    try:
        return await store.inspect(part)
    except DshError as error:
        if error.code != "SESSION_NOT_FOUND":
            raise
    return await store.inspect(_expand(part, [each.header.id for each in await store.list()]))


def _expand(part: str, known: Sequence[str]) -> str:
    if (found := expand_session_id(part, known)) is None:
        message = f'There is no session "{part}". `dsh sessions list` shows the ids.'
        raise DshError("SESSION_NOT_FOUND", message)
    return found
