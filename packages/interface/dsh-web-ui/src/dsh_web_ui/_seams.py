"""Which provider fills each seam, and what that means for the agent's reach."""

import sys

from dsh_agent import Agent
from dsh_interactive import status_of
from dsh_runtime import Harness
from dsh_sandbox import SandboxPolicy
from dsh_shell import Shell
from dsh_web_ui._outbox import Update

_MODES = {
    "read-only": "They change no file without your approval.",
    "workspace-write": "They write only in the workspace and in what you allow.",
}


def seam_graph(harness: Harness) -> list[Update]:
    """The running plugins, each after those that it needs."""
    slots = harness.blueprint.profile.slots
    return [
        {
            "slot": mount.slot,
            "plugin": slots[mount.slot]["use"].value if mount.slot in slots else "dsh itself",
            "about": _about(mount.plugin.start) if mount.slot in slots else "",
            "provides": mount.plugin.provides and mount.plugin.provides.__name__,
            "seam": _about(mount.plugin.provides),
            "world": mount.plugin.world,
            "needs": [need.key.__name__ for need in mount.plugin.needs],
        }
        for mount in harness.scope.mounts
    ]


async def confinement(harness: Harness, agent: Agent) -> Update:
    world = (await status_of(harness, agent)).world
    shell, policies = agent.scope.find(Shell), agent.scope.find(SandboxPolicy)
    where = "on this machine" if world == "local" else f"in the {world} world"
    shown = {"profile": harness.blueprint.launch.profile, "isConfined": False}
    if shell is None:
        return shown | {"text": "This profile has no shell.", "isConfined": None}
    policy = await policies.resolve(agent.session) if policies and shell.sandbox_mode else None
    if policy is None or policy.mode not in _MODES:
        return shown | {"text": f"Commands run {where}, with no sandbox."}
    hosts = (
        "They reach any host." if policy.network else "They reach only the hosts that you allow."
    )
    text = f"Commands run {where}, in a sandbox. {_MODES[policy.mode]} {hosts}"
    return shown | {"text": text, "isConfined": True}


def _about(thing: object) -> str:
    """The first sentence of its package's docstring."""
    package = sys.modules.get(getattr(thing, "__module__", "").partition(".")[0]) if thing else None
    return (
        (package.__doc__ or "").partition("\n")[0].partition(". ")[0].rstrip(".") if package else ""
    )
