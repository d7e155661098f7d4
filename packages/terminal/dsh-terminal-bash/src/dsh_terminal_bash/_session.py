"""One shell: what it shows, and when it wants more input."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress

import anyio
from typing_extensions import override

from dsh_kernel import DshError, Scope, task_group
from dsh_subprocess import Exit, Terminal, TerminalSignal
from dsh_terminal import Input, Pause, Screen, TerminalSession
from dsh_terminal_bash._display import Display, Prompt
from dsh_terminal_bash._keys import encode

MAX_ROWS, MAX_COLUMNS = 200, 500
_FIRST_PROBE, _LONGEST_PROBE = 0.025, 0.4
_ECHO_SECONDS = 0.5
"""A program that shows nothing for this long has at least been given its input."""
_BRIEF_SECONDS = 2.0
_CTRL_C = b"\x03"
_GONE = (anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError)


class BashSession(TerminalSession):
    _terminal: Terminal

    def __init__(
        self, number: int, name: str | None, scope: Scope, display: Display, silence: float
    ) -> None:
        self.id, self.name, self.exit = f"pty-{number}", name, None
        self.check_policy: Callable[[], None] = lambda: None
        self._scope = scope
        self._display = display
        self._silence = silence
        self._changed = anyio.Event()
        self._sending = False
        self._typing = anyio.Lock(fast_acquire=True)
        self._shell_group: int | None = None

    @asynccontextmanager
    async def attached(self, terminal: Terminal) -> AsyncIterator[None]:
        self._terminal = terminal
        try:
            async with task_group() as tasks:
                tasks.start_soon(self._follow)
                yield
        finally:
            self._ended(Exit(None, "SIGHUP"))

    async def started(self, timeout: float, *, marks_prompts: bool) -> bool:
        """Wait for the first prompt. If it will be marked, silence is no sign of readiness."""
        with anyio.move_on_after(timeout):
            if marks_prompts:
                while not (self._display.prompt or self.exit):
                    await self._changed.wait()
            else:
                await self._pause(None, self._changed, patient=False)
            if not self.exit:
                front = await self._terminal.foreground()
                self._shell_group = front.group if front else None
                return True
        return False

    @override
    async def send(self, typed: Input, timeout: float, *, patient: bool = False) -> Pause:
        self._require_running()
        self.check_policy()
        if self._sending:
            message = f"{self.id} is busy with another send. Wait for it, or stop its job."
            raise DshError("SEND_ACTIVE", message)
        display, deadline = self._display, anyio.current_time() + timeout
        data = encode(
            typed, application_keys=display.application_keys, takes_pastes=display.takes_pastes
        )
        # With nothing to type, a prompt that is there already is the answer.
        stale, unchanged = (display.prompt, self._changed) if data else (None, None)
        self._sending = True
        try:
            if _CTRL_C in data:
                await self._let_the_shell_listen()
            if data and not await self._type(data, min(timeout, self._silence + _BRIEF_SECONDS)):
                message = f"{self.id} takes no more input. Signal its program, or close it."
                raise DshError("TERMINAL_WEDGED", message)
            with anyio.CancelScope(deadline=deadline):
                return await self._pause(stale, unchanged, patient)
            return Pause("timeout")
        except anyio.get_cancelled_exc_class():
            with anyio.move_on_after(_BRIEF_SECONDS, shield=True), suppress(DshError):
                await self.signal("SIGINT")
            raise
        finally:
            self._sending = False

    @override
    def unread(self) -> Sequence[str]:
        return self._display.transcript.unread()

    @override
    def scrollback(self) -> Sequence[str]:
        return self._display.transcript.lines()

    @property
    @override
    def full_screen(self) -> bool:
        return self._display.full_screen

    @override
    def screen(self) -> Screen:
        return self._display.grid.look()

    @override
    async def resize(self, rows: int | None, columns: int | None) -> None:
        self._require_running()
        rows = self._display.grid.size[0] if rows is None else rows
        columns = self._display.grid.size[1] if columns is None else columns
        if not (2 <= rows <= MAX_ROWS and 2 <= columns <= MAX_COLUMNS):
            message = f"A terminal has 2 to {MAX_ROWS} rows, and 2 to {MAX_COLUMNS} columns."
            raise DshError("INVALID_SIZE", message)
        self._display.resize(rows, columns)
        await self._terminal.resize(rows, columns)

    @override
    async def signal(self, signal: TerminalSignal) -> None:
        self._require_running()
        front = await self._terminal.foreground() if signal == "SIGKILL" else None
        if front and front.group == self._shell_group:
            message = "Only the shell is running. To end it, close the terminal."
            raise DshError("SIGNAL_REFUSED", message)
        if signal == "SIGINT":
            await self._let_the_shell_listen()
        if not await self._terminal.signal_foreground(signal):
            raise DshError("SIGNAL_REFUSED", f"Nothing is running in front in {self.id}.")

    @override
    async def close(self) -> None:
        await self._scope.aclose()

    async def _let_the_shell_listen(self) -> None:
        """Interrupted between drawing its prompt and reading, bash drops the next key instead."""
        with anyio.move_on_after(_ECHO_SECONDS):
            while self._display.at_prompt:
                front = await self._terminal.foreground()
                if not front or front.input_waiting:
                    return
                await anyio.sleep(_FIRST_PROBE)

    async def _pause(
        self, stale: Prompt | None, unchanged: anyio.Event | None, patient: bool
    ) -> Pause:
        while True:
            if self.exit:
                return Pause("session_exit")
            prompt, changed = self._display.prompt, self._changed
            if prompt and prompt != stale and self._display.at_prompt:
                return Pause("prompt", prompt.code)
            if pause := await self._while_quiet(changed, echoed=changed is not unchanged):
                if pause.reason == "stdin_read" or not patient:
                    return pause
                await changed.wait()

    async def _while_quiet(self, changed: anyio.Event, *, echoed: bool) -> Pause | None:
        """Ask the world whether the program reads, ever less often. `None` if output came."""
        began, interval, was_waiting = anyio.current_time(), _FIRST_PROBE, False
        while True:
            with anyio.move_on_after(interval):
                await changed.wait()
            front = None if changed.is_set() else await self._terminal.foreground()
            if changed.is_set():
                return None
            quiet = anyio.current_time() - began
            waiting = bool(front and front.input_waiting) and (echoed or quiet > _ECHO_SECONDS)
            # Twice, because what it wrote just before may still be on its way to us.
            if waiting and was_waiting:
                return Pause("stdin_read")
            if quiet > self._silence and not waiting:
                return Pause("inferred_idle")
            was_waiting = waiting
            interval = _FIRST_PROBE if waiting else min(interval * 2, _LONGEST_PROBE)

    async def _type(self, data: bytes, timeout: float) -> bool:
        with anyio.move_on_after(timeout) as scope, suppress(*_GONE):
            async with self._typing:
                await self._terminal.stdin.send(data)
        return not scope.cancelled_caught

    async def _follow(self) -> None:
        ended, showing = Exit(None, "SIGHUP"), anyio.CancelScope()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._show, showing)
            with suppress(DshError):  # A world that is out of reach has hung up.
                ended = await self._terminal.wait()
                await self._terminal.terminate()
            showing.deadline = anyio.current_time() + _BRIEF_SECONDS
        self._ended(ended)

    async def _show(self, scope: anyio.CancelScope) -> None:
        with scope, suppress(DshError, *_GONE):
            while True:
                # Small pieces, so that a flood cannot hold up the rest of the harness.
                if answer := self._display.feed(await self._terminal.stdout.receive(4096)):
                    await self._type(answer, _FIRST_PROBE)
                self._wake()

    def _ended(self, ended: Exit) -> None:
        self.exit = self.exit or ended
        self._wake()

    def _wake(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()

    def _require_running(self) -> None:
        if self.exit:
            how = self.exit.signal or f"code {self.exit.code}"
            message = f"The shell of {self.id} has ended ({how}). Open another terminal."
            raise DshError("SESSION_EXITED", message)
