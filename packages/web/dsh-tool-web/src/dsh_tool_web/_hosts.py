"""A fetch under the session's rules on hosts."""

from dsh_agent import Agent
from dsh_fs import FileSystem
from dsh_network import Gate, Network, is_public
from dsh_sandbox import SandboxPolicy
from dsh_web import WebError


async def gate_for(agent: Agent, url: str) -> Gate | None:
    """`None` where commands can reach any host too."""
    scope = agent.scope
    if (policies := scope.find(SandboxPolicy)) is None:
        return None
    policy = await policies.resolve(agent.session)
    if policy.network or policy.mode == "danger-full-access":
        return None
    if (network := scope.find(Network)) is None:
        raise WebError("WEB_BLOCKED_URL", "The network is off, and no [network] slot grants hosts.")
    gate, fs = network.gate(agent.session, policy, f"Fetch {url}"), scope.find(FileSystem)
    if fs and fs.process_path_from_host_path(fs.cwd):
        return gate

    async def public_only(host: str, port: int, address: str | None) -> bool:
        """An entry for a private address means one on the remote world's network, not on ours."""
        return (address is None or is_public(address)) and await gate(host, port, address)

    return public_only
