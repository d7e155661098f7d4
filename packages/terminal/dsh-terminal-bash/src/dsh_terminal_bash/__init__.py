"""Interactive bash on a pseudo-terminal of the agent's world, confined by the session's policy."""

import posixpath
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import count

from pydantic import Field
from typing_extensions import override

from dsh_agent import Agent
from dsh_kernel import (
    Config,
    DshError,
    Events,
    Mount,
    PluginError,
    Registry,
    Scope,
    plugin,
    provider,
)
from dsh_network import Access, Network
from dsh_sandbox import (
    MODES,
    Confined,
    Sandbox,
    SandboxMode,
    SandboxOutdatedError,
    SandboxPolicy,
    SandboxUnavailableError,
    anew_if_outdated,
)
from dsh_subprocess import Spawn, Subprocess
from dsh_terminal import BACKENDS_CHANGED, TerminalBackend, Terminals, TerminalSession
from dsh_terminal_bash._bash import bash_backend
from dsh_terminal_bash._display import Display
from dsh_terminal_bash._session import MAX_COLUMNS, MAX_ROWS, BashSession

__all__ = ["BashTerminals", "TerminalConfig", "terminal_bash"]

_ENV = {
    # The most capable type that is installed everywhere and that the emulator can draw.
    "TERM": "screen",
    "NO_COLOR": "1",
    "INPUTRC": "/dev/null",
    "PYTHON_BASIC_REPL": "1",
    **dict.fromkeys(("PAGER", "GIT_PAGER"), "cat"),
}


class TerminalConfig(Config):
    """Times are in seconds."""

    program: str = "bash"
    """A name on the world's PATH, or an absolute path."""
    rows: int = Field(default=40, ge=2, le=MAX_ROWS)
    """Of a new terminal."""
    columns: int = Field(default=160, ge=2, le=MAX_COLUMNS)
    """Of a new terminal."""
    silence: float = Field(default=3, gt=0)
    """Seconds that a send waits for a program that neither prints nor is seen to read."""
    start_timeout: float = Field(default=30, gt=0)
    """Seconds to wait for the first prompt."""
    grace: float = Field(default=1, ge=0, le=10)
    """Seconds for its programs to end before they are killed."""
    max_open: int = Field(default=8, gt=0)
    """Terminals at once, for each agent."""


class BashTerminals(Terminals):
    def __init__(
        self,
        config: TerminalConfig,
        processes: Subprocess,
        sandbox: Sandbox | None,
        policy: SandboxPolicy | None,
        events: Events | None = None,
        network: Network | None = None,
    ) -> None:
        self._network = network
        self._config = config
        self._processes = processes
        self._sandbox = sandbox
        self._policy = policy
        self._numbers = count(1)
        self._owners: dict[BashSession, Agent] = {}
        """Also of sessions that are still opening."""
        self._ready: set[BashSession] = set()
        self._events = events or Events()
        self._backends = Registry[TerminalBackend]("DUPLICATE_BACKEND")
        self._bash = bash_backend(config.program)
        self._registered = ExitStack()
        self._registered.enter_context(self.register_backend(self._bash))

    @override
    @contextmanager
    def register_backend(self, backend: TerminalBackend) -> Iterator[None]:
        try:
            with self._backends.add(backend.type, backend):
                self._events.emit(BACKENDS_CHANGED, None)
                yield
        finally:
            self._events.emit(BACKENDS_CHANGED, None)

    @override
    def list_backends(self) -> Sequence[TerminalBackend]:
        # Sorted, so that the order in which plugins start cannot change a tool's schema.
        return sorted(self._backends.values(), key=lambda each: (each is not self._bash, each.type))

    @override
    async def open(
        self,
        owner: Agent,
        *,
        name: str | None = None,
        cwd: str | None = None,
        type: str | None = None,
    ) -> TerminalSession:
        kind = type or self._bash.type
        if kind not in self._backends:
            known = ", ".join(self._backends)
            message = f"There is no terminal of type {kind[:80]!r}. The types are: {known}."
            raise DshError("NO_BACKEND", message)
        return await anew_if_outdated(partial(self._open, self._backends[kind], owner, name, cwd))

    async def _open(
        self, backend: TerminalBackend, owner: Agent, name: str | None, cwd: str | None
    ) -> TerminalSession:
        self._require_room(owner, name)
        try:
            scope = owner.scope.child()
        except DshError:
            raise DshError("OWNER_NOT_LIVE", "The agent has ended.") from None
        config = self._config
        display = Display(config.rows, config.columns)
        session = BashSession(next(self._numbers), name, scope, display, config.silence)
        self._owners[session] = owner
        try:
            spawn, mode, confined = await self._command(backend, owner, cwd, display.token, scope)
            session.check_policy = partial(self._require_mode, owner, mode)
            await scope.mount(self._running(session, spawn))
            if not await session.started(
                config.start_timeout, marks_prompts=bool(backend.prompt_env)
            ):
                raise _no_prompt(backend, session, confined)
        except BaseException as error:
            self._owners.pop(session, None)
            await scope.aclose()
            if isinstance(error, PluginError) and error.__cause__:
                raise error.__cause__ from None
            raise
        self._ready.add(session)
        return session

    @override
    def get(self, owner: Agent, id_or_name: str) -> TerminalSession:
        sessions = self.list(owner)
        by_name = {each.name: each for each in sessions} | {each.id: each for each in sessions}
        if id_or_name not in by_name:
            known = ", ".join(session.id for session in sessions) or "none"
            message = f"There is no terminal {id_or_name[:80]!r}. Yours are: {known}."
            raise DshError("NO_SESSION", message)
        return by_name[id_or_name]

    @override
    def list(self, owner: Agent) -> Sequence[TerminalSession]:
        return [each for each, its in self._owners.items() if its is owner and each in self._ready]

    async def aclose(self) -> None:
        for session in tuple(self._owners):
            await session.close()
        self._registered.close()

    def _require_room(self, owner: Agent, name: str | None) -> None:
        names = [session.name for session, its in self._owners.items() if its is owner]
        if name and name in names:
            raise DshError("DUPLICATE_NAME", f"A terminal is named {name!r} already.")
        if len(names) >= self._config.max_open:
            raise DshError("TOO_MANY_TERMINALS", f"{len(names)} terminals are open. Close one.")

    def _require_mode(self, owner: Agent, opened_under: SandboxMode) -> None:
        now = self._policy.mode(owner.session) if self._policy else opened_under
        if MODES.index(now) < MODES.index(opened_under):
            message = f"This terminal has {opened_under}, but you now have {now}. Open another."
            raise DshError("MODE_NARROWED", message)

    async def _command(
        self, backend: TerminalBackend, owner: Agent, cwd: str | None, token: str, scope: Scope
    ) -> tuple[Spawn, SandboxMode, Confined | None]:
        policy = await self._policy.resolve(owner.session) if self._policy else None
        temp = policy.temp_directory if policy else await self._processes.temp_directory(owner.id)
        marking = backend.prompt_env(token) if backend.prompt_env else {}
        managed = {"TMPDIR": temp, "DSH_SHELL": "1", "DSH_SESSION_ID": owner.id}
        spawn = Spawn(
            backend.argv,
            posixpath.join(owner.session.cwd or self._processes.cwd, cwd or "").rstrip("/") or "/",
            self._config.grace,
            env={**_ENV, **backend.env, **marking, **managed},
        )
        if policy is None or policy.mode == "danger-full-access":
            return spawn, "danger-full-access", None
        if self._sandbox is None:
            message = f"Nothing can enforce {policy.mode} on a terminal. Add a [sandbox] slot."
            raise SandboxUnavailableError(message)
        if self._network:
            access = await _held(
                scope, self._network.access(owner.session, policy, interactive=True)
            )
            policy, spawn = access.policy, replace(spawn, env={**access.env, **spawn.env})
        confined = await self._sandbox.confine(spawn, policy)
        return confined.spawn, policy.mode, confined

    def _running(self, session: BashSession, spawn: Spawn) -> Mount:
        """A plugin, so that closing the owner's scope ends the shell and waits for that."""

        @plugin
        async def shell() -> AsyncIterator[None]:
            size = self._config.rows, self._config.columns
            try:
                async with (
                    self._processes.spawn_terminal(spawn, *size) as terminal,
                    session.attached(terminal),
                ):
                    yield
            finally:
                self._owners.pop(session, None)
                self._ready.discard(session)

        return Mount("terminal", shell)


async def _held(scope: Scope, access: AbstractAsyncContextManager[Access]) -> Access:
    """It lasts until the terminal's scope closes."""
    entered = []

    @plugin
    async def network() -> AsyncIterator[None]:
        async with access as granted:
            entered.append(granted)
            yield

    await scope.mount(Mount("terminal-network", network))
    return entered[0]


def _no_prompt(
    backend: TerminalBackend, session: BashSession, confined: Confined | None
) -> DshError:
    said = "\n".join(session.scrollback())[-500:] or "(nothing)"
    # A runner cannot report on a terminal, so only its output shows that it failed.
    failure = confined and confined.failure("the terminal", said)
    if isinstance(failure, SandboxOutdatedError):
        return failure
    message = f"{backend.argv[0]} showed no prompt; try `dsh doctor`. It said: {said}"
    return DshError("TERMINAL_FAILED", message)


@provider(Terminals)
async def terminal_bash(
    config: TerminalConfig,
    processes: Subprocess,
    sandbox: Sandbox | None,
    policy: SandboxPolicy | None,
    events: Events | None = None,
    network: Network | None = None,
) -> AsyncIterator[Terminals]:
    terminals = BashTerminals(config, processes, sandbox, policy, events, network)
    try:
        yield terminals
    finally:
        await terminals.aclose()
