"""One command, its streams, and the end of its tree."""

from __future__ import annotations

import asyncio
import os
import socket
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from dsh_portable.errors import HostError
from dsh_process_tree._collector import Collect, Collector, Excerpt, FinishedSpills
from dsh_process_tree._pipes import Drain, Reader, Writer, socket_of
from dsh_process_tree._terminal import Foreground, Size

if sys.platform == "win32":
    from dsh_process_tree._windows import Tree as Tree
else:
    from dsh_process_tree._posix import Tree as Tree

_REPORT_BYTES = 4096
_KILL_SECONDS = 5.0
_DRAIN_SECONDS = 0.05


class Runner(NamedTuple):
    """The fields of `dsh_subprocess.Runner`."""

    argv: Sequence[str]
    state: str


class Spawn(NamedTuple):
    argv: Sequence[str]
    cwd: str
    grace: float
    stdin: Literal["ignore", "pipe"] | bytes = "ignore"
    stdout: Literal["ignore", "pipe"] | Collect = "ignore"
    stderr: Literal["ignore", "pipe"] | Collect = "ignore"
    env: Mapping[str, str] | None = None
    report: bool = False
    terminal: Size | None = None
    """Run on a pseudo-terminal. Input and output then have to be pipes, and stderr ignored."""
    runner: Runner | None = None


class Exit(NamedTuple):
    code: int | None
    signal: str | None
    report: bytes


class Process:
    """Made by `Supervisor.spawn`. Whoever asked for it must `close` it."""

    def __init__(
        self, tree: Tree, spawn: Spawn, spills: FinishedSpills, on_gone: Callable[[bool], None]
    ) -> None:
        """`on_gone` hears whether the whole tree ended, while the leader's number is still ours."""
        self._tree = tree
        self._spawn = spawn
        self._on_gone = on_gone
        self._loop = asyncio.get_running_loop()
        self._status: tuple[int | None, str | None] | None = None
        self._exited = asyncio.Event()
        self._drained_by = 0.0
        self._report = bytearray()
        self._ending: asyncio.Task[None] | None = None
        self.stdin = Writer()
        self.readers: dict[str, Reader] = {}
        """The streams that were asked for as pipes."""
        self._collectors: dict[str, Collector] = {}
        self._outputs: dict[int, Drain] = {3: Drain(self._add_report)} if spawn.report else {}
        for number, name, wanted in ((1, "stdout", spawn.stdout), (2, "stderr", spawn.stderr)):
            if isinstance(wanted, Collect):
                collector = self._collectors[name] = Collector(wanted, spills)
                self._outputs[number] = Drain(collector.feed, collector.end)
            elif wanted == "pipe":
                self._outputs[number] = self.readers[name] = Reader()
        self._connecting = self._loop.create_task(self._connect())
        threading.Thread(target=self._watch_leader, name="dsh-wait", daemon=True).start()

    async def connected(self) -> None:
        await asyncio.shield(self._connecting)

    def give(self, line: bytes) -> bool:
        """Send a waiting runner a short line. False if it will not have got all of it."""
        if self._exited.is_set():
            return False
        try:
            return os.write(self._tree.pipes[3].fileno(), line) == len(line)
        except (OSError, ValueError):
            return False

    def give_nothing(self) -> None:
        """Have a waiting runner exit."""
        with suppress(OSError, ValueError), socket_of(self._tree.pipes[3]) as channel:
            channel.shutdown(socket.SHUT_WR)

    async def wait(self) -> Exit:
        """Wait for the command, and at most one grace more for whoever still holds its output."""
        await self._exited.wait()
        await self._drain(self._drained_by)
        if self._status is None:
            message = "A command's exit status was lost. Do not ignore SIGCHLD in this program."
            raise HostError("EXIT_STATUS_LOST", message)
        return Exit(*self._status, bytes(self._report))

    @property
    def finished(self) -> bool:
        """Whether `close` would neither end anything nor lose any output."""
        drained = not self.readers and all(each.ended.is_set() for each in self._outputs.values())
        return drained and self._ending is None and self._gone()

    def collected(self, stream: str, offset: int = 0) -> Excerpt:
        if stream not in self._collectors:
            raise HostError("NOT_COLLECTED", f"The spawn did not ask to collect {stream}.")
        return self._collectors[stream].read(offset)

    def resize(self, size: Size) -> None:
        self._tree.resize(size)

    def foreground(self) -> Foreground | None:
        return self._tree.foreground()

    def signal_foreground(self, name: str) -> bool:
        return self._tree.signal_foreground(name)

    async def terminate(self) -> None:
        """TERM, then KILL after the grace. Cancelling the caller does not stop that."""
        if self._ending is None:
            self._ending = self._loop.create_task(self._end_tree())
        await asyncio.shield(self._ending)

    async def close(self) -> None:
        """End the tree and close the pipes. What was collected stays readable."""
        try:
            await self.terminate()
            await self.connected()
            await self._drain(0)
        finally:
            await self.stdin.close()
            for output in self._outputs.values():
                await output.close()
            if self._spawn.runner and self._spawn.report:
                self._tree.pipes[3].close()

    async def _connect(self) -> None:
        pipes = self._tree.pipes
        for number, output in self._outputs.items():
            if number == 3 and self._spawn.runner:
                # A pipe's transport would log an error if the runner left something unread.
                await self._loop.connect_accepted_socket(
                    lambda: self._outputs[3], socket_of(pipes[3])
                )
            else:
                await self._loop.connect_read_pipe(lambda made=output: made, pipes[number])  # type: ignore[misc]
        if 0 in pipes:
            await self._loop.connect_write_pipe(lambda: self.stdin, pipes[0])
        if isinstance(self._spawn.stdin, bytes):
            self.stdin.finish(self._spawn.stdin)

    def _add_report(self, data: bytes) -> None:
        self._report += data[: _REPORT_BYTES - len(self._report)]

    def _watch_leader(self) -> None:
        with suppress(ChildProcessError):
            self._status = self._tree.wait_for_leader()
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._note_exit)

    def _note_exit(self) -> None:
        self._drained_by = self._loop.time() + self._spawn.grace
        self._exited.set()

    async def _drain(self, deadline: float) -> None:
        deadline = max(deadline, self._loop.time() + _DRAIN_SECONDS)
        for output in self._outputs.values():
            if not isinstance(output, Reader):
                await _set_within(output.ended, deadline - self._loop.time())

    async def _end_tree(self) -> None:
        gone = self._gone()
        if not gone:
            self._tree.ask_to_end()
            gone = await self._gone_within(self._spawn.grace, lambda: None)
        if not gone:
            gone = await self._gone_within(_KILL_SECONDS, self._tree.kill)
        self._on_gone(gone)
        self._tree.release()

    def _gone(self) -> bool:
        return self._exited.is_set() and not self._tree.alive()

    async def _gone_within(self, seconds: float, each_time: Callable[[], None]) -> bool:
        # Only a parent is told of a death, so the rest of the tree has to be polled.
        deadline, pause = self._loop.time() + seconds, 0.001
        while (left := deadline - self._loop.time()) > 0:
            each_time()
            await asyncio.sleep(min(pause, left))
            if self._gone():
                return True
            pause = min(pause * 2, 0.05)
        return False


async def _set_within(event: asyncio.Event, seconds: float) -> None:
    if not event.is_set():
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(event.wait(), seconds)
