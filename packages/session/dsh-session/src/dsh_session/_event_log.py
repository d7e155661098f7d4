"""The events of an open session, and what has been folded from them."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeVar

from typing_extensions import override

from dsh_session._events import SessionEvent
from dsh_session._lazy import LazySequence
from dsh_session._pages import Pages
from dsh_session._projections import Projection, eager_projections

T = TypeVar("T")


class EventLog(LazySequence[SessionEvent]):
    """Only the latest events stay in memory. An older one is parsed again each time it is read.

    Before events leave memory, the eager projections take them in, and so do those that this log
    has been asked for. So a resume parses a long log once, however many eager ones are read.
    """

    def __init__(self, events: Iterable[SessionEvent] = ()) -> None:
        self._pages = Pages()
        self._folded: dict[Projection[Any], tuple[int, Any]] = {}
        for event in events:
            self.add(event, event.to_json())

    @override
    def __len__(self) -> int:
        return len(self._pages)

    @override
    def item(self, index: int) -> SessionEvent:
        return self._pages.item(index)

    def add(self, event: SessionEvent, line: bytes) -> None:
        """`line` is the event as JSON."""
        pages = self._pages
        pages.add(event, line)
        while count := pages.due():
            for projection in [*self._folded, *([] if pages.first_recent else eager_projections())]:
                # Whoever reads this projection meets the error again, and nobody else should.
                with suppress(Exception):
                    self._fold(projection, pages.first_recent + count)
            pages.put_away(count)

    def project(self, projection: Projection[T]) -> T:
        return self._fold(projection, len(self._pages))

    def _fold(self, projection: Projection[T], stop: int) -> T:
        pages, apply = self._pages, projection.apply
        # Popped, so that an `apply` that raises leaves no half-folded state behind.
        start, state = self._folded.pop(projection, None) or (0, projection.begin(pages))
        if start < stop:
            for event in pages.span(start, stop) or pages[start:stop]:
                state = apply(state, event)
        self._folded[projection] = max(start, stop), state
        folded: T = state
        return folded
