"""What the editor's menus offer for a session."""

from collections.abc import Iterable

from acp import schema

from dsh_agent import Agent
from dsh_llm import CallConfig, Llm
from dsh_permissions import Permissions
from dsh_runtime import record_choice
from dsh_stdio_server import invalid, with_effort

_DEFAULT = "default"

Menus = list[schema.SessionConfigOptionSelect | schema.SessionConfigOptionBoolean]


class Choices:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._first_route = agent.options.model.route
        self.model = agent.options.model
        """For the next turn. A running one keeps the model that it began with."""

    def choose(self, menu: str, value: str) -> None:
        llm = self._agent.scope.get(Llm)
        match menu:
            case "mode" if permissions := self._agent.scope.find(Permissions):
                permissions.set(self._agent.session, value)
            case "mode":
                raise invalid("This profile cannot confine the agent, so it has no modes.")
            case "model":
                self._use(with_effort(llm, CallConfig.parse(value), None))
            case "reasoning_effort":
                self._use(with_effort(llm, self.model, None if value == _DEFAULT else value))
            case _:
                raise invalid(f"There is no option {menu!r:.80}.")

    def _use(self, model: CallConfig) -> None:
        self.model = model
        record_choice(self._agent, model)

    def modes(self) -> schema.SessionModeState | None:
        if (permissions := self._agent.scope.find(Permissions)) is None:
            return None
        current = permissions.current(self._agent.session)
        names = dict.fromkeys([*permissions.names, current])
        modes = [schema.SessionMode(id=name, name=name) for name in names]
        return schema.SessionModeState(current_mode_id=current, available_modes=modes)

    def menus(self) -> Menus:
        llm, model = self._agent.scope.get(Llm), self.model
        menus: Menus = []
        if modes := self.modes():  # An editor that knows these menus ignores `modes`.
            names = (mode.id for mode in modes.available_modes)
            menus.append(_menu("mode", "mode", modes.current_mode_id, names))
        routes = [each.route for each in llm.usable_models()]
        menus.append(_menu("model", "model", model.route, [self._first_route, *routes]))
        if efforts := llm.model_info(model).reasoning_efforts:
            current = model.reasoning_effort or _DEFAULT
            menus.append(_menu("reasoning_effort", "thought_level", current, [_DEFAULT, *efforts]))
        return menus


def _menu(
    menu: str, category: str, current: str, values: Iterable[str]
) -> schema.SessionConfigOptionSelect:
    return schema.SessionConfigOptionSelect(
        id=menu,
        name=menu.replace("_", " ").capitalize(),
        category=category,
        current_value=current,
        options=[
            schema.SessionConfigSelectOption(value=value, name=value)
            for value in dict.fromkeys([*values, current])
        ],
    )
