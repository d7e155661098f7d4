"""What the session's log says, so that a resumed session knows it too."""

from sys import intern
from typing import NamedTuple

from dsh_session import Projection, SessionEvent, ToolReturned, UserMessage

CONTEXTS = ("agents-md", "agents-md-nested")
"""Two, so that finding a file in a subdirectory does not send the project's own again."""


class Trail(NamedTuple):
    touched: list[str]
    """The files that the file tools have read or changed."""
    told: set[str]


def _follow(trail: Trail, event: SessionEvent) -> Trail:
    match event.record:
        case ToolReturned(error=None, meta={"file": str(path)}):
            trail.touched.append(intern(path))
        case ToolReturned(error=None, meta={"files": list(paths)}):
            trail.touched.extend(intern(str(path)) for path in paths)
        case UserMessage(message=message) if message.source.name in CONTEXTS:
            trail.told.add(str(message.source.name))
    return trail


TRAIL = Projection(lambda: Trail([], set()), _follow, eager=True)
