"""Which of a session's ports the user reaches."""

from contextlib import suppress

import anyio
from anyio.abc import TaskGroup

from dsh_approval import Answer
from dsh_kernel import DshError
from dsh_network import PortDecided, Reason, Wanted
from dsh_network_proxy import _wording
from dsh_network_proxy._commands import Command, Commands, Once
from dsh_network_proxy._owner import Owner
from dsh_network_proxy._publishing import Publication
from dsh_sandbox import Gateway, NetworkRules

_QUICK_SECONDS, _SLOW_SECONDS = 0.2, 1.5
_QUICK_LOOKS = 50
"""A server mostly starts soon after its command does."""


class Ports:
    """They last as long as one gateway does."""

    def __init__(
        self,
        rules: NetworkRules,
        owner: Owner,
        commands: Commands,
        gateway: Gateway,
        tasks: TaskGroup,
    ) -> None:
        self._listed = rules.publish_ports
        self._kept: list[object] = []
        self._owner = owner
        self._commands = commands
        self._gateway = gateway
        self._tasks = tasks
        self._published: dict[int, Publication] = {}
        self._offered: dict[int, anyio.CancelScope] = {}
        """Each port that a job listens on. Cancelling withdraws the question about it."""
        self._looks = 0
        self._is_watching = False

    @property
    def reserved(self) -> set[int]:
        """Forwarding one of these into the session would take it from the session's server."""
        return {*self._allowed(), *(each.local_port for each in self._published.values())}

    @property
    def published(self) -> dict[int, int]:
        return {port: each.local_port for port, each in self._published.items()}

    async def refresh(self) -> None:
        self._kept = [each.get("port") for each in await self._owner.kept("port")]

    async def settle(self) -> None:
        """Ports are held only while a command runs, so that the user's own server can have them."""
        allowed = self._allowed() if self._commands.running else {}
        for port in self._published.keys() - allowed.keys():
            await self._published.pop(port).close()
        if allowed and not self._gateway.own_loopback:
            self._owner.tell_user("No port is published: under this sandbox, servers cannot run.")
        elif not self._owner.is_subagent:  # Its parent is more likely to be the one that serves.
            for port in allowed.keys() - self._published.keys():
                with suppress(OSError):  # Another is found once the session listens.
                    await self._publish(port, port)

    def watch(self) -> None:
        self._looks = 0
        if self._commands.newest_job and self._gateway.own_loopback and not self._is_watching:
            self._is_watching = True
            self._tasks.start_soon(self._watch)

    def withdraw_questions(self) -> None:
        while self._offered:
            self._offered.popitem()[1].cancel()

    async def ask_ahead(self, port: int, wanted: Wanted) -> None:
        if not self._gateway.own_loopback:
            raise DshError("NETWORK_DENIED", "servers cannot run under this sandbox's backend")
        async with self._owner.asking:
            if port not in self._allowed():
                reason = f"Publish port {port} of this command: {wanted.justification}"
                once, more = self._commands.asked_ahead, f"\n\n{wanted.command}"
                if refusal := await self._ask(once, port, reason, more):
                    raise DshError("NETWORK_DENIED", f"{refusal}. The command did not run.")
        self._owner.tell_model(f"port {port} is granted, and is published once a job listens on it")

    def _allowed(self) -> dict[int, Reason]:
        earlier = [each for each in self._owner.remembered() if isinstance(each, PortDecided)]
        return {
            **dict.fromkeys((each.port for each in earlier), "session"),
            **dict.fromkeys((port for port in self._kept if isinstance(port, int)), "kept"),
            **{port: "user" for once in self._commands.answers for port in once.ports},
            **dict.fromkeys(self._listed, "profile"),
        }

    async def _watch(self) -> None:
        before = frozenset[int]()
        try:
            while job := self._commands.newest_job:
                now = await self._gateway.listening()
                for port in self._offered.keys() - now:
                    self._offered.pop(port).cancel()
                # A test's server comes and goes, so one must be seen twice.
                for port in sorted((now & before) - self._offered.keys()):
                    self._offered[port] = anyio.CancelScope()
                    self._tasks.start_soon(self._offer, job, port, self._offered[port])
                before, self._looks = now, self._looks + 1
                await anyio.sleep(_QUICK_SECONDS if self._looks < _QUICK_LOOKS else _SLOW_SECONDS)
        finally:
            self._is_watching = False
            self.withdraw_questions()

    async def _offer(self, job: Command, port: int, scope: anyio.CancelScope) -> None:
        with scope, suppress(DshError):
            if port not in self._allowed():
                async with self._owner.asking:
                    if not job.asks_about_ports:
                        return
                    reason = f"A job listens on port {port}. Publish it?"
                    if refusal := await self._ask(job.once, port, reason):
                        job.asks_about_ports = False
                        self._owner.tell_model(f"{refusal}. Your own commands still reach it")
                        return
            if (basis := self._allowed().get(port)) and self._commands.running:
                if basis != "user":
                    self._owner.log(PortDecided(port=port, allowed=True, reason=basis))
                await self._announce(port)

    async def _ask(self, once: Once, port: int, reason: str, more: str = "") -> str | None:
        """Why not, if it is not allowed."""
        answer = Answer("cancelled")
        try:
            exposes = _wording.port_exposes(port) + more
            answer = await self._owner.ask("port", {"port": port}, reason, exposes)
        finally:
            allowed, basis, session = self._owner.outcome(answer)
            self._owner.log(
                PortDecided(port=port, allowed=allowed, reason=basis, remembered_by=session)
            )
        if allowed:
            once.ports.add(port)
            return None
        if basis == "user":
            said = f" They said: {answer.note}" if answer.note else ""
            return f"the user chose not to publish port {port}.{said}".removesuffix(".")
        return f"port {port} is not published. The user can do that with --publish {port}"

    async def _announce(self, port: int) -> None:
        for local_port in (port, 0):
            if port not in self._published:
                with suppress(OSError):
                    await self._publish(port, local_port)
        if publication := self._published.get(port):
            url = f"http://localhost:{publication.local_port}"
            why = "" if publication.local_port == port else f", as {port} is not free here"
            self._owner.tell_user(f"The session's port {port} is at {url}{why}.")
            self._owner.tell_model(f"the user can now reach port {port}, at {url}")

    async def _publish(self, port: int, local_port: int) -> None:
        self._published[port] = await Publication.open(self._tasks, self._gateway, port, local_port)
