"""`/goal` in an editor. The other commands need a chat, or are among the editor's own menus."""

from collections.abc import Callable, Sequence

from acp import schema
from typing_extensions import override

from dsh_agent import Agent
from dsh_kernel import DshError
from dsh_skill import Skills
from dsh_slash import Choice, Frontend, SlashCommands
from dsh_stdio_server import invalid

_OFFERED = ("goal",)


class EditorCommands(Frontend):
    def __init__(self, agent: Agent, remark: Callable[[str], None]) -> None:
        self._agent = agent
        self._remark = remark

    async def available(self) -> schema.AvailableCommandsUpdate:
        """With the skills, since an editor may refuse to send a `/name` that is not listed."""
        commands, skills = self._agent.scope.find(SlashCommands), self._agent.scope.find(Skills)
        listed = {
            name: schema.AvailableCommand.model_validate(
                {"name": name, "description": each.summary, "input": {"hint": each.arguments}}
            )
            for name, each in (commands.commands if commands else {}).items()
            if name in _OFFERED
        }
        catalog = (await skills.catalog(self._agent.session)).skills if skills else {}
        for name, skill in catalog.items():
            if skill.for_user:
                listed[name] = schema.AvailableCommand(name=name, description=skill.description)
        return schema.AvailableCommandsUpdate(available_commands=list(listed.values()))

    async def dispatch(self, line: str, *, is_plain: bool) -> bool:
        """`False` means that the line is a message for the agent."""
        commands = self._agent.scope.find(SlashCommands)
        if not (commands and line[:1] == "/" and line.split(maxsplit=1)[0][1:] in _OFFERED):
            return False
        if not is_plain:  # A mention is put in backticks, which a shell would run.
            raise invalid("A command takes no mention or image. Type the file's path instead.")
        return await commands.dispatch(self, line)

    @property
    @override
    def agent(self) -> Agent:
        return self._agent

    @override
    def show(self, text: str) -> None:
        self._remark(text)

    @override
    def show_table(self, rows: Sequence[Sequence[str]]) -> None:
        self._remark("\n".join(map("  ".join, rows)))

    @override
    def show_diff(self, diff: str) -> None:
        self._remark(diff)

    @override
    async def switch(self, session_id: str | None) -> None:
        raise _needs_a_chat()

    @override
    async def pick(self, title: str, choices: Sequence[Choice], current: str = "") -> str | None:
        raise _needs_a_chat()

    @override
    def quit(self) -> None:
        raise _needs_a_chat()


def _needs_a_chat() -> DshError:
    return DshError("UNSUPPORTED_CAPABILITY", "An editor cannot do that. Use `dsh` or `dsh web`.")
