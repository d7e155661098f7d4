"""Show the attempts of a session's last race, or apply one of them."""

import sys
from argparse import ArgumentParser, Namespace

from dsh_cli._race import race_line
from dsh_command import (
    DONE,
    FAILED,
    add_json_option,
    add_profile_options,
    blueprint_from,
    note,
    place_from,
    positive,
    print_diff,
    print_json,
    printable,
    run_until_signal,
)
from dsh_llm import Message
from dsh_race import Results, applying, diff_of, last_race
from dsh_runtime import Conversation, Harness, open_harness


def add_arguments(parser: ArgumentParser) -> None:
    id_help = "a session's id, or its start or end; by default the newest here"
    parser.add_argument("resume", nargs="?", metavar="ID", help=id_help)
    one = parser.add_mutually_exclusive_group().add_argument
    one("--diff", type=positive, metavar="N", help="print what attempt N changed")
    one("--apply", type=positive, metavar="N", help="apply attempt N, as a turn that can be undone")
    add_json_option(parser)
    add_profile_options(parser)


def main(options: Namespace) -> int:
    blueprint, options.latest = blueprint_from(options), options.resume is None

    async def run() -> int:
        async with (
            open_harness(blueprint, note) as harness,
            place_from(harness, options) as (resume, worktree),
            harness.agent(resume=resume, worktree=worktree) as conversation,
        ):
            agent = conversation.agent
            results = last_race(agent.session)
            if options.apply:
                return await _apply(harness, conversation, options.apply)
            if options.diff:
                diff = await diff_of(agent.scope, agent.session, results, options.diff, whole=True)
                print_diff(diff, sys.stdout)
            elif options.json:
                print_json([each.model_dump() for each in results.in_order()])
            else:
                _show(results)
                note(f"To see one: {race_line(agent.id, options, '--diff', 'N')}", "dim")
                note(f"To apply one: {race_line(agent.id, options, '--apply', 'N')}", "dim")
            return DONE

    return run_until_signal(run)


def _show(results: Results) -> None:
    if not results.attempts:
        note("The race was cut short before any attempt ended.")
    for each in results.in_order():
        copy = "" if results.were_removed else f"\n  its copy: {each.workspace}"
        print(printable(f"{each.heading}\n  its log: {each.folder}{copy}"))


async def _apply(harness: Harness, conversation: Conversation, number: int) -> int:
    message = Message.from_user(f"Apply attempt {number}.")
    with applying(harness, conversation.agent, message, number):
        result = await conversation.run(message)
    if result.reason != "completed":
        note(f"dsh: {result.error.message if result.error else result.detail}", "red")
        return FAILED
    print(printable(result.text))
    return DONE
