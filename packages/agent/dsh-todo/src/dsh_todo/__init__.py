"""An agent's to-do list, as it is kept in the log."""

from typing import Literal

from dsh_kernel import Value
from dsh_session import HistoryRewound, Projection, Record, SessionEvent

__all__ = ["TODOS", "Todo", "TodoStatus", "TodosWritten"]

TodoStatus = Literal["pending", "in_progress", "completed"]


class Todo(Value):
    content: str
    status: TodoStatus


class TodosWritten(Record):
    """The whole list from here on."""

    type = "todo/write"
    todos: tuple[Todo, ...]


class _Version(tuple[Todo, ...]):
    """A list that knows the one before it, for an undo to go back to."""

    since = -1
    before: "_Version | None" = None


def _apply(todos: tuple[Todo, ...], event: SessionEvent) -> tuple[Todo, ...]:
    latest = then = todos if isinstance(todos, _Version) else _Version(todos)
    match event.record:
        case TodosWritten(todos=written):
            version = _Version(written)
        case HistoryRewound(to=to):
            while then.before is not None and then.since > to:
                then = then.before
            version = _Version(then)
        case _:
            return latest
    version.since, version.before = event.seq, latest
    return version


TODOS = Projection[tuple[Todo, ...]](_Version, _apply, eager=True)
"""The list as the model last wrote it, in the turns that are not undone."""
