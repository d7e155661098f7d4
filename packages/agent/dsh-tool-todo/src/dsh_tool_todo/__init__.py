"""The todo_write tool: a plan that the user can watch."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from pydantic import Field
from pydantic_core import from_json

from dsh_compaction import ESSENTIALS
from dsh_kernel import DshError, Events, Next, plugin
from dsh_llm import Message, ToolCall
from dsh_todo import Todo, TodoStatus, TodosWritten
from dsh_tools import Invocation, ToolArgs, Tools, ToolTraits, parse_arguments, tool

__all__ = ["tool_todo"]

_SOURCE = "todo"


# The order says the priority, and the status whether an item is active.
class Item(
    ToolArgs, spellings={"step": "content", "activeForm": None, "id": None, "priority": None}
):
    content: str = Field(min_length=1, max_length=500)
    status: TodoStatus


class TodoArgs(ToolArgs, spellings={"plan": "todos", "explanation": None}):
    todos: list[Item] = Field(max_length=50)


async def todo_write(args: TodoArgs, call: Invocation) -> str:
    """Replace the to-do list that the user sees. Use it for work of three steps or more.

    Keep one item in_progress, and mark each completed as soon as it is.
    """
    todos = tuple(Todo(content=item.content, status=item.status) for item in args.todos)
    call.agent.session.append(TodosWritten(todos=todos))
    return f"{sum(todo.status == 'completed' for todo in todos)} of {len(todos)} completed."


async def _keep_the_list(
    history: Sequence[Message], rest: Next[Sequence[Message], tuple[Message, ...]]
) -> tuple[Message, ...]:
    """From the history and not the log, which also has the lists of turns that were undone."""
    text, calls = "", dict[str, ToolCall]()
    for message in history:
        calls = {c.id: c for c in message.tool_calls if c.name == "todo_write"} or calls
        if message.source.kind == "plugin" and message.source.name == _SOURCE:
            text = message.text
        elif (call := calls.pop(message.tool_call_id or "", None)) and not message.is_error:
            with suppress(DshError, ValueError):
                items = parse_arguments(TodoArgs, from_json(call.arguments)).todos
                text = "".join(f"\n- [{item.status}] {item.content}" for item in items)
                text = text and f"Your to-do list:{text}"
    return (*await rest(history), *([Message.from_plugin(_SOURCE, text)] if text else []))


@plugin
async def tool_todo(tools: Tools, events: Events | None = None) -> AsyncIterator[None]:
    with (
        tools.register(tool(todo_write, traits=ToolTraits(kind="plan", read_only=True))),
        (events or Events()).around(ESSENTIALS, _keep_the_list),
    ):
        yield
