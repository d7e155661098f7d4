"""The `glob` and `grep` tools."""

import re
from collections.abc import AsyncIterator
from dataclasses import asdict

from pydantic import Field

from dsh_escalation import Escalation
from dsh_fs import FileSystem
from dsh_kernel import Config, DshError, plugin
from dsh_sandbox import SandboxPolicy
from dsh_subprocess import Subprocess
from dsh_tool_search._arguments import GlobArgs, GrepArgs
from dsh_tool_search._searcher import Searcher
from dsh_tools import Invocation, Tools, ToolTraits, tool

__all__ = ["SearchConfig", "tool_search"]

_TRAITS = ToolTraits(kind="search", read_only=True, subject="pattern")


class SearchConfig(Config):
    timeout: float = Field(default=30, gt=0)
    """Seconds."""


@plugin
async def tool_search(
    config: SearchConfig,
    tools: Tools,
    fs: FileSystem,
    processes: Subprocess,
    policies: SandboxPolicy | None,
) -> AsyncIterator[None]:
    escalation = Escalation(fs.sandbox_mode is not None, policies, approval=None)
    searcher = Searcher(fs, processes, config.timeout)

    async def search(name: str, args: GlobArgs | GrepArgs, call: Invocation) -> str:
        cwd = call.agent.session.cwd or fs.cwd
        policy = await escalation.standing_policy(call)
        spill = policy.temp_directory if policy else await processes.temp_directory(call.agent.id)
        request = args.model_dump(exclude_none=True) | {
            "tool": name,
            "path": fs.process_path(await fs.resolve(args.path or ".", cwd, policy=policy)),
            "cwd": cwd,
            "policy": policy and asdict(policy) | {"private": tuple(policy.private or ())},
            "spill_directory": spill,
        }
        return await searcher.run(request, policy)

    async def glob(args: GlobArgs, call: Invocation) -> str:
        """Find files by name, newest first."""
        return await search("glob", args, call)

    async def grep(args: GrepArgs, call: Invocation) -> str:
        """Find lines by Python regex. Skips git-ignored files, unless path names them."""
        include = args.include or ""
        if "," in re.sub(r"\{.*\}", "", include):
            raise DshError("INVALID_ARGS", "include is one glob, like *.{ts,tsx} or !*.md")
        sides = {side: args.context for side in ("before", "after") if getattr(args, side) is None}
        return await search("grep", args.model_copy(update=sides), call)

    with (
        tools.register(tool(glob, concurrent=True, without=["limit"], traits=_TRAITS)),
        tools.register(
            tool(grep, concurrent=True, without=["before", "after", "also"], traits=_TRAITS)
        ),
    ):
        yield
