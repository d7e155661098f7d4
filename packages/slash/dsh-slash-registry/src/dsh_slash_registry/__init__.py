"""Holds the slash commands that plugins register, and runs them."""

import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractContextManager
from difflib import get_close_matches
from typing import Self

from typing_extensions import override

from dsh_agent import Agent
from dsh_kernel import DshError, Registry, provider
from dsh_skill import Skills
from dsh_slash import Choice, Frontend, SlashCommand, SlashCommands

__all__ = ["slash_registry"]

_COMMAND = re.compile(r"/([\w-]{1,64})(?:\s|$)")


class RegisteredCommands(SlashCommands):
    def __init__(self, commands: Registry[SlashCommand]) -> None:
        self._commands = commands

    @override
    def layer(self) -> Self:
        return type(self)(self._commands.layer())

    @override
    def register(self, command: SlashCommand) -> AbstractContextManager[None]:
        return self._commands.add(command.name, command)

    @property
    @override
    def commands(self) -> Mapping[str, SlashCommand]:
        return self._commands

    @override
    async def completions(self, agent: Agent) -> Sequence[Choice]:
        choices = [
            Choice(name, f"/{name} {command.arguments}".strip(), command.summary)
            for name, command in self._commands.items()
        ]
        if skills := agent.scope.find(Skills):
            for name, skill in (await skills.catalog(agent.session)).skills.items():
                if skill.for_user and name not in self._commands:
                    choices.append(Choice(name, f"/{name}", skill.description))
        return choices

    @override
    async def dispatch(self, frontend: Frontend, line: str) -> bool:
        if not (found := _COMMAND.match(line)):
            return False
        name, argument = found[1], line[found.end() :].strip()
        if command := self._commands.get(name):
            if command.needs_idle and frontend.agent.status != "idle":
                raise DshError("AGENT_BUSY", f"/{name} cannot run during a turn. Stop it, or wait.")
            await command.run(frontend, argument)
            return True
        known = [choice.value for choice in await self.completions(frontend.agent)]
        near = get_close_matches(name.lower(), known, n=1, cutoff=0.75)
        if name in known or (argument and not near):
            return False
        hint = f"Did you mean /{near[0]}?" if near else "/help lists them."
        message = f"There is no command /{name}. {hint} To send it as it is, begin with a space."
        raise DshError("UNKNOWN_COMMAND", message)


@provider(SlashCommands)
async def slash_registry() -> AsyncIterator[SlashCommands]:
    yield RegisteredCommands(Registry("DUPLICATE_COMMAND"))
