"""Keeps an agent from the answers and from other attempts, and ends what it leaves running.

It wraps the two services that every tool and subagent goes through, so it holds in any world.
"""

import os
import posixpath
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import PurePath
from typing import TypeVar

import anyio

from dsh_batch import Attempt
from dsh_batch_attempt._blueprints import Planned
from dsh_batch_attempt._shipping import run_sh
from dsh_kernel import DshError, Mount, Service, Wrapper, provided, wrapper
from dsh_sandbox import Policy, Sandbox, SandboxMode, SandboxPolicy, Widened
from dsh_session import Session
from dsh_subprocess import Process, Spawn, Subprocess, Terminal

P = TypeVar("P", bound=Process)

AGENTS_STORE = "-agent"
"""Ends the name of the caches that the agent of a guarded task has in place of the grader's."""
_MADE_AT_ONCE = 8
_MAKE_SECONDS = 60


class Enclosure(Service):
    def __init__(self, attempt: Attempt, blueprint: Planned) -> None:
        self.task = attempt.task
        self.is_remote = blueprint.is_remote
        self._provided = {mount.plugin.provides for mount in blueprint.plan}
        self._concealed, self._visible = attempt.concealed, attempt.visible
        self._policies: SandboxPolicy | None = None
        self.running: set[Process] = set()

    @property
    def is_sandboxed(self) -> bool:
        return self._provided >= {Sandbox, SandboxPolicy, Subprocess}

    def mounts(self) -> list[Mount]:
        """Give them after the profile's, so that they are outermost."""
        mounts = [Mount("batch enclosure", provided(Enclosure, self))]
        if Subprocess in self._provided:
            mounts.append(Mount("batch processes", _watched_processes))
        if self.is_sandboxed:
            mounts.append(Mount("batch policy", _concealing_policies))
        return mounts

    async def enclose(self, policies: SandboxPolicy, sandbox: Sandbox, workspace: str) -> None:
        self._policies, count = policies, len(self._concealed)
        if self.is_remote and count:  # It may share a disk with the driver, under other links.
            real = (await sandbox.survey(workspace, [*self._concealed, *self._visible])).paths
            self._concealed, self._visible = tuple(real[:count]), tuple(real[count:])
        attempts = os.path.dirname(os.path.dirname(workspace))
        self._concealed = (attempts, *(p for p in self._concealed if p not in self._visible))

    async def profiles_policy(self) -> Policy | None:
        """With nothing concealed, for the task's own commands. Its temp directory is no agent's."""
        return await self._policies.resolve() if self._policies else None

    def concealing(self, policy: Policy) -> Policy:
        # What the profile itself hides must stay hidden.
        opened = [
            path
            for path in self._visible
            if _within(path, self._concealed) and not _within(path, policy.deny_read)
        ]
        own = (policy.workspace_root, policy.temp_directory)
        return replace(
            policy,
            deny_read=(*dict.fromkeys((*policy.deny_read, *self._concealed)),),
            allow_read=(*dict.fromkeys((*policy.allow_read, *own, *opened)),),
        )

    def conceals(self, path: str, policy: Policy) -> bool:
        own = (policy.workspace_root, policy.temp_directory)
        return _within(path, self._concealed) and not _within(path, own)

    @asynccontextmanager
    async def ending_processes(self) -> AsyncIterator[None]:
        """Most end with their agent. Some, such as a language server, belong to the harness."""
        earlier = set(self.running)
        yield
        for process in self.running - earlier:
            with suppress(DshError):  # A lost connection takes its processes with it.
                await process.terminate()


class _Processes(Wrapper[Subprocess]):
    def __init__(self, inner: Subprocess, enclosure: Enclosure) -> None:
        super().__init__(inner)
        self._enclosure = enclosure
        self._numbers: dict[str, int] = {}
        self._made = 0
        self._making = anyio.Lock(fast_acquire=True)

    def spawn(self, spawn: Spawn) -> AbstractAsyncContextManager[Process]:
        return self._watched(self.inner.spawn(spawn))

    def spawn_terminal(
        self, spawn: Spawn, rows: int, columns: int
    ) -> AbstractAsyncContextManager[Terminal]:
        return self._watched(self.inner.spawn_terminal(spawn, rows, columns))

    async def temp_directory(self, session_id: str) -> str:
        """Beside the workspace. In the usual place, other attempts could read it."""
        if not self._enclosure.is_sandboxed:
            return await self.inner.temp_directory(session_id)
        number = self._numbers.setdefault(session_id, len(self._numbers))
        if not self._enclosure.is_remote:
            path = os.path.join(os.path.dirname(self.inner.cwd), str(number))
            with suppress(FileExistsError):
                os.mkdir(path, 0o700)
            return path
        async with self._making:
            while self._made <= number:
                names = " ".join(str(self._made + n) for n in range(_MADE_AT_ONCE))
                script = "umask 77; cd .. && chmod 700 . && mkdir -p $1"
                await run_sh(self.inner, _MAKE_SECONDS, script, names)
                self._made += _MADE_AT_ONCE
        return posixpath.join(posixpath.dirname(self.inner.cwd), str(number))

    @asynccontextmanager
    async def _watched(self, starting: AbstractAsyncContextManager[P]) -> AsyncIterator[P]:
        process = None
        try:
            async with starting as process:
                self._enclosure.running.add(process)
                yield process
        finally:
            if process:
                self._enclosure.running.discard(process)


class _Policies(Wrapper[SandboxPolicy]):
    def __init__(self, inner: SandboxPolicy, enclosure: Enclosure) -> None:
        super().__init__(inner)
        self._enclosure = enclosure

    async def resolve(
        self, session: Session | None = None, mode: SandboxMode | None = None
    ) -> Policy:
        task = self._enclosure.task
        policy = self._enclosure.concealing(await self.inner.resolve(session, mode))
        # A kept approval could give it, though nobody is asked.
        if task.hidden and policy.mode == "danger-full-access":
            raise DshError("CANNOT_HIDE", "This task gives no full access. Stay in the sandbox.")
        if task.is_guarded and (private := policy.private):
            apart = private._replace(project_store=private.project_store + AGENTS_STORE)
            return replace(policy, private=apart)
        return policy

    async def widened(self, policy: Policy, reads: Sequence[str], writes: Sequence[str]) -> Widened:
        wider = await self.inner.widened(policy, reads, writes)
        for path in (*wider.reads, *wider.writes):
            if self._enclosure.conceals(path, policy):
                raise DshError("INVALID_ARGS", f"no grant opens {path} in a batch")
        return wider


@wrapper(Subprocess)
async def _watched_processes(
    processes: Subprocess, enclosure: Enclosure
) -> AsyncIterator[Wrapper[Subprocess]]:
    yield _Processes(processes, enclosure)


@wrapper(SandboxPolicy)
async def _concealing_policies(
    policies: SandboxPolicy, sandbox: Sandbox, processes: Subprocess, enclosure: Enclosure
) -> AsyncIterator[Wrapper[SandboxPolicy]]:
    await enclosure.enclose(policies, sandbox, processes.cwd)
    yield _Policies(policies, enclosure)


def _within(path: str, roots: Iterable[str]) -> bool:
    return any(path.startswith(root) and PurePath(path).is_relative_to(root) for root in roots)
