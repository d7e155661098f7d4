"""A plugin's signature is its manifest."""

import inspect
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from types import NoneType
from typing import NamedTuple, TypeVar, get_args, get_type_hints

from dsh_kernel._events import Events
from dsh_kernel._service import Service
from dsh_kernel._values import Config
from dsh_kernel._wrapper import Wrapper


class Slot(str):
    """As a plugin's parameter: the name under which the plugin is mounted."""


class Need(NamedTuple):
    parameter: str
    key: type
    optional: bool


@dataclass(frozen=True, eq=False)
class Plugin:
    """What `@plugin`, `@provider` and `@wrapper` make of an async generator."""

    start: Callable[..., AbstractAsyncContextManager[object]]
    parameters: tuple[Need, ...]
    provides: type[Service] | None
    world: str | None
    wraps: type[Service] | None = None

    @property
    def yields(self) -> type[Service] | None:
        """The service that it provides or wraps."""
        return self.provides or self.wraps

    @cached_property
    def needs(self) -> Sequence[Need]:
        """The services that other plugins must provide."""
        return [need for need in self.parameters if issubclass(need.key, Service)]

    @property
    def config(self) -> type[Config] | None:
        return next((need.key for need in self.parameters if issubclass(need.key, Config)), None)


class KernelParameter:
    """Marks `Scope`, which is defined later, as something that a plugin may ask for."""


S = TypeVar("S", bound=Service)


def plugin(function: Callable[..., AsyncIterator[None]]) -> Plugin:
    """Declare a plugin that provides no service.

    Parameters are its needs: services (`X | None` is optional), its `Config`, and `Events`,
    `Scope` or `Slot`. What follows `yield` is teardown.
    """
    return Plugin(asynccontextmanager(function), _parameters(function), None, None)


def provider(
    key: Callable[..., S], *, world: str | None = None
) -> Callable[[Callable[..., AsyncIterator[S]]], Plugin]:
    """Declare a plugin that yields the service `key`.

    `world` names the machine whose files or processes it touches. Worlds cannot be mixed.
    """
    service = _service(key, "@provider")
    return lambda function: Plugin(
        asynccontextmanager(function), _parameters(function), service, world
    )


def provided(key: Callable[..., S], service: S) -> Plugin:
    """A provider of an object that the host already has."""

    async def given() -> AsyncIterator[S]:
        yield service

    return Plugin(asynccontextmanager(given), (), _service(key, "provided"), None)


def wrapper(
    key: Callable[..., S],
) -> Callable[[Callable[..., AsyncIterator[S | Wrapper[S]]]], Plugin]:
    """Declare a plugin that takes the service `key`, and yields one that others get in its place.

    It is in the world of whatever it wraps. Of several wrappers, the last one is outermost.
    """
    service = _service(key, "@wrapper")

    def declare(function: Callable[..., AsyncIterator[S | Wrapper[S]]]) -> Plugin:
        needs = _parameters(function)
        if not any(need.key is service and not need.optional for need in needs):
            raise TypeError(f"{function.__name__} must take the {service.__name__} that it wraps")
        return Plugin(asynccontextmanager(function), needs, None, None, service)

    return declare


def _service(key: object, taker: str) -> type[Service]:
    # Keys are typed as callables because mypy refuses an abstract class as `type[S]`.
    if not (isinstance(key, type) and issubclass(key, Service)):
        raise TypeError(f"{taker} takes a Service class, not {key!r}")
    return key


def _parameters(function: Callable[..., object]) -> tuple[Need, ...]:
    if not inspect.isasyncgenfunction(function):
        raise TypeError(f"{function.__name__} must be an `async def` with one `yield`")
    hints = get_type_hints(function)
    needs = []
    for name in inspect.signature(function).parameters:
        members = get_args(hints.get(name)) or (hints.get(name),)
        key, *others = [member for member in members if member is not NoneType]
        allowed = (Service, Config, Events, Slot, KernelParameter)
        if others or not (isinstance(key, type) and issubclass(key, allowed)):
            raise TypeError(
                f"{function.__name__}({name}): annotate it with a service, a Config, "
                "Events, Scope or Slot"
            )
        needs.append(Need(name, key, optional=NoneType in members))
    return tuple(needs)
