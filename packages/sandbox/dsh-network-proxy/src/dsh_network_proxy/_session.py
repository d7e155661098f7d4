"""One session's network: its gateway's life, and what each command starts with."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial

import anyio
from anyio.abc import TaskGroup, TaskStatus

from dsh_kernel import DshError, task_group
from dsh_network import Access, Gate, Wanted
from dsh_network_proxy._commands import Command, Commands, Once
from dsh_network_proxy._outbound import Outbound
from dsh_network_proxy._owner import Owner
from dsh_network_proxy._ports import Ports
from dsh_sandbox import Gateway, NetworkRules, Policy, Sandbox

_PARTING_SECONDS = 2.0
_REFUSED = re.compile(r"(?i)refused|failed to connect|could(?:n't| not) connect")
_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|::1)\b.{0,12}?\b([0-9]{2,5})\b")


@dataclass
class _Proxy:
    gateway: Gateway
    ports: Ports
    scope: anyio.CancelScope
    forwarded: set[tuple[str, int]] = field(default_factory=set)
    was_used: bool = False


class SessionNetwork:
    def __init__(
        self, sandbox: Sandbox, rules: NetworkRules, owner: Owner, tasks: TaskGroup
    ) -> None:
        self.owner = owner
        self._sandbox = sandbox
        self._rules = rules
        self._tasks = tasks
        self._commands = Commands()
        self._outbound = Outbound(rules, owner, self._commands)
        self._starting = anyio.Lock(fast_acquire=True)
        self._network: str | None = None
        """The temp directory, which names it. A remote world has a new one after a reconnection."""
        self._proxy: _Proxy | None = None
        self.failure: str | None = None
        """Why no proxy can run."""

    @property
    def gateway(self) -> Gateway | None:
        return self._proxy.gateway if self._proxy else None

    @asynccontextmanager
    async def access(self, policy: Policy, *, interactive: bool) -> AsyncIterator[Access]:
        proxy = await self._prepared(policy)
        allowances = self._outbound.allowances()
        if proxy is None and (allowances or self._rules.publish_ports):
            self.owner.tell_user(f"No host or port can be reached. {self.failure}")
        # Where the proxy costs a guard, nobody pays that before they have allowed a host.
        if proxy is None or (proxy.gateway.gap and not allowances):
            yield Access(policy, {})
            return
        if gap := proxy.gateway.gap:
            self.owner.tell_user(f"A host is allowed, so under this sandbox {gap}.")
        command = self._commands.start(interactive=interactive)
        try:
            await proxy.ports.settle()
            await self._forward(proxy)
            if interactive:
                proxy.ports.watch()
            yield Access(replace(policy, proxy_port=proxy.gateway.port), proxy.gateway.env)
        finally:
            await self._end(proxy, command)

    async def request(self, policy: Policy, wanted: Wanted) -> None:
        if (proxy := await self._prepared(policy)) is None:
            raise DshError("NETWORK_DENIED", f"no host or port can be granted. {self.failure}")
        for rule in wanted.hosts:
            await self._outbound.ask_ahead(proxy.gateway, rule, wanted)
        for port in wanted.ports:
            await proxy.ports.ask_ahead(port, wanted)

    def gate(self, purpose: str) -> Gate:
        return partial(self._outbound.decide_own, Once(), purpose)

    @property
    def published(self) -> dict[int, int]:
        return self._proxy.ports.published if self._proxy else {}

    def call_ended(self) -> None:
        self._commands.call_ended()
        if self._proxy:
            self._proxy.ports.watch()

    async def notes_on(self, output: str) -> list[str]:
        """What the model should know after a command that printed this."""
        if (gateway := self.gateway) and gateway.own_loopback and _REFUSED.search(output):
            called = {int(port) for port in _LOCAL_PORT.findall(output)}
            with suppress(DshError):
                for port in called and called & await gateway.listening(outside=True):
                    if self._proxy and port not in self._proxy.ports.reserved:
                        self.owner.tell_model(
                            f"localhost is this session's own. To reach the machine's service at "
                            f'port {port}, retry with sandbox_grants ["host:localhost:{port}"]'
                        )
        if host := self._outbound.open_question:
            self.owner.tell_model(f"a command is waiting for the user's answer about {host}")
        return self.owner.take_notes()

    def close(self) -> None:
        if self._proxy:
            self._proxy.scope.cancel()
        self._proxy = self._network = None

    async def _prepared(self, policy: Policy) -> _Proxy | None:
        async with self._starting:
            if self._network != policy.temp_directory:
                self.close()
                try:
                    self._proxy, self.failure = await self._tasks.start(self._serve, policy), None
                except DshError as error:
                    self.failure = str(error)
                self._network = policy.temp_directory
        await self._outbound.refresh()
        if self._proxy:
            await self._proxy.ports.refresh()
        return self._proxy

    async def _serve(self, policy: Policy, task_status: TaskStatus[_Proxy]) -> None:
        async with self._sandbox.gateway(policy) as gateway:
            try:
                async with task_group() as tasks:
                    ports = Ports(self._rules, self.owner, self._commands, gateway, tasks)
                    proxy = _Proxy(gateway, ports, tasks.cancel_scope)
                    task_status.started(proxy)
                    while True:
                        arrival, proxy.was_used = await gateway.arrival(), True
                        tasks.start_soon(self._outbound.decide, gateway, arrival)
            # Leaving the block closes the proxy, so whatever went wrong, the network is off.
            except Exception as error:
                if self._commands.running:
                    self.owner.tell_model(f"the proxy stopped, so the network was off ({error})")
                if self._proxy is proxy:
                    self._proxy = self._network = None

    async def _forward(self, proxy: _Proxy) -> None:
        """Clients such as psql know no proxy, so the machine's services appear where they are."""
        gateway, wanted = proxy.gateway, set[tuple[str, int]]()
        for rule in (each.rule for each in self._outbound.allowances()):
            if rule.is_loopback and gateway.own_loopback:
                ports = {rule.port} if rule.port else await gateway.listening(outside=True)
                wanted |= {(rule.host, port) for port in ports - proxy.ports.reserved}
        for host, port in proxy.forwarded - wanted:
            proxy.forwarded.discard((host, port))
            await gateway.stop_forwarding(host, port)
        for host, port in sorted(wanted - proxy.forwarded):
            if await gateway.forward(host, port):
                proxy.forwarded.add((host, port))
            elif all(port != other for _, other in proxy.forwarded):
                self.owner.tell_model(f"{host}:{port} is this session's server, not the machine's")

    async def _end(self, proxy: _Proxy, command: Command) -> None:
        self._commands.end(command)
        with anyio.move_on_after(_PARTING_SECONDS, shield=True), suppress(DshError):
            await proxy.ports.settle()
            if not self._commands.running:
                proxy.ports.withdraw_questions()
                async with self.owner.asking:  # So that its end is logged before the result.
                    pass
                if proxy.was_used and not self._commands.running:
                    proxy.was_used = False
                    await proxy.gateway.cut()
