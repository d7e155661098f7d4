"""The life of the process: start, deadlines, teardown and an account of what went wrong."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import anyio
from typing_extensions import override

from dsh_jsonrpc import ConnectionLostError
from dsh_kernel import DshError, Events, FromEnv, reveal, task_group, well_formed
from dsh_launch import Finding, answer_checkup
from dsh_sandbox import MODES, Confined, Policy, SandboxMode, anew_if_outdated
from dsh_secrets import SHORTEST_SECRET, redact, secret_values
from dsh_session import SESSION_EVENT, Appended
from dsh_subagent import Child, External, Result, Subagents, Task
from dsh_subagent_external._run import Run, Stdout
from dsh_subagent_external._world import ProgramConfig, World
from dsh_subprocess import Collect, Exit, Spawn

_FAREWELL_SECONDS = 6.0
_GRACE_SECONDS = 3.0
_DRAIN_SECONDS = 2.0
_STDERR_BYTES = 64_000
_QUOTED_CHARACTERS = 600


class Program(External):
    """A provider that starts one process for each task. A subclass speaks its protocol."""

    def __init__(self, slot: str, config: ProgramConfig, world: World) -> None:
        self.slot = slot
        self._config = config
        self._world = world

    def arguments(self, run: Run) -> Sequence[str]:
        """They come before the slot's `args`."""
        return ()

    def environment(self, run: Run) -> Mapping[str, str]:
        """The slot's `env` overrides these."""
        return {}

    @abstractmethod
    async def converse(self, run: Run) -> Result:
        """Hand over the task and wait for its end. A `DshError` becomes an `error` result."""

    @override
    async def run(self, task: Task, child: Child) -> Result:
        return await anew_if_outdated(lambda: self._run_once(task, child))

    async def _run_once(self, task: Task, child: Child) -> Result:
        config, world, parent = self._config, self._world, task.parent.session
        env = {name: reveal(value) for name, value in config.env.items()}
        home = await world.processes.temp_directory(child.id)
        mode = world.mode(parent)
        policy = await world.sandbox_policy(self.slot, config, parent, home)
        cwd = task.cwd or parent.cwd or world.processes.cwd
        run = Run(task, cwd, home, "danger-full-access" if policy else mode, env)
        spawn = await self._spawn(run, policy)
        confined = await world.confine(spawn, policy) if policy else None
        async with world.processes.spawn(confined.spawn if confined else spawn) as run.process:
            run.stdout = Stdout(run.process.stdout)
            outcome = await self._supervise(run, mode)
            if isinstance(outcome, Result):
                await run.process.stdin.aclose()
                await _exit_within(run, _FAREWELL_SECONDS)
            else:
                outcome = run.result("error", await self._explain(run, outcome, confined))
        diagnostic = outcome.diagnostic and self._redacted(run, outcome.diagnostic)
        return outcome._replace(output=self._redacted(run, outcome.output), diagnostic=diagnostic)

    async def examine(self) -> list[Finding]:
        try:
            env = {name: reveal(value) for name, value in self._config.env.items()}
            path = await self._world.processes.resolve_executable(self._config.command, env)
        except DshError as error:
            return [Finding("warning", self.slot, "This subagent cannot start", str(error))]
        return [Finding("ok", self.slot, path)]

    async def _spawn(self, run: Run, policy: Policy | None) -> Spawn:
        kinds = ("cache", "data", "state")
        own = {f"XDG_{kind.upper()}_HOME": f"{run.home}/{kind}" for kind in kinds}
        env = {"TMPDIR": run.home, **own, **self.environment(run), **run.env}
        path = await self._world.processes.resolve_executable(self._config.command, env)
        # An activated virtual environment would let the parent choose who gets keys and network.
        roots = (policy.workspace_root, *policy.writable_roots) if policy else ()
        if path != self._config.command and path.startswith(tuple(f"{root}/" for root in roots)):
            message = (
                f"PATH leads to {path}, which the agent can change. "
                f"To trust it, give that path as the command of [{self.slot}]."
            )
            raise DshError("UNTRUSTED_PROGRAM", message)
        return Spawn(
            (path, *self.arguments(run), *self._config.args),
            run.cwd,
            _GRACE_SECONDS,
            stdin="pipe",
            stdout="pipe",
            stderr=Collect(_STDERR_BYTES),
            env=env,
        )

    async def _supervise(self, run: Run, mode: SandboxMode) -> Result | DshError:
        config, parent = self._config, run.task.parent
        life = anyio.move_on_after(config.timeout)
        late = f"It was stopped after {config.timeout:g} s, the timeout of [{self.slot}]."
        stopped = DshError("TIMEOUT", late)

        def stop(error: DshError) -> None:
            nonlocal stopped
            stopped = error
            life.cancel()

        def on_event(_: Appended | None = None) -> None:
            # A sandbox cannot be changed around a process that already runs.
            if MODES.index(now := self._world.mode(parent.session)) < MODES.index(mode):
                stop(DshError("MODE_CHANGED", f"It was stopped, as the mode is now {now}."))

        async def notice_exit() -> None:
            """A descendant may keep the output open after the program has died."""
            await run.process.wait()
            await anyio.sleep(_DRAIN_SECONDS)
            stop(ConnectionLostError("RPC_CLOSED", "It is gone."))

        run.starting.deadline = anyio.current_time() + config.start_timeout
        try:
            with life, run.starting, parent.events.on(SESSION_EVENT, on_event):
                on_event()
                async with task_group() as tasks:
                    tasks.start_soon(notice_exit)
                    return await self.converse(run)
        except DshError as error:
            return error
        mute = f"It did not answer within {config.start_timeout:g} s. Check [{self.slot}]."
        return stopped if life.cancel_called else DshError("TIMEOUT", mute)

    async def _explain(self, run: Run, error: DshError, confined: Confined | None) -> str:
        cause, closed = str(error), error.code == "RPC_CLOSED"
        ended = await _exit_within(run, _DRAIN_SECONDS) if closed else None
        stderr = self._redacted(run, (await run.process.collected("stderr")).text).strip()
        if ended and confined and confined.runner_failed(ended):
            raise confined.failure(self._config.command, stderr[-_QUOTED_CHARACTERS:])
        if ended:
            how = ended.signal or f"exit code {ended.code}"
            cause = f"It ended ({how}) before it had finished."
        # Redacted before they are cut, since half a key would go unrecognised.
        cause = self._redacted(run, cause)[:_QUOTED_CHARACTERS]
        stray = self._redacted(run, (run.stdout.stray or b"").decode(errors="replace")).strip()
        lines = (
            f"{self._config.command}: {cause}",
            stray and f"It printed this, which is not its protocol: {stray[:200]!r}",
            stderr and f"Its stderr ends: {stderr[-_QUOTED_CHARACTERS:]}",
        )
        return "\n".join(filter(None, lines))

    def _redacted(self, run: Run, text: str) -> str:
        given = self._config.env
        named = (value for name, value in run.env.items() if isinstance(given[name], FromEnv))
        secrets = [value for value in named if len(value) >= SHORTEST_SECRET]
        return well_formed(redact(text, secrets + secret_values(run.env)))


async def _exit_within(run: Run, seconds: float) -> Exit | None:
    with anyio.move_on_after(seconds):
        return await run.process.wait()
    return None


@contextmanager
def offer(program: Program, subagents: Subagents, events: Events) -> Iterator[None]:
    """Register a program under its slot's name, less any `subagent-`, and with `dsh doctor`."""
    with (
        subagents.register(program.slot.removeprefix("subagent-"), program),
        answer_checkup(events, program.examine),
    ):
        yield
