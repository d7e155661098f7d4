"""The permissions seam: one switch, for people, over sandbox mode and approval policy."""

from abc import abstractmethod
from collections.abc import Sequence

from dsh_kernel import Service
from dsh_session import Session

__all__ = ["CUSTOM", "Permissions"]

CUSTOM = "custom"
"""What `current` gives when no preset fits. It cannot be selected."""


class Permissions(Service):
    @property
    @abstractmethod
    def names(self) -> Sequence[str]: ...

    @abstractmethod
    def set(self, session: Session, name: str) -> None:
        """Log the choice, then each setting that it changes. Choosing it again logs nothing.

        Raises `UNKNOWN_PRESET`, or `CANNOT_CONFINE` if the profile's tools would ignore the preset.
        """

    def set_on_use(self, session: Session, name: str) -> None:
        """Like `set`, but a wider mode may wait for the next turn, and lapse if none comes.

        So looking at a stored session does not widen it for good. `current` gives `name` at once.
        """
        self.set(session, name)

    @abstractmethod
    def current(self, session: Session) -> str:
        """The preset last chosen if it still fits, else the first that fits, else `CUSTOM`."""

    def after_plan(self, session: Session) -> str:
        """Like `current`, but for a planning session the preset that it will go back to."""
        return self.current(session)
