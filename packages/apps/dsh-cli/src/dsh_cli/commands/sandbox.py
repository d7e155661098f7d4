"""Run a command as an agent's would run, with no model, to try the sandbox and the rules."""

import json
import math
import re
import shlex
import signal
import sys
import tempfile
from argparse import REMAINDER, ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace

from dsh_agent import Agent, AgentOptions, AgentRegistry, Limits
from dsh_approval import Approval
from dsh_cli._approver import asking_at_the_terminal
from dsh_cli._streams import own_streams
from dsh_command import (
    FAILED,
    add_profile_options,
    add_sandbox_options,
    blueprint_from,
    note,
    run_until_signal,
)
from dsh_fs import FileSystem
from dsh_kernel import DshError, Mount, Scope, open_scope, serving
from dsh_launch import NOTICE
from dsh_llm import CallConfig, ToolCall
from dsh_network import HostDecided, Network, PortDecided
from dsh_permissions import Permissions
from dsh_runtime import Blueprint
from dsh_sandbox import anew_if_outdated
from dsh_session import SESSION_EVENT, Appended, SessionHeader, StepStarted, TurnStarted
from dsh_shell import Command, Confinement, Finished, Shell
from dsh_tools import Invocation, ToolArgs, Tools, ToolTraits, tool

REFUSED = 126
"""As a shell exits when it finds a command and cannot run it."""
_SERVICES = (Shell, FileSystem, Network, Approval, Permissions, AgentRegistry, Tools)
_SLOTS = ("agent-loop", "approval-memory", "rules")


class _Args(ToolArgs):
    command: str


def add_arguments(parser: ArgumentParser) -> None:
    add_profile_options(parser)
    add_sandbox_options(parser)
    parser.add_argument("command", nargs=REMAINDER, metavar="-- COMMAND", help="and its arguments")


def main(options: Namespace) -> int:
    argv = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not argv:
        raise DshError("INVALID_USAGE", "Say what to run: dsh sandbox -- npm install")
    blueprint = blueprint_from(options)
    with tempfile.TemporaryDirectory(prefix="dsh-sandbox-") as sessions:
        mounts = _needed(blueprint, sessions)
        return run_until_signal(lambda: _try(mounts, shlex.join(argv), options))


def _needed(blueprint: Blueprint, sessions: str) -> list[Mount]:
    """No server, hook or checkpoint starts, and the session is not kept."""
    slot = {"use": "session-persistence-jsonl", "directory": sessions, "fsync": False}
    settings = {f"session-persistence.{key}": value for key, value in slot.items()}
    profile = blueprint.profile.overridden(settings, "dsh sandbox")
    plan = replace(blueprint, profile=profile).mounts()
    named = [mount for mount in plan if mount.slot in _SLOTS]
    needs = [need.key for mount in named for need in mount.plugin.needs]
    providers = serving([*_SERVICES, *needs], plan)
    return [mount for mount in plan if mount in named or mount in providers]


async def _try(mounts: list[Mount], script: str, options: Namespace) -> int:
    async with open_scope() as scope:
        scope.hold(scope.events.on(NOTICE, lambda text: note(text, "yellow")))
        scope.hold(scope.events.on(SESSION_EVENT, _report_decision))
        await scope.mount(*mounts)
        shell = scope.find(Shell)
        if shell is None or shell.sandbox_mode is None:
            message = f'The profile "{options.profile}" has no sandbox. Use one such as default.'
            raise DshError("CANNOT_CONFINE", message)
        agent = await _agent(scope, shell, options.permission)
        with asking_at_the_terminal(agent):
            return await _call(agent, shell, script)


async def _agent(scope: Scope, shell: Shell, permission: str | None) -> Agent:
    """Approvals and rules concern an agent's calls, so the command is made one."""
    unused = AgentOptions(CallConfig.parse("none/none"), Limits())
    agent = (await scope.get(AgentRegistry).create(unused, SessionHeader(cwd=shell.cwd))).agent
    if permission:
        scope.get(Permissions).set(agent.session, permission)
    agent.session.append(TurnStarted(turn=1))
    agent.session.append(StepStarted(turn=1, step=1))
    return agent


async def _call(agent: Agent, shell: Shell, script: str) -> int:
    finished: list[Finished] = []
    failures: list[OSError] = []
    tail = bytearray()

    async def attempt() -> None:
        command = Command(script, session=agent.session, relay=own_streams(failures.append, tail))
        async with shell.start(command) as running:
            finished.append(await running.wait())

    async def run(args: _Args, call: Invocation) -> str:
        await anew_if_outdated(attempt)
        return tail.decode(errors="replace")

    tools, traits = agent.scope.get(Tools), ToolTraits(kind="execute", subject="command")
    call = ToolCall(id="sandbox", name="bash", arguments=json.dumps({"command": script}))
    with tools.register(tool(run, name="bash", description="", timeout=math.inf, traits=traits)):
        [result] = (await tools.execute(agent, [call])).results
    if not finished:
        note(f"dsh: {result.text.removeprefix('Error: ')}", "red")
        return REFUSED if (result.error_code or "").startswith(("DENIED", "APPROVAL_")) else FAILED
    if failures:
        raise failures[0]
    [done] = finished
    sys.stdout.write(done.stdout.text)
    sys.stderr.write(done.stderr.text)
    for line in [*_network_notes(result.text), *_explained(done.sandbox)]:
        note(f"dsh: {line}", "yellow")
    return 128 + signal.Signals[done.signal] if done.signal else done.code or 0


def _network_notes(result: str) -> Iterator[str]:
    """Of the notes for a model, those that no event has reported."""
    yield from re.findall(r"\[sandbox: (\S+ is allowed, but .*|a registry's address .*)\]", result)
    for host in re.findall(r'\[sandbox: .*"host:(localhost:\d+)"', result):
        yield f"localhost is the sandbox's own. For the machine's service, pass --allow-host {host}"


def _report_decision(appended: Appended) -> None:
    if isinstance(port := appended.event.record, PortDecided) and port.reason == "unasked":
        note(f"dsh: To reach port {port.port} from here, pass --publish {port.port}", "yellow")
    if isinstance(decided := appended.event.record, HostDecided) and not decided.allowed:
        why = {
            "profile": "It is in deny_hosts.",
            "invalid": "It is not a host's name or address.",
            "limit": "The command tried too many hosts.",
        }.get(decided.reason, f"To allow it, pass {decided.flag}" if decided.flag else "")
        behind = f" (the private address {decided.address})" if decided.address else ""
        note(f"dsh: {decided.host}{behind} was refused. {why}".rstrip(), "yellow")


def _explained(sandbox: Confinement | None) -> Iterator[str]:
    if sandbox is None:
        yield "The command ran with no sandbox."
        return
    for action, path, grant, forbidden in sandbox.denials:
        if forbidden:
            yield f"{path} is in deny_write."
            continue
        state, key = (
            ("read-only", "writable_roots") if action == "write" else ("hidden", "allow_read")
        )
        remedy = f" {key} under [sandbox-policy] can open {grant}." if grant else ""
        is_mode = action == "write" and sandbox.mode == "read-only"
        yield f"{path} is {state} in the sandbox.{'' if is_mode else remedy}"
    if sandbox.offline and sandbox.proxied:
        yield "Only the proxy in $HTTPS_PROXY reaches the network, and this program did not use it."
    elif sandbox.offline:
        yield "The network is off. To let the command reach a host, pass --allow-host HOST"
