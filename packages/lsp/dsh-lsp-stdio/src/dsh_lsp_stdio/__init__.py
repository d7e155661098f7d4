"""Language servers that run in the agent's world, over stdio. Each starts at its first question."""

from collections.abc import AsyncIterator

from dsh_agent import AGENT_DISPOSED
from dsh_fs import FileSystem
from dsh_kernel import Events, provider, task_group
from dsh_lsp import Lsp
from dsh_lsp_stdio._server import World
from dsh_lsp_stdio._service import StdioLsp
from dsh_lsp_stdio._settings import LspConfig, ServerConfig
from dsh_sandbox import Sandbox, SandboxPolicy
from dsh_subprocess import Subprocess

__all__ = ["LspConfig", "ServerConfig", "lsp_stdio"]


@provider(Lsp)
async def lsp_stdio(
    config: LspConfig,
    fs: FileSystem,
    processes: Subprocess,
    sandbox: Sandbox | None,
    policy: SandboxPolicy | None,
    events: Events,
) -> AsyncIterator[Lsp]:
    async with task_group() as tasks:
        lsp = StdioLsp(config, World(fs, processes, sandbox), policy, tasks)
        with events.on(AGENT_DISPOSED, lambda agent: lsp.forget(agent.id)):
            yield lsp
        await lsp.aclose()
