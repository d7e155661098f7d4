"""The todo_write tool: a plan that the user can watch."""

from collections.abc import AsyncIterator

from pydantic import Field

from dsh_kernel import plugin
from dsh_todo import Todo, TodoStatus, TodosWritten
from dsh_tools import Invocation, ToolArgs, Tools, ToolTraits, tool

__all__ = ["tool_todo"]


class Item(ToolArgs):
    content: str = Field(min_length=1, max_length=500)
    status: TodoStatus


class TodoArgs(ToolArgs):
    todos: list[Item] = Field(max_length=50)


async def todo_write(args: TodoArgs, call: Invocation) -> str:
    """Replace the to-do list that the user sees. Use it for work of three steps or more.

    Keep one item in_progress, and mark each completed as soon as it is.
    """
    todos = tuple(Todo(content=item.content, status=item.status) for item in args.todos)
    call.agent.session.append(TodosWritten(todos=todos))
    return f"{sum(todo.status == 'completed' for todo in todos)} of {len(todos)} completed."


@plugin
async def tool_todo(tools: Tools) -> AsyncIterator[None]:
    with tools.register(tool(todo_write, traits=ToolTraits(kind="plan", read_only=True))):
        yield
