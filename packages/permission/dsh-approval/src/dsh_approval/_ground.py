from typing import NamedTuple

from dsh_agent import Agent
from dsh_sandbox import SandboxMode, SandboxPolicy
from dsh_subprocess import Subprocess


class Ground(NamedTuple):
    """Where an agent acts. An approval that was given on one ground says nothing of another."""

    machine: str | None
    """See `Subprocess.machine`."""
    workspace: str | None
    mode: SandboxMode | None


def ground_of(agent: Agent) -> Ground:
    session, scope = agent.session, agent.scope
    policy, processes = scope.find(SandboxPolicy), scope.find(Subprocess)
    return Ground(
        processes.machine if processes else None,
        session.cwd,
        policy.mode(session) if policy else None,
    )
