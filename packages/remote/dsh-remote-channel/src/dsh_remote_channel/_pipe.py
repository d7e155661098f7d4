"""All that a provider has to supply."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from dsh_remote import RemoteError

SHELL = "/bin/sh"
"""The whole remote command. One plain word means the same to every login shell, and to none."""


class Pipe(ABC):
    """The stdin and stdout of `SHELL` on the far side."""

    carries_bytes = True
    """If output has to be text, the helper writes it as lines of base64."""

    @abstractmethod
    async def send(self, data: bytes) -> None:
        """Raises `OSError` once the far side has gone."""

    @abstractmethod
    async def receive(self) -> bytes:
        """Empty at the end."""

    @abstractmethod
    async def failure(self) -> RemoteError:
        """Why the pipe ended before the helper had started."""


class Route(NamedTuple):
    name: str
    """The far side, in messages."""
    open: Callable[[], AbstractAsyncContextManager[Pipe]]
    """Connects, or raises `RemoteError`."""


def printable(text: str) -> str:
    """The end of what the far side said, on one line that cannot drive a terminal."""
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())[-600:]
