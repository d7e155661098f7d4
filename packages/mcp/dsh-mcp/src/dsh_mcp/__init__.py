"""The tools, prompts, resources and instructions of MCP servers."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import anyio

from dsh_agent import PRE_STEP, PreStep, Rejected, StepInput
from dsh_credentials import Credentials
from dsh_kernel import Events, Next, Slot, plugin, task_group
from dsh_launch import NOTICE, Finding, Launch, answer_checkup
from dsh_mcp._catalog import shared_catalog
from dsh_mcp._config import McpConfig, McpFileConfig, OAuthConfig
from dsh_mcp._file import read_servers
from dsh_mcp._offer import Offer
from dsh_mcp._prompts import with_prompts
from dsh_mcp._server import Server
from dsh_mcp._status import reporting
from dsh_mcp._stdio import Launcher
from dsh_mcp._variables import Variables
from dsh_mcp_resources import McpResources
from dsh_slash import SlashCommands
from dsh_system_prompt import SystemPrompt
from dsh_tools import Tools

__all__ = ["McpConfig", "McpFileConfig", "OAuthConfig", "mcp", "mcp_file"]


@plugin
async def mcp(
    config: McpConfig,
    slot: Slot,
    launch: Launch,
    events: Events,
    tools: Tools,
    prompt: SystemPrompt,
    resources: McpResources | None,
    commands: SlashCommands | None = None,
    credentials: Credentials | None = None,
) -> AsyncIterator[None]:
    """One server, named after its slot."""
    async with shared_catalog(tools, events) as catalog:
        offer = Offer(catalog, prompt, resources, commands)
        async with _running({slot: config}, offer, launch, events, [], credentials):
            yield


@plugin
async def mcp_file(
    config: McpFileConfig,
    launch: Launch,
    events: Events,
    tools: Tools,
    prompt: SystemPrompt,
    resources: McpResources | None,
    commands: SlashCommands | None = None,
    credentials: Credentials | None = None,
) -> AsyncIterator[None]:
    """Every server of an `mcpServers` JSON file."""
    variables = Variables(launch.environment)
    servers, problems = read_servers(config, variables.expand)
    launch.secret_names.update(variables.secrets)

    async def examine() -> list[Finding]:
        return [Finding("failed", "mcp", problem) for problem in problems]

    for problem in problems:
        events.emit(NOTICE, problem)
    with answer_checkup(events, examine):
        async with shared_catalog(tools, events) as catalog:
            offer = Offer(catalog, prompt, resources, commands)
            secrets = [*variables.secrets.values()]
            async with _running(servers, offer, launch, events, secrets, credentials):
                yield


@asynccontextmanager
async def _running(
    configs: Mapping[str, McpConfig],
    offer: Offer,
    launch: Launch,
    events: Events,
    secrets: list[str],
    credentials: Credentials | None,
) -> AsyncIterator[None]:
    """Servers start in the background, side by side. The first step waits for them."""

    def warn(text: str) -> None:
        events.emit(NOTICE, text)

    launcher = Launcher(warn, launch.cwd, launch.environment)
    servers = [
        Server(name, config, launcher, warn, secrets, launch, credentials)
        for name, config in configs.items()
    ]

    async def before_step(step: PreStep, rest: Next[PreStep, StepInput]) -> StepInput:
        for server in servers:
            await server.settled()
        messages = await rest(step)
        if isinstance(messages, Rejected):
            return messages
        return await with_prompts(step.agent, messages, servers)

    async def examine() -> list[Finding]:
        return [await server.examine() for server in servers]

    try:
        with (
            events.around(PRE_STEP, before_step),
            answer_checkup(events, examine),
            reporting(servers, events),
        ):
            async with task_group() as tasks:
                for server in servers:
                    tasks.start_soon(server.run, offer.showing(server))
                yield
    finally:
        with anyio.CancelScope(shield=True):
            await launcher.close()
