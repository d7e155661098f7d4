"""The slash command `/mcp`, which shows the servers of every slot."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager

from dsh_agent import AGENT_CREATED, Agent
from dsh_kernel import Events, Mount, Next, Waterfall, plugin
from dsh_mcp._names import by_command
from dsh_mcp._server import Server
from dsh_slash import Frontend, SlashCommand, SlashCommands

_MAX_NAMES = 50

_SERVERS = Waterfall[None, list[Server]]("mcp/servers")
"""Runs for `/mcp`. It is private to this package: each slot adds its servers to the answer."""


@contextmanager
def reporting(servers: Sequence[Server], events: Events) -> Iterator[None]:
    async def add(_: None, rest: Next[None, list[Server]]) -> list[Server]:
        return [*servers, *await rest(None)]

    async def equip(agent: Agent, rest: Next[Agent, None]) -> None:
        # Every MCP slot comes here, and one command serves them all.
        is_wanted = agent.scope.find(SlashCommands) and not agent.session.header.delegation_depth
        if is_wanted and _COMMAND not in agent.scope.mounts:
            await agent.scope.mount(_COMMAND)
        await rest(agent)

    with events.around(_SERVERS, add), events.around(AGENT_CREATED, equip):
        yield


@plugin
async def _offer_command(commands: SlashCommands) -> AsyncIterator[None]:
    """In the agent's own layer it hides the built-in `/mcp`, which knows no servers."""
    summary = "list the MCP servers, with their tools and prompts"
    with commands.register(SlashCommand("mcp", summary, _show, gives_way=True)):
        yield


_COMMAND = Mount("/mcp", _offer_command)


async def _show(frontend: Frontend, _: str) -> None:
    async def no_more(_: None) -> list[Server]:
        return []

    rows = []
    servers = await frontend.agent.events.run(_SERVERS, None, no_more)
    for server in sorted(servers, key=lambda each: each.name):
        await server.notice_sign_in()
        rows.append([server.name, server.state])
        if tools := [each.name for each in server.catalogue.tools]:
            rows.append(["  tools", _listed(tools)])
        if prompts := by_command(server.name, server.catalogue.prompts):
            rows.append(["  prompts", _listed([f"/{name}" for name in prompts])])
    if rows:
        frontend.show_table(rows)
    else:
        frontend.show("There are no MCP servers. `dsh mcp add` adds one.")


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MAX_NAMES
    return ", ".join(name[:80] for name in names[:_MAX_NAMES]) + f" and {more} more" * (more > 0)
