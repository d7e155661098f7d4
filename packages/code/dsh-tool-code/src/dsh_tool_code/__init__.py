"""The `run_code` tool: many calls in one step, of which the model reads only what is printed."""

import math
from collections.abc import AsyncIterator
from dataclasses import replace

from pydantic import Field

from dsh_code import CodeRunner
from dsh_kernel import DshError, plugin
from dsh_tool_code._config import CodeConfig
from dsh_tools import Invocation, ToolArgs, ToolResult, Tools, ToolTraits, tool

__all__ = ["CodeConfig", "tool_code"]

# It has no subject, which rules would read as a shell command.
_TRAITS = ToolTraits(kind="execute", interpreter="python3")


class CodeArgs(ToolArgs):
    code: str = Field(min_length=1, max_length=1_000_000)


@plugin
async def tool_code(config: CodeConfig, tools: Tools, runner: CodeRunner) -> AsyncIterator[None]:
    async def run_code(args: CodeArgs, call: Invocation) -> ToolResult:
        from dsh_tool_code._run import Run

        if call.parent:
            raise DshError("DENIED", "a program cannot start another. Put the code in this one")
        return await Run(call, config).result(runner, args.code)

    description = (
        "Run a Python program that calls your other tools, to loop, filter or fan out in one step. "
        "You get only what it prints. `await tools.NAME(**arguments)` works at the top level, and "
        "returns the tool's text, which that tool may cut, so open files to count or filter them. "
        "A refused or failed call raises ToolError. In "
        "`asyncio.gather(..., return_exceptions=True)`, up to "
        f"{config.max_parallel} reads, searches or subagents overlap, and the rest wait. "
        "It runs where commands do, and keeps no state. "
        f"Limits: {config.max_calls} calls, and {config.timeout:g} s outside of calls."
    )
    made = tool(run_code, description=description, timeout=math.inf, traits=_TRAITS)
    with tools.register(replace(made, gives_way=True)):
        yield
