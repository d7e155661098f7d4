"""Keeps track of which MCP servers offer resources in each scope."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractContextManager

from typing_extensions import override

from dsh_kernel import Registry, provider
from dsh_mcp_resources import McpResources, ResourceSource

__all__ = ["mcp_resources_registry"]


class ResourceRegistry(McpResources):
    def __init__(self, sources: Registry[ResourceSource]) -> None:
        self._sources = sources

    @override
    def layer(self) -> "ResourceRegistry":
        return ResourceRegistry(self._sources.layer())

    @override
    def register(self, server: str, source: ResourceSource) -> AbstractContextManager[None]:
        return self._sources.add(server, source)

    @property
    @override
    def servers(self) -> Mapping[str, ResourceSource]:
        return self._sources


@provider(McpResources)
async def mcp_resources_registry() -> AsyncIterator[McpResources]:
    yield ResourceRegistry(Registry("DUPLICATE_MCP_SERVER"))
