import math
import ntpath
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import NamedTuple

import anyio

from dsh_kernel import DshError, Event, Service
from dsh_sandbox import SandboxMode, SandboxUnavailableError, anew_if_outdated
from dsh_session import Session
from dsh_shell._values import Command, Finished, Output, Request, ShellConfig
from dsh_subprocess import Collected, Stream

_DRAIN_SECONDS = 5.0
"""How long a terminated command may take to report. One stuck in the kernel never does."""


class Running(ABC):
    """A command that has started."""

    def __init__(self) -> None:
        self._offsets = (0, 0)
        self._reading = anyio.Lock()

    @abstractmethod
    async def wait(self) -> Finished:
        """Wait for the end, and give all the output. Cancelling the wait leaves the command alone.

        Raises `SandboxUnavailableError` if the sandbox failed, so that the command never ran.
        """

    @abstractmethod
    async def terminate(self) -> None:
        """End the command and its descendants, and return once they are gone. Repeats are safe."""

    @abstractmethod
    async def collected(self, stream: Stream, offset: int = 0) -> Collected:
        """Read from a byte offset without consuming, also after the end."""

    async def read(self) -> Output:
        """What has arrived since the last `read`. It does not wait for more."""
        async with self._reading:
            stdout = await self.collected("stdout", self._offsets[0])
            stderr = await self.collected("stderr", self._offsets[1])
            self._offsets = (stdout.next_offset, stderr.next_offset)
        return Output(stdout, stderr)


class CommandStarted(NamedTuple):
    session: Session
    call_id: str
    running: Running
    """For `collected` only: `read` would take the output from the model."""


COMMAND_STARTED = Event[CommandStarted]("shell/started")
"""A tool call's command has started. It fires in the agent's scope.

A listener may keep `running`, and read the output with `collected` while the command runs.
"""


class Shell(Service):
    """Callers use `run` and `start`, which `resolve` a command. A provider implements `launch`."""

    def __init__(self, config: ShellConfig, cwd: str) -> None:
        self.config = config
        self.cwd = cwd
        """The world's workspace."""

    @property
    def sandbox_mode(self) -> SandboxMode | None:
        """The profile's mode, or `None` if this shell never confines."""
        return None

    @abstractmethod
    def launch(self, request: Request) -> AbstractAsyncContextManager[Running]:
        """Start a fresh shell with no terminal. A shell that confines never runs without a policy.

        Leaving the block ends the command and its descendants, also under cancellation.
        """

    def resolve(self, command: Command) -> Request:
        """The complete request. It starts nothing, and is the one place for defaults and caps.

        Raises `INVALID_ARGS` for a timeout that is not positive, and `SandboxUnavailableError` for
        a policy that this shell cannot enforce.
        """
        policy, config = command.policy, self.config
        if policy and policy.mode != "danger-full-access" and self.sandbox_mode is None:
            raise SandboxUnavailableError(
                f"This shell cannot enforce {policy.mode}. "
                'Choose one that can, such as use = "bash-sandbox" under [shell].'
            )
        cwd = (command.session and command.session.cwd) or self.cwd
        if command.cwd:
            # The world's paths need not be of this machine's kind.
            cwd = (posixpath if cwd.startswith("/") else ntpath).join(cwd, command.cwd)
        return Request(
            script=command.script,
            cwd=cwd,
            stdin=command.stdin,
            env=command.env,
            session=command.session,
            policy=policy,
            grace=config.grace,
            max_output_bytes=command.max_output_bytes or config.max_output_bytes,
            max_spill_bytes=config.max_spill_bytes,
            timeout=self.timeout_for(command),
            relay=command.relay,
        )

    def timeout_for(self, command: Command) -> float:
        """The `timeout` that `resolve` fills in, before any wrapper has changed it."""
        timeout = self.config.timeout if command.timeout is None else command.timeout
        if not timeout > 0:
            raise DshError("INVALID_ARGS", f"A timeout must be more than 0, not {timeout}.")
        return min(timeout, self.config.max_timeout)

    def start(self, command: Command) -> AbstractAsyncContextManager[Running]:
        """Run for as long as the block lasts, whatever the command's timeout.

        Unlike `run` it tries only once, so wrap the block in `anew_if_outdated`.
        """
        if command.timeout is not None and not command.timeout > 0:
            command = replace(command, timeout=None)
        return self.launch(self.resolve(command))

    async def run(
        self, command: Command, on_start: Callable[[Running], object] | None = None
    ) -> Finished:
        """Run to the end. A non-zero exit, a denial and a timeout are results, not errors.

        Raises `SpawnError` or `SandboxUnavailableError` if the command never ran. Cancellation ends
        the command and its descendants before it propagates.
        """
        return await anew_if_outdated(lambda: self._run_once(command, on_start))

    async def _run_once(
        self, command: Command, on_start: Callable[[Running], object] | None
    ) -> Finished:
        with anyio.move_on_after(self.resolve(command).timeout) as starting:
            async with self.start(command) as running:
                deadline, starting.deadline = starting.deadline, math.inf
                if on_start:
                    on_start(running)
                with anyio.CancelScope(deadline=deadline):
                    return await running.wait()
                await running.terminate()
                with anyio.move_on_after(_DRAIN_SECONDS + self.config.grace):
                    return replace(await running.wait(), timed_out=True)
                return Finished(None, None, *await running.read(), timed_out=True)
        nothing = Collected("", 0, "", 0)
        return Finished(None, None, nothing, nothing, timed_out=True)
