"""Sessions that work elsewhere than in the harness's own workspace."""

import os
from collections.abc import Iterable

from dsh_agent import PRE_STEP, Agent, PreStep, StepInput
from dsh_kernel import DshError, Mount, Next, Scope
from dsh_launch import NOTICE
from dsh_sandbox import SandboxPolicy
from dsh_session import DirectoryChanged, Session, SessionHeader, WorktreeOrigin
from dsh_subprocess import Collect, Spawn, SpawnError, Subprocess
from dsh_system_prompt import SystemPrompt
from dsh_tools import Invocation, Tools


def is_local(mounts: Iterable[Mount]) -> bool:
    """Whether the agent's world is the harness's own machine."""
    return all(mount.plugin.world in (None, "local") for mount in mounts)


async def real_directory(root: Scope, path: str) -> str | None:
    """Where `path` leads in the world of a harness, if to a directory."""
    if is_local(root.mounts):
        return os.path.realpath(path) if os.path.isdir(path) else None
    if (processes := root.find(Subprocess)) is None:
        return path
    spawn = Spawn(("/bin/sh", "-c", "pwd -P"), path, grace=1, stdout=Collect(1 << 16))
    try:
        async with processes.spawn(spawn) as process:
            await process.wait()
            return (await process.collected("stdout")).text.removesuffix("\n")
    except SpawnError as error:
        return None if error.code == "INVALID_CWD" else path


def workspace_gone(root: Scope, header: SessionHeader) -> DshError:
    if header.worktree:
        remedy = "makes a new one, and --cwd DIR moves the session to DIR instead"
        start = f"This session's worktree, {header.worktree.name}, is gone."
        return DshError("WORKSPACE_GONE", f"{start} `dsh --resume {header.id}` {remedy}.")
    how = (
        "--cwd NEW_FOLDER"
        if is_local(root.mounts)
        else "the new folder as the profile's cwd, and --cwd ."
    )
    return DshError(
        "WORKSPACE_GONE",
        f"This session's workspace, {header.cwd}, is gone. To move the session, resume it with "
        f"{how} (`dsh sessions show {header.id}` reads it as it is).",
    )


async def enter_workspace(root: Scope, scope: Scope, here: str, *, only_here: bool) -> None:
    """Set up an agent's `scope`, or refuse its session. `here` is the harness's workspace."""
    header = scope.get(Session).header
    if only_here and not header.belongs_to(here):
        message = f"That session belongs to {header.cwd}, not {here}. Open it from there."
        if header.cwd and not await real_directory(root, header.cwd):
            message = str(workspace_gone(root, header))
        raise DshError("WRONG_WORKSPACE", message)
    if header.cwd != here:
        await _require_usable(root, scope)
    if header.cwd and header.worktree:
        _enter_worktree(scope, header.cwd, header.worktree)


def _enter_worktree(scope: Scope, path: str, origin: WorktreeOrigin) -> None:
    async def describe(_: Agent) -> str:
        return (
            f"You work in a git worktree of {origin.checkout}, on a branch of your own. Leave that "
            "checkout and its branches alone: the user merges your work at the end. Ignored files, "
            "such as installed dependencies, were not copied here."
        )

    if prompt := scope.find(SystemPrompt):
        scope.hold(prompt.context("worktree", describe))
    session, directory = scope.get(Session), origin.counterpart(origin.workspace, path)
    if not session.events and directory and directory != path:
        session.append(DirectoryChanged(cwd=directory))


async def _require_usable(root: Scope, scope: Scope) -> None:
    session, policies = scope.get(Session), scope.find(SandboxPolicy)
    if not (root.find(Subprocess) and session.header.cwd and session.cwd):
        return
    # After a swap of worlds, only the session's present directory is in this one.
    for place in {session.header.cwd, session.cwd}:
        if await real_directory(root, place):
            break
    else:
        if policies:
            raise workspace_gone(root, session.header)
        _stop_at_the_first_call(scope, workspace_gone(root, session.header))
    if policies:
        await policies.resolve(session)  # It refuses a hidden workspace, and one that is a link.


def _stop_at_the_first_call(scope: Scope, gone: DshError) -> None:
    """No sandbox needs the folder, so a log from another machine can still be talked about."""
    was_called = False

    def refuse(_: Invocation) -> str:
        nonlocal was_called
        was_called = True
        return "The workspace is gone."

    async def fail(step: PreStep, rest: Next[PreStep, StepInput]) -> StepInput:
        if was_called and step.step > 1:
            raise gone
        return await rest(step)

    scope.hold(scope.get(Tools).guard(refuse))
    scope.hold(scope.events.around(PRE_STEP, fail))
    scope.events.emit(NOTICE, f"{gone} Until then no tool runs.")
