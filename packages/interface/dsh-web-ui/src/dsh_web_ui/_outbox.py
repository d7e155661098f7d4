"""What waits to be sent to one page."""

from collections.abc import Mapping

import anyio

Update = Mapping[str, object]
"""A JSON object. Its `type` names the page's handler."""


class Outbox:
    """Posting never waits, so a slow page cannot hold up an agent."""

    def __init__(self) -> None:
        self.is_watched = True
        """Whether the page is in front of the person."""
        self.subagent: str | None = None
        """The one whose session the page shows beside its own."""
        self._updates: list[Update] = []
        self._filled = anyio.Event()

    def post(self, update: Update) -> None:
        self._updates.append(update)
        self._filled.set()

    async def take(self) -> list[Update]:
        await self._filled.wait()
        updates, self._updates, self._filled = self._updates, [], anyio.Event()
        return updates
