"""An agent's to-do list, as it is kept in the log."""

from typing import Literal

from dsh_kernel import Value
from dsh_session import Projection, Record

__all__ = ["TODOS", "Todo", "TodoStatus", "TodosWritten"]

TodoStatus = Literal["pending", "in_progress", "completed"]


class Todo(Value):
    content: str
    status: TodoStatus


class TodosWritten(Record):
    """The whole list from here on."""

    type = "todo/write"
    todos: tuple[Todo, ...]


TODOS = Projection[tuple[Todo, ...]](
    tuple,
    lambda todos, event: event.record.todos if isinstance(event.record, TodosWritten) else todos,
)
