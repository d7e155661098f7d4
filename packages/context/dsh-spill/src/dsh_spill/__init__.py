"""The spill seam: a tool's output within a budget, and the whole of it in a file."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from dsh_kernel import Service
from dsh_session import Session
from dsh_spill._folding import Line, folded, unfolded
from dsh_spill._screen import on_screen
from dsh_subprocess import Collected

__all__ = ["Line", "Shown", "Spill", "folded", "on_screen", "unfolded"]


class Shown(NamedTuple):
    text: str
    is_cut: bool = False


class Spill(Service):
    """Text that is cut says so, and names the file that has all of it if one could be written.

    What is left out is marked `[... WHAT omitted ...]`. Nothing here raises for a failure to save.
    """

    @abstractmethod
    async def fit(self, session: Session, text: str, *, verbatim: bool = False) -> str:
        """A tool's result as the model should get it. Fitting it again changes nothing.

        `verbatim` is for a tool that gives pages of a document. Its text is only cut, and only if
        it is far too long for a page.
        """

    @abstractmethod
    async def fit_streams(self, session: Session, streams: Sequence[Collected]) -> Sequence[Shown]:
        """The same for a command's streams, which share the budget and may be in files already."""

    @abstractmethod
    async def save(self, session: Session, text: str, name: str | None = None) -> str | None:
        """The path of a new file that the session's tools can read, or `None` if there is none."""
