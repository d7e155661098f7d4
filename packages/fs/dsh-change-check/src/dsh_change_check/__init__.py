"""Adds to the result of a change the problems that it brought. The change stands either way."""

from collections.abc import AsyncIterator
from dataclasses import replace

from pydantic import Field

from dsh_fs import FileSystem
from dsh_kernel import Config, Events, Next, plugin, well_formed
from dsh_sandbox import SandboxPolicy
from dsh_tools import EXECUTE, Invocation, ToolResult

__all__ = ["CheckConfig", "change_check"]


class CheckConfig(Config):
    wait: float = Field(default=3, ge=0)
    """Seconds for running language servers to report, before a change and again after it."""


@plugin
async def change_check(
    config: CheckConfig, events: Events, fs: FileSystem | None, policies: SandboxPolicy | None
) -> AsyncIterator[None]:
    async def check(call: Invocation, rest: Next[Invocation, ToolResult]) -> ToolResult:
        if fs is None or call.traits.kind != "edit":
            return await rest(call)
        from dsh_change_check._inspection import Inspection

        policy = await policies.resolve(call.agent.session) if policies else None
        inspection = Inspection(call, fs, policy, config.wait)
        before = await inspection.look()
        result = await rest(call)
        if result.error_code or not (notes := inspection.news(before, await inspection.look())):
            return result
        return replace(result, text=well_formed("\n".join([result.text, *notes])))

    with events.around(EXECUTE, check):
        yield
