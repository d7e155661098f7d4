"""Typed events: one kind to observe, one kind to take part in."""

import inspect
import logging
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Generic, NamedTuple, TypeVar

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
    """Async middleware. A listener that does not call `next` decides; errors propagate."""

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
        if inspect.iscoroutinefunction(listener):
            raise TypeError(f"A listener of {event.name} is never awaited, so it cannot be async")
        return self._listening(event, listener)

    def around(
        self,
        waterfall: Waterfall[In, Out],
        listener: Callable[[In, Next[In, Out]], Awaitable[Out]],
    ) -> AbstractContextManager[None]:
        """Take part in `waterfall` during a `with` block."""
        return self._listening(waterfall, listener)

    def emit(self, event: Event[T], value: T) -> None:
        for listener in self._snapshot(event):
            try:
                listener.call(value)
            except Exception:
                _log.exception("A listener of %s failed", event.name)

    async def run(self, waterfall: Waterfall[In, Out], value: In, last: Next[In, Out]) -> Out:
        """Pass `value` through the listeners and then `last`."""
        step = last
        for listener in reversed(self._snapshot(waterfall)):
            step = _link(waterfall, listener.call, step)
        return await step(value)

    def _snapshot(self, key: object) -> list[_Listener]:
        return [listener for table in self._tables for listener in table.get(key, ())]

    @contextmanager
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
            raise RuntimeError(f"A listener of {waterfall.name} called next twice")
        used = True
        return rest(value)

    return lambda value: listener(value, rest_once)
