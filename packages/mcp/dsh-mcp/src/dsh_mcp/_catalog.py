"""The MCP tools of one scope. Those past the size budget wait here until a search loads them."""

import json
import re
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from typing import NamedTuple

from pydantic import Field

from dsh_kernel import DshError, Events, Next, Waterfall
from dsh_tools import Invocation, Tool, ToolArgs, Tools, ToolTraits, tool

_MAX_LOADED_AT_ONCE = 5
_MAX_NAMES_SHOWN = 200

_TRAITS = ToolTraits(kind="search", read_only=True, subject="query")


class ServerTools(NamedTuple):
    """One server's tools."""

    tools: Sequence[Tool]
    budget: int
    warn: Callable[[str], None]

    @property
    def size(self) -> int:
        specs = (each.spec for each in self.tools)
        return sum(len(json.dumps([s.name, s.description, s.parameters])) for s in specs)


class ToolCatalog:
    def __init__(self, tools: Tools) -> None:
        self.tools = tools
        self.deferred: dict[str, Tool] = {}
        self._servers: dict[str, ServerTools] = {}
        self._loaded: set[str] = set()
        self._registered = ExitStack()

    def has(self, server: str) -> bool:
        return server in self._servers

    @contextmanager
    def holding(self, server: str, offered: ServerTools) -> Iterator[None]:
        self._servers[server] = offered
        try:
            self._arrange()
            yield
        finally:
            del self._servers[server]
            self._arrange()

    def load(self, name: str) -> None:
        self._loaded.add(name)
        self._arrange()

    def _arrange(self) -> None:
        """The smallest servers come first, so the order in which they connect does not matter."""
        self._registered.close()
        self.deferred = {}
        total, on_demand = 0, []
        for size, server in sorted((offered.size, name) for name, offered in self._servers.items()):
            offered = self._servers[server]
            if total + size <= offered.budget:
                total += size
                self._register(offered.tools, offered)
            else:
                on_demand.append(server)
                self.deferred |= {each.spec.name: each for each in offered.tools}
                self._register([t for t in offered.tools if t.spec.name in self._loaded], offered)
        if on_demand:
            description = f"{search_mcp_tools.__doc__} Servers: {', '.join(sorted(on_demand))}."
            search = tool(search_mcp_tools, description=description, traits=_TRAITS)
            self._register([search], self._servers[on_demand[0]])

    def _register(self, tools: Sequence[Tool], offered: ServerTools) -> None:
        for each in tools:
            try:
                self._registered.enter_context(self.tools.register(each))
            except DshError as error:
                offered.warn(f"a tool is left out: {error}")


_CATALOGS = Waterfall[None, list[ToolCatalog]]("mcp/catalogs")
"""Runs when an MCP slot starts, to find the tool catalog that the other slots already share.

It is private to this package: each slot adds its own catalog to the answer.
"""


async def _catalogs(events: Events) -> list[ToolCatalog]:
    async def no_more(_: None) -> list[ToolCatalog]:
        return []

    return list(dict.fromkeys(await events.run(_CATALOGS, None, no_more)))


@asynccontextmanager
async def shared_catalog(tools: Tools, events: Events) -> AsyncIterator[ToolCatalog]:
    """The catalog of the other servers in this scope, or a new one."""
    catalog = next(
        (each for each in await _catalogs(events) if each.tools is tools), ToolCatalog(tools)
    )

    async def add(_: None, rest: Next[None, list[ToolCatalog]]) -> list[ToolCatalog]:
        return [catalog, *await rest(None)]

    with events.around(_CATALOGS, add):
        yield catalog


class SearchArgs(ToolArgs):
    query: str = Field(max_length=1000, description="Keywords, or a tool's name.")


async def search_mcp_tools(args: SearchArgs, call: Invocation) -> str:
    """Find more tools of MCP servers, and load the best matches so that you can call them."""
    catalogs = {name: each for each in await _catalogs(call.agent.events) for name in each.deferred}
    tools = {name: catalog.deferred[name] for name, catalog in catalogs.items()}
    scores = {name: _score(args.query, each) for name, each in tools.items()}
    best = sorted(filter(scores.__getitem__, scores), key=lambda name: (-scores[name], name))
    if not best:
        return f"Nothing matches. The tools: {', '.join(sorted(tools)[:_MAX_NAMES_SHOWN])}"
    loaded, others = best[:_MAX_LOADED_AT_ONCE], best[_MAX_LOADED_AT_ONCE:_MAX_NAMES_SHOWN]
    for name in loaded:
        catalogs[name].load(name)
    more = f"\nAlso matching, not loaded: {', '.join(others)}" if others else ""
    return f"Loaded: {', '.join(loaded)}{more}"


def _score(query: str, candidate: Tool) -> int:
    name, description = candidate.spec.name.lower(), candidate.spec.description.lower()
    words = set(re.findall(r"[^\W_]+", query.lower()))
    is_named = any(name == word or name.endswith(f"__{word}") for word in query.lower().split())
    return 100 * is_named + sum(3 * (word in name) + (word in description) for word in words)
