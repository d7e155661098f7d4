"""The language server seam: read-only questions about code, with no raw protocol access."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Generic, Literal, NamedTuple, TypeVar

from dsh_kernel import DshError, Service
from dsh_session import Session

__all__ = [
    "Answer",
    "Diagnostic",
    "Location",
    "Lsp",
    "LspError",
    "Position",
    "Relation",
    "Severity",
    "Source",
    "Symbol",
]

T = TypeVar("T")

Relation = Literal["definition", "references", "implementation"]
Severity = Literal["error", "warning", "information", "hint"]


class LspError(DshError):
    """Its code is `LSP_` and one of:

    `UNAVAILABLE`, `OUTSIDE_WORKSPACE`, `UNSUPPORTED_OPERATION`, `NOT_READY`, `TIMEOUT`,
    `SERVER_FAILED`, `REQUEST_FAILED`, `MALFORMED_RESPONSE`.
    """


class Source(NamedTuple):
    path: str
    """A file in the workspace. Its extension picks the language."""
    session: Session | None = None
    """Whose workspace and sandbox policy apply."""


class Position(NamedTuple):
    """Both count from 0."""

    line: int
    character: int
    """In UTF-16 units: an emoji counts twice."""


class Location(NamedTuple):
    path: str
    """A real path in the world, or a URI for what is not a file."""
    position: Position


class Diagnostic(NamedTuple):
    location: Location
    severity: Severity
    message: str
    code: str | None = None


class Symbol(NamedTuple):
    location: Location
    name: str
    kind: str
    container: str = ""


class Answer(NamedTuple, Generic[T]):
    items: Sequence[T]
    doubts: Sequence[str] = ()
    """Why the items may be incomplete or out of date. Show them with the items."""


class Lsp(Service):
    """Answers are about the files as they are on disk now, however they were changed.

    No answer names a file that the session may not read. Every call has a deadline, and may be
    cancelled or overlap others. It raises `LspError`, or `FsError` if the source cannot be read.
    """

    def is_running(self, source: Source) -> bool:
        """Whether a question about this file would find a server that has started already."""
        return False

    @abstractmethod
    async def locate(self, source: Source, at: Position, relation: Relation) -> Answer[Location]:
        """References include the declaration."""

    @abstractmethod
    async def hover(self, source: Source, at: Position) -> Answer[str]:
        """The type and the documentation, as blocks of text."""

    @abstractmethod
    async def diagnostics(self, source: Source) -> Answer[Diagnostic]:
        """Those of the current text, or `LSP_NOT_READY`. Silence is never taken for a pass."""

    @abstractmethod
    async def symbols(self, source: Source, query: str | None = None) -> Answer[Symbol]:
        """The file's symbols. With `query`, the workspace's that match, in the file's language."""
