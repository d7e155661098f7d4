"""Which of a harness's notices concern one of its sessions."""

from dsh_kernel import Scope
from dsh_launch import NOTICE


class Notices:
    """Those of one agent and its subagents, and once each, those that came from no agent."""

    def __init__(self, general: list[str]) -> None:
        """The harness's `on_notice` must append every notice to `general`."""
        self._general = general
        self._shown: set[str] = set()
        self._own: list[str] = []

    async def follow(self, scope: Scope) -> None:
        """For the agent's `setup`."""

        def claim(_: str) -> None:
            # Ancestors hear first, so it has just been taken for a general one.
            self._own.append(self._general.pop())

        scope.hold(scope.events.on(NOTICE, claim))

    def unread(self) -> list[str]:
        general = [text for text in dict.fromkeys(self._general) if text not in self._shown]
        self._shown.update(general)
        own, self._own = self._own, []
        return general + own
