"""The seam for the resources that MCP servers offer: documents to list and to read."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from dsh_kernel import Layered

__all__ = ["Contents", "McpResources", "Page", "Resource", "ResourceSource"]


class Resource(NamedTuple):
    uri: str
    """In a listing of templates, an RFC 6570 template."""
    name: str
    description: str | None = None
    media_type: str | None = None


class Page(NamedTuple):
    resources: Sequence[Resource]
    next_cursor: str | None = None


class Contents(NamedTuple):
    uri: str
    data: str | bytes
    media_type: str | None = None


class ResourceSource(ABC):
    """One server's resources. Every call has a deadline, and a failure is a `DshError`."""

    @abstractmethod
    async def list_resources(self, cursor: str | None) -> Page: ...

    @abstractmethod
    async def list_templates(self, cursor: str | None) -> Page: ...

    @abstractmethod
    async def read(self, uri: str) -> Sequence[Contents]: ...


class McpResources(Layered):
    """The servers of a scope. Get an agent's with `agent.scope.get(McpResources)`."""

    @abstractmethod
    def register(self, server: str, source: ResourceSource) -> AbstractContextManager[None]:
        """Raises `DUPLICATE_MCP_SERVER` if this layer has the name. A parent's is shadowed."""

    @property
    @abstractmethod
    def servers(self) -> Mapping[str, ResourceSource]: ...
