"""Typed events: one kind to observe, one kind to take part in."""

import inspect
import logging
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, Generic, NamedTuple, TypeVar

from dsh_kernel._errors import describe
from dsh_kernel._registration import registration

T = TypeVar("T")
In = TypeVar("In")
Out = TypeVar("Out")

Next = Callable[[In], Awaitable[Out]]
"""The rest of a waterfall. It may be called once."""

_log = logging.getLogger("dsh")


class Event(Generic[T]):
    """Something that happened. A listener's error is logged, and the others still run."""

    def __init__(self, name: str) -> None:
        self.name = name


class Waterfall(Generic[In, Out]):
    """Async middleware. A listener that does not call `rest` decides; errors propagate."""

    def __init__(self, name: str) -> None:
        self.name = name


class _Listener(NamedTuple):
    rank: int
    call: Callable[..., Any]


class Events:
    """One plugin's access to the events of its scope.

    A dispatch reaches this scope and its ancestors, never siblings. Ancestors come first, then
    plugins in plan order, so neither a restart nor a child scope can get ahead of a policy.
    """

    def __init__(
        self, tables: tuple[dict[object, list[_Listener]], ...] = (), rank: int = sys.maxsize
    ) -> None:
        self._tables = tables or ({},)
        self._rank = rank

    def child(self) -> "Events":
        return Events((*self._tables, {}))

    def ranked(self, rank: int) -> "Events":
        return Events(self._tables, rank)

    def on(self, event: Event[T], listener: Callable[[T], object]) -> AbstractContextManager[None]:
        """Observe `event` during a `with` block. The listener must not block."""
        if isinstance(event, Waterfall):
            raise TypeError(f"{event.name} is a waterfall, so use events.around")
        if inspect.iscoroutinefunction(listener):
            raise TypeError(f"A listener of {event.name} is never awaited, so it cannot be async")
        return self._listening(event, listener)

    def around(
        self,
        waterfall: Waterfall[In, Out],
        listener: Callable[[In, Next[In, Out]], Awaitable[Out]],
    ) -> AbstractContextManager[None]:
        """Take part in `waterfall` during a `with` block."""
        if isinstance(waterfall, Event):
            raise TypeError(f"{waterfall.name} is an event, so use events.on")
        return self._listening(waterfall, listener)

    def emit(self, event: Event[T], value: T) -> None:
        for listener in self._snapshot(event):
            try:
                listener.call(value)
            except Exception as error:
                who = _named(listener.call, event.name)
                _log.exception("%s failed: %s", who, describe(error))

    async def run(self, waterfall: Waterfall[In, Out], value: In, last: Next[In, Out]) -> Out:
        """Pass `value` through the listeners and then `last`."""
        step = last
        for listener in reversed(self._snapshot(waterfall)):
            step = _link(waterfall, listener.call, step)
        return await step(value)

    def _snapshot(self, key: object) -> list[_Listener]:
        return [listener for table in self._tables for listener in table.get(key, ())]

    @registration
    def _listening(self, key: object, call: Callable[..., Any]) -> Iterator[None]:
        listener = _Listener(self._rank, call)
        listeners = self._tables[-1].setdefault(key, [])
        listeners.append(listener)
        listeners.sort(key=lambda each: each.rank)
        try:
            yield
        finally:
            listeners.remove(listener)


def _link(
    waterfall: Waterfall[In, Out], listener: Callable[..., Awaitable[Out]], rest: Next[In, Out]
) -> Next[In, Out]:
    used = False

    def rest_once(value: In) -> Awaitable[Out]:
        nonlocal used
        if used:
            raise RuntimeError(f"A listener of {waterfall.name} called `rest` twice")
        used = True
        return rest(value)

    async def step(value: In) -> Out:
        if not inspect.isawaitable(pending := listener(value, rest_once)):
            raise TypeError(f"{_named(listener, waterfall.name)} must be an `async def`")
        if inspect.iscoroutine(answer := await pending):
            answer.close()
            raise TypeError(f"{_named(listener, waterfall.name)} must `await` what it returns")
        return answer

    return step


def _named(listener: Callable[..., object], event: str) -> str:
    name = getattr(listener, "__qualname__", type(listener).__name__).replace(".<locals>", "")
    return f"The listener {name} of {event}"
