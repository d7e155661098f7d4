from abc import ABC, abstractmethod
from typing import Self


class Service(ABC):  # noqa: B024 - each definition adds the abstract methods
    """The base of every definition. The abstract class itself is the lookup key."""


class Layered(Service):
    """A service of which each child scope gets its own layer, such as a registry of tools."""

    @abstractmethod
    def layer(self) -> Self:
        """A view that sees this one's entries and keeps its own to itself."""
