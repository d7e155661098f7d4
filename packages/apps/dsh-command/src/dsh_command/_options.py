import math
from argparse import Action, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from typing_extensions import override

from dsh_command._sessions import place_from

if TYPE_CHECKING:
    from dsh_agent import Agent, Limits
    from dsh_runtime import Blueprint, Conversation, Harness


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def amount(text: str) -> float:
    try:
        if 0 < (dollars := float(text.removeprefix("$"))) < math.inf:
            return dollars
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not an amount above 0, such as 0.50")


class _Workspace(Action):
    """Only a folder that was named moves a session, and `.` may be named too."""

    @override
    def __call__(
        self, parser: object, namespace: Namespace, values: object, option_string: object = None
    ) -> None:
        namespace.cwd, namespace.cwd_is_named = values, True


def add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_profile_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--profile", default="default", metavar="P", help="a profile's name or path")
    add("--cwd", action=_Workspace, default=".", metavar="DIR", help="the workspace")
    add("--set", action="append", default=[], metavar="K=V", help="override SLOT.KEY")
    add("--model", metavar="PROVIDER/MODEL", help="override the profile's model")


def add_sandbox_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    modes = ["read-only", "workspace-write", "danger-full-access"]
    add("--permission", choices=modes, help="what the agent may do without asking")
    add_network_options(parser)


def add_network_options(parser: ArgumentParser) -> None:
    repeatable = partial(parser.add_argument, action="append", default=[])
    repeatable("--allow-host", metavar="HOST", help="let commands reach HOST[:PORT]; repeatable")
    repeatable("--publish", type=positive, metavar="PORT", help="serve a job's port at localhost")


def add_agent_options(parser: ArgumentParser) -> None:
    add_profile_options(parser)
    add_sandbox_options(parser)
    stored = parser.add_mutually_exclusive_group()
    stored.add_argument("-r", "--resume", metavar="ID", help="go on with a stored session")
    stored.add_argument(
        "-c",
        "--continue",
        dest="latest",
        action="store_true",
        help="resume this workspace's newest",
    )
    plan_help = "change nothing until you accept a plan"
    parser.add_argument("--plan", action=BooleanOptionalAction, help=plan_help)
    add_limit_options(parser)


def add_worktree_option(parser: ArgumentParser) -> None:
    help_text = "work in a git worktree of its own, and be asked at the end whether to merge it"
    parser.add_argument("--worktree", nargs="?", const=True, metavar="NAME", help=help_text)


def add_limit_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--max-steps", type=positive, metavar="N", help="stop a turn after N model calls")
    add("--max-tokens-total", type=positive, metavar="N", help="stop a turn after N tokens")
    add("--max-seconds", type=positive, metavar="N", help="stop a turn after N seconds")
    add("--max-cost", type=amount, metavar="USD", help="stop a turn once it has cost this much")


def blueprint_from(options: Namespace) -> "Blueprint":
    from dsh_profile import parse_assignment
    from dsh_runtime import Blueprint

    blueprint = Blueprint.load(
        options.profile,
        shipped=options.shipped_profiles,
        cwd=options.cwd,
        model=options.model,
        overrides=dict(map(parse_assignment, options.set)),
    )
    if getattr(options, "plan", None):
        blueprint = blueprint.with_defaults("plan")
    return with_network_options(blueprint, options)


def with_network_options(blueprint: "Blueprint", options: Namespace) -> "Blueprint":
    """`--allow-host` and `--publish` add to what the profile lists."""
    from dataclasses import replace

    from dsh_kernel import DshError

    profile = blueprint.profile
    for flag, key in (("--allow-host", "allow_hosts"), ("--publish", "publish_ports")):
        if added := getattr(options, flag[2:].replace("-", "_"), None):
            if "sandbox-policy" not in profile.slots:
                message = f'{flag} needs a sandbox, and the profile "{options.profile}" has none.'
                raise DshError("INVALID_USAGE", message)
            if "network" not in profile.slots:
                message = f'{flag} needs a proxy. Add use = "network-proxy" under [network].'
                raise DshError("INVALID_USAGE", message)
            listed = profile.slots["sandbox-policy"].get(key)
            if listed is None or isinstance(listed.value, list):  # Or its own error is reported.
                values = [*(listed.value if listed else ()), *added]
                profile = profile.overridden({f"sandbox-policy.{key}": values}, flag)
    return replace(blueprint, profile=profile)


def limits_from(options: Namespace) -> "Limits":
    from dsh_agent import Limits

    return Limits(
        options.max_steps, options.max_tokens_total, options.max_seconds, options.max_cost
    )


@asynccontextmanager
async def agent_from(options: Namespace, harness: "Harness") -> AsyncIterator["Conversation"]:
    limits = limits_from(options)
    async with (
        place_from(harness, options) as (resume, worktree),
        harness.agent(
            resume=resume, permission=options.permission, limits=limits, worktree=worktree
        ) as conversation,
    ):
        set_planning(conversation.agent, on=getattr(options, "plan", None))
        yield conversation


def set_planning(agent: "Agent", *, on: bool | None) -> None:
    """As `--plan` or `--no-plan` does. With `None`, a resumed session stays as it was."""
    from dsh_plan import PlanMode

    if on or (on is not None and agent.scope.find(PlanMode)):
        agent.scope.get(PlanMode).set(agent.session, on=on)
