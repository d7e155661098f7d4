"""The life of a connection: the first one, each later one, and the last goodbye."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Self

import anyio
from anyio.abc import TaskGroup, TaskStatus
from typing_extensions import override

from dsh_kernel import Events, task_group
from dsh_launch import NOTICE, Finding, Launch, answer_checkup
from dsh_remote import Channel, Remote, RemoteConfig, RemoteError
from dsh_remote_channel._bootstrap import start_helper
from dsh_remote_channel._channel import PipeChannel
from dsh_remote_channel._pipe import Route, printable

_GOODBYE_SECONDS = 10.0


class Link(Remote):
    """A `Remote` over a route. It works inside `connected`."""

    def __init__(self, route: Route, config: RemoteConfig, launch: Launch, events: Events) -> None:
        self._route = route
        self._config = config
        self._secret_names = launch.secret_names
        self._events = events
        self._tasks: TaskGroup | None = None
        self._channel: PipeChannel | None = None
        self._facts: Mapping[str, object] = {}
        self._connecting = anyio.Lock()
        self._failure: RemoteError | None = None

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Self]:
        """Connect now. Leaving the block waits for the helper to end all that it started."""
        async with task_group() as self._tasks:
            try:
                await self.channel()
                with answer_checkup(self._events, self._examine):
                    yield self
            finally:
                await self._say_goodbye()

    @override
    async def channel(self) -> Channel:
        if self._channel and not self._channel.ended.is_set():
            return self._channel
        earlier = self._failure
        async with self._connecting:
            # Calls that queued behind one attempt share its fate, and do not each wait again.
            if self._failure and self._failure is not earlier:
                raise RemoteError(self._failure.code, str(self._failure))
            if self._channel is None or self._channel.ended.is_set():
                self._channel = await self._connect()
            return self._channel

    async def _connect(self) -> PipeChannel:
        name, seconds = self._route.name, self._config.connect_timeout
        if self._tasks is None:
            raise RemoteError("REMOTE_CLOSED", f"The connection to {name} has been shut down.")
        try:
            with anyio.move_on_after(seconds):
                channel: PipeChannel = await self._tasks.start(self._carry)
                if self._channel:
                    lost = "Its earlier processes and temp files are gone."
                    self._warn(f"Reconnected to {name}. {lost}")
                return channel
            remedy = "Check that it is up, or raise connect_timeout."
            raise RemoteError("REMOTE_TIMEOUT", f"{name} did not answer in {seconds:g} s. {remedy}")
        except RemoteError as error:
            self._failure = error
            raise

    async def _carry(self, task_status: TaskStatus[PipeChannel]) -> None:
        route, config = self._route, self._config
        async with route.open() as pipe, task_group() as tasks:
            helper = await start_helper(pipe, route, config, self._secret_names)
            channel = PipeChannel(helper, route.name, config.lease, self._warn)
            tasks.start_soon(channel.run)
            try:
                self._note(await channel.greeting.result())
            except RemoteError:
                raise await pipe.failure() from None
            task_status.started(channel)
            await channel.ended.wait()

    def _note(self, greeting: object) -> None:
        if not (isinstance(greeting, dict) and isinstance(greeting.get("cwd"), str)):
            raise RemoteError("REMOTE_PROTOCOL", "The helper's greeting makes no sense.")
        if not self._facts:
            self.cwd = greeting["cwd"]
            # A command may since have turned the configured path into a link.
            self._config = self._config.model_copy(update={"cwd": self.cwd})
        self._facts = greeting

    def _warn(self, text: str) -> None:
        self._events.emit(NOTICE, text)

    async def _examine(self) -> list[Finding]:
        channel, began = await self.channel(), anyio.current_time()
        await channel.request("files.stat_all", {"paths": [], "policy": None}).result()
        trip = f"{self._route.name}, {(anyio.current_time() - began) * 1000:.1f} ms away"
        findings = [
            Finding("ok", "remote", trip),
            Finding("ok", "remote system", printable(str(self._facts.get("system")))),
            Finding("ok", "remote python", printable(str(self._facts.get("python")))),
            Finding("ok", "remote workspace", printable(self.cwd)),
        ]
        if not self._facts.get("follows_daemons"):
            detail = "A descendant that starts its own session outlives its command"
            findings.append(Finding("warning", "remote processes", detail, "Stop it yourself."))
        return findings

    async def _say_goodbye(self) -> None:
        self._tasks = None
        if self._channel:
            self._channel.tell("quit", {})
            with anyio.move_on_after(_GOODBYE_SECONDS, shield=True):
                await self._channel.ended.wait()
