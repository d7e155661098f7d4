"""The SDK protocol on stdin and stdout."""

from collections.abc import AsyncIterator

from dsh_agent import AgentRegistry
from dsh_kernel import plugin
from dsh_llm import Llm

__all__ = ["sdk_server"]


@plugin
async def sdk_server(agents: AgentRegistry, llm: Llm) -> AsyncIterator[None]:
    """In a profile's `server` slot, it makes `dsh --profile NAME` serve the SDK protocol.

    The server starts the harness, because the client names the workspace. So the plugin only
    states what the server needs, for the profile's check.
    """
    yield
