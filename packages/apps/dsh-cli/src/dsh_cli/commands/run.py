"""Do one task. The answer goes to stdout, and progress to stderr."""

import os
import stat
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import AsyncExitStack, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import JsonValue
from pydantic_core import from_json

from dsh_agent import Agent
from dsh_cli._approver import asking_at_the_terminal
from dsh_cli._attach import with_attachments
from dsh_cli._event_lines import printing_events
from dsh_cli._progress import showing_progress
from dsh_cli._replaying import play_all, report, report_part
from dsh_command import (
    DONE,
    FAILED,
    LIMIT,
    add_agent_options,
    add_worktree_option,
    agent_from,
    note,
    offer_trust,
    positive,
    print_json,
    printable,
    run_until_signal,
)
from dsh_kernel import DshError, decode_text, well_formed
from dsh_llm import Message
from dsh_plan import PlanProposed
from dsh_replay import Replay
from dsh_runtime import Blueprint, Conversation, RunResult, open_harness
from dsh_structured_output import StructuredOutput, output_of_schema

MAX_INPUT_BYTES = 16 << 20
_EXIT_CODES = {"completed": DONE, "limit": LIMIT, "max-tokens": LIMIT}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("task", nargs="?", metavar="TASK", help="what to do")
    parser.add_argument("--stdin", action="store_true", help="add piped input; - is short for this")
    add_agent_options(parser)
    add_worktree_option(parser)
    until = partial(parser.add_mutually_exclusive_group().add_argument, dest="until", default=None)
    until("--until", type=_command, metavar="COMMAND", help="keep working until it succeeds")
    until("--no-until", action="store_false", help="drop a resumed session's goal")
    add = parser.add_argument
    add("--best-of", type=positive, metavar="N", help="make N attempts at once, and apply the best")
    add("--verify", type=_command, metavar="COMMAND", help="what the best attempt must pass")
    with_help = "the attempts' models, or codex or claude-code; repeatable"
    add("--with", dest="entrants", action="append", default=[], metavar="A,B", help=with_help)
    parser.add_argument("--json", action="store_true", help="print the session's events instead")
    parser.add_argument(
        "--output-schema", type=Path, metavar="FILE", help="answer in JSON that fits this schema"
    )
    parser.add_argument(
        "--attach",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="add an image or a file to the task",
    )


def _command(text: str) -> str:
    if not text.strip():
        raise ArgumentTypeError('it needs a command, such as "make test"')
    return well_formed(text)


def _may_have_a_goal(options: Namespace) -> bool:
    names = ("until", "resume", "latest")
    return not _is_a_race(options) and any(getattr(options, name, None) for name in names)


def _is_a_race(options: Namespace) -> bool:
    return any(getattr(options, name, None) for name in ("best_of", "entrants"))


def _check_race(options: Namespace) -> None:
    if not _is_a_race(options):
        if getattr(options, "verify", None):
            remedy = "Add --best-of 3, or use --until to keep one agent working until it passes."
            raise DshError("INVALID_USAGE", f"--verify chooses among attempts. {remedy}")
    elif options.until or options.plan or options.output_schema:
        message = "--best-of cannot go with --until, --plan or --output-schema. Leave one out."
        raise DshError("INVALID_USAGE", message)


def main(options: Namespace) -> int:
    _check_race(options)
    if options.task is None and _is_a_task(options.worktree):
        options.task, options.worktree = options.worktree, True
    blueprint = offer_trust(options)
    if _may_have_a_goal(options):
        blueprint = blueprint.with_defaults("goals")
    output = _read_schema(options.output_schema) if options.output_schema else None
    may_hold_tasks = (blueprint.profile.model or "").startswith("replay/")
    try:
        piped = getattr(options, "stdin", False)
        is_recorded = options.task is None and may_hold_tasks and not piped
        task = None if is_recorded else _read_task(options.task, piped=piped)
    except DshError as error:
        if error.code == "EMPTY_TASK" and options.task is None and _may_have_a_goal(options):
            return run_until_signal(lambda: run_task(blueprint, "", options, output))
        if error.code == "EMPTY_TASK" and isinstance(name := options.worktree, str):
            taken = f'"{name}" was taken as the name of the worktree.'
            message = f'{taken} Say what to do: dsh run --worktree NAME "Fix the failing test"'
            raise DshError("EMPTY_TASK", message) from None
        raise
    return run_until_signal(lambda: run_task(blueprint, task, options, output))


def _is_a_task(worktree: object) -> bool:
    """In `--worktree "Fix the test"`, the optional name has swallowed the task."""
    if not isinstance(worktree, str):
        return False
    return worktree == "-" or not worktree.isascii() or len(worktree.split()) > 1


async def run_task(
    blueprint: Blueprint,
    task: str | None,
    options: Namespace,
    output: StructuredOutput[JsonValue] | None = None,
) -> int:
    async with AsyncExitStack() as stack:
        harness = await stack.enter_async_context(
            open_harness(blueprint, on_notice=lambda text: note(text, "yellow"))
        )
        if options.json:
            stack.enter_context(printing_events(harness.scope.events))
        conversation = await stack.enter_async_context(agent_from(options, harness))
        agent, replay = conversation.agent, harness.scope.find(Replay)
        recorded = await replay.next_task(agent) if replay and task is None else None
        goal = None
        if _may_have_a_goal(options):
            from dsh_cli._goal import take_up

            goal = take_up(agent, options)
        message = recorded or await with_attachments(
            task or (goal.task if goal else _read_task(task)), options.attach, agent
        )
        answer = partial(_answer, conversation, output=output)
        stack.enter_context(asking_at_the_terminal(agent))
        if _is_a_race(options):
            from dsh_cli._race import as_a_race

            stack.enter_context(as_a_race(harness, agent, message, options))
        start = len(agent.session.events)
        async with showing_progress(agent) as progress:
            with goal.shown() if goal else nullcontext():
                result = await (
                    play_all(agent, replay, message, answer)
                    if replay and recorded
                    else answer(message)
                )
            if result.error and result.error.code != "REPLAY_DIFFERS":
                note(f"dsh: {result.error.message}", "red")
                progress.failed()
            if plan := _unanswered_plan(agent, start):
                note(f'To carry the plan out: dsh run --resume {agent.id} --no-plan "Go ahead"')
                if plan not in result.text:
                    result = replace(result, text=f"{plan}\n\n{result.text}".strip())
            if not options.json:
                _print_answer(result, structured=output is not None)
            code = _EXIT_CODES.get(result.reason, FAILED)
            code = goal.exit_code(result.reason, code) if goal else code
            if verdict := replay and replay.verdict(agent):
                return report(verdict, result.error) if recorded else report_part(verdict) or code
            return code


async def _answer(
    conversation: Conversation, task: Message, output: StructuredOutput[JsonValue] | None
) -> RunResult[JsonValue] | RunResult[None]:
    if output:
        return await conversation.run(task, output_type=output)
    return await conversation.run(task)


def _print_answer(result: RunResult[JsonValue] | RunResult[None], *, structured: bool) -> None:
    if sys.stdout.isatty():
        note("")
    if structured:
        if result.reason == "completed":
            print_json(result.output)
    elif result.text and result.reason in ("completed", "max-tokens"):
        print(printable(result.text) if sys.stdout.isatty() else result.text, flush=True)


def _read_task(task: str | None, *, piped: bool = False) -> str:
    if task == "-":
        task, piped = None, True
    at_a_terminal = sys.stdin.isatty()
    if (piped and not (task and at_a_terminal)) or (task is None and not at_a_terminal):
        data = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
        if len(data) > MAX_INPUT_BYTES:
            message = "The task is over 16 MiB. Put the material in a file, and name the file."
            raise DshError("INVALID_TASK", message)
        text = decode_text(data)
        task = f"{task}\n\n<stdin>\n{text}\n</stdin>" if task and text.strip() else task or text
    elif task and _stdin_has_input():
        note(
            'Piped input is not read. To send it, use: dsh -p "TASK", or dsh run - "TASK"', "yellow"
        )
    if not task or task.isspace():
        raise DshError("EMPTY_TASK", 'Say what to do: dsh run "Fix the failing test"')
    return well_formed(task)


def _stdin_has_input() -> bool:
    try:
        status = os.fstat(sys.stdin.fileno())
    except OSError:
        return False
    return stat.S_ISFIFO(status.st_mode) or (stat.S_ISREG(status.st_mode) and status.st_size > 0)


def _unanswered_plan(agent: Agent, since: int) -> str | None:
    records = (event.record for event in agent.session.events[since:])
    plans = [each for each in records if isinstance(each, PlanProposed)]
    return plans[-1].plan if plans and plans[-1].outcome == "unanswered" else None


def _read_schema(path: Path) -> StructuredOutput[JsonValue]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_INPUT_BYTES + 1)
        if len(data) > MAX_INPUT_BYTES:
            raise ValueError("it is over 16 MiB")
        schema = from_json(decode_text(data))
        if not isinstance(schema, dict):
            raise ValueError("it must hold one JSON object")
        return output_of_schema(schema)
    except ValueError as error:
        message = f"--output-schema {path}: this is not a schema in valid JSON: {error}."
        raise DshError("INVALID_SCHEMA", message) from None
    except (DshError, OSError) as error:
        raise DshError("INVALID_SCHEMA", f"--output-schema {path}: {error}") from None
