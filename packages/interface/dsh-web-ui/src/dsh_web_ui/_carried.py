"""What goes with the person from one session to a new one."""

from typing import NamedTuple

from dsh_agent import Agent
from dsh_command import set_planning
from dsh_interactive import carried_permission, is_planning
from dsh_llm import CallConfig
from dsh_permissions import Permissions
from dsh_runtime import Harness
from dsh_sandbox import SandboxPolicy

FULL_ACCESS = "danger-full-access"
_WIDTHS = {"read-only": 0, "workspace-write": 1, FULL_ACCESS: 2}


class Carried(NamedTuple):
    workspace: str
    model: CallConfig
    is_own_model: bool
    """Whether the person chose another than that workspace's."""
    permission: str | None
    plan: bool

    @classmethod
    def of(cls, harness: Harness, agent: Agent) -> "Carried":
        model, permission = agent.options.model, carried_permission(agent, None)
        return cls(harness.cwd, model, model != harness.model(), permission, is_planning(agent))


def narrow(agent: Agent, mode: str | None) -> bool:
    """Give it `mode`, and say so, only if that is narrower than its own."""
    permissions, now = agent.scope.find(Permissions), carried_permission(agent, None)
    if not (permissions and mode in _WIDTHS and now in _WIDTHS) or _WIDTHS[mode] >= _WIDTHS[now]:
        return False
    was_planning = is_planning(agent)
    permissions.set(agent.session, mode)
    set_planning(agent, on=was_planning or None)
    return True


async def narrow_as_if_new(harness: Harness, agent: Agent, flag: str | None) -> str | None:
    """Give it no more than a new session would have. Returns the mode, if that changed."""
    policies = harness.scope.find(SandboxPolicy)
    mode = flag or ((await policies.resolve()).mode if policies else None)
    return mode if narrow(agent, mode) else None
