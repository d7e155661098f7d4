"""What every `Network` provider must do."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

import anyio
import pytest
from anyio.abc import SocketAttribute, SocketStream

from dsh_kernel import DshError, task_group
from dsh_network import HostDecided, HostRule, Network, Wanted
from dsh_sandbox import SandboxPolicy
from dsh_session import Session
from dsh_shell import Command, Shell

# Not 127.0.0.1, which is the session's own.
_ADDRESS = "127.0.0.2"


class Subject(NamedTuple):
    network: Network
    policy: SandboxPolicy
    shell: Shell
    """It confines, and uses `network`."""
    session: Session
    """Of an agent with nobody to ask."""


Open = Callable[..., AbstractAsyncContextManager[Subject]]


class NetworkSuite:
    """Subclass this, and add a fixture `subject`.

    That is a function from `allow_hosts` and `deny_hosts`, as keywords, to an async context manager
    that gives a `Subject`. The world needs `curl`, and must reach this machine's loopback.
    """

    pytestmark = pytest.mark.anyio

    @pytest.fixture
    def calls(self) -> list[bytes]:
        return []

    @pytest.fixture
    async def host(self, calls: list[bytes]) -> AsyncIterator[str]:
        async def answer(stream: SocketStream) -> None:
            async with stream:
                calls.append(await stream.receive())
                await stream.send(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")

        listener = await anyio.create_tcp_listener(local_host=_ADDRESS)
        async with listener, task_group() as tasks:
            tasks.start_soon(listener.serve, answer)
            yield f"{_ADDRESS}:{listener.extra(SocketAttribute.local_port)}"

    async def fetch(self, it: Subject, host: str, options: str = "") -> str:
        command = Command(f"curl -sf --max-time 30 {options} http://{host}", session=it.session)
        return (await it.shell.run(command)).stdout.text

    def decisions(self, it: Subject) -> list[tuple[str, bool]]:
        records = (event.record for event in it.session.events)
        return [(each.host, each.allowed) for each in records if isinstance(each, HostDecided)]

    async def test_a_listed_host_is_reached_and_logged(self, subject: Open, host: str) -> None:
        async with subject(allow_hosts=[host]) as it:
            assert await self.fetch(it, host) == "ok"
            assert self.decisions(it) == [(host, True)]

    async def test_there_is_no_way_round(
        self, subject: Open, host: str, calls: list[bytes]
    ) -> None:
        async with subject(allow_hosts=[f"{_ADDRESS}:1"]) as it:
            assert await self.fetch(it, host) == ""
            assert await self.fetch(it, host, "--noproxy '*'") == ""
            assert (self.decisions(it), calls) == ([(host, False)], [])

    async def test_deny_wins(self, subject: Open, host: str, calls: list[bytes]) -> None:
        async with subject(allow_hosts=[host], deny_hosts=[_ADDRESS]) as it:
            assert await self.fetch(it, host) == ""
            assert (self.decisions(it), calls) == ([(host, False)], [])

    async def test_a_request_with_nobody_to_ask_fails(self, subject: Open, host: str) -> None:
        async with subject() as it:
            wanted = Wanted([HostRule.parse(host)], [], "To install.", "true")
            with pytest.raises(DshError, match=host):
                await it.network.request(it.session, await it.policy.resolve(it.session), wanted)
            assert await self.fetch(it, host) == ""
