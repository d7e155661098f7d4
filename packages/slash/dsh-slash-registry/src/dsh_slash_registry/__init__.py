"""Holds the slash commands that plugins register, and runs them."""

import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractContextManager
from difflib import get_close_matches
from typing import Self

from typing_extensions import override

from dsh_agent import Agent
from dsh_kernel import DshError, Registry, provider
from dsh_skill import Skill, Skills
from dsh_slash import Choice, Frontend, SlashCommand, SlashCommands

__all__ = ["slash_registry"]

_COMMAND = re.compile(r"/([\w-]{1,64}(?::[\w.:-]{1,135})?)(?:\s|$)")


class RegisteredCommands(SlashCommands):
    def __init__(
        self, commands: Registry[SlashCommand], giving_way: Registry[SlashCommand] | None = None
    ) -> None:
        self._commands = commands
        self._giving_way = Registry("DUPLICATE_COMMAND") if giving_way is None else giving_way

    @override
    def layer(self) -> Self:
        return type(self)(self._commands.layer(), self._giving_way.layer())

    @override
    def register(self, command: SlashCommand) -> AbstractContextManager[None]:
        return (self._giving_way if command.gives_way else self._commands).add(
            command.name, command
        )

    @property
    @override
    def commands(self) -> Mapping[str, SlashCommand]:
        spare = {
            name: each for name, each in self._giving_way.items() if name not in self._commands
        }
        return {**self._commands, **spare}

    @override
    async def completions(self, agent: Agent) -> Sequence[Choice]:
        choices = {
            name: Choice(name, f"/{name} {command.arguments}".strip(), command.summary)
            for name, command in self.commands.items()
        }
        if skills := agent.scope.find(Skills):
            for name, skill in (await skills.catalog(agent.session)).skills.items():
                if skill.for_user and name not in self._commands:
                    choices[name] = Choice(name, f"/{name}", skill.description)
        return list(choices.values())

    @override
    async def dispatch(self, frontend: Frontend, line: str) -> bool:
        if not (found := _COMMAND.match(line)):
            return False
        name, argument = found[1], line[found.end() :].strip()
        if command := self.commands.get(name):
            if command.gives_way and (own := (await _own_commands(frontend.agent)).get(name)):
                frontend.show(f"/{name} is {own.location} here, and not dsh's own command.")
                return False
            if command.needs_idle and frontend.agent.status != "idle":
                raise DshError("AGENT_BUSY", f"/{name} cannot run during a turn. Stop it, or wait.")
            await command.run(frontend, argument)
            return True
        known = [*self.commands, *await _own_commands(frontend.agent)]
        near = get_close_matches(name.lower(), known, n=1, cutoff=0.75)
        if name in known or (argument and not near):
            return False
        hint = f"Did you mean /{near[0]}?" if near else "/help lists them."
        message = f"There is no command /{name}. {hint} To send it as it is, begin with a space."
        raise DshError("UNKNOWN_COMMAND", message)


async def _own_commands(agent: Agent) -> dict[str, Skill]:
    """The user's and the project's, by each name that calls one."""
    if (skills := agent.scope.find(Skills)) is None:
        return {}
    catalog = await skills.catalog(agent.session)
    every = (*catalog.shadowed, *catalog.skills.values())
    named = {each.command.full_name: each for each in every if each.command} | {**catalog.skills}
    return {name: each for name, each in named.items() if each.for_user}


@provider(SlashCommands)
async def slash_registry() -> AsyncIterator[SlashCommands]:
    yield RegisteredCommands(Registry("DUPLICATE_COMMAND"))
