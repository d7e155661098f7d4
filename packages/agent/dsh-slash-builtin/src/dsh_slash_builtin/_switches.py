"""Commands that change how the agent works, from its next step."""

from dataclasses import replace

from dsh_kernel import DshError
from dsh_llm import CallConfig, Llm
from dsh_permissions import Permissions
from dsh_slash import Choice, Frontend

_MODES = {
    "read-only": "changes need approval",
    "workspace-write": "may change the workspace",
    "danger-full-access": "no sandbox: it can do whatever you can",
}


async def choose_model(frontend: Frontend, argument: str) -> None:
    agent = frontend.agent
    llm, current = agent.scope.get(Llm), agent.options.model.route
    known = (f"{p}/{m}" for p in llm.list_providers() for m in llm.adapter(p).list_models())
    choices = [Choice(route, route) for route in dict.fromkeys([current, *known])]
    if not (chosen := argument or await frontend.pick("Choose a model", choices, current)):
        return
    route, _, effort = (part.strip() for part in chosen.partition(" "))
    model = CallConfig.parse(route)
    efforts = llm.model_info(model).reasoning_efforts
    if effort and efforts and effort not in efforts:
        message = f'{route} has no reasoning effort "{effort}". Choose: {", ".join(efforts)}.'
        raise DshError("INVALID_MODEL", message)
    model = model.model_copy(update={"reasoning_effort": effort or None})
    agent.options = replace(agent.options, model=model)
    frontend.show(f"The model is now {route}{f', with effort {effort}' if effort else ''}.")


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
