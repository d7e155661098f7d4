"""Which connections go out."""

from collections.abc import Sequence
from contextlib import suppress

from dsh_approval import Answer
from dsh_kernel import DshError, task_group
from dsh_network import (
    HostDecided,
    HostRule,
    Reason,
    Wanted,
    canonical_host,
    endpoint,
    is_address,
    is_public,
)
from dsh_network_proxy import _wording
from dsh_network_proxy._commands import Allowance, Command, Commands, Once
from dsh_network_proxy._owner import Owner
from dsh_sandbox import Arrival, Gateway, NetworkRules


class _RefusedError(Exception):
    pass


class Outbound:
    def __init__(self, rules: NetworkRules, owner: Owner, commands: Commands) -> None:
        self._listed = [Allowance(HostRule.parse(each), "profile") for each in rules.allow_hosts]
        self._denied = [HostRule.parse(each) for each in rules.deny_hosts]
        self._kept: list[Allowance] = []
        self._owner = owner
        self._commands = commands
        self.open_question: str | None = None
        """The host about which the user is being asked."""

    async def refresh(self) -> None:
        """Another process may have kept or revoked an approval."""
        self._kept = []
        for kept in await self._owner.kept("network"):
            with suppress(ValueError):
                address = str(kept["address"]) if "address" in kept else None
                self._kept.append(Allowance(HostRule.parse(str(kept.get("host"))), "kept", address))

    def allowances(self) -> list[Allowance]:
        once = [allowance for answers in self._commands.answers for allowance in answers.hosts]
        return [*self._standing(), *once]

    def _standing(self) -> list[Allowance]:
        earlier = [
            Allowance(HostRule.parse(each.host), "session", each.address)
            for each in self._owner.remembered()
            if isinstance(each, HostDecided)
        ]
        return [*self._listed, *self._kept, *earlier]

    async def ask_ahead(self, gateway: Gateway, rule: HostRule, wanted: Wanted) -> None:
        once = self._commands.asked_ahead
        try:
            if self._is_denied(rule.host, rule.port):
                raise self._refused(once, str(rule), "profile")
            async with self._owner.asking:
                if not self._allowance(rule.host, rule.port):
                    reason = f"Let this command reach {rule}: {wanted.justification}"
                    answer = await self._put(gateway, rule, None, reason, f"\n\n{wanted.command}")
                    self._take(answer, once, rule, None)
        except _RefusedError as error:
            self._owner.take_notes()  # The error says it.
            raise DshError("NETWORK_DENIED", f"{error}. The command did not run.") from None

    async def decide_own(
        self, once: Once, purpose: str, name: str, port: int, address: str | None
    ) -> bool:
        """A `Gate`, for a connection that passes no proxy."""
        try:
            host, address = canonical_host(name), address and canonical_host(address)
            rule = HostRule.parse(endpoint(host, port))
        except ValueError as error:
            raise DshError("NETWORK_DENIED", f"{name[:100]!a} cannot be reached: {error}") from None
        await self.refresh()
        try:
            if self._is_denied(address or host, port):
                raise self._refused(once, str(rule), "profile")
            if address and is_public(address):
                return True
            async with self._owner.asking:
                known = (*self._standing(), *once.hosts)
                found = (
                    a
                    for a in known
                    if (a.names(host, address, port) if address else a.rule.matches(host, port))
                )
                if allowance := next(found, None):
                    self._log(
                        once, HostDecided(host=str(rule), allowed=True, reason=allowance.reason)
                    )
                else:
                    reason = f"The agent wants to reach {rule}."
                    answer = await self._put(None, rule, address, reason, f"\n\n{purpose}")
                    self._take(answer, once, rule, address)
        except _RefusedError as error:
            self._owner.take_notes()  # The error says it.
            raise DshError("NETWORK_DENIED", f"{error}. Nothing was sent.") from None
        return True

    async def decide(self, gateway: Gateway, arrival: Arrival) -> None:
        try:
            host, addresses = await self._route(gateway, arrival)
        except _RefusedError as error:
            await gateway.refuse(arrival, str(error))
        else:
            # Most programs show only "502", which looks like a refusal.
            if failure := await gateway.admit(arrival, host, addresses):
                text = f"{endpoint(host, arrival.port)} is allowed, but was not reached: {failure}"
                self._owner.tell_model(text)

    async def _route(self, gateway: Gateway, arrival: Arrival) -> tuple[str, Sequence[str]]:
        port = arrival.port
        try:
            host = canonical_host(arrival.host)
            rule = HostRule.parse(endpoint(host, port))
        except ValueError:
            shown = ascii(endpoint(arrival.host[:100], port))
            raise self._refused(self._newest().once, shown, "invalid") from None
        if host.endswith(".invalid"):  # No such name exists, so there is nothing to ask.
            raise self._refused(self._newest().once, str(rule), "invalid")
        if self._is_denied(host, port):
            raise self._refused(self._newest().once, str(rule), "profile")
        # Before the name is looked up, because a name can carry a secret out.
        allowance = self._allowance(host, port) or await self._ask(gateway, arrival, rule, None)
        found = [host] if is_address(host) else await gateway.resolve(host)
        addresses = [canonical_host(each) for each in found if "%" not in each]
        if len(addresses) < len(found) and not addresses:
            raise self._refused(self._newest().once, str(rule), "invalid")
        if any(self._is_denied(address, port) for address in addresses):
            raise self._refused(self._newest().once, str(rule), "profile")
        usable = [each for each in addresses if is_public(each) or self._naming(host, each, port)]
        if addresses and not usable:
            usable = addresses[:1]
            allowance = await self._ask(gateway, arrival, rule, usable[0])
        if allowance.reason != "user":  # Its answer is in the log already.
            decided = HostDecided(host=str(rule), allowed=True, reason=allowance.reason)
            self._log(self._newest().once, decided)
        return host, usable

    async def _ask(
        self, gateway: Gateway, arrival: Arrival, rule: HostRule, address: str | None
    ) -> Allowance:
        host, port, command = rule.host, arrival.port, self._newest()
        async with self._owner.asking:
            if (
                found := self._naming(host, address, port)
                if address
                else self._allowance(host, port)
            ):
                return found
            if command.ended.is_set() and not await gateway.is_waiting(arrival):
                raise _RefusedError("the command has ended")
            command = self._newest() if command.ended.is_set() else command
            decided = command.once.decided
            if (earlier := decided.get((str(rule), address))) and not earlier.allowed:
                raise _RefusedError(_wording.refusal(earlier))
            if _is_full(command.once):
                raise self._refused(command.once, str(rule), "limit")
            answer, reason = Answer("cancelled"), f"A command is waiting to reach {rule}."

            async def withdraw_when_nobody_waits() -> None:
                nonlocal command
                await command.ended.wait()
                while self._commands.newest and await gateway.is_waiting(arrival):
                    command = self._commands.newest or command
                    await command.ended.wait()
                tasks.cancel_scope.cancel()

            async with task_group() as tasks:
                tasks.start_soon(withdraw_when_nobody_waits)
                self.open_question = str(rule)
                try:
                    answer = await self._put(gateway, rule, address, reason)
                finally:
                    self.open_question = None
            return self._take(answer, command.once, rule, address)

    async def _put(
        self,
        gateway: Gateway | None,
        rule: HostRule,
        address: str | None,
        reason: str,
        more: str = "",
    ) -> Answer:
        arguments = {"host": str(rule), **({"address": address} if address else {})}
        exposes = _wording.host_exposes(rule, address, gateway.gap if gateway else None)
        return await self._owner.ask("network", arguments, reason, exposes + more)

    def _take(self, answer: Answer, once: Once, rule: HostRule, address: str | None) -> Allowance:
        allowed, reason, session = self._owner.outcome(answer)
        if not allowed:
            raise self._refused(once, str(rule), reason, address, answer.note)
        decided = HostDecided(
            host=str(rule), allowed=True, reason=reason, address=address, remembered_by=session
        )
        once.decided[decided.host, address] = decided
        self._owner.log(decided)
        once.hosts.append(Allowance(rule, reason, address))
        return once.hosts[-1]

    def _refused(
        self,
        once: Once,
        host: str,
        reason: Reason,
        address: str | None = None,
        note: str | None = None,
    ) -> _RefusedError:
        decided = HostDecided(host=host, allowed=False, reason=reason, address=address)
        if _is_full(once):
            decided = HostDecided(host="*", allowed=False, reason="limit")
        text = _wording.refusal(decided, note)
        if self._log(once, decided):
            self._owner.tell_model(text)
        return _RefusedError(text)

    def _log(self, once: Once, decided: HostDecided) -> bool:
        earlier = once.decided.get((decided.host, decided.address))
        if is_news := earlier is None or earlier.allowed != decided.allowed:
            once.decided[decided.host, decided.address] = decided
            self._owner.log(decided)
        return is_news

    def _newest(self) -> Command:
        if (command := self._commands.newest) is None:
            raise _RefusedError("no command of the session is running")
        return command

    def _is_denied(self, host: str, port: int | None) -> bool:
        return any(rule.matches(host, port) for rule in self._denied)

    def _allowance(self, host: str, port: int | None) -> Allowance | None:
        return next((each for each in self.allowances() if each.rule.matches(host, port)), None)

    def _naming(self, host: str, address: str, port: int) -> Allowance | None:
        return next((each for each in self.allowances() if each.names(host, address, port)), None)


def _is_full(once: Once) -> bool:
    return sum(not each.allowed for each in once.decided.values()) >= _wording.MAX_REFUSED_HOSTS
