"""The command that changes what the agent may do, from its next step."""

from dsh_kernel import DshError
from dsh_permissions import Permissions
from dsh_slash import Choice, Frontend

_MODES = {
    "read-only": "changes need approval",
    "workspace-write": "may change the workspace",
    "danger-full-access": "no sandbox: it can do whatever you can",
    "plan": "changes nothing until you accept a plan",
}


async def choose_permission(frontend: Frontend, argument: str) -> None:
    session = frontend.agent.session
    if (permissions := frontend.agent.scope.find(Permissions)) is None:
        message = "This profile cannot confine the agent. Use a sandboxed one, such as default."
        raise DshError("CANNOT_CONFINE", message)
    choices = [Choice(name, name, _MODES.get(name, "")) for name in permissions.names]
    current = permissions.current(session)
    if name := argument or await frontend.pick("Choose a permission mode", choices, current):
        permissions.set(session, name)
        frontend.show(f"The permission mode is now {name}.")
