from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import fields, replace
from typing import Any, Literal, NamedTuple, Self

import anyio
from pydantic import model_validator
from typing_extensions import override

from dsh_host_sandbox._gateway import open_gateway
from dsh_kernel import Config
from dsh_portable.errors import HostError
from dsh_sandbox import Confined, Gateway, Policy, Sandbox, SandboxUnavailableError, Survey
from dsh_subprocess import Runner, Spawn

HostCall = Callable[[str, Mapping[str, object]], Awaitable[object]]
"""Calls one method of a `SandboxHost` by name, with keyword arguments. It raises `HostError`.

A name that starts with `gateway.` is a method of `Gateways`.
"""

_APPEARED = "appeared during this session, and git or another program obeys it. Check it first."


class SandboxConfig(Config):
    backend: Literal["auto", "bubblewrap", "landlock", "seatbelt", "windows"] = "auto"
    """`auto` takes the first that really runs."""
    require: Literal["any", "full"] = "any"
    """`full` refuses a backend that enforces only part of the policy."""
    runner_command: list[str] = []  # noqa: RUF012 - pydantic copies it
    """A program that takes bubblewrap's arguments, to use instead of any backend."""

    @model_validator(mode="after")
    def _one_choice(self) -> Self:
        if self.runner_command and self.backend != "auto":
            raise ValueError("set either backend or runner_command, not both")
        return self


class Enforcement(NamedTuple):
    backend: str
    gaps: Mapping[str, str]
    """By the name of the property that is not enforced."""
    skipped: Sequence[str]
    """Why each stronger backend cannot be used."""


class HostSandbox(Sandbox):
    def __init__(self, call: HostCall, config: SandboxConfig) -> None:
        self._call = call
        self._config = config
        self.needed = anyio.Event()
        """Set once there is no point in putting off the choice of a backend."""
        self.unreleased: set[str] = set()
        """The temp directories of the sessions that have run a command in a private home."""

    @override
    async def confine(self, spawn: Spawn, policy: Policy) -> Confined:
        self.needed.set()
        answer = await self._ask(
            "confine",
            argv=list(spawn.argv),
            env=dict(spawn.env),
            policy=_plain(policy),
            cwd=spawn.cwd,
            terminal=spawn.stdout == "ignore",
        )
        self.check(answer["backend"], answer["gaps"])
        if policy.private:
            self.unreleased.add(policy.temp_directory)
        argv, (words, state) = tuple(answer["argv"]), answer.get("runner") or (0, "")
        return Confined(
            replace(
                spawn,
                argv=argv,
                cwd=answer.get("cwd", spawn.cwd),
                env=answer["env"],
                report=answer["report"],
                runner=Runner(argv[:words], state) if state else None,
            ),
            answer["backend"],
            tuple(answer["gaps"].values()),
            tuple(answer["denial_signatures"]),
            tuple(answer.get("outdated_signatures", ())),
        )

    @override
    async def survey(self, workspace: str, paths: Sequence[str]) -> Survey:
        return Survey(**await self._ask("survey", workspace=workspace, paths=list(paths)))

    @override
    @asynccontextmanager
    async def gateway(self, policy: Policy) -> AsyncIterator[Gateway]:
        self.needed.set()
        entry = await self._ask("network_entry", policy=_plain(replace(policy, proxy_port=1)))
        async with open_gateway(
            self._ask, entry["python"], entry["gaps"].get("network")
        ) as gateway:
            yield gateway

    async def inspect(self, policy: Policy) -> Enforcement:
        self.needed.set()
        return Enforcement(**await self._ask("inspect", policy=_plain(policy)))

    async def release(self, temp_directory: str) -> Sequence[str]:
        """Gives the notices for the user."""
        self.unreleased.discard(temp_directory)
        answer = await self._ask("release", temp_directory=temp_directory)
        return [*(f"{path} {_APPEARED}" for path in answer["appeared"]), *answer.get("notices", ())]

    async def left(self, policy: Policy) -> Sequence[str]:
        """What commands have added to the private home since this was last asked."""
        return list((await self._ask("left", temp_directory=policy.temp_directory))["names"])

    def check(self, backend: str, gaps: Mapping[str, str]) -> None:
        if gaps and self._config.require == "full":
            raise SandboxUnavailableError(
                f'[sandbox] has require = "full", but under {backend} {"; ".join(gaps.values())}. '
                'On Linux, install bubblewrap and allow user namespaces. Or set require = "any".'
            )

    async def _ask(self, operation: str, **arguments: object) -> Any:
        try:
            return await self._call(operation, arguments)
        except HostError as error:
            raise SandboxUnavailableError(str(error)) from error


def _plain(policy: Policy) -> dict[str, object]:
    values = {field.name: getattr(policy, field.name) for field in fields(policy)}
    return {key: list(each) if isinstance(each, tuple) else each for key, each in values.items()}
