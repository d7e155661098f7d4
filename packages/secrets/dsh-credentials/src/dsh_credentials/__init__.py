"""The credentials seam: keys that outlast a shell, each tied to one address."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from dsh_kernel import DshError, Service, unpacks_first

__all__ = ["MAX_KEY_LENGTH", "Credentials", "StoredKey", "checked_key"]

MAX_KEY_LENGTH = 16_384


@unpacks_first(2)
class StoredKey(NamedTuple):
    """All that may be shown of a key."""

    address: str
    source: str
    """Where it is kept, in words."""
    runs_command: bool = False
    """Whether asking for it starts a program, which may want a password."""

    def is_for(self, address: str) -> bool:
        """The path counts too, as a gateway may tell its customers apart by it."""
        ours, theirs = (each.rstrip("/").removesuffix("/v1") for each in (self.address, address))
        return ours == theirs


class Credentials(Service):
    """One key for each name. It lives on the machine that runs dsh, never in the agent's world.

    A store that cannot be read raises `CREDENTIALS_UNREADABLE`, and is left as it is.
    """

    @abstractmethod
    def list(self) -> Mapping[str, StoredKey]:
        """By name. It is quick, and unlocks nothing."""

    @abstractmethod
    async def key(self, name: str, address: str, *, fresh: bool = False) -> str | None:
        """`None` unless a key was stored for that name and that address.

        `fresh` runs its command again. Raises `CREDENTIAL_COMMAND_FAILED`.
        """

    @abstractmethod
    async def store(self, name: str, address: str, key: str) -> None:
        """Replace whatever the name had. Raises as `checked_key` does."""

    @abstractmethod
    async def store_command(self, name: str, address: str, command: str) -> None:
        """Like `store`, for a shell command whose first line of output is the key.

        It is tried first, and a failure changes nothing. The key itself is never stored.
        """

    @abstractmethod
    async def remove(self, name: str) -> bool:
        """Whether there was anything to remove."""

    async def swap(self, name: str, address: str, expected: str | None, key: str | None) -> bool:
        """Store `key`, or with `None` remove it, if `expected` is still stored. Whether it was.

        It is for a token that can be renewed only once. A store that processes share overrides
        this, so that no other writer comes between the check and the change.
        """
        if await self.key(name, address) != expected:
            return False
        if key is None:
            await self.remove(name)
        else:
            await self.store(name, address, key)
        return True


def checked_key(text: str) -> str:
    """A key without the white space around it. Raises `INVALID_CREDENTIAL`."""
    key = text.strip()
    if not key:
        problem = "is empty"
    elif len(key) > MAX_KEY_LENGTH:
        problem = f"is longer than {MAX_KEY_LENGTH:,} characters"
    elif not (key.isascii() and key.isprintable()) or any(mark in key for mark in " \"'"):
        problem = "holds a space, a quote, a line break or a character outside ASCII"
    else:
        return key
    raise DshError("INVALID_CREDENTIAL", f"The key {problem}. Give the key alone.")
