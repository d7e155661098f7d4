"""The directory-picker seam: how a person chooses a workspace on the harness's machine."""

from abc import abstractmethod
from typing import NamedTuple

from dsh_kernel import DshError, Service

__all__ = [
    "MAX_ENTRIES",
    "BrowsePicker",
    "Directory",
    "DirectoryError",
    "DirectoryPicker",
    "Listing",
    "NativePicker",
]

MAX_ENTRIES = 1000


class DirectoryError(DshError):
    """`DIRECTORY_UNREADABLE`, `DIRECTORY_EXISTS` or `DIRECTORY_CREATE_FAILED`."""

    def __init__(self, code: str, path: str, message: str) -> None:
        super().__init__(code, message)
        self.path = path


class Directory(NamedTuple):
    name: str
    path: str
    hidden: bool = False


class Listing(NamedTuple):
    path: str
    home: str
    crumbs: tuple[Directory, ...]
    """From the root down to `path`."""
    entries: tuple[Directory, ...]
    truncated: bool


class DirectoryPicker(Service):
    """A provider is one of the kinds below. An interface hides a kind that it does not know."""


class NativePicker(DirectoryPicker):
    @abstractmethod
    async def pick(self) -> str | None:
        """An absolute path, or `None` if the person backs out. Cancellation closes the dialog.

        Raises `DIALOG_FAILED`.
        """


class BrowsePicker(DirectoryPicker):
    """Paths are absolute. Both methods raise `DirectoryError`."""

    @abstractmethod
    async def list(self, path: str | None = None) -> Listing:
        """The first `MAX_ENTRIES` folders by name, in `path` or else at home.

        Links are followed, and broken ones left out.
        """

    @abstractmethod
    async def create_directory(self, path: str, name: str) -> str:
        """Make one folder in `path`, which must exist, and give its path."""
