"""One client, from its first message until everything that it started has stopped."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress

import anyio
from anyio.abc import TaskGroup, TaskStatus
from pydantic import JsonValue

from dsh_agent import AgentRegistry
from dsh_command import DONE, note, run_until_signal
from dsh_jsonrpc import ConnectionLostError, Dialect, Peer, RpcError, connect
from dsh_kernel import DshError, task_group
from dsh_runtime import Blueprint, Harness, open_harness
from dsh_stdio_server._methods import Method
from dsh_stdio_server._wire import Wire

MAX_MESSAGE_BYTES = 32 << 20
_LAST_REPLIES_SECONDS = 5

Watch = Callable[[Harness], AbstractContextManager[object]]


class Connection:
    """What a server can do besides answering. Every reply follows the notifications before it."""

    _peer: Peer
    _tasks: TaskGroup

    def __init__(self) -> None:
        self._methods: Mapping[str, Method] = {}
        self._outbox, self._unsent = anyio.create_memory_object_stream[
            tuple[str, JsonValue] | anyio.Event
        ](math.inf)
        self._after_reply: dict[int, list[tuple[str, JsonValue]]] = {}
        """By the task that answers each request."""
        self._harnesses: list[Harness] = []
        self._ending = anyio.Event()

    def notify(self, method: str, params: JsonValue) -> None:
        """It never waits, so an event's listener may call it."""
        self._outbox.send_nowait((method, params))

    def notify_after_reply(self, method: str, params: JsonValue) -> None:
        """For a method, in its own task. Nothing is sent if it then fails."""
        self._after_reply[anyio.get_current_task().id].append((method, params))

    async def request(self, method: str, params: JsonValue) -> JsonValue:
        await self._flush()
        return await self._peer.request(method, params)

    async def open(
        self,
        blueprint: Blueprint,
        *,
        watch: Watch = nullcontext,
        on_notice: Callable[[str], object] | None = None,
    ) -> Harness:
        """A harness that lasts as long as the connection, and `watch` with it."""

        async def hold(*, task_status: TaskStatus[Harness]) -> None:
            async with open_harness(blueprint, on_notice) as harness:
                with watch(harness):
                    self._harnesses.append(harness)
                    task_status.started(harness)
                    await anyio.sleep_forever()

        harness: Harness = await self._tasks.start(hold)
        return harness

    def end(self) -> None:
        """Answer what has been asked, and then stop as if the client had gone."""
        self._ending.set()

    async def _run(self, wire: Wire, methods: Mapping[str, Method]) -> int:
        self._methods = methods
        dialect = Dialect(
            "lines", MAX_MESSAGE_BYTES, cancel_method="$/cancel_request", cancel_key="requestId"
        )
        with self._outbox, self._unsent:
            async with (
                task_group() as self._tasks,
                connect(
                    wire, wire, dialect, on_request=self._answer, on_notification=self._hear
                ) as self._peer,
            ):
                self._tasks.start_soon(self._send_notifications)
                self._tasks.start_soon(self._await_departure)
                await self._ending.wait()
                lost = self._peer.lost
                self._cancel_turns()
                with anyio.move_on_after(_LAST_REPLIES_SECONDS):
                    await self._peer.drain()
        if lost and lost.code != "RPC_CLOSED":
            raise DshError(lost.code, f"{lost} Put large material in a file, and name the file.")
        return DONE

    async def _answer(self, method: str, params: JsonValue) -> JsonValue:
        if method not in self._methods:
            raise RpcError.no_method(method)
        later = self._after_reply[task := anyio.get_current_task().id] = []
        try:
            result = await self._methods[method](params)
        finally:
            del self._after_reply[task]
            await self._flush()
        for notification in later:  # The peer queues the reply before any other task runs.
            self.notify(*notification)
        return result

    async def _hear(self, method: str, params: JsonValue) -> None:
        # Anything else could wait for the client, while nothing reads what the client says.
        if method == "session/cancel":
            await self._methods[method](params)
        elif method in self._methods:
            note(f"{method} was ignored: it is a request, so it needs an id.")

    async def _flush(self) -> None:
        self._outbox.send_nowait(reached := anyio.Event())
        await reached.wait()

    async def _send_notifications(self) -> None:
        async for item in self._unsent:
            if isinstance(item, anyio.Event):
                item.set()
            else:
                with suppress(ConnectionLostError):
                    await self._peer.notify(*item)

    async def _await_departure(self) -> None:
        await self._peer.wait_closed()
        self.end()

    def _cancel_turns(self) -> None:
        for harness in self._harnesses:
            for agent in harness.get(AgentRegistry).roots():
                agent.cancel("user", keep_inbox=True)


def serve(methods_for: Callable[[Connection], Mapping[str, Method]]) -> int:
    """Serve stdin and stdout until the client goes or a signal comes, and give the exit code.

    `session/cancel` must be among the methods. It may also arrive as a notification.
    """
    wire = Wire()

    async def main() -> int:
        connection = Connection()
        return await connection._run(wire, methods_for(connection))

    return run_until_signal(main)
