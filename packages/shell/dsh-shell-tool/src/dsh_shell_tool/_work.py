"""A command as a job's work."""

from collections.abc import Callable

import anyio
from typing_extensions import override

from dsh_agent import Agent
from dsh_jobs import Ending, Work
from dsh_kernel import DshError
from dsh_sandbox import anew_if_outdated
from dsh_shell import Command, Finished, Output, Running, Shell
from dsh_shell_tool._rendering import sandbox_advice, show

_DRAIN_SECONDS = 5.0


class CommandWork(Work):
    def __init__(
        self,
        kind: str,
        label: str,
        shell: Shell,
        command: Command,
        on_start: Callable[[Running], object],
        owner: Agent,
    ) -> None:
        self.kind, self.label = kind, label
        self.launched = anyio.Event()
        """Set once the command has started, or has failed to."""
        self.finished: Finished | None = None
        self._owner = owner
        self._shell = shell
        self._command = command
        self._on_start = on_start
        self._running: Running | None = None
        self._reading = anyio.Lock(fast_acquire=True)
        self._was_read = False
        self._rest: Output | None = None

    @override
    async def run(self) -> Ending:
        try:
            await anyio.lowlevel.checkpoint()  # Let the caller begin to wait for a failure.
            done = await anew_if_outdated(self._run_once)
        finally:
            self.launched.set()
        if done.signal:
            return Ending("killed", f"signal: {done.signal}")
        return Ending("completed", f"exit code: {done.code}")

    @override
    async def read(self) -> str:
        async with self._reading:
            if self._running:
                self._was_read = True
                return (await show(await self._running.read(), self._owner)).text
            rest, self._rest = self._rest, None
        if rest is None:
            return ""
        advice = sandbox_advice(self.finished) if self.finished else ()
        return "\n".join(filter(None, [(await show(rest, self._owner)).text, *advice]))

    @property
    @override
    def final_output(self) -> str:
        return self.finished.stdout.text + self.finished.stderr.text if self.finished else ""

    async def _run_once(self) -> Finished:
        async with self._shell.start(self._command) as running:
            self._running = running
            self._on_start(running)
            self.launched.set()
            try:
                self.finished = await running.wait()
            finally:
                await self._keep_the_rest(running)
        return self.finished

    async def _keep_the_rest(self, running: Running) -> None:
        """A remote world forgets a command's output when the block ends."""
        try:
            with anyio.move_on_after(_DRAIN_SECONDS + self._shell.config.grace, shield=True):
                async with self._reading:
                    if self.finished and not self._was_read:
                        self._rest = Output(self.finished.stdout, self.finished.stderr)
                    else:
                        await running.terminate()
                        self._rest = await running.read()
        except DshError:
            pass  # The world is out of reach, and how the command ended matters more.
        finally:
            self._running = None
