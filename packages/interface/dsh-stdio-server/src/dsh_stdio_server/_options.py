"""A server's command line, and what it makes of each workspace and agent."""

import json
import os
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path

from dsh_agent import AgentHandle, Setup
from dsh_command import add_limit_options, add_network_options, limits_from, with_network_options
from dsh_kernel import DshError, Scope
from dsh_llm import CallConfig
from dsh_profile import ProfileError, parse_assignment
from dsh_runtime import Blueprint, Harness
from dsh_session import Session
from dsh_stdio_server._methods import invalid


def version() -> str:
    from importlib import metadata

    return metadata.version("dsh-stdio-server")


def add_server_options(parser: ArgumentParser, profile: str) -> None:
    add = parser.add_argument
    add("--profile", default=profile, metavar="P", help="a profile's name or path")
    add("--patch", action="append", default=[], metavar="FILE", help="a profile to lay on top")
    add("--set", action="append", default=[], metavar="K=V", help="override SLOT.KEY")
    add("--permission", metavar="PRESET", help="what an agent may do without asking")
    add_network_options(parser)
    add_limit_options(parser)


def blueprint_for(options: Namespace, cwd: str, model: str | None) -> Blueprint:
    """The profile with its patches, for a workspace that the client names."""
    if not (os.path.isabs(cwd) and os.path.isdir(cwd)):
        raise invalid(f"cwd must be the absolute path of a directory, and {cwd!r:.200} is not.")
    load = partial(Blueprint.load, shipped=options.shipped_profiles, cwd=cwd, model=model)
    overrides = dict(map(parse_assignment, options.set))
    if not options.patch:
        return with_network_options(load(options.profile, overrides=overrides), options)
    from tempfile import TemporaryDirectory

    base = load(options.profile).profile.path
    layers = [str(base), *map(_patch_path, options.patch)]
    with TemporaryDirectory() as folder:
        stack = Path(folder, "patched.toml")
        stack.write_text(f"extends = {json.dumps(layers, ensure_ascii=False)}", encoding="utf-8")
        blueprint = load(stack, overrides=overrides)
    blueprint = replace(blueprint, profile=replace(blueprint.profile, path=base))
    return with_network_options(blueprint, options)


def _patch_path(patch: str) -> str:
    if patch.endswith((".yml", ".yaml")):
        raise ProfileError(f"--patch {patch}: a patch is written in TOML, like a profile.")
    if not os.path.isfile(patch):
        raise ProfileError(f"--patch {patch}: there is no such file.")
    return os.path.abspath(patch)


async def start_agent(
    harness: Harness,
    options: Namespace,
    *,
    model: CallConfig | None = None,
    session_id: str | None = None,
    resume: str | None = None,
    setup: Setup | None = None,
) -> AgentHandle:
    """An agent with the command line's permission and limits, in this harness's workspace."""

    async def checked_setup(scope: Scope) -> None:
        # A session's rights follow its own workspace, which the client did not ask to open.
        if (cwd := scope.get(Session).header.cwd) != harness.cwd:
            message = f"That session belongs to {cwd}, not {harness.cwd}. Open it from there."
            raise DshError("WRONG_WORKSPACE", message)
        if setup:
            await setup(scope)

    return await harness.start_agent(
        model=model,
        session_id=session_id,
        resume=resume,
        permission=options.permission,
        limits=limits_from(options),
        setup=checked_setup,
        same_workspace=True,
    )
