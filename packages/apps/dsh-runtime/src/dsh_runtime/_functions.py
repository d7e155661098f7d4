"""A plain Python function as a tool."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, get_type_hints

from anyio import to_thread
from pydantic import create_model
from pydantic_core import to_json

from dsh_llm import ToolSpec
from dsh_tools import Invocation, Tool, ToolArgs, ToolResult, parameters_of, parse_arguments


def function_tool(function: Callable[..., object]) -> Tool:
    """Parameters become arguments, and the docstring the description.

    It runs in this process, outside any sandbox; in a thread unless it is async. A result other
    than text or a `ToolResult` is sent as JSON.
    """
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{function.__name__}({parameter}): a tool takes named arguments only")
        required = parameter.default is parameter.empty
        fields[name] = (hints.get(name, Any), ... if required else parameter.default)
    model = create_model("Arguments", __base__=ToolArgs, **fields)

    async def execute(call: Invocation) -> ToolResult | str:
        bound = partial(function, **dict(parse_arguments(model, call.arguments)))
        if inspect.iscoroutinefunction(function):
            result = bound()
        else:
            # A thread cannot be stopped, so a timeout or Ctrl-C leaves it behind.
            result = await to_thread.run_sync(bound, abandon_on_cancel=True)
        if inspect.isawaitable(result):
            result = await result
        return result if isinstance(result, str | ToolResult) else to_json(result).decode()

    description = inspect.getdoc(function) or ""
    spec = ToolSpec(
        name=function.__name__, description=description, parameters=parameters_of(model)
    )
    return Tool(spec, execute)
