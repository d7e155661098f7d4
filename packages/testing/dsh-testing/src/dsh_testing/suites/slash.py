"""What every `SlashCommands` provider must do."""

from collections.abc import AsyncIterator, Sequence

import pytest
from typing_extensions import override

from dsh_agent import Agent
from dsh_kernel import DshError
from dsh_llm import Message
from dsh_slash import Choice, Frontend, SlashCommand, SlashCommands


class _Bystander(Frontend):
    """It notes what it is shown. Nothing else is the provider's to ask of an interface."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.commands = agent.scope.get(SlashCommands)
        self.shown: list[str] = []

    @property
    @override
    def agent(self) -> Agent:
        return self._agent

    @override
    async def switch(self, session_id: str | None) -> None:
        pytest.fail("The provider switched the session.")

    @override
    async def pick(self, title: str, choices: Sequence[Choice], current: str = "") -> str | None:
        pytest.fail("The provider asked a question.")

    @override
    def show(self, text: str) -> None:
        self.shown.append(text)

    @override
    def show_table(self, rows: Sequence[Sequence[str]]) -> None:
        pytest.fail("The provider showed a table.")

    @override
    def show_diff(self, diff: str) -> None:
        pytest.fail("The provider showed a diff.")

    @override
    def quit(self) -> None:
        pytest.fail("The provider ended the interface.")

    async def type(self, line: str) -> bool:
        return await self.commands.dispatch(self, line)

    async def refusal(self, line: str) -> str:
        with pytest.raises(DshError) as raised:
            await self.type(line)
        return raised.value.code


def _echoing(name: str, mark: str = "", *, needs_idle: bool = False) -> SlashCommand:
    async def run(frontend: Frontend, argument: str) -> None:
        frontend.show(mark + argument)

    return SlashCommand(name, f"About {name}", run, needs_idle=needs_idle)


class SlashCommandsSuite:
    """Subclass this, and add a fixture `agent`: an idle one, whose scope inherits the provider.

    That scope must hold no commands and no skills yet.
    """

    pytestmark = pytest.mark.anyio

    @pytest.fixture
    async def person(self, agent: Agent) -> AsyncIterator[_Bystander]:
        person = _Bystander(agent)
        with person.commands.register(_echoing("shout")):
            yield person

    async def test_a_command_gets_what_follows_its_name(self, person: _Bystander) -> None:
        assert await person.type("/shout")
        assert await person.type("/shout  two\nlines ")
        assert person.shown == ["", "two\nlines"]

    @pytest.mark.parametrize("line", ["shout", " /shout", "/", "/etc/hosts", "/tmp is full"])
    async def test_a_message_is_left_for_the_agent(self, person: _Bystander, line: str) -> None:
        assert not await person.type(line)
        assert not person.shown

    @pytest.mark.parametrize("line", ["/zzz", "/shuot it out"])
    async def test_a_misspelt_command_is_refused(self, person: _Bystander, line: str) -> None:
        assert await person.refusal(line) == "UNKNOWN_COMMAND"

    async def test_commands_are_listed_in_order_while_registered(self, person: _Bystander) -> None:
        commands = person.commands
        with commands.register(_echoing("ask")):
            assert list(commands.commands) == ["shout", "ask"]
            choices = await commands.completions(person.agent)
            assert [choice.value for choice in choices] == ["shout", "ask"]
        assert list(commands.commands) == ["shout"]

    async def test_a_name_is_taken_once_in_each_layer(self, person: _Bystander) -> None:
        with pytest.raises(DshError) as raised, person.commands.register(_echoing("shout")):
            pass
        assert raised.value.code == "DUPLICATE_COMMAND"
        inner = person.commands.layer()
        await inner.dispatch(person, "/shout inherited")
        with inner.register(_echoing("shout", "own ")):
            await inner.dispatch(person, "/shout inside")
            await person.type("/shout outside")
        assert person.shown == ["inherited", "own inside", "outside"]

    async def test_only_some_commands_wait_for_an_idle_agent(self, person: _Bystander) -> None:
        agent = person.agent
        with person.commands.register(_echoing("rest", needs_idle=True)):
            agent.followup(Message.from_user("Work"))
            assert await person.refusal("/rest early") == "AGENT_BUSY"
            await person.type("/shout meanwhile")
            agent.cancel()
            await agent.when_idle()
            await person.type("/rest after")
        assert person.shown == ["meanwhile", "after"]

    async def test_the_error_of_a_command_is_passed_on(self, person: _Bystander) -> None:
        async def fail(_frontend: Frontend, _argument: str) -> None:
            raise DshError("ITS_OWN", "It failed.")

        with person.commands.register(SlashCommand("fail", "Fails", fail)):
            assert await person.refusal("/fail") == "ITS_OWN"
